// Checks indexes, turns them into offsets, and moves the slices that lie there.
#include "backends/cpu/ops/indexing/slices.h"

#include "semantics/indexes.h"
#include "semantics/strided_copy.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { INDICES = 1, SLICES_AHEAD = 4 };

ulna_status ulna_cpu_supports_indexing(const cpu_model *model, const ulna_layer *layer,
                                       ulna_error *reason) {
    (void)model;
    const ulna_type type = layer->inputs[INDICES]->type;
    if (type != ULNA_INT32 && type != ULNA_INT64) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its indexes are narrow or unsigned");
    }
    return ulna_check_movable(layer, reason);
}

ulna_status ulna_cpu_supports_scatter(const cpu_model *model, const ulna_layer *layer,
                                      ulna_scatter_function function, ulna_error *reason) {
    const ulna_tensor *y = layer->outputs[0];
    if (function != ULNA_SCATTER_UPDATE &&
        (ulna_is_quantized(y) || !model->kernels.indexing.combine[y->type])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it can only replace elements of this type");
    }
    return ulna_cpu_supports_indexing(model, layer, reason);
}

// Tasks run in any order, so the first bad index is looked for again.
ulna_status ulna_cpu_end_indexing(const cpu_tasks *tasks, ulna_error *error) {
    cpu_index_check *check = (cpu_index_check *)tasks->state;
    if (!atomic_load_explicit(&check->has_failed, memory_order_relaxed)) {
        return ULNA_OK;
    }
    atomic_store(&check->has_failed, false);
    for (size_t i = 0, count = ulna_tensor_count(check->indices); i < count; i++) {
        int64_t index = 0;
        ULNA_TRY(ulna_resolve_index(check->indices->type, ulna_parameter_at(check->indices, i),
                                    check->lengths[i % check->depth], &index, error));
    }
    return ULNA_FAIL(error, ULNA_INVALID_DATA, "its indexes changed while it ran");
}

bool ulna_cpu_locate(const cpu_tasks *tasks, const cpu_indexes *indexes, size_t *offsets) {
    const bool are_inside = tasks->model->kernels.indexing.locate(indexes, offsets);
    if (!are_inside) {
        atomic_store(&((cpu_index_check *)tasks->state)->has_failed, true);
    }
    return are_inside;
}

bool ulna_cpu_locate_tuples(const cpu_tasks *tasks, cpu_element_run tuples, size_t bytes,
                            size_t *offsets) {
    const cpu_index_check *check = tasks->state;
    const size_t size = cpu_element_size(check->indices);
    cpu_indexes column = {.type = check->indices->type,
                          .rows = 1,
                          .columns = tuples.count,
                          .strides.column = (ptrdiff_t)check->depth,
                          .stride = bytes};
    if (!check->depth) {
        memset(offsets, 0, tuples.count * sizeof *offsets);
    }
    for (size_t axis = check->depth; axis-- > 0; column.stride *= column.length) {
        const bool is_first = axis + 1 == check->depth;
        size_t terms[CPU_INDEX_BATCH];
        column.data =
            (const char *)check->indices->data + (((tuples.first * check->depth) + axis) * size);
        column.length = (size_t)check->lengths[axis];
        if (!ulna_cpu_locate(tasks, &column, is_first ? offsets : terms)) {
            return false;
        }
        for (size_t i = 0; !is_first && i < tuples.count; i++) {
            offsets[i] += terms[i];
        }
    }
    return true;
}

// With `bytes` as a constant, a copy is a load and a store.
INLINE void gather_elements(cpu_slices s, size_t tables, size_t table_bytes, size_t bytes) {
    for (size_t table = 0; table < tables; table++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < s.count; i++) {
            memcpy(s.listed + (i * bytes), s.table + s.offsets[i], bytes);
        }
        s.table += table_bytes;
        s.listed += s.count * bytes;
    }
}

// In pieces that are too short for glibc to take `rep movsb`, which can be slow: see the copy
// kernel.
INLINE void copy_slice(char *to, const char *from, size_t bytes) {
    for (size_t piece = 0; bytes; bytes -= piece, to += piece, from += piece) {
        piece = ulna_min_size(bytes, 2048);
        __asm__("" : "+r"(piece)); // or the compiler, knowing its bound, writes `rep movs` itself
        memcpy(to, from, piece);
    }
}

// The processor cannot guess where the next slice starts.
static void gather_runs(cpu_slices s, size_t tables, size_t table_bytes) {
    for (size_t table = 0; table < tables; table++, s.table += table_bytes) {
        for (size_t i = 0; i < s.count; i++, s.listed += s.bytes) {
            __builtin_prefetch(s.table + s.offsets[ulna_min_size(i + SLICES_AHEAD, s.count - 1)]);
            copy_slice(s.listed, s.table + s.offsets[i], s.bytes);
        }
    }
}

void ulna_cpu_gather_slices(const cpu_slices *slices, size_t tables, size_t table_bytes) {
    switch (slices->bytes) {
    case 1:
        gather_elements(*slices, tables, table_bytes, 1);
        break;
    case 2:
        gather_elements(*slices, tables, table_bytes, 2);
        break;
    case 3: // a pixel
        gather_elements(*slices, tables, table_bytes, 3);
        break;
    case 4:
        gather_elements(*slices, tables, table_bytes, 4);
        break;
    case 8:
        gather_elements(*slices, tables, table_bytes, 8);
        break;
    case 12:
        gather_elements(*slices, tables, table_bytes, 12);
        break;
    case 16:
        gather_elements(*slices, tables, table_bytes, 16);
        break;
    default:
        gather_runs(*slices, tables, table_bytes);
    }
}

INLINE void replace(cpu_slices s, size_t bytes) {
    for (size_t i = 0; i < s.count; i++) {
        memcpy(s.table + s.offsets[i], s.listed + (i * s.pitch), bytes);
    }
}

void ulna_cpu_scatter_slices(const cpu_model *model, ulna_type type, ulna_scatter_function function,
                             const cpu_slices *slices) {
    if (function != ULNA_SCATTER_UPDATE) {
        model->kernels.indexing.combine[type](function, slices);
    } else if (slices->bytes == 1) {
        replace(*slices, 1);
    } else if (slices->bytes == 2) {
        replace(*slices, 2);
    } else if (slices->bytes == 4) {
        replace(*slices, 4);
    } else if (slices->bytes == 8) {
        replace(*slices, 8);
    } else {
        for (size_t i = 0; i < slices->count; i++) {
            copy_slice(slices->table + slices->offsets[i], slices->listed + (i * slices->pitch),
                       slices->bytes);
        }
    }
}

// Threads that shared a pair of cache lines would take them from each other.
size_t ulna_cpu_scatter_share(const cpu_model *model, size_t bytes) {
    return ulna_round_up(ulna_divide_up(bytes, model->threads), 2 * (size_t)ULNA_CACHE_LINE);
}
