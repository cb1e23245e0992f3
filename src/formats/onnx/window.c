#include "formats/onnx/window.h"

void ulna_onnx_read_sizes(ulna_onnx_node *node, const char *name, int32_t least, int32_t *values,
                          size_t count) {
    const size_t given = ulna_onnx_ints(node, name, values, count);
    if (given && given != count) {
        REJECT(node, "the attribute '%s' has %zu values, not %zu", name, given, count);
    }
    for (size_t i = 0; i < count; i++) {
        if (i < given && values[i] < least) {
            REJECT(node, "the attribute '%s' holds %d, which is below %d", name, values[i], least);
        }
        values[i] = i < given && values[i] > least ? values[i] : least;
    }
}

// As in ONNX Runtime, auto_pad overrides a pooling's pads, but a convolution may not have both.
static void read_padding(ulna_onnx_node *node, ulna_onnx_window *read, bool is_convolution) {
    static const char *const schemes[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "", NULL};
    static const ulna_padding paddings[] = {ULNA_PADDING_EXPLICIT, ULNA_PADDING_SAME,
                                            ULNA_PADDING_SAME_LOWER, ULNA_PADDING_EXPLICIT,
                                            ULNA_PADDING_EXPLICIT};
    const int scheme = ulna_onnx_choice(node, "auto_pad", schemes);
    read->window.padding = paddings[scheme];
    int32_t pads[2 * ULNA_MAX_SPATIAL_RANK] = {0};
    ulna_onnx_read_sizes(node, "pads", 0, pads, 2 * read->rank);
    const bool is_automatic = scheme && schemes[scheme][0];
    for (size_t i = 0; i < read->rank; i++) {
        if (!is_automatic) {
            read->window.pads_before[i] = pads[i];
            read->window.pads_after[i] = pads[read->rank + i];
        } else if (is_convolution && (pads[i] || pads[read->rank + i])) {
            REJECT(node, "it has both pads and auto_pad %s: remove one", schemes[scheme]);
        }
    }
}

ulna_onnx_window ulna_onnx_read_window(ulna_onnx_node *node, const ulna_tensor *weights) {
    ulna_onnx_window read = {0};
    int64_t rank = (int64_t)ulna_onnx_ints(node, "kernel_shape", read.taps, ULNA_MAX_SPATIAL_RANK);
    for (int32_t i = 0; i < rank; i++) {
        if (dim_of(weights, i + 2) >= 0 && dim_of(weights, i + 2) != read.taps[i]) {
            REJECT(node, "kernel_shape disagrees with weights of %s",
                   ulna_shape_text(&weights->shape).text);
        }
    }
    rank = rank || !weights ? rank : need_rank(node, weights) - 2;
    if (rank < 1 || rank > ULNA_MAX_SPATIAL_RANK) {
        ulna_graph_fail(node->network, rank < 1 ? ULNA_INVALID_MODEL : ULNA_UNSUPPORTED,
                        "its kernel must have 1 to %d spatial axes", ULNA_MAX_SPATIAL_RANK);
        return read;
    }
    read.rank = (size_t)rank;
    ulna_onnx_read_sizes(node, "strides", 1, read.window.strides, read.rank);
    ulna_onnx_read_sizes(node, "dilations", 1, read.window.dilations, read.rank);
    read_padding(node, &read, weights != NULL);
    return read;
}

const ulna_tensor *ulna_onnx_as_rank_3(ulna_onnx_node *node, const ulna_tensor *x) {
    return reshape(node, x,
                   JOIN(node, extent_of(node, x, 0, 1), extent_of(node, x, 1, 2),
                        extent_of(node, x, 2, TO_END)));
}
