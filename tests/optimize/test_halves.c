// Float16 and bfloat16 networks: float32 between layers, and what stays narrow.
#include "support/device.h"
#include "support/layers.h"

#include <math.h>
#include <string.h>

// Bit patterns. 300 squared is past the largest float16.
enum { ONE = 0x3C00, TWO = 0x4000, THREE = 0x4200, THREE_HUNDRED = 0x5CB0, INFINITE = 0x7C00 };
#define HALVES(...) ARRAY(uint16_t, __VA_ARGS__)

static const uint16_t large_and_small[] = {THREE_HUNDRED, TWO};

static const ulna_tensor *square_of_input(fixture *f) {
    return unary(f, "square", fixture_input(f, INFO(ULNA_FLOAT16, 2), large_and_small),
                 ULNA_SQUARE);
}

static void only_ports_are_rounded(void **state) {
    fixture *f = *state;
    const ulna_tensor *square = square_of_input(f);
    fixture_output(f, unary(f, "root", square, ULNA_SQRT));
    expect_bytes(fixture_run(f, square), ULNA_FLOAT16, SHAPE(2), large_and_small);
    expect_bytes(ulna_session_output(f->session, 1), ULNA_FLOAT16, SHAPE(2),
                 HALVES(INFINITE, 0x4400));
    f->options.no_simplify = true;
    expect_bytes(fixture_run(f, NULL), ULNA_FLOAT16, SHAPE(2), large_and_small);
}

static void precision_fp16_computes_in_float16(void **state) {
    fixture *f = *state;
    f->options.precision = ULNA_PRECISION_FP16;
    expect_bytes(fixture_run(f, unary(f, "root", square_of_input(f), ULNA_SQRT)), ULNA_FLOAT16,
                 SHAPE(2), HALVES(INFINITE, TWO));
    assert_string_equal(placed_kinds(f), "square sqrt");
}

static void bfloat16_keeps_small_terms(void **state) {
    fixture *f = *state;
    const ulna_tensor *one = fixture_input(f, INFO(ULNA_BFLOAT16, 1), HALVES(0x3F80));
    const ulna_tensor *large = fixture_constant(f, INFO(ULNA_BFLOAT16, 1), HALVES(0x4480)); // 1024
    const ulna_tensor *sum = ulna_add_binary(f->network, NULL, ULNA_ADD, one, large);
    expect_bytes(fixture_run(f, ulna_add_binary(f->network, NULL, ULNA_SUB, sum, large)),
                 ULNA_BFLOAT16, SHAPE(1), HALVES(0x3F80));
}

static void casts_and_conversions_round(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), FLOATS(2049, 1e6F));
    const ulna_tensor *whole = fixture_input(f, INFO(ULNA_INT32, 2), ARRAY(int32_t, 2049, 2051));
    const ulna_tensor *narrow[] = {ulna_add_cast(f->network, NULL, x, ULNA_FLOAT16),
                                   ulna_add_convert(f->network, NULL, x, ULNA_FLOAT16, NULL),
                                   ulna_add_cast(f->network, NULL, whole, ULNA_FLOAT16)};
    for (size_t i = 0; i < 3; i++) {
        fixture_output(
            f, ulna_add_cast(f->network, NULL, unary(f, NULL, narrow[i], ULNA_ABS), ULNA_FLOAT32));
    }
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(2048, INFINITY), 0);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(2), FLOATS(2048, 65504), 0);
    expect_floats(ulna_session_output(f->session, 2), SHAPE(2), FLOATS(2048, 2052), 0);
}

static void a_bitcast_sees_float16(void **state) {
    fixture *f = *state;
    const ulna_tensor *y =
        ulna_add_bitcast(f->network, NULL, square_of_input(f), ULNA_UINT16, NULL);
    expect_bytes(fixture_run(f, y), ULNA_UINT16, SHAPE(2), HALVES(INFINITE, 0x4400));
}

static void a_state_keeps_its_type(void **state) {
    fixture *f = *state;
    const ulna_tensor *one = fixture_constant(f, INFO(ULNA_FLOAT16, 1), HALVES(ONE));
    const ulna_tensor *count =
        ulna_add_state(f->network, "count", INFO(ULNA_FLOAT16, 1), unary(f, NULL, one, ULNA_ABS));
    const ulna_tensor *next = ulna_add_binary(f->network, NULL, ULNA_ADD, count, one);
    ulna_update_state(f->network, count, next);
    expect_bytes(fixture_run(f, next), ULNA_FLOAT16, SHAPE(1), HALVES(TWO));
    expect_ok(f, ulna_session_run(f->session, &f->error));
    expect_bytes(ulna_session_output(f->session, 0), ULNA_FLOAT16, SHAPE(1), HALVES(THREE));
}

static bool takes_float32_only(const ulna_layer *layer) {
    bool takes = layer->outputs[0]->type == ULNA_FLOAT32;
    for (size_t i = 0; i < layer->input_count; i++) {
        takes = takes && (!layer->inputs[i] || layer->inputs[i]->type == ULNA_FLOAT32);
    }
    return takes;
}

static bool takes_roots_only(const ulna_layer *layer) {
    return strcmp(ulna_layer_kind(layer), "sqrt") == 0;
}

static void a_plug_in_gets_layers_in_the_type_that_it_takes(void **state) {
    fixture *f = *state;
    add_device(f);
    fixture_run(f, unary(f, "root", square_of_input(f), ULNA_SQRT));
    assert_string_equal(placed_kinds(f), "square sqrt");
    assert_string_equal(placement_of(f, "root")->backend, "device");

    device.supports = takes_roots_only;
    fixture_run(f, NULL);
    assert_string_equal(placed_kinds(f), "convert square cast sqrt");

    device.supports = takes_float32_only;
    expect_bytes(fixture_run(f, NULL), ULNA_FLOAT16, SHAPE(2), large_and_small);
    assert_string_equal(placement_of(f, "root")->backend, "device");
}

static const ulna_layer *first_layer_of(const fixture *f, ulna_op op, const char *backend) {
    const ulna_report *report = ulna_model_report(f->model);
    size_t i = 0;
    while (report->placements[i]->layer->op != op) {
        assert_true(++i < report->placement_count);
    }
    assert_string_equal(report->placements[i]->backend, backend);
    return report->placements[i]->layer;
}

// An embedding table that is also the last layer's weights.
static void tables_and_weights_stay_narrow_where_they_are_taken(void **state) {
    fixture *f = *state;
    const ulna_tensor *table =
        fixture_constant(f, INFO(ULNA_FLOAT16, 2, 2), HALVES(ONE, 0, ONE, ONE));
    const ulna_tensor *ids = fixture_input(f, INFO(ULNA_INT32, 1), ARRAY(int32_t, 1));
    const ulna_tensor *row = ulna_add_gather(f->network, NULL, table, ids, NULL);
    const ulna_tensor *columns = ulna_add_transpose(f->network, NULL, table, INTEGERS(f, 1, 0));
    f->options.backends = "cpu";
    expect_bytes(fixture_run(f, ulna_add_matmul(f->network, NULL, row, columns, NULL, NULL)),
                 ULNA_FLOAT16, SHAPE(1, 2), HALVES(ONE, TWO));
    assert_int_equal(first_layer_of(f, ULNA_OP_GATHER, "cpu")->inputs[0]->type, ULNA_FLOAT16);
    assert_int_equal(first_layer_of(f, ULNA_OP_MATMUL, "cpu")->inputs[1]->type, ULNA_FLOAT16);

    add_device(f);
    device.supports = takes_float32_only;
    expect_bytes(fixture_run(f, NULL), ULNA_FLOAT16, SHAPE(1, 2), HALVES(ONE, TWO));
    assert_int_equal(first_layer_of(f, ULNA_OP_MATMUL, "device")->inputs[1]->type, ULNA_FLOAT32);
}

static void a_cache_grows_in_float16(void **state) {
    fixture *f = *state;
    const ulna_tensor *parts[] = {fixture_input(f, INFO(ULNA_FLOAT16, 1), HALVES(ONE)),
                                  square_of_input(f)};
    expect_bytes(fixture_run(f, ulna_add_concat(f->network, NULL, parts, 2, 0)), ULNA_FLOAT16,
                 SHAPE(3), HALVES(ONE, INFINITE, 0x4400));
    assert_string_equal(placed_kinds(f), "convert square cast concat");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(only_ports_are_rounded),
        FIXTURE_TEST(precision_fp16_computes_in_float16),
        FIXTURE_TEST(bfloat16_keeps_small_terms),
        FIXTURE_TEST(casts_and_conversions_round),
        FIXTURE_TEST(a_bitcast_sees_float16),
        FIXTURE_TEST(a_state_keeps_its_type),
        FIXTURE_TEST(a_plug_in_gets_layers_in_the_type_that_it_takes),
        FIXTURE_TEST(tables_and_weights_stay_narrow_where_they_are_taken),
        FIXTURE_TEST(a_cache_grows_in_float16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
