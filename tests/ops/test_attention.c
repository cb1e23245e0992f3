// Attention, rotary embedding and linear attention. Expected values are worked by hand.
#include "support/fixture.h"

#include <math.h>

// Two queries meet two keys with the products [[0, 1], [0, 2]]. The values are 0 and 15.
static const ulna_tensor *attend(fixture *f, ulna_attention_desc desc, const ulna_tensor *mask,
                                 const ulna_tensor *offset) {
    static const float queries[] = {1, 5, 0, 0, 2, 7, 0, 0};
    const ulna_tensor *q = fixture_input(f, INFO(ULNA_FLOAT32, 1, 1, 2, 4), queries);
    const ulna_tensor *k =
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 2, 4), FLOATS(0, 0, 0, 3, 1, 0, 0, 0));
    const ulna_tensor *v = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 2, 1), FLOATS(0, 15));
    return ulna_add_attention(f->network, NULL, q, k, v, mask, offset, &desc);
}

static void expect_pair(fixture *f, const ulna_tensor *y, float first, float second) {
    expect_floats(fixture_run(f, y), SHAPE(1, 1, 2, 1), FLOATS(first, second), 1e-6F);
    fixture_restart(f);
}

static float result_of_score(float score) {
    return 15 / (1 + expf(-score));
}

static void scores_are_scaled_then_capped(void **state) {
    fixture *f = *state;
    expect_pair(f, attend(f, (ulna_attention_desc){.scale = logf(2)}, NULL, NULL), 10, 12);
    expect_pair(f, attend(f, (ulna_attention_desc){0}, NULL, NULL), result_of_score(0.5F),
                result_of_score(1));
    expect_pair(f, attend(f, (ulna_attention_desc){.scale = 1000, .softcap = logf(4)}, NULL, NULL),
                12, 12);
}

static void masks_add_or_hide(void **state) {
    fixture *f = *state;
    const ulna_attention_desc desc = {.scale = logf(2)};
    const ulna_tensor *mask = fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(logf(2), 0));
    expect_pair(f, attend(f, desc, mask, NULL), 7.5F, 10);
    mask = fixture_constant(f, INFO(ULNA_BOOL, 1, 2, 2), ARRAY(uint8_t, 0, 0, 0, 1));
    expect_pair(f, attend(f, desc, mask, NULL), 0, 15);
}

static void the_offset_moves_the_causal_edge(void **state) {
    fixture *f = *state;
    const ulna_attention_desc desc = {.scale = logf(2), .causal = true};
    expect_pair(f, attend(f, desc, NULL, NULL), 0, 12);
    expect_pair(f, attend(f, desc, NULL, INTEGERS(f, INT64_MAX)), 10, 12);
    expect_pair(f, attend(f, desc, NULL, INTEGERS(f, -1)), 0, 0);
}

static void packed_query_heads_share_key_heads(void **state) {
    fixture *f = *state;
    const ulna_tensor *q =
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 2, 4), FLOATS(0, 1, 0, 1, 2, 2, 2, 2));
    const ulna_tensor *k = fixture_input(f, INFO(ULNA_FLOAT32, 1, 2, 2), FLOATS(0, 1, 1, 0));
    const ulna_tensor *v = fixture_input(f, INFO(ULNA_FLOAT32, 1, 2, 2, 1), FLOATS(0, 30, 300, 0));
    const ulna_tensor *y = ulna_add_attention(f->network, NULL, q, k, v, NULL, NULL,
                                              &(ulna_attention_desc){4, 2, logf(2)});
    assert_int_equal(ulna_layer_macs(y->producer), 32);
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 4), FLOATS(15, 20, 150, 200, 24, 24, 240, 240),
                  1e-6F);
}

// One query and one key serve all: the batch is the values', and the mask has the rows and columns.
static void sizes_of_one_stretch_only_if_asked(void **state) {
    fixture *f = *state;
    for (int32_t broadcasts = 1; broadcasts >= 0; broadcasts--) {
        const ulna_tensor *one = fixture_input(f, INFO(ULNA_FLOAT32, 1, 1, 1, 1), FLOATS(1));
        const ulna_tensor *v = fixture_input(f, INFO(ULNA_FLOAT32, 2, 1, 2, 1), FLOATS(0, 6, 3, 9));
        const ulna_tensor *mask =
            fixture_constant(f, INFO(ULNA_FLOAT32, 2, 2), FLOATS(0, 0, 0, logf(2)));
        const ulna_tensor *y = ulna_add_attention(f->network, NULL, one, one, v, mask, NULL,
                                                  &(ulna_attention_desc){.broadcasts = broadcasts});
        if (broadcasts) {
            expect_floats(fixture_run(f, y), SHAPE(2, 1, 2, 1), FLOATS(3, 4, 6, 7), 1e-6F);
            fixture_restart(f);
        } else {
            expect_error(f, ulna_network_status(f->network, &f->error), ULNA_INVALID_MODEL,
                         "their batches differ");
        }
    }
}

static void rotation_pairs_halves_or_neighbours(void **state) {
    fixture *f = *state;
    const float expected[2][5] = {{-3, -2, 1, -4, 5}, {-2, 1, -3, -4, 5}};
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        const ulna_tensor *x =
            fixture_input(f, INFO(ULNA_FLOAT32, 1, 1, 1, 5), FLOATS(1, 2, 3, 4, 5));
        const ulna_tensor *cosines =
            fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 2), FLOATS(0, -1));
        const ulna_tensor *sines = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 2), FLOATS(1, 0));
        const ulna_tensor *y =
            ulna_add_rotary_embedding(f->network, NULL, x, cosines, sines, NULL,
                                      &(ulna_rotary_embedding_desc){0, interleaved});
        expect_floats(fixture_run(f, y), SHAPE(1, 1, 1, 5), expected[interleaved], 0);
        fixture_restart(f);
    }
}

static void positions_pick_rows_and_are_checked(void **state) {
    fixture *f = *state;
    const ulna_tensor *positions = fixture_input(f, INFO(ULNA_INT32, 1, 2), ARRAY(int32_t, 1, 0));
    const ulna_tensor *x =
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 2, 4), FLOATS(1, 2, 3, 4, 5, 6, 7, 8));
    const ulna_tensor *cosines = fixture_constant(f, INFO(ULNA_FLOAT32, 2, 1), FLOATS(1, 0));
    const ulna_tensor *sines = fixture_constant(f, INFO(ULNA_FLOAT32, 2, 1), FLOATS(0, 1));
    const ulna_tensor *y = ulna_add_rotary_embedding(f->network, NULL, x, cosines, sines, positions,
                                                     &(ulna_rotary_embedding_desc){2});
    expect_floats(fixture_run(f, y), SHAPE(1, 2, 4), FLOATS(-2, 1, -4, 3, 5, 6, 7, 8), 0);
    const int32_t outside[] = {0, 2};
    expect_ok(f, ulna_session_set_input(f->session, 0, outside, sizeof outside, NULL, &f->error));
    expect_error(f, ulna_session_run(f->session, &f->error), ULNA_INVALID_DATA,
                 "position 2 is outside");
}

// Decay leaves a state of (1, 1), the key recalls 3, and the update is (7 - 3) / 2.
static void linear_attention_decays_and_then_corrects_its_state(void **state) {
    fixture *f = *state;
    const ulna_linear_attention_inputs all = {
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 1, 1, 2, 2), FLOATS(1, 0, 1, -1)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 1, 2), FLOATS(1, 2)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 1, 1), FLOATS(7)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 2, 1), FLOATS(2, 4)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 1, 2), FLOATS(0.5F, 0.25F)),
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 1, 1), FLOATS(0.5F))};
    const ulna_tensor *outputs[2];
    fixture_output(f, ulna_add_linear_attention(f->network, NULL, &all, outputs, 2));
    expect_floats(fixture_run(f, outputs[1]), SHAPE(1, 1, 1, 2, 1), FLOATS(3, -2), 0);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(1, 1, 2, 1), FLOATS(3, 5), 0);
}

static void refuses_heads_and_masks_that_do_not_fit(void **state) {
    fixture *f = *state;
    attend(f, (ulna_attention_desc){.query_heads = 2}, NULL, NULL);
    expect_refused(f, "cannot have 2 heads");
    attend(f, (ulna_attention_desc){0}, fixture_input(f, INFO(ULNA_BOOL, 3), NULL), NULL);
    expect_refused(f, "does not broadcast to [1,1,2,2]");
    attend(f, (ulna_attention_desc){0}, NULL, INTEGERS(f, 1));
    expect_refused(f, "only causal attention");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(scores_are_scaled_then_capped),
        FIXTURE_TEST(masks_add_or_hide),
        FIXTURE_TEST(the_offset_moves_the_causal_edge),
        FIXTURE_TEST(packed_query_heads_share_key_heads),
        FIXTURE_TEST(sizes_of_one_stretch_only_if_asked),
        FIXTURE_TEST(rotation_pairs_halves_or_neighbours),
        FIXTURE_TEST(positions_pick_rows_and_are_checked),
        FIXTURE_TEST(linear_attention_decays_and_then_corrects_its_state),
        FIXTURE_TEST(refuses_heads_and_masks_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
