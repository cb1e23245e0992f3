// Convolutions, and Col2Im, which is a transposed one without weights.
#include "base/sizes.h"
#include "formats/onnx/window.h"

static int32_t read_groups(ulna_onnx_node *node) {
    const int32_t groups = ulna_onnx_int(node, "group", 1);
    if (groups < 1) {
        REJECT(node, "group is %d, which is below 1", groups);
    }
    return groups;
}

ulna_onnx_conv ulna_onnx_read_convolution(ulna_onnx_node *node, const ulna_tensor *weights) {
    const ulna_onnx_window read = ulna_onnx_read_window(node, weights);
    return (ulna_onnx_conv){read.rank + 2, {ULNA_CHANNELS_FIRST, read.window, read_groups(node)}};
}

const ulna_tensor *ulna_onnx_convolve_by(ulna_onnx_node *node, const ulna_tensor *x,
                                         const ulna_tensor *weights, const ulna_tensor *bias,
                                         const ulna_onnx_conv *how) {
    return ulna_add_conv(node->network, NULL, with_rank(node, x, how->rank),
                         with_rank(node, weights, how->rank), bias, &how->desc);
}

const ulna_tensor *ulna_onnx_convolve(ulna_onnx_node *node, const ulna_tensor *x,
                                      const ulna_tensor *weights, const ulna_tensor *bias) {
    const ulna_onnx_conv how = ulna_onnx_read_convolution(node, weights);
    return ulna_onnx_convolve_by(node, x, weights, bias, &how);
}

static const ulna_tensor *map_conv(ulna_onnx_node *node) {
    return ulna_onnx_convolve(node, node->inputs[0], node->inputs[1], node->inputs[2]);
}

// From [inputs, outputs / groups, taps...] to [outputs, inputs / groups, taps...].
static const ulna_tensor *outputs_first(ulna_onnx_node *node, const ulna_tensor *weights,
                                        size_t rank, int32_t groups) {
    if (groups == 1) {
        const int32_t order[] = {1, 0, 2, 3, 4};
        return transpose(node, weights, integer_list(node, order, rank + 2));
    }
    const int32_t order[] = {0, 2, 1, 3, 4, 5};
    const ulna_tensor *split =
        JOIN(node, INTEGERS(node, groups, -1), dims_of(node, weights, 1, TO_END));
    const ulna_tensor *swapped =
        transpose(node, reshape(node, weights, split), integer_list(node, order, rank + 3));
    return reshape(node, swapped,
                   JOIN(node, INTEGERS(node, -1), dims_of(node, swapped, 2, TO_END)));
}

// (sizes - 1) * strides
static const ulna_tensor *spread(ulna_onnx_node *node, const ulna_tensor *sizes,
                                 const int32_t *strides, size_t rank) {
    return binary(node, ULNA_MUL, with_number(node, ULNA_SUB, sizes, 1),
                  integer_list(node, strides, rank));
}

// The pads follow from `sizes` and the input's, so the whole result is computed and then cropped.
static const ulna_tensor *transpose_to_size(ulna_onnx_node *node, const ulna_tensor *x,
                                            const ulna_tensor *weights, const ulna_tensor *sizes,
                                            ulna_conv_transpose_desc desc) {
    const size_t rank = (size_t)count_of(sizes);
    if (rank > ULNA_MAX_SPATIAL_RANK) {
        return NULL; // only a failed network has such sizes
    }
    const ulna_window *window = &desc.window;
    const ulna_tensor *last =
        binary(node, ULNA_ADD, spread(node, dims_of(node, x, 2, TO_END), window->strides, rank),
               spread(node, dims_of(node, weights, 2, TO_END), window->dilations, rank));
    const ulna_tensor *whole = binary(node, ULNA_ADD, with_number(node, ULNA_ADD, last, 1),
                                      integer_list(node, desc.output_padding, rank));
    if (ulna_onnx_has(node, "output_shape")) {
        whole = binary(node, ULNA_MAX, whole, sizes);
    } else {
        sizes = binary(node, ULNA_MIN, whole, sizes);
    }
    const ulna_tensor *excess = with_number(node, ULNA_ADD, binary(node, ULNA_SUB, whole, sizes),
                                            window->padding != ULNA_PADDING_SAME);
    const ulna_tensor *starts = with_number(node, ULNA_DIV, excess, 2);

    ulna_conv_transpose_desc unpadded = {.layout = desc.layout, .groups = desc.groups};
    for (size_t i = 0; i < rank; i++) {
        unpadded.window.strides[i] = window->strides[i];
        unpadded.window.dilations[i] = window->dilations[i];
    }
    const ulna_tensor *y =
        ulna_add_conv_transpose(node->network, NULL, x, weights, node->inputs[2], whole, &unpadded);
    const int32_t axes[] = {2, 3, 4};
    return slice(node, y, starts, binary(node, ULNA_ADD, starts, sizes),
                 integer_list(node, axes, rank));
}

// Whether auto_pad only crops, as the layer's own padding does. ONNX Runtime never lengthens the
// result, so a stride that is longer than the kernel leaves it short of size * stride.
static bool is_plainly_padded(const ulna_conv_transpose_desc *desc, const ulna_tensor *weights,
                              size_t rank) {
    for (size_t i = 0; i < rank; i++) {
        const int64_t taps = ulna_min_int(dim_of(weights, (int32_t)i + 2), INT32_MAX);
        if (desc->output_padding[i] ||
            ((taps - 1) * desc->window.dilations[i]) + 1 < desc->window.strides[i]) {
            return false;
        }
    }
    return true;
}

static const ulna_tensor *map_conv_transpose(ulna_onnx_node *node) {
    const ulna_onnx_window read = ulna_onnx_read_window(node, node->inputs[1]);
    ulna_conv_transpose_desc desc = {ULNA_CHANNELS_FIRST, read.window, read_groups(node)};
    ulna_onnx_read_sizes(node, "output_padding", 0, desc.output_padding, read.rank);
    const ulna_tensor *x = with_rank(node, node->inputs[0], read.rank + 2);
    const ulna_tensor *weights = outputs_first(node, node->inputs[1], read.rank, desc.groups);

    int32_t shape[ULNA_MAX_SPATIAL_RANK + 2] = {0};
    const size_t given = ulna_onnx_ints(node, "output_shape", shape, read.rank + 2);
    if (given == read.rank || given == read.rank + 2) {
        const ulna_tensor *sizes = integer_list(node, shape + (given - read.rank), read.rank);
        return transpose_to_size(node, x, weights, sizes, desc);
    }
    if (given) {
        return REJECT(node, "output_shape has %zu values, not %zu", given, read.rank);
    }
    if (desc.window.padding != ULNA_PADDING_EXPLICIT &&
        !is_plainly_padded(&desc, node->inputs[1], read.rank)) {
        const ulna_tensor *sizes = binary(node, ULNA_MUL, dims_of(node, x, 2, TO_END),
                                          integer_list(node, desc.window.strides, read.rank));
        return transpose_to_size(node, x, weights, sizes, desc);
    }
    return ulna_add_conv_transpose(node->network, NULL, x, weights, node->inputs[2], NULL, &desc);
}

static const ulna_tensor *map_causal_conv(ulna_onnx_node *node) {
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    ulna_network *network = node->network;
    const ulna_tensor *x = with_rank(node, node->inputs[0], 3);
    const ulna_tensor *weights = node->inputs[1];
    const int64_t channels = dim_of(weights, 0);
    if (channels < 1 || channels > INT32_MAX) {
        return REFUSE(node, "the number of channels is unknown or out of range");
    }
    const ulna_conv_desc desc = {
        ULNA_CHANNELS_FIRST,
        {.dilations = {ulna_onnx_int(node, "dilation", 1)}, .pads_after = {1}},
        (int32_t)channels};
    const ulna_tensor *history =
        spread(node, dims_of(node, weights, 2, 3), desc.window.dilations, 1);
    const ulna_tensor *past = node->inputs[3];
    if (!past) {
        past = filled(node, type_of(x), 0, JOIN(node, dims_of(node, x, 0, 2), history));
    }
    const ulna_tensor *padded = CONCAT(node, 2, past, x);
    node->outputs[1] =
        slice(node, padded, dims_of(node, x, 2, 3), INTEGERS(node, TO_END), INTEGERS(node, 2));
    // One position more than is wanted, since a convolution cannot give none.
    const ulna_tensor *y = ulna_add_conv(network, NULL, padded, weights, node->inputs[2], &desc);
    y = slice(node, y, INTEGERS(node, 0), INTEGERS(node, -1), INTEGERS(node, 2));
    return ulna_onnx_choice(node, "activation", activations) ? unary(node, ULNA_SILU, y) : y;
}

// Adds an axis to a table of [taps, blocks] that holds positions in a flattened image.
static const ulna_tensor *extend_positions(ulna_onnx_node *node, const ulna_tensor *table,
                                           const ulna_tensor *size, const ulna_tensor *taps,
                                           int32_t stride, int32_t dilation) {
    const ulna_tensor *reach =
        with_number(node, ULNA_MUL, with_number(node, ULNA_SUB, taps, 1), dilation);
    const ulna_tensor *starts =
        ulna_add_range(node->network, NULL, integer(node, 0), binary(node, ULNA_SUB, size, reach),
                       integer(node, stride));
    const ulna_tensor *offsets = with_number(node, ULNA_MUL, count_to(node, taps), dilation);
    const ulna_tensor *inner = binary(node, ULNA_ADD, UNSQUEEZE(node, offsets, 1, 2), starts);
    const ulna_tensor *outer = UNSQUEEZE(node, binary(node, ULNA_MUL, table, size), 1, 3);
    return as_matrix(node, binary(node, ULNA_ADD, outer, inner), 2);
}

static const ulna_tensor *map_col2im(ulna_onnx_node *node) {
    enum { MOST = ULNA_MAX_RANK - 2 };
    const ulna_tensor *x = node->inputs[0];
    const size_t rank = (size_t)count_of(node->inputs[1]);
    if (rank < 1 || rank > MOST) {
        return REFUSE(node, "the image must be known to have 1 to %d axes", MOST);
    }
    int32_t strides[MOST];
    int32_t dilations[MOST];
    int32_t pads[2 * MOST];
    ulna_onnx_read_sizes(node, "strides", 1, strides, rank);
    ulna_onnx_read_sizes(node, "dilations", 1, dilations, rank);
    ulna_onnx_read_sizes(node, "pads", 0, pads, 2 * rank);
    const ulna_tensor *starts = integer_list(node, pads, rank);
    const ulna_tensor *ends = binary(node, ULNA_ADD, starts, node->inputs[1]);
    const ulna_tensor *padded = binary(node, ULNA_ADD, ends, integer_list(node, pads + rank, rank));

    const ulna_tensor *table = UNSQUEEZE(node, integer(node, 0), 0, 1);
    for (size_t i = 0; i < rank; i++) {
        const ulna_tensor *axis = integer(node, (int64_t)i);
        table = extend_positions(node, table, gather(node, padded, axis, 0),
                                 gather(node, node->inputs[2], axis, 0), strides[i], dilations[i]);
    }
    const ulna_tensor *planes = JOIN(node, dims_of(node, x, 0, 1), INTEGERS(node, -1));
    const ulna_tensor *blocks = reshape(node, x, JOIN(node, planes, shape_of(node, table)));
    const ulna_tensor *area = product_of(node, padded);
    const ulna_tensor *sums = ulna_add_scatter_nd_into_zeros(
        node->network, NULL, JOIN(node, area, dims_of(node, blocks, 0, 2)),
        UNSQUEEZE(node, table, 2), TRANSPOSE(node, blocks, 2, 3, 0, 1), ULNA_SCATTER_ADD);
    const ulna_tensor *image =
        reshape(node, TRANSPOSE(node, sums, 1, 2, 0), JOIN(node, planes, padded));
    const int32_t axes[MOST] = {2, 3, 4, 5, 6, 7};
    return slice(node, image, starts, ends, integer_list(node, axes, rank));
}

const ulna_onnx_mapping ulna_onnx_convolution[] = {
    {"CausalConvWithState", map_causal_conv, 2, 4},
    {"Col2Im", map_col2im, 3, 3},
    {"Conv", map_conv, 2, 3},
    {"ConvTranspose", map_conv_transpose, 2, 3},
    {0},
};
