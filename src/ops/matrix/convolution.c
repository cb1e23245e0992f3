#include "ops/matrix/convolution.h"

#include "base/sizes.h"
#include "ops/matrix/dot_product.h"
#include "ops/rules.h"

static ulna_sliding sliding_of(const ulna_op_call *call, ulna_convolution how, int32_t rank) {
    ulna_sliding sliding = {.window = how.window,
                            .rank = rank - 2,
                            .transposed = how.transposed,
                            .output_padding = how.output_padding,
                            .pads_are_zeros = true};
    for (int32_t axis = 0; axis < sliding.rank; axis++) {
        sliding.input[axis] = ulna_dim(call->inputs[0], axis + 1);
        sliding.taps[axis] = ulna_dim(call->inputs[1], axis + 1);
    }
    return sliding;
}

static ulna_status check_channels(const ulna_op_call *call, int32_t groups) {
    const long long inputs = ulna_dim(call->inputs[0], -1);
    const long long depth = ulna_dim(call->inputs[1], -1);
    const long long outputs = ulna_dim(call->inputs[1], 0);
    if (groups < 1) {
        return ULNA_INVALID(call, "there cannot be %d groups", groups);
    }
    if (!ulna_dims_agree(inputs, ulna_int_mul(depth, groups))) {
        return ULNA_INVALID(call,
                            "the input has %lld channels, but the weights take %lld in each of %d "
                            "groups",
                            inputs, depth, groups);
    }
    if (outputs > 0 && outputs % groups) {
        return ULNA_INVALID(call, "%lld output channels do not divide into %d groups", outputs,
                            groups);
    }
    return ULNA_OK;
}

ulna_status ulna_convolution_infer(const ulna_op_call *call, ulna_convolution how) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *weights = call->inputs[1];
    const int32_t rank = x->shape.rank < 0 ? weights->shape.rank : x->shape.rank;
    ULNA_TRY(ulna_need_rank(call, x, "the input", 3, 2 + ULNA_MAX_SPATIAL_RANK));
    ULNA_TRY(ulna_need_rank(call, weights, "the weights", 3, 2 + ULNA_MAX_SPATIAL_RANK));
    ULNA_TRY(ulna_need_rank(call, weights, "the weights", rank, rank));
    ULNA_TRY(check_channels(call, how.groups));
    ULNA_TRY(ulna_check_dot_product(call, 0, ulna_dim(weights, 0)));
    ULNA_TRY(ulna_check_dynamic(call, how.scope, 0));
    if (rank < 0) {
        return ULNA_OK;
    }
    ulna_shape *shape = &call->outputs[0]->shape;
    shape->rank = rank;
    shape->dims[0] = ulna_dim(x, 0);
    shape->dims[rank - 1] = ulna_dim(weights, 0);
    const ulna_sliding sliding = sliding_of(call, how, rank);
    return ulna_sliding_output(call, &sliding, shape->dims + 1);
}

static size_t pixel_count(const ulna_tensor *tensor) {
    return (size_t)ulna_dims_product(&tensor->shape, 1, tensor->shape.rank - 1);
}

static size_t image_count(const ulna_tensor *x) {
    return pixel_count(x) * (size_t)ulna_dim(x, -1);
}

// The weights, one image of the batch, and one pixel's taps.
size_t ulna_convolution_scratch_size(const ulna_op_call *call) {
    const size_t numbers = ulna_tensor_count(call->inputs[1]) + image_count(call->inputs[0]);
    return ulna_size_add(ulna_size_mul(numbers, sizeof(ulna_number)),
                         ulna_size_mul(pixel_count(call->inputs[1]), sizeof(ulna_tap)));
}

typedef struct kernel {
    ulna_dot_product dot;
    ulna_number *weights, *image;
    ulna_tap *taps;
    size_t groups;
    size_t depth, group_outputs; // a group's input and output channels
    size_t filter_size;          // the weights of one output channel
} kernel;

static void convolve_pixel(const kernel *k, size_t tap_count, size_t first_output) {
    size_t channel = 0;
    for (size_t group = 0; group < k->groups; group++) {
        for (size_t i = 0; i < k->group_outputs; i++, channel++) {
            const ulna_number *filter = k->weights + (channel * k->filter_size);
            ulna_number sum = {0};
            for (const ulna_tap *at = k->taps; at < k->taps + tap_count; at++) {
                const ulna_number *x = k->image + (((at->pixel * k->groups) + group) * k->depth);
                ulna_accumulate(&k->dot, x, filter + (at->tap * k->depth), k->depth, &sum);
            }
            ulna_store_sum(&k->dot, sum, channel, first_output + channel);
        }
    }
}

void ulna_convolution_run(const ulna_op_call *call, ulna_convolution how) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *weights = call->inputs[1];
    const ulna_tensor *y = call->outputs[0];
    const ulna_sliding sliding = sliding_of(call, how, x->shape.rank);
    const size_t outputs = (size_t)ulna_dim(y, -1);
    const size_t pixels = pixel_count(y);
    kernel k = {.dot = ulna_dot_product_of(call, 0),
                .weights = call->scratch,
                .groups = (size_t)how.groups,
                .depth = (size_t)ulna_dim(weights, -1),
                .group_outputs = outputs / (size_t)how.groups,
                .filter_size = image_count(weights)};
    ulna_make_dynamic(&k.dot, how.scope);
    k.image = k.weights + ulna_tensor_count(weights);
    k.taps = (ulna_tap *)(k.image + image_count(x));
    ulna_load_operand(&k.dot, weights, 0, ulna_tensor_count(weights), k.weights, 1);
    for (size_t batch = 0; batch < (size_t)ulna_dim(y, 0); batch++) {
        ulna_load_operand(&k.dot, x, batch * image_count(x), image_count(x), k.image, 1);
        if (how.scope != ULNA_EACH_ROW) {
            k.dot.dynamic = ulna_round_input(&k.dot, k.image, image_count(x));
        }
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            if (how.scope == ULNA_EACH_ROW) {
                k.dot.dynamic = ulna_round_input(&k.dot, k.image + (pixel * k.depth), k.depth);
            }
            const size_t tap_count = ulna_list_taps(&sliding, y->shape.dims + 1, pixel, k.taps);
            convolve_pixel(&k, tap_count, ((batch * pixels) + pixel) * outputs);
        }
    }
}

uint64_t ulna_convolution_macs(const ulna_op_call *call, const ulna_tensor *swept) {
    const int64_t pixels = ulna_dims_product(&swept->shape, 0, swept->shape.rank - 1);
    return pixels < 0 ? 0 : ulna_work_mul((uint64_t)pixels, ulna_tensor_count(call->inputs[1]));
}

uint64_t ulna_convolution_work(const ulna_op_call *call, ulna_convolution how) {
    const ulna_tensor *y = call->outputs[0];
    const int64_t pixels = ulna_dims_product(&y->shape, 0, y->shape.rank - 1);
    if (pixels < 0 || !ulna_shape_is_known(&call->inputs[1]->shape)) {
        return 0;
    }
    uint64_t macs = ulna_convolution_macs(call, y);
    for (int axis = 0; how.transposed && axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        macs /= (uint64_t)how.window->strides[axis];
    }
    const uint64_t walks =
        ulna_tensor_count(call->inputs[1]) ? (uint64_t)pixels : ulna_tensor_count(y);
    const uint64_t taps = ulna_work_mul(walks, pixel_count(call->inputs[1]));
    return taps > macs ? taps : macs;
}
