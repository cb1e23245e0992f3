// Partitions, islands, and the edges between kinds of memory.
#include "support/device.h"
#include "support/layers.h"

#include <string.h>

static bool has_no_sigmoid(const ulna_layer *layer) {
    return strcmp(ulna_layer_kind(layer), "sigmoid") != 0;
}

// Two branches that each cross to `ref` and back, written one after the other.
static void build_branches(fixture *f) {
    static const float zeros[] = {0, 0};
    add_device(f);
    device.supports = has_no_sigmoid;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), zeros);
    const ulna_tensor *start = unary(f, "start", x, ULNA_NEG);
    const ulna_tensor *left =
        unary(f, "left", unary(f, "left gate", start, ULNA_SIGMOID), ULNA_SQUARE);
    const ulna_tensor *right =
        unary(f, "right gate", unary(f, "right", start, ULNA_ABS), ULNA_SIGMOID);
    fixture_output(f, ulna_add_binary(f->network, "join", ULNA_ADD, left, right));
    fixture_output(f, start);
}

static void expect_result(fixture *f) {
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(0.75F, 0.75F), 0);
}

static void partitions_are_as_large_as_cycles_allow(void **state) {
    fixture *f = *state;
    build_branches(f);
    expect_result(f);
    assert_string_equal(placed_kinds(f), "neg abs sigmoid sigmoid square add");
    assert_int_equal(ulna_model_report(f->model)->partition_count, 3);
    assert_int_equal(placement_of(f, "join")->partition, 2);
    assert_string_equal(placement_of(f, "left gate")->refusals[0]->reason, "not today");
    assert_int_equal(placement_of(f, "left")->edges[0], ULNA_EDGE_DIRECT);
}

static void one_copy_serves_all_readers(void **state) {
    fixture *f = *state;
    build_branches(f);
    isolate_device(&device_memory);
    expect_result(f);
    assert_string_equal(placed_kinds(f),
                        "copy neg abs copy copy sigmoid sigmoid copy copy square add copy");
    assert_int_equal(ulna_model_report(f->model)->partition_count, 3);
    assert_int_equal(placement_of(f, "left gate")->edges[0], ULNA_EDGE_COPIED);
    assert_int_equal(placement_of(f, "right")->edges[0], ULNA_EDGE_DIRECT);
    assert_string_equal(placement_of(f, "right")->memory[0], "device");
}

static void memory_that_both_can_see_is_exported(void **state) {
    fixture *f = *state;
    build_branches(f);
    isolate_device(&shared_memory);
    expect_result(f);
    assert_int_equal(ulna_model_report(f->model)->copy_count, 1); // the input
    assert_int_equal(placement_of(f, "left gate")->edges[0], ULNA_EDGE_EXPORTED);
    assert_int_equal(placement_of(f, "left")->edges[0], ULNA_EDGE_EXPORTED);
    assert_string_equal(placement_of(f, "left gate")->memory[0], "shared");
}

static void an_island_not_worth_its_copies_is_given_up(void **state) {
    static const float zeros[64 * 64];
    fixture *f = *state;
    add_device(f);
    device.supports = has_no_sigmoid;
    device.facts.macs_per_copied_byte = 4; // the product has 8
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 64), zeros);
    x = ulna_add_fully_connected(f->network, "heavy", x,
                                 fixture_constant(f, INFO(ULNA_FLOAT32, 64, 64), zeros), NULL);
    fixture_run(f, unary(f, NULL, unary(f, "light", unary(f, NULL, x, ULNA_SIGMOID), ULNA_NEG),
                         ULNA_SIGMOID));
    assert_string_equal(placement_of(f, "heavy")->backend, "device");
    assert_string_equal(placement_of(f, "light")->backend, "ref");
    assert_non_null(
        strstr(placement_of(f, "light")->refusals[0]->reason, "copies would cost more"));
    assert_int_equal(ulna_model_report(f->model)->partition_count, 2);
}

// Its one input of known size would otherwise outweigh work that counts as none.
static void an_island_of_open_size_is_kept(void **state) {
    static const float zeros[64 * 64];
    fixture *f = *state;
    add_device(f);
    device.supports = has_no_sigmoid;
    device.facts.macs_per_copied_byte = 4;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 64), zeros);
    const ulna_tensor *bias = fixture_input(f, INFO(ULNA_FLOAT32, 64), zeros);
    x = ulna_add_fully_connected(f->network, "heavy", unary(f, NULL, x, ULNA_SIGMOID),
                                 fixture_constant(f, INFO(ULNA_FLOAT32, 64, 64), zeros), bias);
    fixture_output(f, x);
    fixture_optimize(f);
    assert_string_equal(placement_of(f, "heavy")->backend, "device");
}

static bool prepares_no_abs(const ulna_layer *layer) {
    return strcmp(ulna_layer_kind(layer), "abs") != 0;
}

static void a_layer_that_cannot_be_prepared_moves_on(void **state) {
    fixture *f = *state;
    build_branches(f);
    device.prepares = prepares_no_abs;
    expect_result(f);
    assert_string_equal(placement_of(f, "right")->backend, "ref");
    assert_string_equal(placement_of(f, "start")->backend, "device");
}

static void a_ladder_of_diamonds_loads_at_once(void **state) {
    fixture *f = *state;
    add_device(f);
    device.supports = has_no_sigmoid;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1), FLOATS(0));
    for (int i = 0; i < 200; i++) { // 2^200 paths
        const ulna_tensor *gate = unary(f, NULL, x, ULNA_SIGMOID);
        x = binary(f, ULNA_MUL, gate, unary(f, NULL, x, ULNA_TANH));
    }
    expect_floats(fixture_run(f, x), SHAPE(1), FLOATS(0), 0);
    assert_int_equal(ulna_model_report(f->model)->partition_count, 400);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(partitions_are_as_large_as_cycles_allow),
        FIXTURE_TEST(one_copy_serves_all_readers),
        FIXTURE_TEST(memory_that_both_can_see_is_exported),
        FIXTURE_TEST(an_island_not_worth_its_copies_is_given_up),
        FIXTURE_TEST(an_island_of_open_size_is_kept),
        FIXTURE_TEST(a_layer_that_cannot_be_prepared_moves_on),
        FIXTURE_TEST(a_ladder_of_diamonds_loads_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
