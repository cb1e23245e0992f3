// Reads a layer's sizes from its tensors and its window.
#include "backends/cpu/gemm/geometry.h"

#include <ulna/ops/matrix.h>
#include <ulna/ops/pooling.h>

#define MAX_PADDING_PIXELS (1 << 20)

static size_t known(int64_t dim) {
    return dim < 0 ? 0 : (size_t)dim;
}

static const ulna_shape *likely_shape(const ulna_tensor *tensor) {
    const bool use_guess =
        !ulna_shape_is_known(&tensor->shape) && tensor->typical_shape.rank == tensor->shape.rank;
    return use_guess ? &tensor->typical_shape : &tensor->shape;
}

static size_t likely_dim(const ulna_tensor *tensor, int axis) {
    return axis < tensor->shape.rank ? known(likely_shape(tensor)->dims[axis]) : 0;
}

static const ulna_window *window_of(const ulna_layer *head) {
    switch (head->op) {
    case ULNA_OP_CONV:
        return &((const ulna_conv_desc *)head->desc)->window;
    case ULNA_OP_POOL:
        return &((const ulna_pool_desc *)head->desc)->window;
    default:
        return &((const ulna_conv_transpose_desc *)head->desc)->window;
    }
}

// A pooling layer, which has to be of two dimensions, counts as a depthwise convolution.
static ulna_shape weights_of(const ulna_layer *head) {
    if (head->op != ULNA_OP_POOL) {
        return head->inputs[1]->shape;
    }
    const int32_t *size = ((const ulna_pool_desc *)head->desc)->size;
    return (ulna_shape)ULNA_SHAPE(head->inputs[0]->shape.dims[3], size[0], size[1], 1);
}

static int64_t groups_of(const ulna_layer *head) {
    if (head->op == ULNA_OP_POOL) {
        return weights_of(head).dims[0];
    }
    return head->op == ULNA_OP_CONV ? ((const ulna_conv_desc *)head->desc)->groups
                                    : ((const ulna_conv_transpose_desc *)head->desc)->groups;
}

static cpu_conv_axis read_axis(const ulna_layer *head, int axis) {
    const ulna_window *window = window_of(head);
    const size_t input = likely_dim(head->inputs[0], 1 + axis);
    const size_t output = likely_dim(head->outputs[0], 1 + axis);
    const int64_t taps = weights_of(head).dims[1 + axis];
    const int64_t padded = (int64_t)(head->op == ULNA_OP_CONV_TRANSPOSE ? output : input);
    return (cpu_conv_axis){input,
                           output,
                           (size_t)taps,
                           (size_t)window->strides[axis],
                           (size_t)window->dilations[axis],
                           (size_t)ulna_window_pads(window, axis, padded, taps).before};
}

static cpu_geometry product_geometry(const ulna_layer *head) {
    const ulna_shape *weights = &head->inputs[1]->shape;
    const bool transposed = ((const ulna_matmul_desc *)head->desc)->transpose_b;
    const size_t depth = (size_t)weights->dims[weights->rank - (transposed ? 1 : 2)];
    const size_t columns = (size_t)weights->dims[weights->rank - (transposed ? 2 : 1)];
    const size_t rows = known(ulna_shape_count(likely_shape(head->inputs[0]))) / depth;
    return cpu_product_geometry(rows, depth, columns, 1);
}

static bool is_pointwise_along(const ulna_layer *head, int axis) {
    const ulna_window *window = window_of(head);
    const ulna_pads pads = ulna_window_pads(window, axis, 1, 1);
    return weights_of(head).dims[1 + axis] == 1 && window->strides[axis] == 1 && !pads.before &&
           !pads.after;
}

// Whether a convolution has three axes, and does more along the first than it would for a batch.
static bool is_volume(const ulna_layer *head) {
    return head->op != ULNA_OP_MATMUL && weights_of(head).rank == 5 &&
           (head->op != ULNA_OP_CONV || !is_pointwise_along(head, 0));
}

cpu_geometry ulna_cpu_geometry(const ulna_layer *head) {
    if (head->op == ULNA_OP_MATMUL) {
        return product_geometry(head);
    }
    const ulna_shape weights = weights_of(head);
    const int axes = weights.rank - 2;
    const size_t groups = (size_t)groups_of(head);
    const cpu_conv_axis z = axes == 3 ? read_axis(head, 0) : cpu_pointwise_axis(1);
    return (cpu_geometry){.batch = ulna_size_mul(likely_dim(head->inputs[0], 0), z.output),
                          .channels = (size_t)weights.dims[weights.rank - 1] * groups,
                          .outputs = (size_t)weights.dims[0],
                          .groups = groups,
                          .y = axes > 1 ? read_axis(head, axes - 2) : cpu_pointwise_axis(1),
                          .x = read_axis(head, axes - 1),
                          .is_volume = is_volume(head),
                          .z = z};
}

ulna_status ulna_cpu_supports_window(const ulna_layer *head, ulna_error *reason) {
    const ulna_window *window = window_of(head);
    const ulna_shape weights = weights_of(head);
    int64_t pixels = 1;
    for (int axis = 0; axis < weights.rank - 2; axis++) {
        const int64_t taps = ulna_max_int(weights.dims[1 + axis], 1); // they may be unknown
        const ulna_pads pads = ulna_window_pads(window, axis, 1, taps);
        if (pads.before < 0 || pads.after < 0) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the padding is negative");
        }
        pixels = ulna_int_mul(pixels, 1 + pads.before + pads.after);
    }
    if (pixels > MAX_PADDING_PIXELS) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the padding is over %d pixels",
                         MAX_PADDING_PIXELS);
    }
    return ULNA_OK;
}

bool ulna_cpu_is_pointwise(const ulna_layer *head) {
    bool is_pointwise = true;
    for (int axis = 0; axis < weights_of(head).rank - 2; axis++) {
        is_pointwise &= is_pointwise_along(head, axis);
    }
    return is_pointwise;
}
