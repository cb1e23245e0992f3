// The weight store: which layers share packed weights, and what happens when one of them fails.
#include "support/device.h"

#include <string.h>

enum { WIDTH = 64 }; // so that the weights are large enough to be shared

static float ones[WIDTH];

// Weights that multiply by `factor`.
static const ulna_tensor *scaling(fixture *f, float factor) {
    static float weights[WIDTH][WIDTH];
    for (size_t i = 0; i < WIDTH; i++) {
        weights[i][i] = factor;
        ones[i] = 1;
    }
    return fixture_constant(f, INFO(ULNA_FLOAT32, WIDTH, WIDTH), weights);
}

static const ulna_tensor *multiply(ulna_network *network, const char *name, const ulna_tensor *x,
                                   const ulna_tensor *weights) {
    return ulna_add_matmul(network, name, x, weights, NULL, &(ulna_matmul_desc){0});
}

static void expect_all(const ulna_tensor *y, float value) {
    float expected[WIDTH];
    for (size_t i = 0; i < WIDTH; i++) {
        expected[i] = value;
    }
    expect_floats(y, SHAPE(1, WIDTH), expected, 0);
}

static ulna_network *branch(fixture *f, const ulna_tensor *weights) {
    ulna_network *body = ulna_network_create_body(f->network);
    const ulna_tensor *x = ulna_add_input(body, 0, NULL, INFO(ULNA_FLOAT32, 1, WIDTH));
    ulna_add_output(body, 0, NULL, multiply(body, NULL, x, weights));
    return body;
}

// Multiplies by 2 and then, in an If, by 2 or by 3.
static const ulna_tensor *add_branches(fixture *f, const bool *condition) {
    const ulna_tensor *twice = scaling(f, 2);
    const ulna_if_desc desc = {branch(f, twice), branch(f, scaling(f, 3))};
    const ulna_tensor *inputs[2] = {fixture_input(f, INFO(ULNA_BOOL, 1), condition)};
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, WIDTH), ones);
    inputs[1] = multiply(f->network, NULL, x, twice);
    const ulna_tensor *y = NULL;
    ulna_add_if(f->network, NULL, inputs, 2, &desc, &y, 1);
    return y;
}

static void a_body_shares_with_its_network_only_what_is_equal(void **state) {
    fixture *f = *state;
    for (int taken = 0; taken < 2; taken++) {
        const bool condition = taken;
        fixture_restart(f);
        f->options.backends = "cpu";
        expect_all(fixture_run(f, add_branches(f, &condition)), condition ? 4 : 6);
        const size_t matrix = sizeof(float) * WIDTH * WIDTH;
        assert_in_range(ulna_model_report(f->model)->weight_bytes, 2 * matrix, (3 * matrix) - 1);
    }
}

static void each_layer_adopts_and_releases_a_shared_entry(void **state) {
    fixture *f = *state;
    add_device(f);
    const bool condition = true;
    expect_all(fixture_run(f, add_branches(f, &condition)), 4);
    assert_int_equal(device.prepared, 2);
    assert_int_equal(device.adopted, 3);
    fixture_restart(f);
    assert_int_equal(device.released, 3);
}

static bool prepares_all_but_the_first(const ulna_layer *layer) {
    return strcmp(layer->name, "first") != 0;
}

static void an_entry_outlives_a_layer_that_fails(void **state) {
    fixture *f = *state;
    add_device(f);
    device.prepares = prepares_all_but_the_first;
    const ulna_tensor *twice = scaling(f, 2);
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, WIDTH), ones);
    x = multiply(f->network, "first", x, twice);
    x = multiply(f->network, "second", x, twice);
    expect_all(fixture_run(f, multiply(f->network, "third", x, twice)), 8);
    assert_string_equal(placement_of(f, "first")->backend, "ref");
    assert_string_equal(placement_of(f, "third")->backend, "device");
    assert_int_equal(device.prepared, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_body_shares_with_its_network_only_what_is_equal),
        FIXTURE_TEST(each_layer_adopts_and_releases_a_shared_entry),
        FIXTURE_TEST(an_entry_outlives_a_layer_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
