// What the gathers and scatters share. Tasks turn a batch of indexes into offsets, and then move
// the slices that lie there. They pass over a batch with a bad index, which is reported at the end.
#ifndef ULNA_CPU_OPS_INDEXING_SLICES_H
#define ULNA_CPU_OPS_INDEXING_SLICES_H

#include "backends/cpu/partition.h"

#include <stdatomic.h>

#define CPU_INDEX_BATCH 512   // offsets that a task keeps on its stack
#define CPU_SLICE_BATCH 16384 // about the most bytes that a task moves

// The state of each such step starts with this. Index i is into an axis of lengths[i % depth].
typedef struct cpu_index_check {
    const ulna_tensor *indices;
    const int64_t *lengths;
    size_t depth;
    atomic_bool has_failed;
} cpu_index_check;

// For `supports` and `end`. The first also asks that the layer's elements can be moved as bytes.
ulna_status ulna_cpu_supports_indexing(const cpu_model *model, const ulna_layer *layer,
                                       ulna_error *reason);
ulna_status ulna_cpu_end_indexing(const cpu_tasks *tasks, ulna_error *error);

// Both return false if an index is outside. The second takes `count` tuples of the step's indexes
// from `first` on, and gives their offsets among slices of `bytes`.
bool ulna_cpu_locate(const cpu_tasks *tasks, const cpu_indexes *indexes, size_t *offsets);
bool ulna_cpu_locate_tuples(const cpu_tasks *tasks, cpu_element_run tuples, size_t bytes,
                            size_t *offsets);

// From each of some tables, which are `table_bytes` apart, to dense slices.
void ulna_cpu_gather_slices(const cpu_slices *slices, size_t tables, size_t table_bytes);

void ulna_cpu_scatter_slices(const cpu_model *model, ulna_type type, ulna_scatter_function function,
                             const cpu_slices *slices);
ulna_status ulna_cpu_supports_scatter(const cpu_model *model, const ulna_layer *layer,
                                      ulna_scatter_function function, ulna_error *reason);

// The bytes of a slice that one task of a scatter updates. Since updates apply in order, threads
// share out the columns of the slices, and not the indexes.
size_t ulna_cpu_scatter_share(const cpu_model *model, size_t bytes);

// The slices of that size that a task should move.
static inline size_t cpu_slice_batch(size_t bytes) {
    return ulna_min_size(ulna_divide_up(CPU_SLICE_BATCH, ulna_max_size(bytes, 1)), CPU_INDEX_BATCH);
}

static inline cpu_phase cpu_slice_phase(size_t tasks, const ulna_tensor *listed, size_t bytes) {
    const size_t all = ulna_tensor_bytes(listed);
    return (cpu_phase){tasks, (all / ulna_max_size(bytes, 1) * 3) + (all / 8)};
}

#endif
