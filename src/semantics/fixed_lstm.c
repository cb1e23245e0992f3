#include "semantics/fixed_lstm.h"

enum { NORM_UNIT = 1024 };

// n if the cell state's scale is 2^-n, to within what converters lose in storing it; else 0.
static int cell_fraction_bits(const ulna_tensor *cell) {
    const float bits = -log2f(cell->quantization.scale);
    return bits > 8.5F && bits < 15.5F && fabsf(bits - rintf(bits)) < 1e-3F ? (int)rintf(bits) : 0;
}

// These three accept a tensor that is left out.
static bool has_one_scale(const ulna_tensor *tensor, size_t min_bits, size_t max_bits) {
    return !tensor ||
           (tensor->quantization.scale != 0 && !tensor->quantization.count &&
            ulna_type_bits(tensor->type) >= min_bits && ulna_type_bits(tensor->type) <= max_bits);
}

static bool is_symmetric16(const ulna_tensor *tensor) {
    return !tensor || (has_one_scale(tensor, 16, 16) && tensor->type == ULNA_INT16 &&
                       !tensor->quantization.zero_point);
}

static bool is_integer_bias(const ulna_tensor *bias) {
    return !bias || bias->type == ULNA_INT32 || bias->type == ULNA_INT64;
}

bool ulna_lstm_is_fixed_point(const ulna_lstm_desc *desc, const ulna_tensor *const *inputs) {
    bool fits = inputs[ULNA_LSTM_CELL] && is_symmetric16(inputs[ULNA_LSTM_CELL]) &&
                cell_fraction_bits(inputs[ULNA_LSTM_CELL]) &&
                has_one_scale(inputs[ULNA_SEQUENCE_X], 8, 16) &&
                has_one_scale(inputs[ULNA_SEQUENCE_HIDDEN], 8, 16) &&
                has_one_scale(inputs[ULNA_LSTM_PROJECTION], 8, 8) &&
                is_integer_bias(inputs[ULNA_LSTM_PROJECTION_BIAS]) && desc->gate_clip == 0 &&
                desc->gate_activation.function == ULNA_SIGMOID &&
                desc->candidate_activation.function == ULNA_TANH &&
                desc->cell_activation.function == ULNA_TANH;
    for (size_t index = 0; fits && index < ULNA_LSTM_GATES; index++) {
        const ulna_gate gate = ulna_gate_inputs(inputs, index);
        fits = has_one_scale(gate.input_weights, 8, 8) &&
               has_one_scale(gate.recurrent_weights, 8, 8) && is_integer_bias(gate.bias) &&
               is_symmetric16(inputs[ULNA_LSTM_PEEPHOLES + index]) &&
               is_symmetric16(inputs[ULNA_LSTM_NORMS + index]);
    }
    return fits;
}

// From the units of weights times their input to those of `scale`.
static ulna_multiplier product_multiplier(const ulna_tensor *weights, float input_scale,
                                          float scale) {
    const float weight_scale = weights ? weights->quantization.scale : 0;
    return ulna_multiplier_of(fminf(weight_scale * input_scale / scale, 0x1p31F));
}

// The most steps that a value may be from zero.
static int32_t clip_in_steps(float clip, float scale) {
    return clip > 0 ? (int32_t)fminf(clip / scale, 0x1p20F) : 1 << 20;
}

ulna_fixed_lstm ulna_fixed_lstm_of(const ulna_lstm_desc *desc, const ulna_tensor *const *inputs,
                                   const ulna_tensor *hidden) {
    const ulna_tensor *cell = inputs[ULNA_LSTM_CELL];
    const ulna_quantization *own = &hidden->quantization;
    const bool is_given = desc->hidden_scale > 0;
    const float result_scale = is_given ? desc->hidden_scale : own->scale;
    const ulna_range range = ulna_type_range(hidden->type);
    ulna_fixed_lstm lstm = {
        .inputs = inputs,
        .units = (size_t)ulna_gate_inputs(inputs, ULNA_LSTM_OUTPUT).input_weights->shape.dims[0],
        .cell_bits = cell_fraction_bits(cell),
        .cell_clip = clip_in_steps(desc->cell_clip, cell->quantization.scale),
        .low = (int32_t)range.min,
        .high = (int32_t)range.max,
        .result_scale = result_scale,
        .result = {ulna_multiplier_of(fminf(0x1p-30F / result_scale, 0x1p31F)), clip_in_steps(0, 1),
                   is_given ? desc->hidden_zero_point : own->zero_point},
        .projection = {product_multiplier(inputs[ULNA_LSTM_PROJECTION], result_scale, own->scale),
                       clip_in_steps(desc->projection_clip, own->scale), own->zero_point}};
    for (size_t i = 0; i < ULNA_LSTM_GATES; i++) {
        const ulna_gate gate = ulna_gate_inputs(inputs, i);
        const bool has_scale = inputs[ULNA_LSTM_NORMS + i] && desc->sum_scales[i] > 0;
        const float scale = has_scale ? desc->sum_scales[i] : ldexpf(1, -ULNA_GATE_SUM_BITS);
        lstm.gates[i] = (ulna_fixed_gate){
            product_multiplier(gate.input_weights, inputs[ULNA_SEQUENCE_X]->quantization.scale,
                               scale),
            product_multiplier(gate.recurrent_weights, own->scale, scale),
            product_multiplier(inputs[ULNA_LSTM_PEEPHOLES + i], ldexpf(1, -lstm.cell_bits), scale)};
    }
    return lstm;
}

// By way of normalised values in units of 1 / NORM_UNIT.
void ulna_fixed_normalize(int32_t *sums, size_t units, const ulna_tensor *norm,
                          const ulna_tensor *bias) {
    const float scale = norm->quantization.scale;
    int64_t total = 0;
    int64_t squares = 0;
    for (size_t i = 0; i < units; i++) {
        total += sums[i];
        squares += sums[i] * sums[i];
    }
    const int64_t mean = (int64_t)((double)total * NORM_UNIT / (double)units);
    const double real_mean = (double)mean / NORM_UNIT;
    const double variance = ((double)squares / (double)units) - (real_mean * real_mean);
    const ulna_multiplier standardize = ulna_inverse_sqrt((int64_t)variance);
    const ulna_multiplier to_sum = ulna_multiplier_of(ldexp(scale, ULNA_GATE_SUM_BITS));
    for (size_t i = 0; i < units; i++) {
        const int64_t standard = ulna_multiply((sums[i] * NORM_UNIT) - (int32_t)mean, standardize);
        const int64_t shift = bias ? ulna_bias_in_sum_units(bias, i, 1.0F / NORM_UNIT, scale) : 0;
        const int64_t scaled = (standard * ((const int16_t *)norm->data)[i]) +
                               ulna_clamp_int(shift, INT64_MIN / 2, INT64_MAX / 2);
        const int64_t steps = (scaled + (NORM_UNIT / 2) - (scaled < 0)) >> 10;
        sums[i] = ulna_saturate16(ulna_multiply(ulna_saturate32(steps), to_sum));
    }
}
