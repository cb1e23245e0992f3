// Every variant of the LSTM on `cpu`: in float32, and in fixed point with the bits of `ref`.
#include "backends/cpu/quantized.h"

#include <math.h>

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
            weights.gates[i].input_weights = draws->matrix(t, SHAPE(s->units, s->features));
            weights.gates[i].recurrent_weights = draws->matrix(t, SHAPE(s->units, s->outputs));
            weights.gates[i].bias = draws->bias(t, s->units);
            weights.peepholes[i] = has_peepholes ? draws->vector(t, s->units) : NULL;
            weights.norms[i] = has_norms ? draws->vector(t, s->units) : NULL;
        }
    }
    return weights;
}

static const ulna_tensor *draw_lstm(trial *t, const arithmetic *draws, ulna_lstm_desc desc) {
    sizes s = {draw_size(t, 10, 2)};
    s.features = draw_channels(t, 64);
    s.units = s.outputs = draw_channels(t, 96);
    const ulna_lstm_weights weights = draw_weights(t, draws, &s);
    const int64_t time = t->large ? 16 : draw(t, 0, 6);
    desc.order.batch_major = draw_flag(t);
    desc.order.reverse = draw_flag(t);
    desc.cell_clip = draw_option(t) ? 0.7F : 0;
    desc.projection_clip = draw_option(t) ? 0.4F : 0;
    const ulna_shape *shapes[] = {SHAPE(time, s.batch, s.features),
                                  SHAPE(s.batch, time, s.features), SHAPE(s.batch, s.features)};
    ulna_sequence sequence = {
        draws->activations(t, shapes[t->round % 8 ? desc.order.batch_major : 2])};
    sequence.hidden = draw_option(t) ? NULL : draws->activations(t, SHAPE(s.batch, s.outputs));
    const ulna_tensor *cell =
        draws->needs_cell || draw_flag(t) ? draws->cell(t, SHAPE(s.batch, s.units)) : NULL;
    const ulna_tensor *outputs[3];
    ulna_add_lstm(t->network, NULL, &sequence, cell, &weights, &desc, outputs);
    fixture_output(t->f, outputs[2]);
    fixture_output(t->f, outputs[1]);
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

static const ulna_tensor *float_lstm(trial *t) {
    ulna_lstm_desc desc = {.gate_clip = draw_option(t) ? 1.5F : 0};
    if (draw_option(t)) {
        desc.gate_activation = (ulna_unary_desc){ULNA_HARD_SIGMOID, 0.2F, 0.5F};
        desc.candidate_activation.function = ULNA_SOFTSIGN;
        desc.cell_activation = (ulna_unary_desc){ULNA_LEAKY_RELU, 0.3F};
    }
    return draw_lstm(
        t, &(arithmetic){float_input, float_input, real_matrix, float_vector, float_bias}, desc);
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

int main(int argc, char **argv) {
    const kernel_case cases[] = {KERNEL_CASE(float_lstm), KERNEL_CASE(fixed_point_lstm)};
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
