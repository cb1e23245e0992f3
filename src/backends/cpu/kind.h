// A kind of layer that the cpu backend runs: one record with its four stages.
#ifndef ULNA_CPU_KIND_H
#define ULNA_CPU_KIND_H

#include "backends/cpu/isa.h"
#include "base/axes.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <ulna/backend.h>

// Raise it whenever the bytes that any kind packs change their meaning.
#define CPU_PACKED_LAYOUT 2

// The options and kernels of one model. It never changes once it is open.
typedef struct cpu_model {
    const ulna_host *host;
    cpu_isa isa;
    size_t threads; // at least 1
    size_t cache_size;
    uint32_t spin_us;
    bool fast_math, winograd;
    cpu_kernels kernels;
} cpu_model;

#define CPU_MAX_PHASES 4

// Tasks that may run in any order, on any thread. Each thread starts on an equal, consecutive
// share, so number tasks in the order of the output's rows: it then meets the rows that it wrote.
typedef struct cpu_phase {
    size_t tasks;
    uint64_t cycles; // a rough total on one core: a short phase stays on the calling thread
} cpu_phase;

// What `plan` makes of a step. It comes zeroed, but for `packed`.
typedef struct cpu_plan {
    const void *packed;               // what `prepare` wrote, aligned to 64 bytes
    void *state;                      // from ulna_cpu_reserve_state()
    cpu_phase phases[CPU_MAX_PHASES]; // each ends before the next starts; most steps have one
    size_t shared_scratch;            // bytes that last through all the phases
    size_t thread_scratch;            // bytes for each thread, which last through one phase
} cpu_plan;

// One call of `run`: the tasks from `first` up to `end`.
typedef struct cpu_tasks {
    const cpu_model *model;
    const ulna_layer *layer; // its tensors have this run's `data`
    const void *packed;
    const void *state;
    size_t phase, first, end;
    void *shared_scratch, *thread_scratch; // aligned to 64 bytes, and not cleared
    ulna_bytes *upcoming; // packed bytes of a later step, for this thread to fetch if it has time
    size_t *memo; // a note of what this thread's scratch holds; SIZE_MAX when a phase starts
} cpu_tasks;

// A kind is offered the layers of its `op`, and the Fused layers that bear its name.
typedef struct cpu_kind {
    const char
        *name; // unique; reports show it with the instruction set, unless `prepare` names one
    ulna_op op;
    // The first kind to say ULNA_OK gets the layer. Return ULNA_UNSUPPORTED and no reason for a
    // layer that is another kind's business, such as one of other types.
    ulna_status (*supports)(const cpu_model *model, const ulna_layer *layer, ulna_error *reason);
    // Optional. Its bytes come from ulna_cpu_reserve_packed().
    ulna_status (*prepare)(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error);
    // Whether bytes, which may come from a damaged file, are safe to run this layer with. The
    // layer's constants may have no data. Without this function, any bytes are taken.
    bool (*fits)(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed);
    // It may also set the step's `in_place_inputs` and `kernel`.
    ulna_status (*plan)(const cpu_model *model, ulna_step *step, cpu_plan *plan, ulna_error *error);
    // Optional. Called on one thread before the tasks of each run, to check indexes or to put in
    // `state` what depends on data.
    ulna_status (*begin)(const ulna_layer *layer, void *state, ulna_error *error);
    void (*run)(const cpu_tasks *tasks);
} cpu_kind;

// The kinds, in the order in which they are asked. Each list ends with NULL.
extern const cpu_kind *const ulna_cpu_integer_kinds[];
extern const cpu_kind *const ulna_cpu_matrix_kinds[];
extern const cpu_kind *const ulna_cpu_general_kinds[];

// Zeroed memory, aligned to 64 bytes, or NULL. Call the first at most once in `prepare`. The second
// also sets `plan->state`.
void *ulna_cpu_reserve_packed(const cpu_model *model, ulna_prepared *prepared, size_t size);
void *ulna_cpu_reserve_state(const cpu_model *model, ulna_step *step, cpu_plan *plan, size_t size);

// Names the kernel for reports; the instruction set is appended.
ULNA_PRINTF(3, 4)
void ulna_cpu_name_kernel(const cpu_model *model, ulna_prepared *prepared, const char *format, ...);

// For a `plan` whose kind can write its output's rows any distance apart, so that a Concat after it
// need not copy them. Returns that distance in elements; a row is the last axis.
static inline size_t cpu_spread_output(ulna_step *step) {
    step->spreads_output = true;
    return step->output_pitch ? step->output_pitch
                              : (size_t)ulna_dim_from_end(&step->layer->outputs[0]->shape, 1);
}

// The layer itself, or the first one inside a Fused layer.
static inline const ulna_layer *cpu_head(const ulna_layer *layer) {
    return layer->op == ULNA_OP_FUSED ? layer->body->layers[0] : layer;
}

// For ulna_prepared's `packed_inputs`.
static inline uint64_t cpu_weights_and_bias(const ulna_layer *layer) {
    return layer->op == ULNA_OP_FUSED ? 0 : 2 | (ulna_optional_input(layer, 2) ? 4 : 0);
}

// Whether its first `count` inputs, if it has them, and its first output are float32.
static inline bool cpu_is_float32(const ulna_layer *layer, size_t count) {
    bool all = layer->outputs[0]->type == ULNA_FLOAT32;
    for (size_t i = 0; i < count && i < layer->input_count; i++) {
        all = all && (!layer->inputs[i] || layer->inputs[i]->type == ULNA_FLOAT32);
    }
    return all;
}

#endif
