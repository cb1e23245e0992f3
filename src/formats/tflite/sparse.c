// Expands a sparse constant. Its elements are stored as a tree with a level for each axis, in the
// file's order of traversal, and then one for each axis within a block.
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"
#include "graph/context.h"

#include <string.h>

#define MAX_LEVELS ((size_t)2 * ULNA_MAX_RANK)

enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS, SPARSITY_FIELDS };
enum { LEVEL_IS_SPARSE, LEVEL_DENSE_SIZE, LEVEL_SEGMENTS, LEVEL_INDICES = 4, LEVEL_FIELDS = 6 };
enum { LIST_INT32 = 1, LIST_UINT16, LIST_UINT8 };

typedef struct level {
    int64_t size, stride; // in elements of the dense tensor
    bool is_sparse;
    // The children of node n are at indices[segments[n]] up to indices[segments[n + 1]].
    ulna_flat_vector segments, indices;
} level;

typedef struct tree {
    level levels[MAX_LEVELS];
    size_t depth;
    size_t element_size;
    ulna_bytes values;
    char *dense;
} tree;

// A union of lists of int32, uint16 and uint8.
static ulna_flat_vector index_list(ulna_flat_table table, size_t field) {
    const int type = ulna_flat_byte(table, field, 0);
    const size_t size = type == LIST_INT32 ? 4 : (type == LIST_UINT16 ? 2 : 1);
    return ulna_flat_list(ulna_flat_child(table, field + 1), 0, size);
}

// Splits each blocked axis in two. `axes` ends up with the outer parts and then the inner ones.
static bool split_axes(ulna_flat_table sparsity, const ulna_shape *shape, const size_t *level_of,
                       level *axes) {
    const ulna_flat_vector blocked = ulna_flat_ints(sparsity, SPARSITY_BLOCK_AXES);
    const ulna_flat_vector levels = ulna_flat_tables(sparsity, SPARSITY_LEVELS);
    int64_t stride = 1;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        axes[axis] = (level){shape->dims[axis], stride};
        stride *= shape->dims[axis];
    }
    for (size_t i = 0; i < blocked.count; i++) {
        const size_t inner = (size_t)shape->rank + i;
        const int64_t axis = ulna_flat_int_at(blocked, i);
        const int64_t size =
            ulna_flat_int(ulna_flat_table_at(levels, level_of[inner]), LEVEL_DENSE_SIZE, 0);
        if (axis < 0 || axis >= shape->rank || size < 1 || axes[axis].size % size != 0) {
            return false;
        }
        axes[inner] = (level){size, axes[axis].stride};
        axes[axis] = (level){axes[axis].size / size, axes[axis].stride * size};
    }
    return true;
}

static bool read_levels(ulna_flat_table sparsity, const ulna_shape *shape, tree *stored) {
    const ulna_flat_vector order = ulna_flat_ints(sparsity, SPARSITY_ORDER);
    const ulna_flat_vector levels = ulna_flat_tables(sparsity, SPARSITY_LEVELS);
    stored->depth = (size_t)shape->rank + ulna_flat_ints(sparsity, SPARSITY_BLOCK_AXES).count;
    if (stored->depth > MAX_LEVELS || order.count != stored->depth || levels.count != order.count) {
        return false;
    }
    size_t level_of[MAX_LEVELS] = {0};
    uint64_t seen = 0;
    for (size_t i = 0; i < order.count; i++) {
        const size_t axis = (size_t)ulna_flat_int_at(order, i);
        if (axis >= order.count || ulna_has_bit(seen, axis)) {
            return false;
        }
        seen |= ULNA_BIT(axis);
        level_of[axis] = i;
    }
    level axes[MAX_LEVELS] = {0};
    if (!split_axes(sparsity, shape, level_of, axes)) {
        return false;
    }
    for (size_t axis = 0; axis < order.count; axis++) {
        const ulna_flat_table table = ulna_flat_table_at(levels, level_of[axis]);
        stored->levels[level_of[axis]] =
            (level){axes[axis].size, axes[axis].stride, ulna_flat_byte(table, LEVEL_IS_SPARSE, 0),
                    index_list(table, LEVEL_SEGMENTS), index_list(table, LEVEL_INDICES)};
    }
    return true;
}

static bool expand(const tree *stored, size_t depth, int64_t node, int64_t position) {
    if (depth == stored->depth) {
        const size_t size = stored->element_size;
        if ((uint64_t)node >= stored->values.size / size) {
            return false;
        }
        memcpy(stored->dense + (position * size), (const char *)stored->values.data + (node * size),
               size);
        return true;
    }
    const level *here = &stored->levels[depth];
    int64_t first = node * here->size;
    int64_t end = first + here->size;
    if (here->is_sparse) {
        if ((uint64_t)node + 1 >= here->segments.count) {
            return false;
        }
        first = ulna_flat_int_at(here->segments, (size_t)node);
        end = ulna_flat_int_at(here->segments, (size_t)node + 1);
        if (first < 0 || end < first || end - first > here->size ||
            (size_t)end > here->indices.count) {
            return false;
        }
    }
    for (int64_t child = first; child < end; child++) {
        const int64_t index =
            here->is_sparse ? ulna_flat_int_at(here->indices, (size_t)child) : child - first;
        if (index < 0 || index >= here->size ||
            !expand(stored, depth + 1, child, position + (index * here->stride))) {
            return false;
        }
    }
    return true;
}

static void refuse_unknown(ulna_tflite_reader *reader, ulna_flat_table sparsity) {
    ulna_tflite_check_fields(reader, sparsity, "SparsityParameters", SPARSITY_FIELDS);
    const ulna_flat_vector levels = ulna_flat_tables(sparsity, SPARSITY_LEVELS);
    for (size_t i = 0; i < levels.count; i++) {
        const ulna_flat_table table = ulna_flat_table_at(levels, i);
        ulna_tflite_check_fields(reader, table, "DimensionMetadata", LEVEL_FIELDS);
        if (ulna_flat_byte(table, LEVEL_IS_SPARSE, 0) > 1 ||
            ulna_flat_byte(table, LEVEL_SEGMENTS, 0) > LIST_UINT8 ||
            ulna_flat_byte(table, LEVEL_INDICES, 0) > LIST_UINT8) {
            ulna_graph_fail(
                reader->root, ULNA_UNSUPPORTED,
                "the file has a DimensionType or SparseIndexVector that Ulna does not know");
        }
    }
}

const ulna_tensor *ulna_tflite_densify(ulna_tflite_scope *scope, const ulna_tflite_tensor *tensor,
                                       ulna_bytes values) {
    ulna_network *network = scope->network;
    const ulna_tensor_info info = {tensor->info.type, tensor->stored_shape,
                                   tensor->info.quantization};
    tree stored = {.element_size = ulna_type_bits(info.type) / 8, .values = values};
    refuse_unknown(scope->reader, ulna_flat_child(tensor->table, TENSOR_SPARSITY));
    if (!stored.element_size || ulna_flat_byte(tensor->table, TENSOR_TYPE, 0) == TYPE_INT2) {
        ulna_graph_fail(network, ULNA_UNSUPPORTED, "'%s' is sparse and has fewer than 8 bits",
                        tensor->name);
        return NULL;
    }
    const uint64_t size = (uint64_t)ulna_shape_count(&info.shape) * stored.element_size;
    const uint64_t limit = ulna_runtime_limits(network->family->runtime)->max_fold_bytes;
    if (size > values.size && size - values.size > limit) {
        ulna_graph_fail(network, ULNA_LIMIT_EXCEEDED,
                        "the sparse constant '%s' expands to %llu bytes: raise max_fold_bytes",
                        tensor->name, (unsigned long long)size);
        return NULL;
    }
    const ulna_tensor *dense = ulna_graph_new_constant(network, tensor->name, &info);
    if (!dense || size == 0) {
        return dense;
    }
    stored.dense = dense->data;
    if (!read_levels(ulna_flat_child(tensor->table, TENSOR_SPARSITY), &info.shape, &stored) ||
        !expand(&stored, 0, 0, 0)) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "the indexes of the sparse constant '%s' do not fit its shape and data",
                        tensor->name);
        return NULL;
    }
    return dense;
}
