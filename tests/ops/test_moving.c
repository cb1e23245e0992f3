// Expected values are worked by hand.
#include "support/counting.h"

#define N ULNA_UNKNOWN

static void arm_nn_transpose(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_transpose(f->network, NULL, counting(f, SHAPE(2, 2, 3)), INTEGERS(f, 2, 0, 1));
    expect_moved(f, y, SHAPE(3, 2, 2), FLOATS(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11));
    y = ulna_add_transpose(f->network, NULL, counting(f, SHAPE(2, 3)), NULL);
    expect_moved(f, y, SHAPE(3, 2), FLOATS(0, 3, 1, 4, 2, 5));
    ulna_add_transpose(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, 1, 1));
    expect_refused(f, "listed twice");
    ulna_add_transpose(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, 0));
    expect_refused(f, "must have 2 entries");
}

static void arm_nn_permute(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_permute(f->network, NULL, counting(f, SHAPE(2, 2, 3)), &(ulna_axes){3, {2, 0, 1}});
    expect_moved(f, y, SHAPE(2, 3, 2), FLOATS(0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11));
    ulna_add_permute(f->network, NULL, counting(f, SHAPE(2, 3)), &(ulna_axes){2, {1, 1}});
    expect_refused(f, "permutation");
}

// Position by position, for each element size and past the width of the kernel's strips.
static void transpose_agrees_with_its_definition(void **state) {
    fixture *f = *state;
    const ulna_type types[] = {ULNA_UINT8, ULNA_FLOAT16, ULNA_INT32, ULNA_INT64};
    const uint8_t *bytes = (const uint8_t *)(counting_values() + 1000);
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        ulna_tensor_info info = {types[round % 4], {.rank = 1 + (int32_t)random_below(&seed, 5)}};
        const int32_t rank = info.shape.rank;
        int64_t sources[ULNA_MAX_RANK] = {0};
        for (int32_t axis = 0; axis < rank; axis++) {
            const uint32_t other = random_below(&seed, (uint32_t)axis + 1);
            sources[axis] = sources[other];
            sources[other] = axis;
            info.shape.dims[axis] = 1 + random_below(&seed, axis == round % rank ? 70 : 3);
        }
        const ulna_tensor *order = ulna_add_integers(f->network, sources, (size_t)rank);
        const ulna_tensor *y = fixture_run(
            f, ulna_add_transpose(f->network, NULL, fixture_input(f, &info, bytes), order));
        const size_t size = ulna_type_bits(info.type) / 8;
        for (size_t i = 0; i < ulna_tensor_count(y); i++) {
            size_t position[ULNA_MAX_RANK] = {0};
            size_t rest = i;
            for (int32_t axis = rank - 1; axis >= 0; rest /= (size_t)y->shape.dims[axis--]) {
                position[sources[axis]] = rest % (size_t)y->shape.dims[axis];
            }
            size_t from = 0;
            for (int32_t axis = 0; axis < rank; axis++) {
                from = (from * (size_t)info.shape.dims[axis]) + position[axis];
            }
            assert_memory_equal((const char *)y->data + (i * size), bytes + (from * size), size);
        }
        fixture_restart(f);
    }
}

static void transpose_carries_the_scales_of_int4_weights(void **state) {
    fixture *f = *state;
    ulna_tensor_info info = {
        ULNA_INT4, ULNA_SHAPE(1, 3, 3), {.count = 3, .scales = FLOATS(1, 10, 100), .axis = 2}};
    const uint8_t nibbles[] = {0x21, 0x43, 0x65, 0xF7, 0x0E};
    const ulna_tensor *y =
        ulna_add_transpose(f->network, NULL, fixture_constant(f, &info, nibbles), NULL);
    expect_moved(f, ulna_add_convert(f->network, NULL, y, ULNA_FLOAT32, NULL), SHAPE(3, 3, 1),
                 FLOATS(1, 4, 7, 20, 50, -10, 300, 600, -200));
    info.quantization.block_size = 3;
    ulna_add_transpose(f->network, NULL, fixture_constant(f, &info, nibbles), NULL);
    expect_refused(f, "rearrange the 3 scales");
}

static void arm_nn_concat(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[] = {counting(f, SHAPE(2, 1)), counting(f, SHAPE(2, 0)),
                                  counting(f, SHAPE(2, 2))};
    expect_moved(f, ulna_add_concat(f->network, NULL, parts, 3, -1), SHAPE(2, 3),
                 FLOATS(0, 0, 1, 1, 2, 3));
    parts[0] = counting(f, SHAPE(N, 2, N));
    parts[1] = counting(f, SHAPE(5, 3, N));
    expect_inferred(f, ulna_add_concat(f->network, NULL, parts, 2, 1), "[5,5,?]");
    ulna_add_concat(f->network, NULL, parts, 2, 0);
    expect_refused(f, "input 1 must have shape [?,2,?]");
    parts[0] = fixture_input(f, QUANTIZED(ULNA_INT8, 1, 0, 2), NULL);
    parts[1] = fixture_input(f, QUANTIZED(ULNA_INT8, 2, 0, 2), NULL);
    ulna_add_concat(f->network, NULL, parts, 2, 0);
    expect_refused(f, "quantised differently");
}

static void arm_nn_stack(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[] = {counting(f, SHAPE(3)),
                                  fixture_constant(f, INFO(ULNA_FLOAT32, 3), FLOATS(7, 8, 9))};
    expect_moved(f, ulna_add_stack(f->network, NULL, parts, 2, -1), SHAPE(3, 2),
                 FLOATS(0, 7, 1, 8, 2, 9));
}

static void arm_nn_splitter(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[3];
    ulna_add_split(f->network, NULL, counting(f, SHAPE(2, 4)), INTEGERS(f, 1, -1, 0), 1, parts, 3);
    expect_inferred(f, parts[2], "[2,0]");
    expect_moved(f, parts[1], SHAPE(2, 3), FLOATS(1, 2, 3, 5, 6, 7));
    ulna_add_split(f->network, NULL, counting(f, SHAPE(7)), NULL, 0, parts, 3);
    expect_inferred(f, parts[1], "[3]");
    expect_moved(f, parts[2], SHAPE(1), FLOATS(6));
    ulna_add_split(f->network, NULL, counting(f, SHAPE(7)), INTEGERS(f, 3, 3), 0, parts, 2);
    expect_refused(f, "add up to 6");
}

static void arm_nn_tile(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_tile(f->network, NULL, counting(f, SHAPE(2, 2)), INTEGERS(f, 2, 2));
    expect_moved(f, y, SHAPE(4, 4), FLOATS(0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0, 1, 2, 3, 2, 3));
    ulna_add_tile(f->network, NULL, counting(f, SHAPE(2)), INTEGERS(f, -1));
    expect_refused(f, "repeated -1 times");
}

static void arm_nn_broadcast_to(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_broadcast(f->network, NULL, counting(f, SHAPE(2, 1)), INTEGERS(f, 2, 1, 2));
    expect_moved(f, y, SHAPE(2, 2, 2), FLOATS(0, 0, 1, 1, 0, 0, 1, 1));
    ulna_add_broadcast(f->network, NULL, counting(f, SHAPE(2)), INTEGERS(f, 3));
    expect_refused(f, "do not broadcast");
}

static void arm_nn_fill(void **state) {
    fixture *f = *state;
    const ulna_tensor *shape = fixture_input(f, INFO(ULNA_INT32, 2), ARRAY(int32_t, 1, 3));
    expect_moved(f, ulna_add_broadcast(f->network, NULL, ulna_add_float(f->network, 2.5F), shape),
                 SHAPE(1, 3), FLOATS(2.5F, 2.5F, 2.5F));
}

static void arm_nn_reverse_v2(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_reverse(f->network, NULL, counting(f, SHAPE(2, 2, 2)), INTEGERS(f, -1, 0));
    expect_moved(f, y, SHAPE(2, 2, 2), FLOATS(5, 4, 7, 6, 1, 0, 3, 2));
}

static const ulna_tensor *reverse_steps(fixture *f, const int32_t *lengths) {
    const ulna_reverse_sequence_desc desc = {.batch_axis = 1, .sequence_axis = 0};
    return ulna_add_reverse_sequence(f->network, NULL, counting(f, SHAPE(3, 3)),
                                     fixture_input(f, INFO(ULNA_INT32, 3), lengths), &desc);
}

static void reverse_sequence_leaves_the_rest(void **state) {
    fixture *f = *state;
    expect_moved(f, reverse_steps(f, ARRAY(int32_t, 3, 2, 0)), SHAPE(3, 3),
                 FLOATS(6, 4, 2, 3, 1, 5, 0, 7, 8));
    expect_bad_data(f, reverse_steps(f, ARRAY(int32_t, 3, 4, 0)), "length 4");
}

static void triangle_keeps_one_side(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_triangle(f->network, NULL, counting(f, SHAPE(2, 2, 2)), NULL, false);
    expect_moved(f, y, SHAPE(2, 2, 2), FLOATS(0, 0, 2, 3, 4, 0, 6, 7));
    y = ulna_add_triangle(f->network, NULL, counting(f, SHAPE(2, 3)), INTEGERS(f, 1), true);
    expect_moved(f, y, SHAPE(2, 3), FLOATS(0, 1, 2, 0, 0, 5));
    y = ulna_add_triangle(f->network, NULL, counting(f, SHAPE(2, 2)), INTEGERS(f, INT64_MAX),
                          false);
    expect_moved(f, y, SHAPE(2, 2), FLOATS(0, 1, 2, 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_transpose),
        FIXTURE_TEST(arm_nn_permute),
        FIXTURE_TEST(transpose_agrees_with_its_definition),
        FIXTURE_TEST(transpose_carries_the_scales_of_int4_weights),
        FIXTURE_TEST(arm_nn_concat),
        FIXTURE_TEST(arm_nn_stack),
        FIXTURE_TEST(arm_nn_splitter),
        FIXTURE_TEST(arm_nn_tile),
        FIXTURE_TEST(arm_nn_broadcast_to),
        FIXTURE_TEST(arm_nn_fill),
        FIXTURE_TEST(arm_nn_reverse_v2),
        FIXTURE_TEST(reverse_sequence_leaves_the_rest),
        FIXTURE_TEST(triangle_keeps_one_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
