// What follows an 8-bit layer within its step: a chain of one-byte functions, then perhaps
// arithmetic with another tensor, such as a residual Add, and a second chain. Each is applied to
// rounded bytes while they are still in cache, so fusing changes no result. A chain that only
// clamps costs nothing: it narrows the bounds of the rounding before it.
#ifndef ULNA_CPU_INTEGER_TAIL_H
#define ULNA_CPU_INTEGER_TAIL_H

#include "backends/cpu/integer/arithmetic.h"
#include "backends/cpu/integer/table.h"

typedef struct cpu_tail_layers {
    cpu_chain chains[2];
    const ulna_layer *arithmetic; // between the chains, or NULL
} cpu_tail_layers;

// Appends the layer, if it can be part of the tail.
bool ulna_cpu_extend_tail(cpu_tail_layers *tail, const ulna_layer *layer, bool allow_arithmetic);

// Whether the layer is `op` by itself, or a Fused layer of `op` and a tail.
bool ulna_cpu_has_tail(const ulna_layer *layer, ulna_op op, bool allow_arithmetic);

// It is the start of its layer's packed bytes.
typedef struct cpu_tail {
    _Alignas(ULNA_CACHE_LINE) uint8_t tables[2][256];
    uint8_t has_table[2];
    cpu_rounding rounding; // for the first layer
    cpu_arithmetic arithmetic;
} cpu_tail;

ulna_status ulna_cpu_pack_tail(const cpu_model *model, const ulna_layer *layer, cpu_tail *tail,
                               ulna_error *error);

// If the other tensor turns out to broadcast, the first layer writes to the start of the shared
// scratch, and the arithmetic takes the last phase.
#define CPU_TAIL_PHASE (CPU_MAX_PHASES - 1)
typedef struct cpu_tail_plan {
    const ulna_tensor *other; // NULL without arithmetic
    size_t other_side;
    bool is_deferred;
    cpu_byte_broadcast broadcast;
} cpu_tail_plan;

void ulna_cpu_plan_tail(const ulna_layer *layer, cpu_plan *plan, cpu_tail_plan *tail);

// Where the first layer writes.
static inline uint8_t *cpu_tail_input(const cpu_tasks *tasks, const cpu_tail_plan *tail) {
    return tail && tail->is_deferred ? tasks->shared_scratch : tasks->layer->outputs[0]->data;
}

// Finishes the rows that the first layer has just written. `plan` may be NULL without arithmetic.
void ulna_cpu_run_tail(const cpu_tasks *tasks, const cpu_tail_plan *plan, cpu_byte_rows rows);
void ulna_cpu_run_tail_phase(const cpu_tasks *tasks, const cpu_tail_plan *plan);

// `prepare` of the binary, pooling and reducing kinds, which pack nothing but their tail.
ulna_status ulna_cpu_prepare_tail(const cpu_model *model, const ulna_layer *layer,
                                  ulna_prepared *prepared, ulna_error *error);

#endif
