#include "ops/pooling/windows.h"

#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <math.h>

static const char *const names[] = {
    [ULNA_POOL_MAX] = "max",
    [ULNA_POOL_AVERAGE] = "average",
    [ULNA_POOL_RMS] = "rms",
    [ULNA_POOL_LP] = "lp",
};

const ulna_field ulna_pool_fields[] = {
    {ULNA_FIELD(ulna_pool_desc, function, ENUM), ULNA_NAMES(names)},
    {ULNA_FIELD(ulna_pool_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_pool_desc, size, INT32)},
    ULNA_WINDOW_FIELDS(ulna_pool_desc),
    {ULNA_FIELD(ulna_pool_desc, global, BOOL)},
    {ULNA_FIELD(ulna_pool_desc, ceil_mode, BOOL)},
    {ULNA_FIELD(ulna_pool_desc, count_padding, BOOL)},
    {ULNA_FIELD(ulna_pool_desc, p, FLOAT)},
    {ULNA_FIELD(ulna_pool_desc, may_overhang, BOOL)},
    {0},
};

static ulna_sliding sliding_of(const ulna_op_call *call) {
    const ulna_pool_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ulna_sliding sliding = {&desc->window, x->shape.rank - 2, .ceil_mode = desc->ceil_mode,
                            .may_overhang = desc->may_overhang};
    for (int32_t axis = 0; axis < sliding.rank; axis++) {
        sliding.input[axis] = ulna_dim(x, axis + 1);
        sliding.taps[axis] = desc->global ? sliding.input[axis] : desc->size[axis];
    }
    return sliding;
}

static ulna_status check_global(const ulna_op_call *call) {
    const ulna_pool_desc *desc = call->desc;
    const ulna_window *window = &desc->window;
    for (int32_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        if (desc->size[axis] || window->strides[axis] != 1 || window->dilations[axis] != 1 ||
            window->pads_before[axis] || window->pads_after[axis] || window->padding) {
            return ULNA_INVALID(call, "global pooling takes no size, strides, dilations or pads");
        }
    }
    return ULNA_OK;
}

static ulna_status check_size(const ulna_op_call *call, int32_t rank) {
    const ulna_pool_desc *desc = call->desc;
    for (int32_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        const int32_t size = desc->size[axis];
        if (axis < rank ? size < 1 : size != 0 && size != 1) {
            return ULNA_INVALID(call, "spatial axis %d of %d cannot have a window size of %d", axis,
                                rank, size);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_pool_infer(const ulna_op_call *call) {
    const ulna_pool_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ULNA_TRY(ulna_need_rank(call, x, "the input", 3, 2 + ULNA_MAX_SPATIAL_RANK));
    // A maximum also takes the plain integers that a double can hold.
    if (desc->function != ULNA_POOL_MAX || ulna_type_bits(x->type) > 32) {
        ULNA_TRY(ulna_need_real(call, x, "the input"));
    }
    if (desc->function == ULNA_POOL_LP ? !(desc->p > 0 && isfinite(desc->p)) : desc->p != 0) {
        return ULNA_INVALID(call, "%s pooling cannot have p = %g", names[desc->function],
                            (double)desc->p);
    }
    ulna_drop_axis_scales(call);
    if (x->shape.rank < 0) {
        return ULNA_OK;
    }
    ulna_shape *shape = &call->outputs[0]->shape;
    *shape = ulna_shape_collapsed(&x->shape, ULNA_BIT(x->shape.rank - 1) - ULNA_BIT(1));
    if (desc->global) {
        return check_global(call);
    }
    const ulna_sliding sliding = sliding_of(call);
    ULNA_TRY(check_size(call, sliding.rank));
    return ulna_sliding_output(call, &sliding, shape->dims + 1);
}

size_t ulna_pool_scratch_size(const ulna_op_call *call) {
    const ulna_sliding sliding = sliding_of(call);
    return ulna_size_mul(ulna_most_taps(&sliding), sizeof(ulna_tap));
}

uint64_t ulna_pool_work(const ulna_op_call *call) {
    const ulna_sliding sliding = sliding_of(call);
    return ulna_work_mul(ulna_most_taps(&sliding), ulna_tensor_count(call->outputs[0]));
}

void ulna_pool_each_window(const ulna_op_call *call,
                           void (*visit)(const ulna_op_call *, const ulna_pool_window *)) {
    const ulna_pool_desc *desc = call->desc;
    const ulna_shape *input = &call->inputs[0]->shape;
    const ulna_shape *output = &call->outputs[0]->shape;
    const ulna_sliding sliding = sliding_of(call);
    const int64_t *sizes = output->dims + 1;
    const size_t channels = (size_t)input->dims[input->rank - 1];
    const size_t image_size = (size_t)ulna_dims_product(input, 1, input->rank);
    const size_t pixels = (size_t)ulna_dims_product(output, 1, output->rank - 1);
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        ulna_pool_window window = {.taps = call->scratch, .pixel_size = channels};
        window.tap_count = ulna_list_taps(&sliding, sizes, pixel, call->scratch);
        const int64_t counted = desc->count_padding ? ulna_padded_tap_count(&sliding, sizes, pixel)
                                                    : (int64_t)window.tap_count;
        window.divisor = ulna_max_int(counted, 1);
        for (size_t batch = 0; batch < (size_t)input->dims[0]; batch++) {
            for (size_t channel = 0; channel < channels; channel += ULNA_CHUNK) {
                window.channels = ulna_min_size(ULNA_CHUNK, channels - channel);
                window.input = (batch * image_size) + channel;
                window.output = (((batch * pixels) + pixel) * channels) + channel;
                visit(call, &window);
            }
        }
    }
}

void ulna_pool_maxima(const ulna_tensor *x, const ulna_pool_window *window, double *maxima,
                      int64_t *pixels) {
    for (size_t c = 0; c < window->channels; c++) {
        maxima[c] = 0;
        pixels[c] = -1;
    }
    for (size_t t = 0; t < window->tap_count; t++) {
        const size_t pixel = window->taps[t].pixel;
        double values[ULNA_CHUNK];
        ulna_load_reals(x, window->input + (pixel * window->pixel_size), window->channels, values);
        for (size_t c = 0; c < window->channels; c++) {
            if (t == 0 || values[c] > maxima[c] || isnan(maxima[c])) {
                maxima[c] = values[c];
                pixels[c] = (int64_t)pixel;
            }
        }
    }
}
