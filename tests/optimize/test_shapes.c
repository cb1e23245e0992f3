// Reshapes, slices and arithmetic on shapes simplify, with the results of the network as built.
#include "optimize/simplified.h"
#include "support/layers.h"

#define RESHAPE(f, x, ...) ulna_add_reshape((f)->network, NULL, (x), INTEGERS(f, __VA_ARGS__), NULL)
#define JOIN(f, ...)                                                                               \
    ulna_add_concat((f)->network, NULL, (const ulna_tensor *[]){__VA_ARGS__},                      \
                    sizeof((const ulna_tensor *[]){__VA_ARGS__}) / sizeof(ulna_tensor *), 0)

static const ulna_tensor *negated(fixture *f, const ulna_tensor *x) {
    return ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_NEG});
}

// As a list of one, the way PyTorch exports it.
static const ulna_tensor *dim(fixture *f, const ulna_tensor *x, int64_t axis) {
    const ulna_tensor *index = fixture_constant(f, &(ulna_tensor_info){ULNA_INT64}, &axis);
    const ulna_tensor *shape = ulna_add_shape(f->network, NULL, x, 0);
    return ulna_add_unsqueeze(
        f->network, NULL, ulna_add_gather(f->network, NULL, shape, index, NULL), INTEGERS(f, 0));
}

static const ulna_tensor *view(fixture *f, const ulna_tensor *x, const ulna_tensor *shape) {
    return ulna_add_reshape(f->network, NULL, x, shape, &(ulna_reshape_desc){.zero_copies = true});
}

static void expect_output_shape(fixture *f, const ulna_tensor *y, const char *shape) {
    expect_same_results(f, y);
    expect_inferred(f, ulna_model_output(f->model, 0)->tensor, shape);
}

static void reshapes_merge_or_go(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = ulna_add_identity(f->network, NULL, open_input(f, SHAPE(-2, 6)));
    x = ulna_add_unsqueeze(f->network, NULL, RESHAPE(f, x, -1, 2, 3), INTEGERS(f, 1));
    expect_layers(f, negated(f, RESHAPE(f, x, -1, 6)), "neg");
    x = RESHAPE(f, open_input(f, SHAPE(-2, -6)), -1, 2, 3);
    expect_layers(f, RESHAPE(f, x, 3, -1), "reshape");
    x = ulna_add_bitcast(f->network, NULL, open_input(f, SHAPE(3)), ULNA_INT32, NULL);
    expect_layers(f, negated(f, ulna_add_bitcast(f->network, NULL, x, ULNA_FLOAT32, NULL)), "neg");
}

static void unknown_dimensions_are_not_taken_for_equal(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = open_input(f, SHAPE(-2, -6));
    expect_same_results(f, view(f, x, JOIN(f, dim(f, x, 1), dim(f, x, 0))));
    assert_int_equal(count_layers(f, ULNA_OP_RESHAPE), 1);
    fixture_restart(f);
    x = ulna_add_unsqueeze(f->network, NULL, open_input(f, SHAPE(-2, -6)), INTEGERS(f, 0));
    expect_layers(f, view(f, x, INTEGERS(f, 0, 0, -1, 2)), "unsqueeze reshape");
    fixture_restart(f);
    x = open_input(f, SHAPE(-1, -4));
    const ulna_tensor *sum =
        ulna_add_binary(f->network, NULL, ULNA_ADD, x, open_input(f, SHAPE(-3, -4)));
    expect_same_results(f, view(f, sum, JOIN(f, dim(f, x, 0), INTEGERS(f, -1))));
}

static void strided_slices_with_constant_bounds_become_slices(void **state) {
    fixture *f = *state;
    const ulna_strided_slice_desc desc = {
        .begin_mask = 1, .end_mask = 1, .new_axis_mask = 2, .shrink_axis_mask = 4};
    const ulna_tensor *x = open_input(f, SHAPE(-2, -3, 4));
    const ulna_tensor *last = INTEGERS(f, 0, 0, -1);
    expect_layers(f, ulna_add_strided_slice(f->network, NULL, x, last, last, NULL, &desc),
                  "slice reshape");
    x = open_input(f, SHAPE(-2, -3, 4));
    const ulna_tensor *computed = JOIN(f, INTEGERS(f, 0, 0), dim(f, x, 0));
    expect_same_results(
        f, ulna_add_strided_slice(f->network, NULL, x, computed, computed, NULL, &desc));
    assert_int_equal(count_layers(f, ULNA_OP_STRIDED_SLICE), 1);
}

static void copies_that_change_nothing_go(void **state) {
    fixture *f = *state;
    ulna_network *n = f->network;
    const ulna_tensor *x = open_input(f, SHAPE(-2, 3));
    x = ulna_add_slice(n, NULL, x, INTEGERS(f, 0), INTEGERS(f, INT64_MAX), NULL, NULL);
    x = ulna_add_pad(n, NULL, x, INTEGERS(f, 0, 0, 0, 0), NULL, NULL, ULNA_PAD_CONSTANT);
    x = ulna_add_broadcast(n, NULL, ulna_add_tile(n, NULL, x, INTEGERS(f, 1, 1)),
                           INTEGERS(f, 1, 3));
    expect_layers(f, negated(f, JOIN(f, x)), "neg");
    n = f->network;
    x = ulna_add_slice(n, NULL, open_input(f, SHAPE(3)), INTEGERS(f, -1), INTEGERS(f, -9), NULL,
                       INTEGERS(f, -1));
    expect_layers(f, ulna_add_pad(n, NULL, x, INTEGERS(f, -1, 1), NULL, NULL, ULNA_PAD_CONSTANT),
                  "slice pad");
}

static void slices_that_share_out_an_axis_become_a_split(void **state) {
    fixture *f = *state;
    const int64_t bounds[][3][2] = {{{5, 99}, {0, 2}, {2, -4}},
                                    {{5, 8}, {0, 2}, {2, 5}},  // the end is left
                                    {{5, 9}, {0, 3}, {2, 5}}}; // two overlap
    for (size_t i = 0; i < 3; i++) {
        const ulna_tensor *x = negated(f, open_input(f, SHAPE(-2, 9)));
        for (size_t part = 0; part < 3; part++) {
            fixture_output(f,
                           ulna_add_slice(f->network, NULL, x, INTEGERS(f, bounds[i][part][0]),
                                          INTEGERS(f, bounds[i][part][1]), INTEGERS(f, -1), NULL));
        }
        expect_layers(f, NULL, i ? "neg slice slice slice" : "neg split");
    }
}

static const ulna_tensor *shuffled(fixture *f, const ulna_tensor *order) {
    const ulna_tensor *x = open_input(f, SHAPE(-2, 6, -2, -5));
    const ulna_tensor *half =
        ulna_add_binary(f->network, NULL, ULNA_DIV, dim(f, x, 1), INTEGERS(f, 2));
    const ulna_tensor *y =
        view(f, x, JOIN(f, dim(f, x, 0), INTEGERS(f, 2), half, dim(f, x, 2), dim(f, x, 3)));
    y = ulna_add_transpose(f->network, NULL, y, order);
    return view(f, y, JOIN(f, dim(f, x, 0), INTEGERS(f, -1), dim(f, x, 2), dim(f, x, 3)));
}

static void a_spelled_out_channel_shuffle_becomes_one_layer(void **state) {
    fixture *f = *state;
    expect_layers(f, shuffled(f, INTEGERS(f, 0, 2, 1, 3, 4)), "channel_shuffle");
    expect_same_results(f, shuffled(f, INTEGERS(f, 0, 1, 3, 2, 4)));
    assert_int_equal(count_layers(f, ULNA_OP_CHANNEL_SHUFFLE), 0);
}

static const ulna_tensor *odd_part(fixture *f, int64_t inner) {
    const ulna_tensor *x = RESHAPE(f, open_input(f, SHAPE(-2, 4, 2, 3)), -1, 2, inner);
    x = RESHAPE(f, ulna_add_transpose(f->network, NULL, x, INTEGERS(f, 1, 0, 2)), 2, -1, 2, 2, 3);
    const ulna_tensor *one = fixture_constant(f, &(ulna_tensor_info){ULNA_INT64}, &(int64_t){1});
    return ulna_add_gather(f->network, NULL, x, one, NULL);
}

static void every_other_channel_is_a_slice(void **state) {
    fixture *f = *state;
    expect_layers(f, odd_part(f, 6), "slice");
    expect_layers(f, odd_part(f, 3), "reshape gather");
    for (int32_t axis = 1; axis <= 2; axis++) { // the halves, and then every other
        const ulna_tensor *x = RESHAPE(f, open_input(f, SHAPE(-2, 4, 2, 3)), -1, 2, 2, 2, 3);
        const ulna_tensor *one =
            fixture_constant(f, &(ulna_tensor_info){ULNA_INT64}, &(int64_t){1});
        expect_layers(f, ulna_add_gather(f->network, NULL, x, one, &(ulna_gather_desc){axis}),
                      axis == 2 ? "slice" : "reshape gather");
    }
}

static const ulna_tensor *without_scale(fixture *f, const ulna_quantization *steps) {
    const ulna_tensor *x = open_input(f, SHAPE(1, 4, 4, 2));
    x = ulna_add_convert(f->network, NULL, x, ULNA_INT8, steps);
    return ulna_add_bitcast(f->network, NULL, x, ULNA_INT8, NULL);
}

static void integers_keep_their_scale_where_elements_are_only_picked(void **state) {
    fixture *f = *state;
    const ulna_quantization steps = {0.01F, 5};
    const ulna_pool_desc pool = {ULNA_POOL_MAX, .size = {2, 2}};
    const ulna_tensor *x = ulna_add_pool(f->network, NULL, without_scale(f, &steps), &pool);
    x = ulna_add_split(f->network, NULL, x, NULL, 3, NULL, 2);
    expect_same_results(f, ulna_add_bitcast(f->network, NULL, x, ULNA_INT8, &steps));
    assert_int_equal(count_layers(f, ULNA_OP_BITCAST), 0);
    fixture_restart(f);
    x = ulna_add_pad(f->network, NULL, without_scale(f, &steps), INTEGERS(f, 1, 1), NULL,
                     INTEGERS(f, 1), ULNA_PAD_CONSTANT);
    expect_layers(f, ulna_add_bitcast(f->network, NULL, x, ULNA_INT8, &steps),
                  "convert bitcast pad bitcast");
}

static void heads_stay_known_with_an_unknown_batch_and_length(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = open_input(f, SHAPE(-2, -3, 8));
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 8, 8), counting_values());
    const ulna_tensor *q = ulna_add_matmul(f->network, NULL, x, weights, NULL, NULL);
    const ulna_tensor *leading =
        ulna_add_slice(f->network, NULL, ulna_add_shape(f->network, NULL, x, 0), INTEGERS(f, 0),
                       INTEGERS(f, -1), NULL, NULL);
    q = view(f, q, JOIN(f, leading, INTEGERS(f, -1, 2)));
    expect_output_shape(f, q, "[?,?,4,2]");
    expect_layers(f, NULL, "matmul reshape");
}

static void known_entries_of_a_computed_shape_are_inferred(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = open_input(f, SHAPE(-2, -3, 8));
    const ulna_tensor *rows =
        ulna_add_binary(f->network, NULL, ULNA_MUL, dim(f, x, 0), INTEGERS(f, 2));
    expect_output_shape(f, negated(f, view(f, x, JOIN(f, rows, INTEGERS(f, -1, 4)))), "[?,?,4]");
    fixture_restart(f);

    // PyTorch's expand() replaces each -1 with 1 in this way.
    x = open_input(f, SHAPE(-2, 1, -3));
    const ulna_tensor *wanted = JOIN(f, dim(f, x, 0), INTEGERS(f, 5, -1));
    const ulna_tensor *is_kept =
        ulna_add_binary(f->network, NULL, ULNA_EQUAL, wanted, INTEGERS(f, -1, -1, -1));
    wanted = ulna_add_select(f->network, NULL, is_kept, INTEGERS(f, 1, 1, 1), wanted);
    expect_output_shape(f, ulna_add_broadcast(f->network, NULL, x, wanted), "[?,5,?]");
}

// As where a mask is made from the length of a sequence, and then meets its scores.
static void broadcasting_with_a_size_again_changes_nothing(void **state) {
    fixture *f = *state;
    for (int is_another = 0; is_another < 2; is_another++) {
        const ulna_tensor *x = open_input(f, SHAPE(-1));
        const ulna_tensor *sum = binary(f, ULNA_ADD, x, open_input(f, SHAPE(-1)));
        const ulna_tensor *source = is_another ? open_input(f, SHAPE(-3)) : x;
        const ulna_tensor *length = ulna_add_shape(f->network, NULL, source, ULNA_INT64);
        const ulna_tensor *counted =
            ulna_add_range(f->network, NULL, INTEGERS(f, 0), length, INTEGERS(f, 1));
        counted = ulna_add_cast(f->network, NULL, counted, ULNA_FLOAT32);
        const ulna_tensor *shape = ulna_add_shape(f->network, NULL, counted, ULNA_INT64);
        expect_same_results(f, ulna_add_broadcast(f->network, NULL, sum, shape));
        assert_int_equal(count_layers(f, ULNA_OP_BROADCAST), is_another);
        fixture_restart(f);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(broadcasting_with_a_size_again_changes_nothing),
        FIXTURE_TEST(reshapes_merge_or_go),
        FIXTURE_TEST(unknown_dimensions_are_not_taken_for_equal),
        FIXTURE_TEST(strided_slices_with_constant_bounds_become_slices),
        FIXTURE_TEST(copies_that_change_nothing_go),
        FIXTURE_TEST(slices_that_share_out_an_axis_become_a_split),
        FIXTURE_TEST(a_spelled_out_channel_shuffle_becomes_one_layer),
        FIXTURE_TEST(every_other_channel_is_a_slice),
        FIXTURE_TEST(integers_keep_their_scale_where_elements_are_only_picked),
        FIXTURE_TEST(heads_stay_known_with_an_unknown_batch_and_length),
        FIXTURE_TEST(known_entries_of_a_computed_shape_are_inferred),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
