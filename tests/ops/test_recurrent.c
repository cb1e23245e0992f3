// Sequences, states and directions, on layers small enough to work out by hand.
#include "support/fixture.h"

static const ulna_unary_desc linear = {ULNA_LINEAR, 1, 0};

static const ulna_tensor *single(fixture *f, float value) {
    return fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1), &value);
}

// hidden = x + 10 * hidden, so each result spells out the steps that led to it.
static ulna_gate digits(fixture *f) {
    return (ulna_gate){single(f, 1), single(f, 10), NULL};
}

static void lengths_end_each_sequence_and_zero_the_rest(void **state) {
    fixture *f = *state;
    const ulna_sequence sequence = {
        fixture_input(f, INFO(ULNA_FLOAT32, 3, 3, 1), FLOATS(1, 2, 3, 4, 5, 6, 7, 8, 9)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 3, 1), FLOATS(0, 9, 9)), INTEGERS(f, 3, 2, 0)};
    const ulna_gate gate = digits(f);
    const ulna_tensor *outputs[2];
    ulna_add_rnn(f->network, NULL, &sequence, &gate, &(ulna_rnn_desc){{true, true}, linear},
                 outputs);
    fixture_output(f, outputs[0]);
    expect_floats(fixture_run(f, outputs[1]), SHAPE(3, 3, 1),
                  FLOATS(321, 32, 3, 954, 95, 0, 0, 0, 0), 0);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(3, 1), FLOATS(321, 954, 0), 0);
}

static void a_length_past_the_input_fails_the_run(void **state) {
    fixture *f = *state;
    const ulna_sequence sequence = {fixture_constant(f, INFO(ULNA_FLOAT32, 2, 1, 1), FLOATS(1, 2)),
                                    NULL, fixture_input(f, INFO(ULNA_INT32, 1), NULL)};
    const ulna_gate gate = digits(f);
    fixture_output(f, ulna_add_rnn(f->network, NULL, &sequence, &gate, NULL, NULL));
    fixture_optimize(f);
    expect_ok(f, ulna_session_set_input(f->session, 0, ARRAY(int32_t, 3), 4, NULL, &f->error));
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_DATA, "has length 3");
}

static void no_steps_leave_the_state_as_it_was(void **state) {
    fixture *f = *state;
    const ulna_sequence sequence = {fixture_input(f, INFO(ULNA_FLOAT32, 0, 1, 1), FLOATS(0)),
                                    single(f, 7)};
    const ulna_gate gate = digits(f);
    const ulna_tensor *outputs[2];
    ulna_add_rnn(f->network, NULL, &sequence, &gate, NULL, outputs);
    expect_floats(fixture_run(f, outputs[1]), SHAPE(1, 1), FLOATS(7), 0);
}

static void a_state_persists_until_it_is_reset(void **state) {
    fixture *f = *state;
    const ulna_sequence sequence = {
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 1), FLOATS(4)),
        ulna_add_state(f->network, "hidden", INFO(ULNA_FLOAT32, 1, 1), NULL)};
    const ulna_gate gate = digits(f);
    const ulna_tensor *outputs[2];
    ulna_add_rnn(f->network, NULL, &sequence, &gate, &(ulna_rnn_desc){{0}, linear}, outputs);
    ulna_update_state(f->network, sequence.hidden, outputs[1]);
    expect_floats(fixture_run(f, outputs[0]), SHAPE(1, 1), FLOATS(4), 0);
    expect_ok(f, ulna_session_run(f->session, &f->error));
    expect_floats(ulna_session_output(f->session, 0), SHAPE(1, 1), FLOATS(44), 0);
    expect_ok(f, ulna_session_reset(f->session, &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    expect_floats(ulna_session_output(f->session, 0), SHAPE(1, 1), FLOATS(4), 0);
}

static void bidirectional_layers_join_both_ways(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2, 1, 1), FLOATS(1, 2));
    const ulna_tensor *zero = single(f, 0);
    const ulna_gate shut = {zero, zero, NULL};
    const ulna_gate open = {zero, zero, fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(1))};
    const ulna_gate gates[] = {digits(f), digits(f)};
    const ulna_gru_weights gru = {{shut, open, gates[0]}};
    const ulna_lstm_weights lstm = {{open, shut, gates[0], open}};
    fixture_output(f, ulna_add_bidirectional_rnn(f->network, NULL, x, NULL, gates,
                                                 &(ulna_rnn_desc){{0}, linear}));
    fixture_output(f, ulna_add_bidirectional_gru(f->network, NULL, x, NULL,
                                                 (ulna_gru_weights[]){gru, gru},
                                                 &(ulna_gru_desc){{0}, linear, linear}));
    fixture_run(f, ulna_add_bidirectional_lstm(f->network, NULL, x, NULL,
                                               (ulna_lstm_weights[]){lstm, lstm},
                                               &(ulna_lstm_desc){{0}, linear, linear, linear}));
    for (size_t i = 0; i < 3; i++) {
        expect_floats(ulna_session_output(f->session, i), SHAPE(2, 1, 2), FLOATS(1, 21, 12, 2), 0);
    }
}

static void svdf_shifts_its_memory_and_sums_by_rank(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(1, 2));
    const ulna_tensor *memory = fixture_input(f, INFO(ULNA_FLOAT32, 1, 4), FLOATS(9, 4, 9, 6));
    const ulna_svdf_weights weights = {
        fixture_constant(f, INFO(ULNA_FLOAT32, 2, 2), FLOATS(1, 1, 1, 2)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 2, 2), FLOATS(1000, 100, 10, 1)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 1), FLOATS(0.5F))};
    const ulna_tensor *outputs[2];
    fixture_output(
        f, ulna_add_svdf(f->network, NULL, x, memory, &weights, &(ulna_svdf_desc){2}, outputs));
    expect_floats(fixture_run(f, outputs[1]), SHAPE(1, 1), FLOATS(4365.5F), 0);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(1, 4), FLOATS(4, 3, 6, 5), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(lengths_end_each_sequence_and_zero_the_rest),
        FIXTURE_TEST(a_length_past_the_input_fails_the_run),
        FIXTURE_TEST(no_steps_leave_the_state_as_it_was),
        FIXTURE_TEST(a_state_persists_until_it_is_reset),
        FIXTURE_TEST(bidirectional_layers_join_both_ways),
        FIXTURE_TEST(svdf_shifts_its_memory_and_sums_by_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
