// One step of an LSTM in fixed point. A gate's sum is Q12, and the gate itself Q15.
#include "base/quantized.h"
#include "ops/elements.h"
#include "ops/recurrent/fixed_point.h"
#include "ops/recurrent/lstm.h"

#include <string.h>

enum { SUM_BITS = 12, NORM_UNIT = 1024 };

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

bool ulna_lstm_is_fixed_point(const ulna_op_call *call) {
    const ulna_lstm_desc *desc = call->desc;
    const ulna_tensor *const *inputs = call->inputs;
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
        const ulna_gate gate = ulna_gate_at(call, index);
        fits = has_one_scale(gate.input_weights, 8, 8) &&
               has_one_scale(gate.recurrent_weights, 8, 8) && is_integer_bias(gate.bias) &&
               is_symmetric16(inputs[ULNA_LSTM_PEEPHOLES + index]) &&
               is_symmetric16(inputs[ULNA_LSTM_NORMS + index]);
    }
    return fits;
}

// A row of stored numbers less their zero point.
typedef struct operand {
    int32_t *values;
    size_t count;
    int64_t total;
    float scale;
} operand;

typedef struct step_rows {
    size_t units;
    operand x, hidden, unprojected;
    int16_t *cell, *gates;
    int cell_bits;
} step_rows;

size_t ulna_lstm_fixed_scratch_size(const ulna_op_call *call) {
    const size_t units = ulna_row_length(call->outputs[2]);
    const size_t values =
        ulna_row_length(call->inputs[ULNA_SEQUENCE_X]) + ulna_row_length(call->outputs[1]) + units;
    return ulna_size_add(ulna_size_mul(values, sizeof(int32_t)),
                         ulna_size_mul(units, ULNA_LSTM_GATES * sizeof(int16_t)));
}

static operand load_operand(const ulna_tensor *tensor, size_t row, int32_t *values) {
    operand loaded = {values, ulna_row_length(tensor), 0, tensor->quantization.scale};
    for (size_t i = 0; i < loaded.count; i++) {
        values[i] = (int32_t)ulna_load_integer(tensor, (row * loaded.count) + i) -
                    tensor->quantization.zero_point;
        loaded.total += values[i];
    }
    return loaded;
}

// One row of an 8-bit matrix times the operand, plus the bias unless that is NULL.
static int64_t dot(const ulna_tensor *matrix, size_t row, const operand *x,
                   const ulna_tensor *bias) {
    int64_t sum = -x->total * matrix->quantization.zero_point;
    const size_t start = row * x->count;
    if (matrix->type == ULNA_INT8) {
        for (size_t i = 0; i < x->count; i++) {
            sum += ((const int8_t *)matrix->data)[start + i] * x->values[i];
        }
    } else {
        for (size_t i = 0; i < x->count; i++) {
            sum += ((const uint8_t *)matrix->data)[start + i] * x->values[i];
        }
    }
    const float scale = matrix->quantization.scale;
    return ulna_int_add(sum, bias ? ulna_bias_in_sum_units(bias, row, x->scale, scale) : 0);
}

// From the units of weights times their input to those of `scale`.
static ulna_multiplier product_multiplier(const ulna_tensor *weights, float input_scale,
                                          float scale) {
    return ulna_multiplier_of(fminf(weights->quantization.scale * input_scale / scale, 0x1p31F));
}

static void add_product(int16_t *sums, float scale, const ulna_tensor *matrix, const operand *x,
                        const ulna_tensor *bias) {
    const ulna_multiplier multiplier = product_multiplier(matrix, x->scale, scale);
    for (size_t i = 0; i < (size_t)matrix->shape.dims[0]; i++) {
        sums[i] = ulna_saturate16(sums[i] + ulna_multiply(dot(matrix, i, x, bias), multiplier));
    }
}

static void add_peephole(int16_t *sums, float scale, const ulna_tensor *peephole,
                         const step_rows *rows) {
    const ulna_multiplier multiplier =
        product_multiplier(peephole, ldexpf(1, -rows->cell_bits), scale);
    for (size_t i = 0; i < rows->units; i++) {
        const int32_t product = ((const int16_t *)peephole->data)[i] * rows->cell[i];
        sums[i] = ulna_saturate16(sums[i] + ulna_multiply(product, multiplier));
    }
}

// Takes sums of any scale to Q12, by way of normalised values in units of 1 / NORM_UNIT.
static void normalize(int16_t *sums, size_t units, const ulna_tensor *norm,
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
    const ulna_multiplier standardize = ulna_inverse_root((int64_t)variance);
    const ulna_multiplier to_sum = ulna_multiplier_of(ldexp(scale, SUM_BITS));
    for (size_t i = 0; i < units; i++) {
        const int64_t standard = ulna_multiply((sums[i] * NORM_UNIT) - mean, standardize);
        const int64_t shift = bias ? ulna_bias_in_sum_units(bias, i, 1.0F / NORM_UNIT, scale) : 0;
        const int64_t scaled = (standard * ((const int16_t *)norm->data)[i]) +
                               ulna_clamp_int(shift, INT64_MIN / 2, INT64_MAX / 2);
        sums[i] = ulna_saturate16(ulna_multiply(ulna_shift_rounding(scaled, 10), to_sum));
    }
}

// Returns the gate's row of the scratch, or NULL if it is coupled.
static const int16_t *open_gate(const ulna_op_call *call, size_t index, const step_rows *rows) {
    const ulna_lstm_desc *desc = call->desc;
    const ulna_tensor *peephole = call->inputs[ULNA_LSTM_PEEPHOLES + index];
    const ulna_tensor *norm = call->inputs[ULNA_LSTM_NORMS + index];
    const ulna_gate gate = ulna_gate_at(call, index);
    if (!gate.input_weights) {
        return NULL;
    }
    const float scale = norm && desc->sum_scales[index] > 0 ? desc->sum_scales[index] : 0x1p-12F;
    int16_t *sums = rows->gates + (index * rows->units);
    memset(sums, 0, rows->units * sizeof *sums);
    add_product(sums, scale, gate.input_weights, &rows->x, norm ? NULL : gate.bias);
    add_product(sums, scale, gate.recurrent_weights, &rows->hidden, NULL);
    if (peephole) {
        add_peephole(sums, scale, peephole, rows);
    }
    if (norm) {
        normalize(sums, rows->units, norm, gate.bias);
    }
    for (size_t i = 0; i < rows->units; i++) {
        sums[i] = (int16_t)(index == ULNA_LSTM_CANDIDATE ? ulna_fixed_tanh(sums[i], SUM_BITS)
                                                         : ulna_fixed_sigmoid(sums[i]));
    }
    return sums;
}

// The most steps that a value may be from zero.
static int64_t clip_in_steps(float clip, float scale) {
    return clip > 0 ? (int64_t)fminf(clip / scale, 0x1p20F) : INT32_MAX;
}

static void update_cell(const ulna_op_call *call, const step_rows *rows) {
    const ulna_lstm_desc *desc = call->desc;
    const int16_t *input = open_gate(call, ULNA_LSTM_INPUT, rows);
    const int16_t *forget = open_gate(call, ULNA_LSTM_FORGET, rows);
    const int16_t *candidate = open_gate(call, ULNA_LSTM_CANDIDATE, rows);
    const int64_t clip = clip_in_steps(desc->cell_clip, call->outputs[2]->quantization.scale);
    for (size_t i = 0; i < rows->units; i++) {
        const int64_t kept = forget ? forget[i] : INT16_MAX - input[i];
        const int64_t admitted = input ? input[i] : INT16_MAX - kept;
        const int64_t cell = ulna_shift_rounding(kept * rows->cell[i], 15) +
                             ulna_shift_rounding(admitted * candidate[i], 30 - rows->cell_bits);
        rows->cell[i] = ulna_saturate16(ulna_clamp_int(cell, -clip, clip));
    }
}

static void project(const ulna_op_call *call, const operand *unprojected, size_t item) {
    const ulna_lstm_desc *desc = call->desc;
    const ulna_tensor *projection = call->inputs[ULNA_LSTM_PROJECTION];
    const ulna_tensor *hidden = call->outputs[1];
    const float scale = hidden->quantization.scale;
    const ulna_multiplier multiplier = product_multiplier(projection, unprojected->scale, scale);
    const ulna_range range = ulna_type_range(hidden->type);
    const int64_t clip = clip_in_steps(desc->projection_clip, scale);
    const size_t outputs = ulna_row_length(hidden);
    for (size_t i = 0; i < outputs; i++) {
        const int64_t sum =
            dot(projection, i, unprojected, call->inputs[ULNA_LSTM_PROJECTION_BIAS]);
        const int64_t stored = ulna_clamp_int(ulna_multiply(sum, multiplier), -clip, clip) +
                               hidden->quantization.zero_point;
        ulna_store_integer(hidden, (item * outputs) + i,
                           ulna_clamp_int(stored, range.min, range.max));
    }
}

static void update_hidden(const ulna_op_call *call, step_rows *rows, size_t item) {
    const ulna_lstm_desc *desc = call->desc;
    const ulna_tensor *hidden = call->outputs[1];
    const bool projects = call->inputs[ULNA_LSTM_PROJECTION] != NULL;
    const bool is_given = desc->hidden_scale > 0;
    const int32_t zero_point = is_given ? desc->hidden_zero_point : hidden->quantization.zero_point;
    operand *result = &rows->unprojected;
    result->scale = is_given ? desc->hidden_scale : hidden->quantization.scale;
    const ulna_multiplier multiplier = ulna_multiplier_of(fminf(0x1p-30F / result->scale, 0x1p31F));
    const ulna_range range = ulna_type_range(hidden->type);
    const int16_t *output = open_gate(call, ULNA_LSTM_OUTPUT, rows);
    for (size_t i = 0; i < rows->units; i++) {
        const int32_t product = output[i] * ulna_fixed_tanh(rows->cell[i], rows->cell_bits);
        const int64_t stored =
            ulna_clamp_int(ulna_multiply(product, multiplier) + zero_point, range.min, range.max);
        result->values[i] = (int32_t)stored - zero_point;
        result->total += result->values[i];
        if (!projects) {
            ulna_store_integer(hidden, (item * rows->units) + i, stored);
        }
    }
    if (projects) {
        project(call, result, item);
    }
}

void ulna_lstm_fixed_step(const ulna_op_call *call, size_t row, size_t item) {
    const ulna_tensor *cell = call->outputs[2];
    step_rows rows = {.units = ulna_row_length(cell), .cell_bits = cell_fraction_bits(cell)};
    rows.x = load_operand(call->inputs[ULNA_SEQUENCE_X], row, call->scratch);
    rows.hidden = load_operand(call->outputs[1], item, rows.x.values + rows.x.count);
    rows.unprojected = (operand){rows.hidden.values + rows.hidden.count, rows.units};
    rows.gates = (int16_t *)(rows.unprojected.values + rows.units);
    rows.cell = (int16_t *)cell->data + (item * rows.units);
    update_cell(call, &rows);
    update_hidden(call, &rows, item);
}
