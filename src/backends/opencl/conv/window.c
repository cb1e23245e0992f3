#include "backends/opencl/conv/window.h"

#define WIDEST_WINDOW (1 << 24)

ulna_status ulna_opencl_check_window(const ulna_window *window, int32_t rank, const int64_t *taps,
                                     ulna_error *reason) {
    if (rank < 3) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its rank is not known before the run");
    }
    for (int32_t axis = 0; axis < rank - 2; axis++) {
        const int64_t pad = ulna_max_int(window->pads_before[axis], window->pads_after[axis]);
        const int64_t reach = ulna_int_mul(taps[axis], window->dilations[axis]);
        if (ulna_max_int(ulna_max_int(pad, reach), window->strides[axis]) > WIDEST_WINDOW) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its window is too wide");
        }
    }
    return ULNA_OK;
}

static window_axis plain_axis(size_t length) {
    return (window_axis){.input = (int)length,
                         .output = ulna_opencl_divisor(length),
                         .taps = ulna_opencl_divisor(1),
                         .stride = 1,
                         .dilation = 1};
}

opencl_window ulna_opencl_plain_window(size_t length) {
    return (opencl_window){plain_axis(1), plain_axis(1), plain_axis(length)};
}

static window_axis axis_of(const ulna_layer *layer, const ulna_window *window, int axis,
                           const int64_t *all_taps) {
    if (axis < 0) {
        return plain_axis(1);
    }
    const int64_t taps = all_taps[axis];
    const int64_t input = layer->inputs[0]->shape.dims[axis + 1];
    const int64_t output = layer->outputs[0]->shape.dims[axis + 1];
    const int64_t padded = layer->op == ULNA_OP_CONV_TRANSPOSE ? output : input;
    return (window_axis){
        .input = (int)input,
        .output = ulna_opencl_divisor((size_t)output),
        .taps = ulna_opencl_divisor((size_t)taps),
        .stride = window->strides[axis],
        .dilation = window->dilations[axis],
        .pad = (int)ulna_window_pads(window, axis, padded, taps).before,
    };
}

opencl_window ulna_opencl_window(const ulna_layer *layer, const ulna_window *window,
                                 const int64_t *taps) {
    const int x = layer->inputs[0]->shape.rank - 3;
    return (opencl_window){axis_of(layer, window, x - 2, taps), axis_of(layer, window, x - 1, taps),
                           axis_of(layer, window, x, taps), x == 2};
}
