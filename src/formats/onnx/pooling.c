// Pooling, and undoing it.
#include "base/sizes.h"
#include "formats/onnx/window.h"

#include <string.h>

// Also settles the rank of `x`.
static ulna_pool_desc read_pool(ulna_onnx_node *node, ulna_pool_function function,
                                const ulna_tensor **x) {
    const ulna_onnx_window read = ulna_onnx_read_window(node, NULL);
    ulna_pool_desc desc = {function, ULNA_CHANNELS_FIRST, .window = read.window};
    desc.may_overhang = true;
    memcpy(desc.size, read.taps, sizeof desc.size);
    desc.ceil_mode =
        ulna_onnx_int(node, "ceil_mode", 0) && read.window.padding == ULNA_PADDING_EXPLICIT;
    *x = with_rank(node, *x, read.rank + 2);
    if (rank_of(*x) != (int32_t)read.rank + 2) {
        REJECT(node, "kernel_shape has %zu values for an input of rank %d", read.rank, rank_of(*x));
    }
    return desc;
}

// The same windows as ceil_mode gives, none of which starts past the input, but all within padding.
static void pad_for_ceil_mode(ulna_pool_desc *desc) {
    ulna_window *window = &desc->window;
    for (size_t i = 0; i < ULNA_MAX_SPATIAL_RANK && desc->size[i] > 0; i++) {
        const int64_t reach = ((int64_t)desc->size[i] - 1) * window->dilations[i];
        const int64_t wanted = (int64_t)window->pads_after[i] + window->strides[i] - 1;
        window->pads_after[i] = (int32_t)ulna_min_int(ulna_min_int(wanted, reach), INT32_MAX);
    }
    desc->ceil_mode = false;
}

// Unlike AveragePool, it counts as padding what ceil_mode adds.
const ulna_tensor *ulna_onnx_qlinear_pool(ulna_onnx_node *node, const ulna_tensor *x,
                                          ulna_layout layout) {
    ulna_pool_desc desc = read_pool(node, ULNA_POOL_AVERAGE, &x);
    desc.layout = layout;
    desc.count_padding = ulna_onnx_int(node, "count_include_pad", 0);
    if (desc.count_padding && desc.ceil_mode) {
        pad_for_ceil_mode(&desc);
    }
    return ulna_add_pool(node->network, NULL, x, &desc);
}

static const ulna_tensor *map_average_pool(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    ulna_pool_desc desc = read_pool(node, ULNA_POOL_AVERAGE, &x);
    desc.count_padding = ulna_onnx_int(node, "count_include_pad", 0);
    return ulna_add_pool(node->network, NULL, x, &desc);
}

static float read_power(ulna_onnx_node *node) {
    return node->opset < 2 ? ulna_onnx_float(node, "p", 2) : (float)ulna_onnx_int(node, "p", 2);
}

static const ulna_tensor *map_lp_pool(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    ulna_pool_desc desc = read_pool(node, ULNA_POOL_LP, &x);
    desc.p = read_power(node);
    return ulna_add_pool(node->network, NULL, x, &desc);
}

static const ulna_tensor *to_column_major(ulna_onnx_node *node, const ulna_tensor *index,
                                          const ulna_tensor *x) {
    const ulna_tensor *result = integer(node, 0);
    for (int32_t axis = rank_of(x) - 1; axis >= 2; axis--) {
        const ulna_tensor *length = length_of(node, x, axis);
        result = binary(node, ULNA_ADD, binary(node, ULNA_MUL, result, length),
                        binary(node, ULNA_FLOOR_MOD, index, length));
        index = binary(node, ULNA_DIV, index, length);
    }
    return result;
}

// ONNX counts through the whole input, and Ulna within one channel of one image.
static const ulna_tensor *add_plane_starts(ulna_onnx_node *node, const ulna_tensor *index,
                                           const ulna_tensor *x) {
    const int32_t spatial_axes[] = {2, 3, 4};
    const size_t rank = ulna_min_size((size_t)(rank_of(x) - 2), ULNA_COUNT_OF(spatial_axes));
    const ulna_tensor *planes = count_to(node, as_scalar(node, extent_of(node, x, 0, 2)));
    const ulna_tensor *starts =
        binary(node, ULNA_MUL, reshape(node, planes, dims_of(node, x, 0, 2)),
               extent_of(node, x, 2, TO_END));
    return binary(
        node, ULNA_ADD, index,
        ulna_add_unsqueeze(node->network, NULL, starts, integer_list(node, spatial_axes, rank)));
}

static const ulna_tensor *map_max_pool(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_pool_desc desc = read_pool(node, ULNA_POOL_MAX, &x);
    const bool column_major = ulna_onnx_int(node, "storage_order", 0);
    const ulna_tensor *y = ulna_add_pool(node->network, NULL, x, &desc);
    if (y && ulna_onnx_wants(node, 1)) {
        const ulna_tensor *index = ulna_add_max_pool_indices(node->network, NULL, x, &desc);
        node->outputs[1] =
            add_plane_starts(node, column_major ? to_column_major(node, index, x) : index, x);
    }
    return y;
}

static const ulna_tensor *map_global_pool(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    ulna_pool_desc desc = {(ulna_pool_function)node->variant, ULNA_CHANNELS_FIRST, .global = true};
    if (desc.function == ULNA_POOL_LP) {
        desc.p = read_power(node);
    }
    if (rank_of(x) > 2 && rank_of(x) <= 2 + ULNA_MAX_SPATIAL_RANK) {
        return ulna_add_pool(node->network, NULL, x, &desc);
    }
    const ulna_tensor *kept = dims_of(node, x, 0, 2);
    const ulna_tensor *lines = ulna_onnx_as_rank_3(node, x);
    const ulna_tensor *ones =
        filled(node, ULNA_INT64, 1, shape_of(node, dims_of(node, x, 2, TO_END)));
    return reshape(node, ulna_add_pool(node->network, NULL, lines, &desc), JOIN(node, kept, ones));
}

static const ulna_tensor *map_max_unpool(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_onnx_window read = ulna_onnx_read_window(node, NULL);
    const ulna_tensor *shape = node->inputs[2];
    if (!shape) {
        int64_t scales[2 + ULNA_MAX_SPATIAL_RANK] = {1, 1};
        int64_t extras[2 + ULNA_MAX_SPATIAL_RANK] = {0};
        for (size_t i = 0; i < read.rank; i++) {
            scales[2 + i] = read.window.strides[i];
            extras[2 + i] = read.taps[i] - scales[2 + i] - read.window.pads_before[i] -
                            read.window.pads_after[i];
        }
        shape = binary(node, ULNA_MUL, shape_of(node, x),
                       ulna_add_integers(node->network, scales, read.rank + 2));
        shape =
            binary(node, ULNA_ADD, shape, ulna_add_integers(node->network, extras, read.rank + 2));
    }
    const ulna_tensor *flat =
        ulna_add_scatter_nd_into_zeros(node->network, NULL, product_of(node, shape),
                                       reshape(node, node->inputs[1], INTEGERS(node, -1, 1)),
                                       as_list(node, x), ULNA_SCATTER_UPDATE);
    return reshape(node, flat, shape);
}

const ulna_onnx_mapping ulna_onnx_pooling[] = {
    {"AveragePool", map_average_pool, 1, 1},
    {"GlobalAveragePool", map_global_pool, 1, 1, ULNA_POOL_AVERAGE},
    {"GlobalLpPool", map_global_pool, 1, 1, ULNA_POOL_LP},
    {"GlobalMaxPool", map_global_pool, 1, 1, ULNA_POOL_MAX},
    {"LpPool", map_lp_pool, 1, 1},
    {"MaxPool", map_max_pool, 1, 1},
    {"MaxUnpool", map_max_unpool, 2, 3},
    {0},
};
