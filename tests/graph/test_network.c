// Building, reading, printing and extending a network.
#include "support/layers.h"

#include <string.h>

typedef struct page {
    char text[4096];
    size_t length;
} page;

static void write_page(void *user, const char *text, size_t length) {
    page *out = user;
    assert_true(out->length + length < sizeof out->text);
    memcpy(out->text + out->length, text, length);
    out->length += length;
}

static void arm_nn_input_and_output(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = ulna_add_input(f->network, 40, "pixels", INFO(ULNA_FLOAT32, 2));
    ulna_add_output(f->network, 7, "same", x);
    ulna_add_output(f->network, ULNA_AUTO_ID, NULL, unary(f, "negated", x, ULNA_NEG));
    fixture_optimize(f);
    assert_int_equal(ulna_model_input(f->model, 0)->id, 40);
    assert_int_equal(ulna_model_output(f->model, 0)->id, 7);
    assert_int_equal(ulna_model_find_output(f->model, "negated"), 1);
    assert_int_equal(ulna_model_find_input(f->model, "sound"), SIZE_MAX);
    expect_floats(run_on(f, SHAPE(2), FLOATS(1, 2)), SHAPE(2), FLOATS(1, 2), 0);
    expect_floats(ulna_session_output(f->session, 1), SHAPE(2), FLOATS(-1, -2), 0);

    ulna_add_output(f->network, 7, "again", x);
    expect_error(f, try_optimize(f), ULNA_INVALID_MODEL, "'same' and 'again' both have id 7");
}

static void arm_nn_constant(void **state) {
    fixture *f = *state;
    float values[300] = {5, 6};
    fixture_output(f, ulna_borrow_constant(f->network, "table", INFO(ULNA_FLOAT32, 300), values,
                                           sizeof values));
    fixture_optimize(f);
    values[0] = 0; // the model has its own copy
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_true(((const float *)ulna_session_output(f->session, 0)->data)[0] == 5);

    ulna_add_constant(f->network, "short", INFO(ULNA_FLOAT32, 3), values, 8);
    expect_refused(f, "constant 'short' has 8 bytes, but float32[3] needs 12");
}

static void the_first_error_sticks(void **state) {
    fixture *f = *state;
    const ulna_tensor *a = fixture_input(f, INFO(ULNA_FLOAT32, 5, 2), NULL);
    const ulna_tensor *sum = ulna_add_binary(f->network, "sum", ULNA_ADD, a,
                                             fixture_input(f, INFO(ULNA_FLOAT32, 5), NULL));
    assert_null(sum);
    assert_null(unary(f, "later", a, ULNA_NEG));
    fixture_output(f, sum);
    expect_error(f, try_optimize(f), ULNA_INVALID_MODEL,
                 "layer 'sum' (add of float32[5,2], float32[5])");
}

static void bad_tensors_and_descriptors_are_refused(void **state) {
    fixture *f = *state;
    fixture_input(f, INFO(ULNA_FLOAT32, 1 << 30, 1 << 30, 1 << 30), NULL);
    expect_refused(f, "past the limit");
    fixture_input(f, QUANTIZED(ULNA_INT8, 1, 200, 4), NULL);
    expect_refused(f, "zero point 200 is outside int8");
    unary(f, "odd", fixture_input(f, INFO(ULNA_FLOAT32, 4), NULL), (ulna_unary_function)999);
    expect_refused(f, "layer 'odd' (unary): 999 is not a valid function");
    const ulna_tensor *outer = fixture_input(f, INFO(ULNA_FLOAT32, 4), NULL);
    unary_in(ulna_network_create_body(f->network), NULL, outer, ULNA_NEG);
    expect_refused(f, "belongs to another network");
}

static void structs_of_other_versions_are_read(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1), FLOATS(-3));
    const ulna_unary_function older = ULNA_ABS; // a descriptor that ends after its first field
    expect_floats(
        fixture_run(f, ulna_add_op(f->network, ULNA_OP_UNARY, NULL, &older, sizeof older, &x, 1)),
        SHAPE(1), FLOATS(3), 0);
    struct {
        ulna_unary_desc known;
        int32_t added;
    } newer = {{ULNA_ABS}, 0};
    assert_non_null(ulna_add_op(f->network, ULNA_OP_UNARY, NULL, &newer, sizeof newer, &x, 1));
    newer.added = 1;
    ulna_add_op(f->network, ULNA_OP_UNARY, NULL, &newer, sizeof newer, &x, 1);
    expect_refused(f, "use a newer library");
}

static void build_scaled(fixture *f, const char *name) {
    const ulna_tensor *x = ulna_add_input(f->network, 0, "x", INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 2));
    const ulna_tensor *scaled = ulna_add_binary(
        f->network, "scale", ULNA_MUL, x, fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(2, 3)));
    ulna_add_output(f->network, 0, "y",
                    ulna_add_unary(f->network, name, scaled, &(ulna_unary_desc){ULNA_CLAMP, 0, 6}));
}

static bool note_layer(void *user, const ulna_layer *layer, size_t depth) {
    char line[100];
    const ulna_tensor *constant = ulna_optional_input(layer, 1);
    const float number = constant ? ((const float *)constant->data)[1]
                                  : ((const ulna_unary_desc *)layer->desc)->beta;
    write_page(
        user, line,
        (size_t)snprintf(line, sizeof line, "%zu %s %g;", depth, layer->name, (double)number));
    return true;
}

static void a_visitor_sees_descriptors_and_constants(void **state) {
    fixture *f = *state;
    build_scaled(f, "limit");
    page out = {0};
    ulna_network_visit(f->network, note_layer, &out);
    assert_string_equal(out.text, "0 scale 3;0 limit 6;");
}

static void a_network_prints_and_draws_with_names_as_text(void **state) {
    fixture *f = *state;
    build_scaled(f, "\x1b[2J\"]\\\xff\xc3\xa9");
    page out = {0};
    ulna_network_print(f->network, write_page, &out);
    assert_string_equal(
        out.text,
        "input %0 'x': float32[?,2]\n"
        "%2 float32[?,2] = binary 'scale' (%0, float32[2]) function=mul\n"
        "%3 float32[?,2] = unary '\\x1b[2J\"]\\\\xff\xc3\xa9' (%2) function=clamp alpha=0 beta=6\n"
        "output %3 'y': float32[?,2]\n");
    out = (page){0};
    ulna_network_draw(f->network, write_page, &out);
    assert_non_null(strstr(out.text, "label=\"clamp\\n\\\\x1b[2J\\\"]\\\\\\\\xff\xc3\xa9\\n\""));
    assert_non_null(strstr(out.text, "n0_2 ->  n0_3"));
}

static void automatic_ids_stay_apart_after_a_removal(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1), FLOATS(1));
    ulna_add_output(f->network, ULNA_AUTO_ID, "first", x);
    ulna_add_output(f->network, ULNA_AUTO_ID, "second", x);
    ulna_remove_output(f->network, 0);
    ulna_add_output(f->network, ULNA_AUTO_ID, "third", x);
    assert_int_equal(ulna_network_output(f->network, 0)->id, 1);
    assert_int_equal(ulna_network_output(f->network, 1)->id, 2);
}

static void a_finished_network_can_be_extended(void **state) {
    fixture *f = *state;
    build_scaled(f, "limit");
    ulna_add_metadata(f->network, "author", "us", 2);
    const ulna_tensor *bytes =
        ulna_add_input(f->network, 1, "bytes", QUANTIZED(ULNA_UINT8, 0.5F, 0, 1, 2));
    ulna_replace_input(f->network, 0,
                       ulna_add_convert(f->network, NULL, bytes, ULNA_FLOAT32, NULL));
    ulna_remove_output(f->network, 0);
    f->feeds[0] = ARRAY(uint8_t, 2, 10);
    expect_floats(fixture_run(f, ulna_network_find_tensor(f->network, "scale")), SHAPE(1, 2),
                  FLOATS(2, 15), 0);
    assert_string_equal(ulna_model_input(f->model, 0)->name, "bytes");
    assert_string_equal(ulna_model_metadata(f->model, 0)->value.data, "us");

    fixture_restart(f);
    build_scaled(f, "limit");
    ulna_replace_input(f->network, 0, ulna_network_find_tensor(f->network, "limit"));
    expect_refused(f, "what replaces input 'x' depends on it");
}

static void limits_are_kept(void **state) {
    fixture *f = *state;
    ulna_runtime *runtime = NULL;
    ulna_network *network = NULL;
    expect_ok(f, ulna_runtime_create(&(ulna_runtime_options){.max_layers = 2, .max_nesting = 1},
                                     &runtime, &f->error));
    expect_ok(f, ulna_network_create(runtime, NULL, &network, &f->error));
    const ulna_tensor *x = ulna_add_input(network, 0, "x", INFO(ULNA_FLOAT32, 1));
    assert_non_null(unary_in(network, NULL, unary_in(network, NULL, x, ULNA_NEG), ULNA_NEG));
    assert_null(unary_in(network, NULL, x, ULNA_NEG));
    expect_error(f, ulna_network_status(network, &f->error), ULNA_LIMIT_EXCEEDED,
                 "2 layers (max_layers)");
    ulna_network_free(network);
    expect_ok(f, ulna_network_create(runtime, NULL, &network, &f->error));
    ulna_runtime_free(runtime); // the network keeps it
    assert_null(ulna_network_create_body(ulna_network_create_body(network)));
    expect_error(f, ulna_network_status(network, &f->error), ULNA_LIMIT_EXCEEDED, "max_nesting");
    ulna_network_free(network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_input_and_output),
        FIXTURE_TEST(arm_nn_constant),
        FIXTURE_TEST(the_first_error_sticks),
        FIXTURE_TEST(bad_tensors_and_descriptors_are_refused),
        FIXTURE_TEST(structs_of_other_versions_are_read),
        FIXTURE_TEST(a_visitor_sees_descriptors_and_constants),
        FIXTURE_TEST(a_network_prints_and_draws_with_names_as_text),
        FIXTURE_TEST(automatic_ids_stay_apart_after_a_removal),
        FIXTURE_TEST(a_finished_network_can_be_extended),
        FIXTURE_TEST(limits_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
