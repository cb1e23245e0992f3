// Every variant of the recurrent layers on `cpu`: in float32, dynamically quantised, and in fixed
// point with the bits of `ref`.
#include "backends/cpu/quantized.h"

#include <math.h>

// Where a computed row is quantised, an error in its last bit can move an element by a whole step:
// 1/255 of the row's range, times a weight.
#define FED_BACK_TOLERANCE (1.0F / 255)

typedef struct sizes {
    int64_t batch, features, units, outputs;
} sizes;

// How a case draws each sort of tensor.
typedef struct arithmetic {
    const ulna_tensor *(*activations)(trial *t, const ulna_shape *shape);
    const ulna_tensor *(*cell)(trial *t, const ulna_shape *shape);
    const ulna_tensor *(*matrix)(trial *t, const ulna_shape *shape);
    const ulna_tensor *(*vector)(trial *t, int64_t length);
    const ulna_tensor *(*bias)(trial *t, int64_t length);
    bool needs_cell;
} arithmetic;

static bool draw_option(trial *t) {
    return !t->large && !draw(t, 0, 2);
}

static ulna_gate draw_gate(trial *t, const arithmetic *draws, const sizes *s) {
    ulna_gate gate = {draws->matrix(t, SHAPE(s->units, s->features))};
    gate.recurrent_weights = draws->matrix(t, SHAPE(s->units, s->outputs));
    gate.bias = draws->bias(t, s->units);
    return gate;
}

static ulna_lstm_weights draw_weights(trial *t, const arithmetic *draws, sizes *s) {
    ulna_lstm_weights weights = {0};
    const int coupled = draw_option(t) ? draw(t, ULNA_LSTM_INPUT, ULNA_LSTM_FORGET) : -1;
    const bool has_peepholes = draw_option(t);
    const bool has_norms = s->units > 3 && draw_option(t);
    if (draw_option(t)) {
        s->outputs = draw_channels(t, 0);
        weights.projection = draws->matrix(t, SHAPE(s->outputs, s->units));
        weights.projection_bias = draws->bias(t, s->outputs);
    }
    for (int i = 0; i < ULNA_LSTM_GATES; i++) {
        if (i != coupled) {
            weights.gates[i] = draw_gate(t, draws, s);
            weights.peepholes[i] = has_peepholes ? draws->vector(t, s->units) : NULL;
            weights.norms[i] = has_norms ? draws->vector(t, s->units) : NULL;
        }
    }
    return weights;
}

// A large round is one wide sequence, whose products threads share; a crowd has more than a task
// takes.
static sizes draw_sizes(trial *t) {
    const bool is_crowd = t->round == 5;
    sizes s = {t->large ? 1 : draw_size(t, 10, 0) + (is_crowd ? 50 : 0)};
    s.features = draw_channels(t, 64);
    s.units = s.outputs = draw_channels(t, 400);
    return s;
}

static const ulna_tensor *draw_lengths(trial *t, int64_t batch, int64_t time) {
    const ulna_tensor *lengths = draw_input(t, INFO(ULNA_INT32, batch));
    int32_t *values = t->inputs[t->input_count - 1].data;
    for (int64_t i = 0; i < batch; i++) {
        values[i] = draw(t, 0, (int32_t)time);
    }
    return lengths;
}

// Some are longer than the steps whose inputs are multiplied at once.
static ulna_sequence draw_sequence(trial *t, const arithmetic *draws, const sizes *s,
                                   ulna_sequence_order *order) {
    const bool is_one_step = t->round % 8 == 0;
    const int64_t time = t->large ? 8 : draw(t, 0, t->round % 8 == 3 ? 40 : 6);
    *order = (ulna_sequence_order){.batch_major = draw_flag(t)};
    order->reverse = draw_flag(t);
    const ulna_shape *shapes[] = {SHAPE(time, s->batch, s->features),
                                  SHAPE(s->batch, time, s->features), SHAPE(s->batch, s->features)};
    ulna_sequence sequence = {draws->activations(t, shapes[is_one_step ? 2 : order->batch_major])};
    sequence.hidden = draw_option(t) ? NULL : draws->activations(t, SHAPE(s->batch, s->outputs));
    if (!t->large && draw_flag(t)) {
        sequence.lengths = draw_lengths(t, s->batch, is_one_step ? 1 : time);
    }
    return sequence;
}

static const ulna_tensor *draw_lstm(trial *t, const arithmetic *draws, ulna_lstm_desc desc) {
    sizes s = draw_sizes(t);
    const ulna_lstm_weights weights = draw_weights(t, draws, &s);
    const ulna_sequence sequence = draw_sequence(t, draws, &s, &desc.order);
    desc.cell_clip = draw_option(t) ? 0.7F : 0;
    desc.projection_clip = draw_option(t) ? 0.4F : 0;
    const ulna_tensor *cell =
        draws->needs_cell || draw_flag(t) ? draws->cell(t, SHAPE(s.batch, s.units)) : NULL;
    const ulna_tensor *outputs[3];
    ulna_add_lstm(t->network, NULL, &sequence, cell, &weights, &desc, outputs);
    fixture_output(t->f, outputs[2]);
    fixture_output(t->f, outputs[1]);
    if (desc.quantize_rows && (weights.projection || sequence.x->shape.rank == 3)) {
        t->tolerance = FED_BACK_TOLERANCE;
    }
    return outputs[0];
}

static const ulna_tensor *float_input(trial *t, const ulna_shape *shape) {
    return draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, *shape});
}

// Large weights would make the recurrence chaotic, and so any rounding a large error.
static const ulna_tensor *real_matrix(trial *t, const ulna_shape *shape) {
    return draw_quantized_weights(t, shape, 0);
}

static const ulna_tensor *float_vector(trial *t, int64_t length) {
    return draw_constant(t, INFO(ULNA_FLOAT32, length));
}

static const ulna_tensor *float_bias(trial *t, int64_t length) {
    return draw_option(t) ? NULL : float_vector(t, length);
}

static const arithmetic floats = {float_input, float_input, real_matrix, float_vector, float_bias};

static const ulna_tensor *draw_float_lstm(trial *t, bool quantize_rows) {
    ulna_lstm_desc desc = {.gate_clip = draw_option(t) ? 1.5F : 0, .quantize_rows = quantize_rows};
    if (draw_option(t)) {
        desc.gate_activation = (ulna_unary_desc){ULNA_HARD_SIGMOID, 0.2F, 0.5F};
        desc.candidate_activation.function = ULNA_SOFTSIGN;
        desc.cell_activation = (ulna_unary_desc){ULNA_LEAKY_RELU, 0.3F};
    }
    return draw_lstm(t, &floats, desc);
}

static const ulna_tensor *float_lstm(trial *t) {
    return draw_float_lstm(t, false);
}

static const ulna_tensor *dynamic_lstm(trial *t) {
    return draw_float_lstm(t, true);
}

// Here and in the RNN only given rows are quantised, so the tolerance stays that of floats.
static const ulna_tensor *gru(trial *t) {
    const sizes s = draw_sizes(t);
    ulna_gru_desc desc = {.gate_clip = draw_option(t) ? 1.5F : 0};
    desc.reset_after = draw_flag(t);
    if (draw_option(t)) {
        desc.gate_activation = (ulna_unary_desc){ULNA_HARD_SIGMOID, 0.2F, 0.5F};
        desc.candidate_activation.function = ULNA_SOFTSIGN;
    }
    ulna_gru_weights weights = {.recurrent_bias = float_bias(t, s.units)};
    for (int i = 0; i < ULNA_GRU_GATES; i++) {
        weights.gates[i] = draw_gate(t, &floats, &s);
    }
    const ulna_sequence sequence = draw_sequence(t, &floats, &s, &desc.order);
    desc.quantize_rows = desc.reset_after && sequence.x->shape.rank == 2;
    const ulna_tensor *outputs[2];
    ulna_add_gru(t->network, NULL, &sequence, &weights, &desc, outputs);
    fixture_output(t->f, outputs[1]);
    return outputs[0];
}

static const ulna_tensor *rnn(trial *t) {
    const sizes s = draw_sizes(t);
    ulna_rnn_desc desc = {.gate_clip = draw_option(t) ? 1.5F : 0};
    desc.activation.function = draw_option(t) ? ULNA_SOFTSIGN : ULNA_TANH;
    const ulna_gate gate = draw_gate(t, &floats, &s);
    const ulna_sequence sequence = draw_sequence(t, &floats, &s, &desc.order);
    desc.quantize_rows = sequence.x->shape.rank == 2;
    const ulna_tensor *outputs[2];
    ulna_add_rnn(t->network, NULL, &sequence, &gate, &desc, outputs);
    fixture_output(t->f, outputs[1]);
    return outputs[0];
}

static const ulna_tensor *svdf(trial *t) {
    sizes s = draw_sizes(t);
    s.features *= t->large ? 8 : 1;
    const ulna_svdf_desc desc = {draw(t, 1, 3), .quantize_rows = t->round % 2};
    const int64_t filters = s.units * desc.rank;
    const int64_t memory = draw(t, 1, 20);
    ulna_svdf_weights weights = {real_matrix(t, SHAPE(filters, s.features))};
    weights.time_weights = real_matrix(t, SHAPE(filters, memory));
    weights.bias = float_bias(t, s.units);
    const ulna_tensor *x = float_input(t, SHAPE(s.batch, s.features));
    const ulna_tensor *state = float_input(t, SHAPE(s.batch, filters * memory));
    const ulna_tensor *outputs[2];
    ulna_add_svdf(t->network, NULL, x, state, &weights, &desc, outputs);
    fixture_output(t->f, outputs[1]);
    return outputs[0];
}

static const ulna_tensor *fixed_activations(trial *t, const ulna_shape *shape) {
    return draw_quantized_input(t, t->round % 4 == 3 ? ULNA_INT16 : draw_byte_type(t), shape);
}

static const ulna_tensor *fixed_cell(trial *t, const ulna_shape *shape) {
    return draw_input(t, &(ulna_tensor_info){ULNA_INT16, *shape, {ldexpf(1, -draw(t, 9, 15))}});
}

static const ulna_tensor *byte_matrix(trial *t, const ulna_shape *shape) {
    ulna_tensor_info info = {draw_byte_type(t), *shape};
    info.quantization = draw_quantization(t, info.type, 0.01F / sqrtf((float)shape->dims[1]));
    return draw_constant(t, &info);
}

static const ulna_tensor *word_vector(trial *t, int64_t length) {
    return draw_constant(t, QUANTIZED(ULNA_INT16, 0x1p-15F, 0, length));
}

static const ulna_tensor *integer_bias(trial *t, int64_t length) {
    return draw_integer_bias(t, length, 20000);
}

static const ulna_tensor *fixed_point_lstm(trial *t) {
    ulna_lstm_desc desc = {.sum_scales = {0.001F, 0.0007F, 0.0002F, 0}};
    if (draw_option(t)) {
        desc.hidden_scale = t->round % 4 == 3 ? 0.0001F : 0.007F;
        desc.hidden_zero_point = t->round % 4 == 3 ? 0 : draw(t, 0, 20);
    }
    const arithmetic draws = {fixed_activations, fixed_cell,   byte_matrix,
                              word_vector,       integer_bias, true};
    return draw_lstm(t, &draws, desc);
}

// Some responses are past the range of the state.
static const ulna_tensor *integer_svdf(trial *t) {
    const sizes s = draw_sizes(t);
    const ulna_svdf_desc desc = {draw(t, 1, 3)};
    const int64_t filters = s.units * desc.rank;
    const int64_t memory = draw(t, 1, 40);
    ulna_svdf_weights weights = {byte_matrix(t, SHAPE(filters, s.features))};
    weights.time_weights = draw_constant(t, QUANTIZED(ULNA_INT16, 1e-5F, 0, filters, memory));
    weights.bias =
        draw_option(t) ? NULL : draw_constant(t, QUANTIZED(ULNA_INT32, 7e-10F, 0, s.units));
    const ulna_tensor *x = draw_quantized_input(t, draw_byte_type(t), SHAPE(s.batch, s.features));
    const ulna_tensor *state =
        draw_quantized_input(t, ULNA_INT16, SHAPE(s.batch, filters * memory));
    const ulna_tensor *outputs[2];
    ulna_add_svdf(t->network, NULL, x, state, &weights, &desc, outputs);
    fixture_output(t->f, outputs[1]);
    return draw_encoding(t, outputs[0], draw_byte_type(t), 12);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {
        KERNEL_CASE(float_lstm),  KERNEL_CASE(dynamic_lstm), KERNEL_CASE(fixed_point_lstm),
        KERNEL_CASE(gru),         KERNEL_CASE(rnn),          KERNEL_CASE(svdf),
        KERNEL_CASE(integer_svdf)};
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
