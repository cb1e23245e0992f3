// An epilogue: the element-wise layers after a head, which run on each block of its output while
// that is still in cache. It is a list of post-ops, each of which is
//
//   - a function of the value so far, such as a clamp or an activation; or
//   - arithmetic with a second operand: one constant, a constant for each column, or a residual,
//     which is a tensor of the output's shape. There is at most one of those.
//
// This description is the same for every head and type. An executor for each type carries it out,
// and rounds after every post-op as the layers would, so fusing changes no integer result.
#ifndef ULNA_CPU_FUSION_EPILOGUE_H
#define ULNA_CPU_FUSION_EPILOGUE_H

#include "backends/cpu/fusion/fuser.h"
#include "semantics/quantized.h"

#define CPU_MAX_POST_OPS 5
#define CPU_MAX_TABULATED 16
#define CPU_MAX_EPILOGUE_LAYERS (CPU_MAX_POST_OPS * CPU_MAX_TABULATED)

// One layer, unless it is a function of 8 bits. That is one look-up table for any layers that read
// only `source`, each other and single constants, such as x * sigmoid(x). They may pass through
// float32, as a QDQ file's GELU does, but the table is open until they are back at 8 bits.
typedef struct cpu_post_op {
    const ulna_tensor *source;
    const ulna_tensor *operand; // NULL for a function
    size_t layer_count;
    const ulna_layer *layers[CPU_MAX_TABULATED];
} cpu_post_op;

typedef struct cpu_epilogue {
    const ulna_tensor *source, *result;
    const ulna_tensor *residual; // or NULL
    int64_t columns;             // of the rows that the head writes, or ULNA_UNKNOWN
    unsigned fusion;             // the head's
    size_t count;
    cpu_post_op ops[CPU_MAX_POST_OPS];
} cpu_epilogue;

// ---- Finding one

static inline cpu_epilogue cpu_empty_epilogue(const ulna_tensor *source, unsigned fusion) {
    return (cpu_epilogue){
        .source = source, .result = source, .columns = ulna_last_dim(source), .fusion = fusion};
}

// Appends the layer, if it can be next. If not, the epilogue stays as it was.
bool ulna_cpu_extend_epilogue(const cpu_model *model, cpu_epilogue *epilogue,
                              const ulna_layer *layer);

// Whether it can end here.
static inline bool cpu_is_closed(const cpu_epilogue *epilogue) {
    return ulna_is_quantized(epilogue->result) == ulna_is_quantized(epilogue->source);
}

// Appends as many free layers as it can, such that no other layer needs a tensor within it. Its
// source counts as within it if it is a head's output.
void ulna_cpu_grow_epilogue(const cpu_fuser *fuser, cpu_epilogue *epilogue, bool hides_source);

// Returns how many layers there are.
size_t ulna_cpu_list_epilogue(const cpu_epilogue *epilogue, const ulna_layer **layers);

// Whether fast_math gives it a coarser exponential.
bool ulna_cpu_is_coarse(const cpu_model *model, const cpu_epilogue *epilogue);

// ---- Packing its tables and constants. The size is a multiple of 64.

size_t ulna_cpu_epilogue_size(const cpu_epilogue *epilogue);
ulna_status ulna_cpu_pack_epilogue(const cpu_preparation *job, const cpu_epilogue *epilogue,
                                   void *to);

// ---- Planning it

// A post-op that is left to run once the head has stored a block.
typedef struct cpu_planned_op cpu_planned_op;
struct cpu_planned_op {
    // A function reads `pairs->a`, which for floats must be the output itself.
    void (*run)(const cpu_kernels *kernels, const cpu_planned_op *op, const cpu_pairs *pairs);
    const void *packed;                 // its table or its constant
    bool reads_residual, reads_columns; // else any operand is one constant
    bool operand_is_first;
    // The executor's own.
    const void *desc;
    cpu_activation *activation;
    cpu_arithmetic arithmetic;
    ulna_range bounds;
};

typedef struct cpu_planned_epilogue {
    cpu_store store; // what the head applies itself; it has no pointers yet
    bool store_adds; // the residual is the store's addend
    size_t count;
    cpu_planned_op ops[CPU_MAX_POST_OPS];
} cpu_planned_epilogue;

// `store_flags` are those of the head's `fusion` that may be used; 0 if there is no head.
void ulna_cpu_plan_epilogue(const cpu_model *model, const cpu_epilogue *epilogue,
                            unsigned store_flags, const void *packed,
                            cpu_planned_epilogue *planned);

#endif
