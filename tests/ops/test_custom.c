// StandIn, Fused and PreCompiled layers, with a backend that adds a number to its input.
#include "support/device.h"
#include "support/layers.h"

#include <string.h>

static const float *addend(const ulna_layer *layer) {
    static const float for_fused = 100;
    if (layer->op == ULNA_OP_STAND_IN && strcmp(ulna_layer_kind(layer), "Plus") == 0) {
        return ((const ulna_stand_in_desc *)layer->desc)->options.data;
    }
    if (layer->op == ULNA_OP_PRECOMPILED) {
        return ((const ulna_precompiled_desc *)layer->desc)->blob;
    }
    return layer->op == ULNA_OP_FUSED ? &for_fused : NULL;
}

static ulna_status supports(void *host, const ulna_layer *layer, ulna_error *reason) {
    (void)host;
    return addend(layer) ? ULNA_OK : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it only adds");
}

static ulna_status run(void *context, ulna_run *steps, ulna_error *error) {
    const ulna_host *host = context;
    for (size_t i = 0; i < steps->step_count; i++) {
        const ulna_layer *layer = steps->steps[i]->layer;
        ULNA_TRY(host->size_output(steps->steps[i], 0, &layer->inputs[0]->shape, error));
        for (size_t j = 0; j < ulna_tensor_count(layer->inputs[0]); j++) {
            ((float *)layer->outputs[0]->data)[j] =
                ((const float *)layer->inputs[0]->data)[j] + *addend(layer);
        }
    }
    return ULNA_OK;
}

static void add_adder(fixture *f) {
    const ulna_backend adder = {ULNA_BACKEND_VERSION, .name = "adder", .supports = supports,
                                .run = run};
    expect_ok(f, ulna_runtime_add_backend(f->runtime, &adder, &f->error));
    f->options.backends = "ref,adder";
}

static const ulna_tensor *stand_in(fixture *f, const char *op, const ulna_tensor *x) {
    const ulna_tensor *y = NULL;
    ulna_add_stand_in(f->network, NULL, &x, 1,
                      &(ulna_stand_in_desc){op, NULL, {FLOATS(5), sizeof(float)}},
                      INFO(ULNA_FLOAT32, ULNA_UNKNOWN), &y, 1);
    return y;
}

static void arm_nn_stand_in(void **state) {
    fixture *f = *state;
    add_adder(f);
    fixture_output(
        f, unary(f, NULL,
                 stand_in(f, "Plus", fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN), NULL)),
                 ULNA_NEG));
    fixture_optimize(f);
    expect_floats(run_on(f, SHAPE(1), FLOATS(1)), SHAPE(1), FLOATS(-6), 0);
    expect_floats(run_on(f, SHAPE(3), FLOATS(1, 2, 3)), SHAPE(3), FLOATS(-6, -7, -8), 0);
}

static void count_errors(void *user, ulna_severity severity, const char *message) {
    (void)message;
    *(int *)user += severity == ULNA_SEVERITY_ERROR;
}

static void unclaimed_operators_are_all_listed(void **state) {
    fixture *f = *state;
    add_adder(f);
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL);
    fixture_output(
        f, stand_in(f, "Warp", stand_in(f, "Plus", stand_in(f, "Fold", stand_in(f, "Warp", x)))));
    int errors = 0;
    f->options.on_message = count_errors;
    f->options.user = &errors;
    expect_error(f, try_optimize(f), ULNA_UNSUPPORTED, "can run 3 layers: Warp (2), Fold");
    assert_int_equal(errors, 3);
}

static void arm_nn_fused(void **state) {
    fixture *f = *state;
    const ulna_fused_desc desc = {"add_mul_add", ulna_network_create_body(f->network)};
    const ulna_tensor *t = ulna_add_input(desc.body, 0, NULL, INFO(ULNA_FLOAT32, 2));
    t = ulna_add_binary(desc.body, NULL, ULNA_MUL, ulna_add_binary(desc.body, NULL, ULNA_ADD, t, t),
                        t);
    ulna_add_output(desc.body, 0, NULL,
                    ulna_add_binary(desc.body, NULL, ULNA_ADD, t, ulna_add_float(desc.body, 1)));
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), FLOATS(1, 3));
    const ulna_tensor *y = NULL;
    ulna_add_fused(f->network, NULL, &x, 1, &desc, &y, 1);
    expect_floats(fixture_run(f, y), SHAPE(2), FLOATS(3, 19), 0);
    assert_string_equal(placed_kinds(f), "add mul add");

    add_adder(f); // which takes it whole, and shows that by giving another answer
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(101, 103), 0);
    assert_string_equal(placed_kinds(f), "add_mul_add");
}

static void count_destruction(void *user, void *blob) {
    (void)blob;
    ++*(int *)user;
}

static void arm_nn_precompiled(void **state) {
    fixture *f = *state;
    add_adder(f);
    float code = 7;
    int destroyed = 0;
    const ulna_precompiled_desc desc = {"adder", &code, sizeof code, count_destruction, &destroyed};
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), NULL);
    const ulna_tensor *y = NULL;
    ulna_add_precompiled(f->network, NULL, &x, 1, &desc, INFO(ULNA_FLOAT32, 2), &y, 1);
    fixture_output(f, y);
    fixture_optimize(f);
    ulna_network_free(f->network);
    f->network = NULL;
    expect_floats(run_on(f, SHAPE(2), FLOATS(1, 2)), SHAPE(2), FLOATS(8, 9), 0);
    assert_int_equal(destroyed, 0);
    fixture_restart(f);
    assert_int_equal(destroyed, 1);

    ulna_add_precompiled(f->network, NULL, NULL, 0, &desc, NULL, &y, 1);
    expect_refused(f, "types and shapes must be given");
    assert_int_equal(destroyed, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_stand_in),
        FIXTURE_TEST(unclaimed_operators_are_all_listed),
        FIXTURE_TEST(arm_nn_fused),
        FIXTURE_TEST(arm_nn_precompiled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
