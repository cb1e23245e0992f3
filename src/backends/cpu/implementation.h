// One way to run a layer on the cpu backend: a record with a function for each stage.
#ifndef ULNA_CPU_IMPLEMENTATION_H
#define ULNA_CPU_IMPLEMENTATION_H

#include "backends/cpu/encoding.h"
#include "backends/cpu/kernels/table.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "semantics/axes.h"

#include <ulna/backend.h>

// Raise it whenever any packed bytes change their meaning.
#define CPU_PACKED_LAYOUT 9

#define CPU_MAX_MICROKERNELS 32

// The options and kernels of one model. It never changes once it is open.
typedef struct cpu_model {
    const ulna_host *host;
    size_t threads;    // at least 1
    size_t cache_size; // of one core's level 2
    struct ulna_workers *workers;
    bool fast_math, winograd, bf16;
    const char *target; // the last whose kernels it has
    cpu_kernels kernels;
    size_t microkernel_count;
    const cpu_microkernel *microkernels[CPU_MAX_MICROKERNELS];
} cpu_model;

// ---- Preparing

typedef struct cpu_preparation {
    const cpu_model *model;
    const ulna_layer *layer;
    void *packed;    // zeroed, and aligned to 64 bytes
    char kernel[40]; // for reports; it starts as the implementation's name
    ulna_error *error;

    // The registry's own.
    ulna_prepared *prepared;
    size_t prefix_size;
    void **temporaries; // a list, linked through their first bytes
} cpu_preparation;

// Sets `packed`, for an implementation that has no `packed_size`.
ulna_status ulna_cpu_reserve_packed(cpu_preparation *job, size_t size);

// Memory that lasts while the layer is prepared. It is aligned to 64 bytes and not cleared; or
// NULL.
void *ulna_cpu_temporary(cpu_preparation *job, size_t size);
void ulna_cpu_release_temporaries(cpu_preparation *job);

// A constant's real values, as `ref` sees them. The first does nothing if `from` is NULL. The
// second gives a float32 constant's own data, and else a temporary.
ulna_status ulna_cpu_widen(const cpu_preparation *job, const ulna_tensor *from, float *to);
ulna_status ulna_cpu_as_floats(cpu_preparation *job, const ulna_tensor *from, const float **floats);

ULNA_PRINTF(2, 3) void ulna_cpu_name_kernel(cpu_preparation *job, const char *format, ...);

// ---- Planning

#define CPU_MAX_PHASES 3

// Tasks that may run in any order, on any thread. Each thread starts on an equal, consecutive
// share, so number tasks in the order of the output's rows: it then meets the rows that it wrote.
typedef struct cpu_phase {
    size_t tasks;
    uint64_t cycles; // a rough total on one core: a short phase stays on the calling thread
} cpu_phase;

typedef struct cpu_planned_group cpu_planned_group;

// For a step's `in_place_inputs`: those that its output may overwrite.
enum { CPU_FIRST_INPUT = 1 << 0, CPU_EITHER_INPUT = (1 << 0) | (1 << 1) };

// What `plan` makes of a step. It comes zeroed, from `state` on.
typedef struct cpu_plan {
    const cpu_model *model;
    ulna_step *step;
    ulna_error *error; // of the call in hand
    const ulna_layer *layer;
    const cpu_planned_group *group;   // if the implementation has a `fusion`
    const void *packed;               // what `prepare` wrote
    void *state;                      // from ulna_cpu_reserve_state()
    cpu_phase phases[CPU_MAX_PHASES]; // each ends before the next starts; most steps have one
    size_t shared_scratch;            // bytes that last through all the phases
    size_t thread_scratch;            // bytes for each thread, which last through one phase
    size_t weight_passes; // how often its tasks go through the packed bytes, in order; or 0
} cpu_plan;

// Zeroed memory, aligned to 64 bytes, or NULL. It also sets `plan->state`. Being cold, it has its
// callers compiled for size.
__attribute__((cold)) static inline void *ulna_cpu_reserve_state(cpu_plan *plan, size_t size) {
    plan->state = plan->model->host->reserve_step(plan->step, size);
    return plan->state;
}

// ---- Running

// What one thread remembers through a phase.
typedef struct cpu_thread {
    size_t blocks_begun; // 0 as the phase starts
    size_t block;        // the last of those, whose inputs its scratch still holds
    ulna_bytes prefetch; // a later step's packed weights, to fetch if it has time
} cpu_thread;

// One call of `run`: the tasks from `first` up to `end`.
typedef struct cpu_tasks {
    const cpu_model *model;
    const ulna_layer *layer; // its tensors have this run's `data`
    const cpu_planned_group *group;
    const void *packed;
    const void *state;
    size_t phase, first, end;
    void *shared_scratch, *thread_scratch; // aligned to 64 bytes, and not cleared
    cpu_thread *thread;
    const struct cpu_shared_phase *origin;
} cpu_tasks;

// For the only task of a phase: has the threads run `count` more with that state, and waits for
// them. They use the thread scratch too, the caller's included.
void ulna_cpu_fork(const cpu_tasks *tasks, void (*run)(const cpu_tasks *), const void *state,
                   size_t count);

// ---- The record

// What an implementation lets fusion/ do. With any of these, its layer is the head of a fused
// group: its functions are given that head alone, and it writes through ulna_cpu_open_output().
enum {
    CPU_FUSES_FUNCTIONS = 1 << 0, // of its output alone
    CPU_FUSES_OPERANDS = 1 << 1,  // arithmetic with a residual or a constant too
    CPU_FUSES_PROLOGUE = 1 << 2,
    CPU_STORE_CLAMPS =
        1 << 3,              // it applies a cpu_store's `low` and `high`; all apply its `rounding`
    CPU_STORE_ADDS = 1 << 4, // and its addend, reading each element before it writes that one
    CPU_STORE_STRIDES = 1 << 5, // it writes rows any distance apart, such as into a Concat
    CPU_FUSES_EPILOGUE = CPU_FUSES_FUNCTIONS | CPU_FUSES_OPERANDS,
    CPU_WHOLE_STORE = CPU_STORE_CLAMPS | CPU_STORE_ADDS | CPU_STORE_STRIDES,
};

#define CPU_WEIGHTS_AND_BIAS ((1U << 1) | (1U << 2))

// It is offered the layers of its `ops`, and the Fused layers that bear its name. Only `supports`
// is required, and `plan` and `run` for a layer that makes a step.
typedef struct cpu_implementation {
    const char *name; // unique
    ulna_op ops[3];
    unsigned fusion;
    uint64_t packed_inputs;  // bit i: it does not read constant input i after `prepare`
    const char *adopts_from; // if it packs nothing, but reads what one of that name has packed

    // The first to say ULNA_OK gets the layer. Return ULNA_UNSUPPORTED and no reason for a layer
    // that is another's business, such as one of other types.
    ulna_status (*supports)(const cpu_model *model, const ulna_layer *layer, ulna_error *reason);
    // Whether it is likely to beat those that come after it. Stored bytes stay valid if not.
    bool (*is_preferred)(const cpu_model *model, const ulna_layer *layer);

    size_t (*packed_size)(const cpu_model *model, const ulna_layer *layer);
    ulna_status (*prepare)(cpu_preparation *job);
    // In place of `packed_size`: whether bytes, which may come from a damaged file, are safe to run
    // this layer with.
    bool (*fits)(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed);

    // It may also set the step's `in_place_inputs` and `kernel`. Constants may have no data by now.
    ulna_status (*plan)(cpu_plan *plan);
    // Called on one thread before the tasks of each run, to check indexes or to put in `state` what
    // depends on data.
    ulna_status (*begin)(const ulna_layer *layer, void *state, ulna_error *error);
    void (*run)(const cpu_tasks *tasks);
    // Called on one thread after the tasks, to report what they found or to size an output. It is
    // given no tasks of its own.
    ulna_status (*end)(const cpu_tasks *tasks, ulna_error *error);
} cpu_implementation;

static inline ulna_status cpu_supports_if(bool condition) {
    return condition ? ULNA_OK : ULNA_UNSUPPORTED;
}

// A `supports` for an implementation that takes every layer of its `ops`.
ulna_status ulna_cpu_supports_all(const cpu_model *model, const ulna_layer *layer,
                                  ulna_error *reason);

// At an unknown rank, only -1 is.
static inline bool cpu_is_last_axis(const ulna_tensor *tensor, int64_t axis) {
    return axis == -1 || (tensor->shape.rank > 0 && axis == tensor->shape.rank - 1);
}

// Whether its first `count` inputs, if it has them, and its first output are of that type.
static inline bool cpu_is_all(ulna_type type, const ulna_layer *layer, size_t count) {
    bool all = layer->outputs[0]->type == type;
    for (size_t i = 0; i < count && i < layer->input_count; i++) {
        all = all && (!layer->inputs[i] || layer->inputs[i]->type == type);
    }
    return all;
}

static inline bool cpu_is_float32(const ulna_layer *layer, size_t count) {
    return cpu_is_all(ULNA_FLOAT32, layer, count);
}

static inline bool cpu_has_float16(const cpu_model *model) {
    return model->kernels.depthwise_f16 != NULL;
}

// Whether all its tensors are float16, and this processor computes with that.
static inline bool cpu_runs_in_float16(const cpu_model *model, const ulna_layer *layer) {
    return cpu_has_float16(model) && cpu_is_all(ULNA_FLOAT16, layer, layer->input_count);
}

#endif
