// Gathers, scatters, and the other operators whose positions come from data.
#include "formats/onnx/mapping.h"

static const ulna_tensor *map_gather(ulna_onnx_node *node) {
    return gather(node, node->inputs[0], node->inputs[1], ulna_onnx_int(node, "axis", 0));
}

static const ulna_tensor *map_gather_elements(ulna_onnx_node *node) {
    return ulna_add_gather_elements(node->network, NULL, node->inputs[0], node->inputs[1],
                                    ulna_onnx_int(node, "axis", 0));
}

static const ulna_tensor *map_gather_nd(ulna_onnx_node *node) {
    return ulna_add_gather_nd(node->network, NULL, node->inputs[0], node->inputs[1],
                              ulna_onnx_int(node, "batch_dims", 0));
}

static ulna_scatter_function read_reduction(ulna_onnx_node *node) {
    static const char *const names[] = {"none", "add", "mul", "min", "max", NULL};
    static const ulna_scatter_function functions[] = {ULNA_SCATTER_UPDATE, ULNA_SCATTER_ADD,
                                                      ULNA_SCATTER_MUL, ULNA_SCATTER_MIN,
                                                      ULNA_SCATTER_MAX};
    return functions[ulna_onnx_choice(node, "reduction", names)];
}

static const ulna_tensor *map_scatter_elements(ulna_onnx_node *node) {
    const ulna_scatter_elements_desc desc = {ulna_onnx_int(node, "axis", 0), read_reduction(node)};
    return ulna_add_scatter_elements(node->network, NULL, node->inputs[0], node->inputs[1],
                                     node->inputs[2], &desc);
}

static const ulna_tensor *map_scatter_nd(ulna_onnx_node *node) {
    return ulna_add_scatter_nd(node->network, NULL, node->inputs[0], node->inputs[1],
                               node->inputs[2], read_reduction(node));
}

// Writes each batch's update into a cache, from that batch's own position on.
static const ulna_tensor *map_tensor_scatter(ulna_onnx_node *node) {
    static const char *const modes[] = {"linear", "circular", NULL};
    const ulna_tensor *cache = node->inputs[0];
    const ulna_tensor *update = node->inputs[1];
    const int32_t rank = need_rank(node, cache);
    const ulna_scatter_elements_desc desc = {
        need_axis(node, ulna_onnx_int(node, "axis", -2), rank)};
    const ulna_tensor *at =
        along_axis(node, count_to(node, length_of(node, update, desc.axis)), desc.axis, rank);
    if (node->inputs[2]) {
        at = binary(node, ULNA_ADD, at, along_axis(node, node->inputs[2], 0, rank));
    }
    if (ulna_onnx_choice(node, "mode", modes)) {
        at = binary(node, ULNA_FLOOR_MOD, at, length_of(node, cache, desc.axis));
    }
    at = broadcast(node, at, shape_of(node, update));
    return ulna_add_scatter_elements(node->network, NULL, cache, at, update, &desc);
}

// ONNX Runtime counts negative indices from the end at every opset.
static const ulna_tensor *map_one_hot(ulna_onnx_node *node) {
    const ulna_one_hot_desc desc = {ulna_onnx_int(node, "axis", -1), true};
    const ulna_tensor *values = node->inputs[2];
    return ulna_add_one_hot(node->network, NULL, cast(node, node->inputs[0], ULNA_INT64),
                            cast(node, node->inputs[1], ULNA_INT64),
                            gather(node, values, integer(node, 1), 0),
                            gather(node, values, integer(node, 0), 0), &desc);
}

static const ulna_tensor *map_non_zero(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    if (rank_of(x) < 1) { // ONNX Runtime takes a scalar for a list of one
        x = broadcast(node, x, INTEGERS(node, 1));
    }
    return TRANSPOSE(node, ulna_add_non_zero(node->network, NULL, x), 1, 0);
}

static const ulna_tensor *map_compress(ulna_onnx_node *node) {
    const ulna_tensor *x =
        ulna_onnx_has(node, "axis") ? node->inputs[0] : as_list(node, node->inputs[0]);
    const int32_t axis = ulna_onnx_int(node, "axis", 0);
    // Conditions past the end of the axis are ignored.
    const ulna_tensor *conditions = slice(node, as_list(node, node->inputs[1]), INTEGERS(node, 0),
                                          length_list(node, x, axis), NULL);
    return gather(node, x, SQUEEZE(node, ulna_add_non_zero(node->network, NULL, conditions), 1),
                  axis);
}

static const ulna_tensor *map_unique(ulna_onnx_node *node) {
    const ulna_unique_desc desc = {ulna_onnx_int(node, "sorted", 1), ulna_onnx_has(node, "axis"),
                                   ulna_onnx_int(node, "axis", 0)};
    return ulna_add_unique(node->network, NULL, node->inputs[0], &desc, node->outputs);
}

const ulna_onnx_mapping ulna_onnx_indexing[] = {
    {"Compress", map_compress, 2, 2},
    {"Gather", map_gather, 2, 2},
    {"GatherElements", map_gather_elements, 2, 2},
    {"GatherND", map_gather_nd, 2, 2},
    {"NonZero", map_non_zero, 1, 1},
    {"OneHot", map_one_hot, 3, 3},
    {"Scatter", map_scatter_elements, 3, 3},
    {"ScatterElements", map_scatter_elements, 3, 3},
    {"ScatterND", map_scatter_nd, 3, 3},
    {"TensorScatter", map_tensor_scatter, 2, 3},
    {"Unique", map_unique, 1, 1},
    {0},
};
