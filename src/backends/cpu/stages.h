// The functions of the backend's table that work on layers and steps.
#ifndef ULNA_CPU_STAGES_H
#define ULNA_CPU_STAGES_H

#include "backends/cpu/kind.h"
#include "base/team.h"

// A thread's `memo` and `upcoming`, and the phase that they belong to.
typedef struct cpu_memo {
    _Alignas(ULNA_CACHE_LINE) uint64_t phase;
    size_t value;
    ulna_bytes upcoming;
} cpu_memo;

typedef struct cpu_session {
    const cpu_model *model;
    ulna_team *team;
    uint64_t phases_run;
    cpu_memo memos[]; // for each thread
} cpu_session;

ulna_status ulna_cpu_supports(void *model, const ulna_layer *layer, ulna_error *reason);
ulna_status ulna_cpu_rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                             ulna_error *error);
ulna_status ulna_cpu_prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                             ulna_error *error);
// Sets the handle to the layer's kind.
ulna_status ulna_cpu_adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error);
ulna_status ulna_cpu_plan(void *session, ulna_step *step, ulna_error *error);
ulna_status ulna_cpu_run(void *session, ulna_run *run, ulna_error *error);

// Prepared bytes begin with the name of their kind, in a field of this size.
#define CPU_KIND_NAME_SIZE 64

static inline ulna_bytes cpu_packed_bytes(const ulna_prepared *prepared) {
    return (ulna_bytes){(const char *)prepared->bytes.data + CPU_KIND_NAME_SIZE,
                        prepared->bytes.size - CPU_KIND_NAME_SIZE};
}

#endif
