// What the cpu backend chooses, by its options and by the shapes of a run.
#include "support/fixture.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { SIDE = 24, CHANNELS = 32, ELEMENTS = SIDE * SIDE * CHANNELS };

static float image[ELEMENTS];

// A 3x3 convolution that passes its input through, and a sigmoid.
static void build_sigmoid_of_image(fixture *f) {
    static float weights[CHANNELS][9][CHANNELS];
    uint64_t seed = 1;
    for (size_t i = 0; i < ELEMENTS; i++) {
        image[i] = 4 * random_float(&seed);
        weights[i % CHANNELS][4][i % CHANNELS] = 1;
    }
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, SIDE, SIDE, CHANNELS), NULL);
    const ulna_tensor *w =
        fixture_constant(f, INFO(ULNA_FLOAT32, CHANNELS, 3, 3, CHANNELS), weights);
    const ulna_conv_desc desc = {.window.padding = ULNA_PADDING_SAME};
    x = ulna_add_conv(f->network, NULL, x, w, NULL, &desc);
    fixture_output(f, ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_SIGMOID}));
}

typedef struct runner {
    ulna_model *model;
    ulna_session *session;
    ulna_status status;
} runner;

static runner open_runner(fixture *f, const char *flag, const char *value, const char *threads) {
    const ulna_option options[] = {{flag, .value.text = value},
                                   {"cpu.threads", .value.text = threads}};
    runner r = {0};
    expect_ok(f, ulna_optimize(f->network, &(ulna_model_options){"cpu", options, 2}, &r.model,
                               &f->error));
    expect_ok(f, ulna_session_create(r.model, &r.session, &f->error));
    expect_ok(f, ulna_session_set_input(r.session, 0, image, sizeof image, NULL, &f->error));
    return r;
}

static bool kernel_has(const runner *r, const char *part) {
    return strstr(ulna_model_report(r->model)->placements[0]->kernel, part) != NULL;
}

static void *run_often(void *argument) {
    runner *r = argument;
    for (int i = 0; i < 3 && r->status == ULNA_OK; i++) {
        r->status = ulna_session_run(r->session, NULL);
    }
    return NULL;
}

static void check_and_close(runner *r, float tolerance) {
    static float expected[ELEMENTS];
    for (size_t i = 0; i < ELEMENTS; i++) {
        expected[i] = 1 / (1 + expf(-image[i]));
    }
    assert_int_equal(r->status, ULNA_OK);
    expect_floats(ulna_session_output(r->session, 0), SHAPE(1, SIDE, SIDE, CHANNELS), expected,
                  tolerance);
    ulna_session_free(r->session);
    ulna_model_free(r->model);
}

static void two_models_keep_their_own_options_and_run_at_once(void **state) {
    fixture *f = *state;
    build_sigmoid_of_image(f);
    runner fast = open_runner(f, "cpu.fast_math", "true", "3");
    runner plain = open_runner(f, "cpu.fast_math", "false", "2");
    assert_true(kernel_has(&fast, "_fast"));
    assert_false(kernel_has(&plain, "_fast"));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_often, &fast), 0);
    run_often(&plain);
    pthread_join(thread, NULL);
    assert_memory_not_equal(ulna_session_output(fast.session, 0)->data,
                            ulna_session_output(plain.session, 0)->data, sizeof image);
    check_and_close(&fast, 2e-4F);
    check_and_close(&plain, 1e-5F);
}

static void winograd_can_be_turned_off_and_runs_allocate_nothing(void **state) {
    fixture *f = *state;
    build_sigmoid_of_image(f);
    for (int on = 0; on < 2; on++) {
        runner r = open_runner(f, "cpu.winograd", on ? "true" : "false", "2");
        assert_int_equal(kernel_has(&r, "winograd"), on);
        run_often(&r);
        const size_t allocations = f->allocations;
        run_often(&r);
        assert_int_equal(f->allocations, allocations);
        check_and_close(&r, 1e-5F);
    }
}

static void run_sum(fixture *f, int64_t rows, int64_t residual_rows, const float *expected) {
    expect_ok(f, ulna_session_set_input(f->session, 0, FLOATS(1, -2), (size_t)rows * sizeof(float),
                                        SHAPE(rows, 1), &f->error));
    expect_ok(f, ulna_session_set_input(f->session, 1, FLOATS(10, 20, 30, -40),
                                        (size_t)residual_rows * 2 * sizeof(float),
                                        SHAPE(residual_rows, 2), &f->error));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    expect_floats(ulna_session_output(f->session, 0), SHAPE(2, 2), expected, 0);
}

static void a_fused_residual_of_unknown_size_may_broadcast(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 1), NULL);
    const ulna_tensor *residual = fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 2), NULL);
    x = ulna_add_fully_connected(f->network, NULL, x,
                                 fixture_constant(f, INFO(ULNA_FLOAT32, 2, 1), FLOATS(2, 3)),
                                 fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(1, 1)));
    x = ulna_add_binary(f->network, NULL, ULNA_ADD, x, residual);
    fixture_output(f, ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_RELU}));
    f->options.backends = "cpu";
    fixture_optimize(f);
    assert_int_equal(ulna_model_report(f->model)->placements[0]->layer->op, ULNA_OP_FUSED);
    run_sum(f, 2, 2, FLOATS(13, 24, 27, 0));
    run_sum(f, 1, 2, FLOATS(13, 24, 33, 0));
    run_sum(f, 2, 1, FLOATS(13, 24, 7, 15));
}

static void a_product_of_no_depth_gives_its_bias(void **state) {
    fixture *f = *state;
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_FLOAT32, 2, 0), FLOATS(0));
    const ulna_tensor *b = fixture_input(f, INFO(ULNA_FLOAT32, 0, 2), FLOATS(0));
    const ulna_tensor *bias = fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(5, 6));
    f->options.backends = "cpu";
    const ulna_tensor *y = ulna_add_matmul(f->network, NULL, a, b, bias, &(ulna_matmul_desc){0});
    expect_floats(fixture_run(f, y), SHAPE(2, 2), FLOATS(5, 6, 5, 6), 0);
}

// Each step doubles its input, and has its own copy of a bias of zeros. The last has no ReLU, which
// makes it another layer to prepare.
static void layers_with_the_same_weights_share_their_packed_form(void **state) {
    fixture *f = *state;
    enum { WIDTH = 128, STEPS = 10 };
    static float weights[WIDTH][WIDTH];
    static float doubled[WIDTH];
    static const float zeros[WIDTH];
    for (size_t i = 0; i < WIDTH; i++) {
        weights[i][i] = 2;
        image[i] = (float)i;
        doubled[i] = (float)(i << STEPS);
    }
    f->options.backends = "cpu";
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, WIDTH), image);
    const ulna_tensor *w = fixture_constant(f, INFO(ULNA_FLOAT32, WIDTH, WIDTH), weights);
    for (int step = 0; step < STEPS; step++) {
        x = step ? ulna_add_unary(f->network, NULL, x, &(ulna_unary_desc){ULNA_RELU}) : x;
        x = ulna_add_fully_connected(f->network, NULL, x, w,
                                     fixture_constant(f, INFO(ULNA_FLOAT32, WIDTH), zeros));
    }
    expect_floats(fixture_run(f, x), SHAPE(1, WIDTH), doubled, 0);
    assert_in_range(ulna_model_report(f->model)->weight_bytes, sizeof weights, 3 * sizeof weights);
}

static void the_identity_of_packed_weights_has_the_size_of_the_cache(void **state) {
    fixture *f = *state;
    char identity[256];
    const ulna_option option = {"cpu.cache_kib", .value.text = "512"};
    expect_ok(
        f, ulna_runtime_probe(f->runtime, "cpu", &option, 1, identity, sizeof identity, &f->error));
    assert_non_null(strstr(identity, "512 KiB"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(layers_with_the_same_weights_share_their_packed_form),
        FIXTURE_TEST(two_models_keep_their_own_options_and_run_at_once),
        FIXTURE_TEST(winograd_can_be_turned_off_and_runs_allocate_nothing),
        FIXTURE_TEST(a_fused_residual_of_unknown_size_may_broadcast),
        FIXTURE_TEST(the_identity_of_packed_weights_has_the_size_of_the_cache),
        FIXTURE_TEST(a_product_of_no_depth_gives_its_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
