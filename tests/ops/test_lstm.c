// Every LSTM variant, against the equations worked out in float64 on the same real values.
#include "support/fixture.h"

#include <math.h>

enum { BATCH = 2, FEATURES = 5, UNITS = 18, PROJECTED = 3, MOST_STEPS = 3 };
enum { COUPLED = 1, PEEPHOLES = 2, PROJECTION = 4, NORMS = 8, CLIPS = 16, EVERY_OPTION = 31 };

// A tensor, and the real numbers in it.
typedef struct sample {
    const ulna_tensor *tensor;
    double values[UNITS * UNITS];
    union {
        float floats[UNITS * UNITS];
        int32_t words[UNITS * UNITS];
        int16_t halves[UNITS * UNITS];
        uint8_t bytes[UNITS * UNITS];
    };
} sample;

// Values are drawn from within `reach` of zero.
typedef struct encoding {
    ulna_type type;
    double reach;
    float scale;
    int32_t zero_point;
} encoding;

typedef struct encodings {
    encoding x, hidden, cell, matrix, vector, bias;
} encodings;

typedef struct trial {
    unsigned options;
    int steps; // 0 for a single one, with no time axis
    const encodings *encodings;
    ulna_lstm_desc desc;
    bool fed_weights;
    double tolerance;

    uint64_t seed;
    int outputs;
    sample x, hidden, cell, projection, projection_bias;
    sample weights[4], recurrent[4], biases[4], peepholes[4], norms[4];
} trial;

static const encodings floats = {{ULNA_FLOAT32, 1},   {ULNA_FLOAT32, 1}, {ULNA_FLOAT32, 1},
                                 {ULNA_FLOAT32, 0.5}, {ULNA_FLOAT32, 1}, {ULNA_FLOAT32, 1}};

static const ulna_tensor *draw(fixture *f, trial *t, sample *s, encoding e,
                               const ulna_shape *shape) {
    const ulna_tensor_info info = {e.type, *shape, {e.scale, e.zero_point}};
    for (int64_t i = 0; i < ulna_shape_count(shape); i++) {
        const float real = (float)(random_float(&t->seed) * e.reach);
        const int32_t steps = e.scale ? (int32_t)lrintf(real / e.scale) : 0;
        s->values[i] = e.scale ? (float)steps * e.scale : real;
        if (e.type == ULNA_FLOAT32) {
            s->floats[i] = real;
        } else if (e.type == ULNA_INT32) {
            s->words[i] = steps;
        } else if (e.type == ULNA_INT16) {
            s->halves[i] = (int16_t)steps;
        } else {
            s->bytes[i] = (uint8_t)(steps + e.zero_point);
        }
    }
    const bool is_fed = t->fed_weights || s == &t->x;
    s->tensor = is_fed ? fixture_input(f, &info, s->bytes) : fixture_constant(f, &info, s->bytes);
    return s->tensor;
}

static ulna_lstm_weights draw_weights(fixture *f, trial *t) {
    const encodings *e = t->encodings;
    ulna_lstm_weights w = {0};
    for (int g = t->options & COUPLED ? 1 : 0; g < 4; g++) {
        w.gates[g].input_weights = draw(f, t, &t->weights[g], e->matrix, SHAPE(UNITS, FEATURES));
        w.gates[g].recurrent_weights =
            draw(f, t, &t->recurrent[g], e->matrix, SHAPE(UNITS, t->outputs));
        w.gates[g].bias = draw(f, t, &t->biases[g], e->bias, SHAPE(UNITS));
        if ((t->options & PEEPHOLES) && g != ULNA_LSTM_CANDIDATE) {
            w.peepholes[g] = draw(f, t, &t->peepholes[g], e->vector, SHAPE(UNITS));
        }
        if (t->options & NORMS) {
            w.norms[g] = draw(f, t, &t->norms[g], e->vector, SHAPE(UNITS));
        }
    }
    if (t->options & PROJECTION) {
        const encoding small = {e->bias.type, 0.1, e->bias.scale};
        w.projection = draw(f, t, &t->projection, e->matrix, SHAPE(PROJECTED, UNITS));
        w.projection_bias = draw(f, t, &t->projection_bias, small, SHAPE(PROJECTED));
    }
    return w;
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

static double clip(double value, float bound) {
    return bound ? fmin(fmax(value, -bound), bound) : value;
}

static void work_out_gate(const trial *t, int g, const double *x, const double *h, const double *c,
                          double *gate) {
    double mean = 0;
    for (int u = 0; u < UNITS; u++) {
        gate[u] = dot(&t->weights[g].values[u * FEATURES], x, FEATURES) +
                  dot(&t->recurrent[g].values[u * t->outputs], h, t->outputs) +
                  (t->peepholes[g].values[u] * c[u]);
        mean += gate[u] / UNITS;
    }
    const double deviation = sqrt((dot(gate, gate, UNITS) / UNITS) - (mean * mean));
    for (int u = 0; u < UNITS; u++) {
        const double sum =
            t->norms[g].tensor ? (gate[u] - mean) / deviation * t->norms[g].values[u] : gate[u];
        const double biased = sum + t->biases[g].values[u];
        gate[u] = g == ULNA_LSTM_CANDIDATE ? tanh(biased) : 1 / (1 + exp(-biased));
    }
}

static void work_out_step(const trial *t, const double *x, double *h, double *c) {
    double gates[4][UNITS];
    for (int g = 0; g < 3; g++) {
        work_out_gate(t, g, x, h, c, gates[g]);
    }
    for (int u = 0; u < UNITS; u++) {
        const double input = t->options & COUPLED ? 1 - gates[1][u] : gates[0][u];
        c[u] = clip((gates[1][u] * c[u]) + (input * gates[2][u]), t->desc.cell_clip);
    }
    work_out_gate(t, 3, x, h, c, gates[3]);
    for (int u = 0; u < UNITS; u++) {
        gates[3][u] *= tanh(c[u]);
    }
    for (int i = 0; i < t->outputs; i++) {
        const double projected = dot(&t->projection.values[i * UNITS], gates[3], UNITS);
        h[i] = t->options & PROJECTION
                   ? clip(projected + t->projection_bias.values[i], t->desc.projection_clip)
                   : gates[3][i];
    }
}

static void expect_row(const trial *t, const ulna_tensor *found, int row, const double *expected) {
    const int64_t count = found->shape.dims[found->shape.rank - 1];
    for (int64_t i = 0; i < count; i++) {
        const float value = ((const float *)found->data)[(row * count) + i];
        if (!(fabs(value - expected[i]) <= t->tolerance)) {
            fail_msg("options %u, row %d: %g is not %g", t->options, row, value, expected[i]);
        }
    }
}

static void run_layer(fixture *f, trial *t) {
    const encodings *e = t->encodings;
    const ulna_shape *shape = !t->steps                   ? SHAPE(BATCH, FEATURES)
                              : t->desc.order.batch_major ? SHAPE(BATCH, t->steps, FEATURES)
                                                          : SHAPE(t->steps, BATCH, FEATURES);
    ulna_sequence sequence = {draw(f, t, &t->x, e->x, shape)};
    sequence.hidden = draw(f, t, &t->hidden, e->hidden, SHAPE(BATCH, t->outputs));
    const ulna_tensor *cell = draw(f, t, &t->cell, e->cell, SHAPE(BATCH, UNITS));
    const ulna_lstm_weights weights = draw_weights(f, t);
    const ulna_tensor *outputs[3] = {NULL};
    ulna_add_lstm(f->network, NULL, &sequence, cell, &weights, &t->desc, outputs);
    expect_ok(f, ulna_network_status(f->network, &f->error));
    assert_true(ulna_same_encoding(outputs[0], sequence.hidden));
    assert_true(ulna_same_encoding(outputs[2], cell));
    for (int i = 0; i < 3; i++) {
        fixture_output(f, ulna_add_convert(f->network, NULL, outputs[i], ULNA_FLOAT32, NULL));
    }
    fixture_run(f, NULL);
}

static void check(fixture *f, trial *t) {
    t->seed = 1 + t->options;
    t->outputs = t->options & PROJECTION ? PROJECTED : UNITS;
    if (t->options & CLIPS) {
        t->desc.cell_clip = 0.5F;
        t->desc.projection_clip = 0.25F;
    }
    run_layer(f, t);
    const int steps = t->steps ? t->steps : 1;
    for (int b = 0; b < BATCH; b++) {
        double *h = &t->hidden.values[b * t->outputs];
        double *c = &t->cell.values[b * UNITS];
        for (int i = 0; i < steps; i++) {
            const int time = t->desc.order.reverse ? steps - 1 - i : i;
            const int row = t->desc.order.batch_major ? (b * steps) + time : (time * BATCH) + b;
            work_out_step(t, &t->x.values[row * FEATURES], h, c);
            expect_row(t, ulna_session_output(f->session, 0), row, h);
        }
        expect_row(t, ulna_session_output(f->session, 1), b, h);
        expect_row(t, ulna_session_output(f->session, 2), b, c);
    }
    fixture_restart(f);
}

static void arm_nn_lstm(void **state) {
    for (unsigned options = 0; options <= EVERY_OPTION; options++) {
        check(*state, &(trial){options, 0, &floats, .tolerance = 1e-5});
    }
}

static void arm_nn_unidirectional_sequence_lstm(void **state) {
    for (unsigned options = 0; options <= EVERY_OPTION; options++) {
        const ulna_sequence_order order = {options % 3 == 0, options % 5 == 0};
        check(*state, &(trial){options, MOST_STEPS, &floats, {order}, .tolerance = 1e-5});
    }
}

static void weights_may_be_inputs(void **state) {
    check(*state, &(trial){EVERY_OPTION, 2, &floats, .fed_weights = true, .tolerance = 1e-5});
}

static void quantized_weights_count_as_their_real_values(void **state) {
    encodings hybrid = floats;
    hybrid.matrix = hybrid.vector = (encoding){ULNA_INT8, 0.5, 0.004F};
    check(*state, &(trial){EVERY_OPTION, MOST_STEPS, &hybrid, .tolerance = 1e-5});
}

// Within one step of the hidden state.
static void arm_nn_qlstm(void **state) {
    const encodings quantized = {{ULNA_INT8, 1, 0.01F, -7},   {ULNA_INT8, 1, 0.02F, 5},
                                 {ULNA_INT16, 1, 0x1p-13F},   {ULNA_INT8, 0.5, 0.004F},
                                 {ULNA_INT16, 0.9, 0x1p-15F}, {ULNA_INT32, 1, 0x1p-25F}};
    const ulna_lstm_desc projecting = {.sum_scales = {0.001F, 0.002F, 0.001F, 0.0005F},
                                       .hidden_scale = 0x1p-7F,
                                       .hidden_zero_point = -3};
    for (unsigned options = 0; options <= EVERY_OPTION; options++) {
        const ulna_lstm_desc desc = options & PROJECTION ? projecting : (ulna_lstm_desc){0};
        check(*state, &(trial){options, 0, &quantized, desc, .tolerance = 0.02});
    }
}

static void arm_nn_quantized_lstm(void **state) {
    const encoding activation = {ULNA_UINT8, 0.99, 0x1p-7F, 128};
    const encodings quantized = {.x = activation,
                                 .hidden = activation,
                                 .cell = {ULNA_INT16, 2, 0x1p-11F},
                                 .matrix = {ULNA_UINT8, 0.4, 0.004F, 100},
                                 .bias = {ULNA_INT32, 1, 0.004F * 0x1p-7F}};
    check(*state, &(trial){0, 0, &quantized, .tolerance = 0x1p-7});
}

static void a_cell_scale_that_fixed_point_lacks_runs_in_float(void **state) {
    const encoding activation = {ULNA_INT8, 0.99, 0x1p-7F};
    const encodings quantized = {.x = activation,
                                 .hidden = activation,
                                 .cell = {ULNA_INT16, 2, 0.0003F},
                                 .matrix = {ULNA_INT8, 0.4, 0.004F},
                                 .bias = {ULNA_INT32, 1, 0.0001F}};
    check(*state, &(trial){0, MOST_STEPS, &quantized, .tolerance = 0x1p-7});
}

static void expect_lstm_refused(fixture *f, size_t spoiled, const char *part) {
    const ulna_tensor *square = fixture_input(f, INFO(ULNA_FLOAT32, 2, 2), NULL);
    const ulna_tensor *row = fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL);
    const ulna_gate gate = {square, square, row};
    const ulna_lstm_weights cases[] = {
        {{{0}, {0}, gate, gate}},
        {{gate, gate, gate, {0}}},
        {{{square, NULL, NULL}, gate, gate, gate}},
        {{{0}, gate, gate, gate}, .peepholes = {row}},
        {{gate, gate, gate, gate}, .projection_bias = row},
        {{gate, {square, row, row}, gate, gate}},
    };
    ulna_add_lstm(f->network, NULL, &(ulna_sequence){square}, NULL, &cases[spoiled], NULL, NULL);
    expect_refused(f, part);
}

static void incomplete_gates_are_refused(void **state) {
    expect_lstm_refused(*state, 0, "cannot both be left out");
    expect_lstm_refused(*state, 1, "the output gate need weights");
    expect_lstm_refused(*state, 2, "needs both");
    expect_lstm_refused(*state, 3, "cannot have a peephole");
    expect_lstm_refused(*state, 4, "needs a projection");
    expect_lstm_refused(*state, 5, "recurrent weights must have shape [2,2]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_lstm),
        FIXTURE_TEST(arm_nn_unidirectional_sequence_lstm),
        FIXTURE_TEST(arm_nn_qlstm),
        FIXTURE_TEST(arm_nn_quantized_lstm),
        FIXTURE_TEST(weights_may_be_inputs),
        FIXTURE_TEST(quantized_weights_count_as_their_real_values),
        FIXTURE_TEST(a_cell_scale_that_fixed_point_lacks_runs_in_float),
        FIXTURE_TEST(incomplete_gates_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
