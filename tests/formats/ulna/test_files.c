// .ulna files: what they keep, when their packed weights are used, and damage.
#include "support/device.h"
#include "support/forging.h"
#include "support/layers.h"

#include <string.h>
#include <unistd.h>

#define SAVED ULNA_BUILD_FOLDER "/tests/saved.ulna"

// y = dense(x) + total, where the weights are quantised, `total` is a state that starts at 100 and
// takes each y, and an If negates y when `flip` is set. The files version1.ulna and version2.ulna
// hold this too.
static void build(fixture *f) {
    ulna_network *network = f->network;
    const ulna_tensor *x = ulna_add_input(network, 10, "x", INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 3));
    const ulna_tensor *flip = ulna_add_input(network, 11, "flip", INFO(ULNA_BOOL, 1));
    ulna_name_dims(network, x, (const char *[]){"batch", NULL});
    ulna_hint_shape(network, x, SHAPE(1, 3));
    const ulna_tensor_info quantized = {
        ULNA_INT8, ULNA_SHAPE(2, 3), {.count = 2, .scales = FLOATS(0.5F, 2)}};
    const ulna_tensor *weights = fixture_constant(f, &quantized, ARRAY(int8_t, 2, 4, 6, -1, 0, 1));
    const ulna_tensor *total =
        ulna_add_state(network, "total", INFO(ULNA_FLOAT32, 1, 2),
                       fixture_constant(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(100, 100)));
    const ulna_tensor *y =
        binary(f, ULNA_ADD, ulna_add_fully_connected(network, "dense", x, weights, NULL), total);
    ulna_update_state(network, total, y);
    const ulna_if_desc desc = {ulna_network_create_body(network),
                               ulna_network_create_body(network)};
    const ulna_tensor *given =
        ulna_add_input(desc.then_body, 0, NULL, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 2));
    ulna_add_output(desc.then_body, 0, NULL, unary_in(desc.then_body, "negate", given, ULNA_NEG));
    ulna_add_output(desc.else_body, 0, NULL,
                    ulna_add_input(desc.else_body, 0, NULL, INFO(ULNA_FLOAT32, ULNA_UNKNOWN, 2)));
    ulna_add_if(network, "choose", (const ulna_tensor *[]){flip, y}, 2, &desc, &y, 1);
    ulna_add_output(network, 20, "y", y);
    ulna_add_output(network, 21, "coarse",
                    ulna_add_convert(network, NULL, y, ULNA_UINT8, &(ulna_quantization){2, 128}));
    ulna_add_metadata(network, "licence", "MIT", 3);
}

static void load(fixture *f, const char *path) {
    fixture_restart(f);
    expect_ok(f, ulna_model_load(f->runtime, path, &f->options, &f->model, &f->error));
    expect_ok(f, ulna_session_create(f->model, &f->session, &f->error));
}

static void expect_whole(fixture *f) {
    const ulna_port *x = ulna_model_input(f->model, 0);
    assert_int_equal(x->id, 10);
    assert_string_equal(x->tensor->dim_names[0], "batch");
    assert_string_equal(ulna_model_output(f->model, 1)->name, "coarse");
    assert_string_equal(ulna_model_metadata(f->model, 0)->value.data, "MIT");
    assert_non_null(placement_of(f, "dense"));
    for (uint8_t flip = 0; flip < 2; flip++) {
        expect_ok(f, ulna_session_set_input(f->session, 1, &flip, 1, NULL, &f->error));
        expect_floats(run_on(f, SHAPE(1, 3), FLOATS(1, 2, 3)), SHAPE(1, 2),
                      flip ? FLOATS(-128, -108) : FLOATS(114, 104), 0);
    }
    expect_bytes(ulna_session_output(f->session, 1), ULNA_UINT8, SHAPE(1, 2),
                 ARRAY(uint8_t, 64, 74));
}

static void a_file_of_each_released_version_opens(void **state) {
    fixture *f = *state;
    load(f, ULNA_FIXTURES "/version1.ulna");
    expect_whole(f);
    load(f, ULNA_FIXTURES "/version2.ulna");
    expect_whole(f);
}

static void a_built_network_survives_saving(void **state) {
    fixture *f = *state;
    build(f);
    expect_ok(f, ulna_network_save(f->network, SAVED, &f->error));
    load(f, SAVED);
    expect_whole(f);
    assert_int_equal(ulna_model_report(f->model)->warning_count, 0);
}

static void packed_weights_are_used_only_where_they_fit(void **state) {
    fixture *f = *state;
    add_device(f);
    build(f);
    expect_ok(f, ulna_compile(f->network, &f->options, SAVED, &f->error));
    const size_t prepared = device.prepared;
    load(f, SAVED);
    assert_int_equal(device.prepared, prepared);
    assert_int_equal(ulna_model_report(f->model)->cache_hits, prepared);
    expect_ok(f, ulna_network_save(f->network, SAVED, &f->error)); // the model keeps the old file
    expect_whole(f);

    fixture_restart(f);
    build(f);
    expect_ok(f, ulna_compile(f->network, &f->options, SAVED, &f->error));
    strcpy(device.facts.identity, "another board");
    load(f, SAVED);
    assert_int_equal(device.prepared, 3 * prepared);
    assert_non_null(
        strstr(ulna_model_report(f->model)->warnings[0], "do not fit device (another board)"));
    expect_whole(f);
}

static void a_compiled_file_keeps_its_known_dimensions(void **state) {
    fixture *f = *state;
    build(f);
    expect_ok(f, ulna_compile(f->network, &f->options, SAVED, &f->error));
    ulna_input_shape shape = {"x", ULNA_SHAPE(1, 3)};
    f->options.input_shapes = &shape;
    f->options.input_shape_count = 1;
    load(f, SAVED);
    shape.shape.dims[1] = ULNA_UNKNOWN;
    ulna_model *model = NULL;
    expect_error(f, ulna_model_load(f->runtime, SAVED, &f->options, &model, &f->error),
                 ULNA_INVALID_ARGUMENT, "compiled for input 'x' as [?,3]");
}

static void a_file_that_is_overwritten_under_a_network_is_not_used(void **state) {
    fixture *f = *state;
    build(f);
    expect_ok(f, ulna_network_save(f->network, SAVED, &f->error));
    ulna_network_free(f->network);
    expect_ok(f, ulna_network_read_file(f->runtime, SAVED, NULL, &f->network, &f->error));
#ifdef _WIN32 // which lets a mapped file grow, but not shrink
    FILE *file = fopen(SAVED, "ab");
    assert_true(file && fputc('!', file) == '!' && fclose(file) == 0);
#else
    assert_int_equal(truncate(SAVED, 0), 0);
#endif
    expect_error(f, try_optimize(f), ULNA_IO_ERROR, "has changed");
    expect_error(f, ulna_network_save(f->network, SAVED, &f->error), ULNA_IO_ERROR, "has changed");
    expect_error(f, ulna_compile(f->network, NULL, SAVED, &f->error), ULNA_IO_ERROR, "has changed");
}

static void a_failed_save_leaves_the_earlier_file(void **state) {
    fixture *f = *state;
    build(f);
    expect_ok(f, ulna_network_save(f->network, SAVED, &f->error));
    expect_error(f, ulna_network_save(f->network, SAVED "/below", &f->error), ULNA_IO_ERROR,
                 "cannot write");
    ulna_add_precompiled(f->network, "code", NULL, 0, &(ulna_precompiled_desc){"device"}, NULL,
                         NULL, 0);
    expect_error(f, ulna_network_save(f->network, SAVED, &f->error), ULNA_UNSUPPORTED,
                 "layer 'code' holds a backend's own code");
    load(f, SAVED);
    expect_whole(f);
}

static ulna_status try_bytes(fixture *f, const unsigned char *bytes, size_t size) {
    ulna_network *network = NULL;
    ulna_model *model = NULL;
    ulna_status status =
        ulna_network_read_memory(f->runtime, (ulna_bytes){bytes, size}, NULL, &network, &f->error);
    status = status ? status : ulna_optimize(network, &f->options, &model, &f->error);
    ulna_model_free(model);
    ulna_network_free(network);
    return status;
}

static void damage_gives_a_model_or_a_message(void **state) {
    fixture *f = *state;
    build(f);
    f->options.backends = NULL;
    expect_ok(f, ulna_compile(f->network, &f->options, SAVED, &f->error));
    static unsigned char bytes[1 << 16];
    FILE *file = fopen(SAVED, "rb");
    assert_non_null(file);
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    assert_int_equal(fclose(file), 0);
    expect_ok(f, try_bytes(f, bytes, size));
    expect_error(f, try_bytes(f, bytes, size - 1), ULNA_INVALID_MODEL, "cut off");
    size_t refused = 0;
    uint64_t seed = 1;
    for (size_t i = 0; i < size; i++) {
        const unsigned char bit = (unsigned char)(1U << random_below(&seed, 8));
        bytes[i] ^= bit;
        if (try_bytes(f, bytes, size) == ULNA_OK) { // padding
            assert_int_equal(bytes[i], bit);
        }
        static unsigned char forged[sizeof bytes];
        forge_checksums(memcpy(forged, bytes, size), size);
        refused += try_bytes(f, forged, size) != ULNA_OK;
        bytes[i] ^= bit;
    }
    assert_true(refused > 200);
    bytes[12] |= 0x80;
    forge_checksums(bytes, size);
    expect_error(f, try_bytes(f, bytes, size), ULNA_UNSUPPORTED, "not all of which");
    bytes[8] = 3;
    expect_error(f, try_bytes(f, bytes, size), ULNA_UNSUPPORTED, "format version 3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_file_of_each_released_version_opens),
        FIXTURE_TEST(a_built_network_survives_saving),
        FIXTURE_TEST(packed_weights_are_used_only_where_they_fit),
        FIXTURE_TEST(a_compiled_file_keeps_its_known_dimensions),
        FIXTURE_TEST(a_file_that_is_overwritten_under_a_network_is_not_used),
        FIXTURE_TEST(a_failed_save_leaves_the_earlier_file),
        FIXTURE_TEST(damage_gives_a_model_or_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
