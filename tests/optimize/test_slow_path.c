// The warning that `ref` has a real share of a model, or that the first backend has none.
#include "support/device.h"
#include "support/layers.h"

#include <string.h>

static bool has_no_sigmoid(const ulna_layer *layer) {
    return strcmp(ulna_layer_kind(layer), "sigmoid") != 0;
}

static bool has_nothing(const ulna_layer *layer) {
    (void)layer;
    return false;
}

static const char *warning_of(fixture *f) {
    fixture_optimize(f);
    const ulna_report *report = ulna_model_report(f->model);
    assert_int_equal(report->warning_count, report->slow_path != NULL);
    if (report->slow_path) {
        assert_ptr_equal(report->slow_path, report->warnings[0]);
    }
    return report->slow_path;
}

static int set_up(void **state) {
    const int status = fixture_setup(state);
    add_device(*state);
    return status;
}

#define DEVICE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, fixture_teardown)

static const ulna_tensor *start(fixture *f, const ulna_tensor_info *info) {
    fixture_restart(f);
    device.supports = has_no_sigmoid;
    return unary(f, "start", fixture_input(f, info, NULL), ULNA_NEG);
}

static const ulna_tensor *times_input(fixture *f, const ulna_tensor *x, int64_t columns) {
    const int64_t depth = x->shape.dims[x->shape.rank - 1];
    const ulna_tensor *weights = fixture_input(f, INFO(ULNA_FLOAT32, depth, columns), NULL);
    return ulna_add_matmul(f->network, NULL, x, weights, NULL, NULL);
}

static void the_heaviest_layer_is_named_with_its_reason(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start(f, INFO(ULNA_FLOAT32, 256, 256));
    fixture_output(f, unary(f, "light", times_input(f, x, 1), ULNA_SIGMOID));
    fixture_output(f, times_input(f, x, 90));
    fixture_output(f, unary(f, "heavy", x, ULNA_SIGMOID));
    assert_string_equal(warning_of(f),
                        "about 80% of a run will go to ref, which is plain and slow\n"
                        "sigmoid 'heavy' and 1 more: device: not today");
}

static void a_small_share_or_a_tiny_model_is_passed_over(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = unary(f, NULL, start(f, INFO(ULNA_FLOAT32, 256, 256)), ULNA_SIGMOID);
    fixture_output(f, times_input(f, x, 8192));
    assert_null(warning_of(f));
    fixture_output(f, unary(f, NULL, start(f, INFO(ULNA_FLOAT32, 1000)), ULNA_SIGMOID));
    assert_null(warning_of(f));
}

static void whoever_asks_for_ref_is_not_warned(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = unary(f, NULL, start(f, INFO(ULNA_FLOAT32, 256, 256)), ULNA_SIGMOID);
    fixture_output(f, y);
    f->options.backends = "ref,device";
    assert_null(warning_of(f));
    f->options.backends = "device,ref";
    assert_non_null(warning_of(f));
    ulna_hint_backend(f->network, y->producer, "ref");
    assert_null(warning_of(f));
}

static void an_idle_device_is_reported_at_any_size(void **state) {
    fixture *f = *state;
    fixture_output(f, start(f, INFO(ULNA_FLOAT32, 2)));
    device.supports = has_nothing;
    assert_string_equal(warning_of(f), "backend 'device' is first in the list, but gets no layer\n"
                                       "neg 'start': device: not today");
}

// One column becomes a square, by a shape that only the input's size tells.
static void open_sizes_are_followed_through_computed_shapes(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN));
    const ulna_tensor *size = ulna_add_shape(f->network, NULL, x, ULNA_INT64);
    const ulna_tensor *sizes[] = {binary(f, ULNA_ADD, size, size), size};
    fixture_output(f, unary(f, NULL, x, ULNA_SIGMOID));
    assert_null(warning_of(f));
    x = ulna_add_broadcast(f->network, NULL, x, ulna_add_concat(f->network, NULL, sizes, 2, 0));
    fixture_output(f, unary(f, "square", x, ULNA_SIGMOID));
    assert_non_null(strstr(warning_of(f), "sigmoid 'square'"));
}

static ulna_network *body_of(fixture *f, const char *name, ulna_unary_function function) {
    ulna_network *body = ulna_network_create_body(f->network);
    const ulna_tensor *x = ulna_add_input(body, 0, NULL, INFO(ULNA_FLOAT32, ULNA_UNKNOWN));
    ulna_add_output(body, 0, NULL, unary_in(body, name, x, function));
    return body;
}

static void a_branch_counts_unless_the_shapes_rule_it_out(void **state) {
    fixture *f = *state;
    for (int is_ruled_out = 0; is_ruled_out < 2; is_ruled_out++) {
        const ulna_tensor *x = start(f, INFO(ULNA_FLOAT32, 100000));
        const ulna_tensor *other = fixture_input(f, INFO(ULNA_FLOAT32, ULNA_UNKNOWN), NULL);
        const ulna_tensor *size = ulna_add_shape(f->network, NULL, other, ULNA_INT64);
        const ulna_tensor *condition = is_ruled_out ? binary(f, ULNA_EQUAL, size, INTEGERS(f, 0))
                                                    : fixture_input(f, INFO(ULNA_BOOL, 1), NULL);
        const ulna_if_desc desc = {body_of(f, "inside", ULNA_SIGMOID), body_of(f, NULL, ULNA_ABS)};
        ulna_add_if(f->network, NULL, (const ulna_tensor *[]){condition, x}, 2, &desc, &x, 1);
        fixture_output(f, x);
        const char *warning = warning_of(f);
        assert_true(is_ruled_out ? !warning : warning && strstr(warning, "'inside'"));
    }
}

static void a_loop_counts_for_several_turns(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = start(f, INFO(ULNA_FLOAT32, 5000)); // too few for one turn to matter
    const ulna_while_desc desc = {ulna_network_create_body(f->network),
                                  body_of(f, "inside", ULNA_SIGMOID)};
    const ulna_tensor *tested = ulna_add_input(desc.condition, 0, NULL, INFO(ULNA_FLOAT32, 5000));
    const ulna_reduce_desc largest = {ULNA_REDUCE_MAX};
    ulna_add_output(desc.condition, 0, NULL,
                    ulna_add_reduce(desc.condition, NULL, tested, NULL, &largest));
    ulna_add_while(f->network, NULL, &x, 1, &desc, &x, 1);
    fixture_output(f, x);
    assert_non_null(strstr(warning_of(f), "sigmoid 'inside'"));
}

static void a_name_cannot_start_a_line_or_fill_the_message(void **state) {
    fixture *f = *state;
    char name[600] = "a\n\x1b[2J";
    memset(name + strlen(name), 'x', 500);
    fixture_output(f, unary(f, name, start(f, INFO(ULNA_FLOAT32, 100000)), ULNA_SIGMOID));
    const char *warning = warning_of(f);
    assert_non_null(strstr(warning, "'a\\x0a\\x1b[2Jxx"));
    assert_non_null(strstr(warning, "xx...': device: not today"));
}

static void each_allocation_may_fail(void **state) {
    fixture *f = *state;
    fixture_output(f,
                   unary(f, NULL, start(f, INFO(ULNA_FLOAT32, 512, ULNA_UNKNOWN)), ULNA_SIGMOID));
    ulna_status status = ULNA_OUT_OF_MEMORY;
    for (size_t nth = 1; status == ULNA_OUT_OF_MEMORY; nth++) {
        f->failing = f->allocations + nth;
        status = try_optimize(f);
    }
    f->failing = 0;
    expect_ok(f, status);
    assert_non_null(warning_of(f));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(the_heaviest_layer_is_named_with_its_reason),
        DEVICE_TEST(a_small_share_or_a_tiny_model_is_passed_over),
        DEVICE_TEST(whoever_asks_for_ref_is_not_warned),
        DEVICE_TEST(an_idle_device_is_reported_at_any_size),
        DEVICE_TEST(open_sizes_are_followed_through_computed_shapes),
        DEVICE_TEST(a_branch_counts_unless_the_shapes_rule_it_out),
        DEVICE_TEST(a_loop_counts_for_several_turns),
        DEVICE_TEST(a_name_cannot_start_a_line_or_fill_the_message),
        DEVICE_TEST(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
