#include "ops/matrix/dot_product.h"

#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/quantized.h"

bool ulna_weights_scale_by_channel(const ulna_tensor *weights, int32_t channel_axis) {
    const ulna_quantization *quantization = &weights->quantization;
    return ulna_has_one_scale(weights) ||
           (quantization->count && quantization->axis == channel_axis &&
            !quantization->block_size && ulna_type_bits(weights->type) <= 16);
}

static bool is_wide_integer(const ulna_tensor *bias) {
    return bias->type == ULNA_INT32 || bias->type == ULNA_INT64;
}

static ulna_status check_plain(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *weights = call->inputs[1];
    const ulna_tensor *bias = call->inputs[2];
    if (!ulna_type_is_integer(x->type)) {
        return ULNA_CANNOT(call, "the input cannot be %s", ulna_type_name(x->type));
    }
    if (!ulna_type_is_integer(weights->type) || ulna_is_quantized(weights) ||
        (bias && (!is_wide_integer(bias) || ulna_is_quantized(bias)))) {
        return ULNA_INVALID(call,
                            "a plain %s input needs plain integer weights, and any bias "
                            "as plain int32 or int64",
                            ulna_type_name(x->type));
    }
    if (ulna_type_bits(x->type) < 32) {
        ulna_set_type(call->outputs[0], ULNA_INT32);
    }
    return ULNA_OK;
}

ulna_status ulna_check_dot_product(const ulna_op_call *call, int32_t channel_axis,
                                   int64_t channels) {
    const ulna_tensor *bias = call->inputs[2];
    ULNA_TRY(ulna_need_shape(call, bias, "the bias", &(ulna_shape)ULNA_SHAPE(channels)));
    if (!ulna_is_real(call->inputs[0])) {
        return check_plain(call);
    }
    ulna_drop_axis_scales(call);
    ULNA_TRY(ulna_need_real(call, call->inputs[1], "the weights"));
    if (bias && is_wide_integer(bias) && ulna_dot_product_of(call, channel_axis).as_integers) {
        return ULNA_OK;
    }
    return ulna_need_real(call, bias, "the bias");
}

ulna_dot_product ulna_dot_product_of(const ulna_op_call *call, int32_t channel_axis) {
    ulna_dot_product dot = {call->inputs[0], call->inputs[1], call->inputs[2], call->outputs[0]};
    dot.as_integers =
        !ulna_is_real(dot.x) ||
        (ulna_has_one_scale(dot.x) && ulna_weights_scale_by_channel(dot.weights, channel_axis));
    return dot;
}

ulna_status ulna_check_dynamic(const ulna_op_call *call, ulna_dynamic_scope scope,
                               int32_t channel_axis) {
    const ulna_tensor *weights = call->inputs[1];
    const int32_t axis = weights->shape.rank < 0 ? weights->quantization.axis : channel_axis;
    if (scope == ULNA_WHOLE_INPUT && !ulna_suits_dynamic(call->inputs, axis)) {
        return ULNA_INVALID(call, "quantising in each run needs a float32 input, and 8-bit weights "
                                  "that are quantised per tensor or per output");
    }
    return ULNA_OK;
}

// NaN widens nothing.
static void widen_range(float range[2], float value) {
    range[0] = value < range[0] ? value : range[0];
    range[1] = value > range[1] ? value : range[1];
}

void ulna_make_dynamic(ulna_dot_product *dot, ulna_dynamic_scope scope) {
    const size_t count = scope == ULNA_WHOLE_INPUT ? ulna_tensor_count(dot->x) : 0;
    float range[2] = {0};
    for (size_t i = 0; i < count; i++) {
        widen_range(range, ((const float *)dot->x->data)[i]);
    }
    dot->scope = scope;
    dot->as_integers |= scope != ULNA_NOT_DYNAMIC && scope != ULNA_EACH_SPAN;
    dot->dynamic = ulna_dynamic_quantization(range[0], range[1]);
}

// The numbers stay real, since the weights' scales may change along the row too. A span that holds
// an infinity or NaN has NaN in that place.
static void round_span(ulna_number *numbers, size_t count) {
    float largest = ULNA_LEAST_SPAN_RANGE;
    for (size_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf((float)numbers[i].real));
    }
    const float factor = ULNA_SPAN_STEPS / largest;
    const float scale = largest / ULNA_SPAN_STEPS;
    for (size_t i = 0; i < count; i++) {
        numbers[i].real = (double)rintf((float)numbers[i].real * factor) * scale;
    }
}

ulna_quantization ulna_round_input(const ulna_dot_product *dot, ulna_number *numbers,
                                   size_t count) {
    ulna_quantization used = dot->dynamic;
    if (dot->scope == ULNA_EACH_SPAN) {
        const size_t span = ulna_span_length((size_t)dot->weights->quantization.block_size, count);
        for (size_t first = 0; first < count; first += span) {
            round_span(numbers + first, ulna_min_size(span, count - first));
        }
        return used;
    }
    if (dot->scope == ULNA_EACH_ROW || dot->scope == ULNA_EACH_IMAGE) {
        float range[2] = {0};
        for (size_t i = 0; i < count; i++) {
            widen_range(range, (float)numbers[i].real);
        }
        used = ulna_dynamic_quantization(range[0], range[1]);
    }
    for (size_t i = 0; dot->scope && i < count; i++) {
        const float steps = (float)numbers[i].real / used.scale;
        numbers[i].integer =
            ulna_round_to_stored(steps, used.zero_point, ulna_type_range(ULNA_UINT8)) -
            used.zero_point;
    }
    return used;
}

void ulna_load_operand(const ulna_dot_product *dot, const ulna_tensor *operand, size_t first,
                       size_t count, ulna_number *numbers, size_t stride) {
    for (size_t done = 0; done < count; done += ULNA_CHUNK) {
        const size_t length = ulna_min_size(ULNA_CHUNK, count - done);
        if (dot->as_integers && !ulna_type_is_float(operand->type)) {
            int64_t steps[ULNA_CHUNK];
            ulna_load_steps(operand, first + done, length, steps);
            for (size_t i = 0; i < length; i++) {
                numbers[(done + i) * stride].integer = steps[i];
            }
            continue;
        }
        double values[ULNA_CHUNK];
        ulna_load_reals(operand, first + done, length, values);
        for (size_t i = 0; i < length; i++) {
            numbers[(done + i) * stride].real = values[i];
        }
    }
}

static void store_quantized_sum(const ulna_dot_product *dot, int64_t sum, size_t channel,
                                size_t index) {
    const ulna_tensor *bias = dot->bias;
    const ulna_tensor *y = dot->y;
    const ulna_quantization *scales = &dot->weights->quantization;
    const bool is_dynamic = dot->scope != ULNA_NOT_DYNAMIC;
    const float scale_x = is_dynamic ? dot->dynamic.scale : ulna_only_scale(dot->x);
    const float scale_w = ulna_scale_at(scales, scales->count > 1 ? channel : 0);
    if (bias && is_wide_integer(bias) && !is_dynamic) {
        sum = ulna_int_add(sum, ulna_bias_in_sum_units(bias, channel, scale_x, scale_w));
        bias = NULL;
    }
    if (bias || !ulna_is_quantized(y) || y->quantization.count > 1) {
        const float real = (float)sum * ulna_product_factor(scale_x, scale_w, 1);
        ulna_store_real(y, index, bias ? real + (float)ulna_load_real(bias, channel) : real);
        return;
    }
    const float factor = ulna_product_factor(scale_x, scale_w, ulna_only_scale(y));
    if (factor == 1) { // keeps every bit of a sum that is stored as int32
        const ulna_range range = ulna_type_range(y->type);
        const int64_t stored = ulna_int_add(sum, ulna_zero_point_at(&y->quantization, 0));
        ulna_store_integer(y, index, ulna_clamp_int(stored, range.min, range.max));
    } else {
        ulna_store_steps(y, index, (float)sum * factor);
    }
}

void ulna_store_sum(const ulna_dot_product *dot, ulna_number sum, size_t channel, size_t index) {
    const ulna_tensor *bias = dot->bias;
    if (!dot->as_integers) {
        ulna_store_real(dot->y, index, sum.real + (bias ? ulna_load_real(bias, channel) : 0));
    } else if (ulna_is_real(dot->x)) {
        store_quantized_sum(dot, sum.integer, channel, index);
    } else {
        const uint64_t addend = bias ? (uint64_t)ulna_load_integer(bias, channel) : 0;
        ulna_store_integer(dot->y, index, (int64_t)((uint64_t)sum.integer + addend));
    }
}
