// The effect of each of the optimiser's options.
#include "os/file.h"
#include "support/device.h"
#include "support/layers.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const ulna_tensor *build_pair(fixture *f) {
    static const float values[] = {1, -2};
    const ulna_tensor *x = ulna_add_input(f->network, 0, "x", INFO(ULNA_FLOAT32, 2));
    f->feeds[0] = values;
    const ulna_tensor *y = unary(f, "second", unary(f, "first/../1", x, ULNA_NEG), ULNA_SQUARE);
    fixture_output(f, y);
    return y;
}

static void backends_are_an_order_of_preference(void **state) {
    fixture *f = *state;
    add_device(f);
    const ulna_tensor *y = build_pair(f);
    f->options.backends = " ref , device";
    fixture_optimize(f);
    assert_string_equal(placement_of(f, "second")->backend, "ref");
    ulna_hint_backend(f->network, y->producer, "device");
    fixture_optimize(f);
    assert_string_equal(placement_of(f, "first/../1")->backend, "ref");
    assert_string_equal(placement_of(f, "second")->backend, "device");
    f->options.backends = "ref,gpu";
    expect_error(f, try_optimize(f), ULNA_INVALID_ARGUMENT,
                 "there is no backend 'gpu'; the backends are cpu");
}

static void an_absent_backend_is_left_out(void **state) {
    fixture *f = *state;
    add_device(f);
    build_pair(f);
    device.is_absent = true;
    fixture_optimize(f);
    assert_string_equal(ulna_model_report(f->model)->warnings[0],
                        "backend 'device': it is not plugged in; it is left out");
    f->options.backends = "device";
    expect_error(f, try_optimize(f), ULNA_UNSUPPORTED, "it is not plugged in");
}

static void exclusions_go_by_operator_or_name(void **state) {
    fixture *f = *state;
    add_device(f);
    build_pair(f);
    f->options.exclusions = (const char *[]){"device:NEG", "device:softmax", "device:second"};
    for (f->options.exclusion_count = 2; f->options.exclusion_count <= 3;
         f->options.exclusion_count++) {
        fixture_optimize(f);
        assert_string_equal(placement_of(f, "first/../1")->refusals[0]->reason, "it was excluded");
        assert_string_equal(placement_of(f, "second")->backend,
                            f->options.exclusion_count == 2 ? "device" : "ref");
        const ulna_report *report = ulna_model_report(f->model);
        assert_non_null(strstr(report->warnings[report->warning_count - 1],
                               "'device:softmax' matches no layer"));
    }
}

static void count_messages(void *user, ulna_severity severity, const char *message) {
    (void)severity;
    (void)message;
    ++*(int *)user;
}

static void require_shapes_needs_every_shape(void **state) {
    fixture *f = *state;
    const ulna_tensor *y = build_pair(f);
    int messages = 0;
    f->options = (ulna_model_options){
        .require_shapes = true, .on_message = count_messages, .user = &messages};
    expect_error(f, try_optimize(f), ULNA_INVALID_MODEL,
                 "layer 'second' (square of float32[2]): output 0 has no declared shape");
    assert_int_equal(messages, 2);
    ulna_declare_shape(f->network, y->producer->inputs[0], SHAPE(2));
    ulna_hint_shape(f->network, y, SHAPE(3));
    expect_error(f, try_optimize(f), ULNA_INVALID_MODEL, "declared as [3], but comes out as [2]");
    f->options.require_shapes = false; // a hint is only that
    expect_ok(f, try_optimize(f));
    ulna_declare_shape(f->network, y, SHAPE(3));
    expect_refused(f, "declared as [3]");
}

static void expanded_dimensions_can_be_allowed(void **state) {
    fixture *f = *state;
    ulna_declare_shape(f->network, build_pair(f), SHAPE(1, 2, 1));
    expect_error(f, try_optimize(f), ULNA_INVALID_MODEL, "declared as [1,2,1]");
    f->options.allow_expanded_dims = true;
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(1, 4), 0);

    f->options.allow_expanded_dims = false;
    ulna_network_free(f->network);
    expect_ok(f,
              ulna_network_create(f->runtime, &(ulna_network_options){.allow_expanded_dims = true},
                                  &f->network, &f->error));
    ulna_declare_shape(f->network, build_pair(f), SHAPE(1, 2, 1));
    expect_ok(f, try_optimize(f));
}

static void input_shapes_can_be_fixed_or_freed(void **state) {
    fixture *f = *state;
    add_device(f);
    device.facts.static_shapes = true;
    build_pair(f);
    ulna_input_shape given = {"x", ULNA_SHAPE(ULNA_UNKNOWN)};
    f->options.input_shapes = &given;
    f->options.input_shape_count = 1;
    fixture_optimize(f);
    assert_non_null(strstr(placement_of(f, "second")->refusals[0]->reason, "static shapes"));
    expect_floats(run_on(f, SHAPE(1), FLOATS(3)), SHAPE(1), FLOATS(9), 0);
    given.shape.dims[0] = 3;
    fixture_optimize(f);
    assert_string_equal(placement_of(f, "second")->backend, "device");
    given.name = "y";
    expect_error(f, try_optimize(f), ULNA_INVALID_ARGUMENT,
                 "given for 'y', but the inputs are 'x'");
}

static void without_simplifying_only_constants_fold(void **state) {
    fixture *f = *state;
    const ulna_tensor *x =
        ulna_add_identity(f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1), FLOATS(1)));
    fixture_output(
        f, binary(f, ULNA_SUB, x, unary(f, NULL, ulna_add_float(f->network, 9), ULNA_SQRT)));
    expect_floats(fixture_run(f, NULL), SHAPE(1), FLOATS(-2), 0);
    assert_string_equal(placed_kinds(f), "sub");
    f->options.no_simplify = true;
    expect_floats(fixture_run(f, NULL), SHAPE(1), FLOATS(-2), 0);
    assert_string_equal(placed_kinds(f), "identity sub");
}

static bool has_no_fp16_sqrt(const ulna_layer *layer) {
    return layer->inputs[0]->type != ULNA_FLOAT16 || strcmp(ulna_layer_kind(layer), "sqrt") != 0;
}

static void fp16_keeps_the_ends_and_retries_in_fp32(void **state) {
    fixture *f = *state;
    add_device(f);
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2), FLOATS(1.0001F, 1e9F));
    const ulna_tensor *y =
        unary(f, "abs",
              ulna_add_binary(f->network, "min", ULNA_MIN, x,
                              fixture_constant(f, INFO(ULNA_FLOAT32, 2), FLOATS(1e9F, 1e9F))),
              ULNA_ABS);
    fixture_output(f, y);
    fixture_output(f, unary(f, "neg", unary(f, "sqrt", y, ULNA_SQRT), ULNA_NEG));
    f->options.precision = ULNA_PRECISION_FP16;
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(1.0001F, 1e9F), 0);
    assert_non_null(strstr(ulna_model_report(f->model)->warnings[0], "'device' has no float16"));

    device.facts.fp16 = true;
    expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(1, 65504), 0);
    assert_string_equal(placed_kinds(f), "convert min abs convert sqrt neg convert");
    device.supports = has_no_fp16_sqrt;
    fixture_run(f, NULL);
    assert_string_equal(placed_kinds(f), "convert min abs convert sqrt convert neg convert");
    assert_string_equal(placement_of(f, "sqrt")->backend, "device");
    expect_floats(ulna_session_output(f->session, 1), SHAPE(2), FLOATS(-1, -255.875F), 0);
}

static void bf16_narrows_the_weights_of_matrix_layers(void **state) {
    fixture *f = *state;
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(1.001F, 1));
    const ulna_tensor *weights = fixture_constant(f, INFO(ULNA_FLOAT32, 1, 2), FLOATS(1.001F, 2));
    fixture_output(f, ulna_add_fully_connected(f->network, "dense", x, weights, NULL));
    f->options.precision = ULNA_PRECISION_BF16;
    expect_floats(fixture_run(f, NULL), SHAPE(1, 1), FLOATS(3.001F), 1e-7F);
    assert_int_equal(placement_of(f, "dense")->layer->inputs[1]->type, ULNA_BFLOAT16);
    f->options.precision = (ulna_precision)(ULNA_PRECISION_FP16 | ULNA_PRECISION_BF16);
    expect_error(f, try_optimize(f), ULNA_INVALID_ARGUMENT, "cannot be combined");
}

static void add_up_outputs(void *user, const ulna_layer *layer, const ulna_tensor *output) {
    (void)layer;
    *(float *)user = (*(float *)user * 10) + ((const float *)output->data)[1];
}

// Empties and removes it, if it is there, and returns how many files it had.
static int remove_folder(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));) {
        char name[ULNA_PATH_MAX];
        (void)snprintf(name, sizeof name, "%s/%s", path, entry->d_name);
        count += unlink(name) == 0;
    }
    assert_true(!folder || (closedir(folder) == 0 && rmdir(path) == 0));
    return count;
}

static void debugging_shows_every_output(void **state) {
    fixture *f = *state;
    add_device(f);
    isolate_device(&device_memory);
    build_pair(f);
    const char *folder = ULNA_BUILD_FOLDER "/tests/debug_folder";
    remove_folder(folder);
    float digits = 0;
    f->options.debug_folder = folder;
    f->options.on_layer_output = add_up_outputs;
    f->options.user = &digits;
    fixture_run(f, NULL);
    assert_true(digits == 24);
    char bytes[ULNA_PATH_MAX] = {0};
    (void)snprintf(bytes, sizeof bytes, "%s/0001.0.first____1.npy", folder);
    FILE *file = fopen(bytes, "rb");
    assert_non_null(file);
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    assert_int_equal(fclose(file), 0);
    assert_non_null(strstr(bytes + 10, "{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}"));
    assert_memory_equal(bytes + size - 8, FLOATS(-1, 2), 8);
    assert_int_equal(remove_folder(folder), 2);
}

static void profiling_times_phases_and_layers(void **state) {
    fixture *f = *state;
    build_pair(f);
    fixture_run(f, NULL);
    assert_int_equal(ulna_model_report(f->model)->phase_count, 0);
    assert_null(ulna_session_event(f->session, 0));
    f->options.profile = true;
    fixture_run(f, NULL);
    expect_ok(f, ulna_session_run(f->session, &f->error));
    assert_string_equal(ulna_model_report(f->model)->phases[2]->name, "simplify");
    const ulna_event *event = ulna_session_event(f->session, 1);
    assert_string_equal(event->placement->layer->name, "second");
    assert_int_equal(event->calls, 1);
    assert_int_equal(event->bytes, 16);
    assert_null(ulna_session_event(f->session, 2));
}

static void backend_options_reach_the_support_query(void **state) {
    fixture *f = *state;
    add_device(f);
    ulna_network_free(f->network);
    const ulna_option early = {"device.level", ULNA_OPTION_TEXT, {"4"}};
    expect_ok(f,
              ulna_network_create(f->runtime, &(ulna_network_options){.backend_options = &early, 1},
                                  &f->network, &f->error));
    build_pair(f);
    fixture_optimize(f);
    assert_int_equal(device.level, 4);
    ulna_option late = {"device.level", ULNA_OPTION_INTEGER, {.integer = 6}};
    f->options.backend_options = &late;
    f->options.backend_option_count = 1;
    fixture_optimize(f);
    assert_int_equal(device.level, 6);
    late = (ulna_option){"device.level", ULNA_OPTION_TEXT, {"10"}};
    expect_error(f, try_optimize(f), ULNA_INVALID_ARGUMENT,
                 "takes a whole number from 0 to 9, not '10'");
    late.name = "device.speed";
    expect_error(f, try_optimize(f), ULNA_INVALID_ARGUMENT,
                 "there is no option 'device.speed'; 'device' takes level");
    late.name = "ref.speed";
    expect_error(f, try_optimize(f), ULNA_INVALID_ARGUMENT, "'ref' takes none");
}

static void damage_files(const char *path) {
    DIR *folder = opendir(path);
    for (const struct dirent *entry = NULL; folder && (entry = readdir(folder));) {
        char name[ULNA_PATH_MAX];
        (void)snprintf(name, sizeof name, "%s/%s", path, entry->d_name);
        FILE *file = entry->d_name[0] == '.' ? NULL : fopen(name, "r+b");
        assert_true(!file || (fseek(file, 30, SEEK_SET) == 0 && fputc('!', file) == '!' &&
                              fclose(file) == 0));
    }
    assert_true(folder && closedir(folder) == 0);
}

static void the_cache_spares_preparing_and_is_rebuilt_when_stale(void **state) {
    fixture *f = *state;
    add_device(f);
    build_pair(f);
    const char *folder = ULNA_BUILD_FOLDER "/tests/cache_folder";
    remove_folder(folder);
    f->options.cache_folder = folder;
    static const size_t prepared[] = {2, 2, 4, 4, 6, 8};
    for (size_t start = 0; start < 6; start++) {
        if (start == 2) {
            damage_files(folder);
        }
        device.facts.identity[0] = start >= 4 ? 'B' : 'A';
        f->options.backend_options =
            &(const ulna_option){"device.level", ULNA_OPTION_INTEGER, {.integer = 2}};
        f->options.backend_option_count = start == 5;
        expect_floats(fixture_run(f, NULL), SHAPE(2), FLOATS(1, 4), 0);
        assert_int_equal(device.prepared, prepared[start]);
        assert_string_equal(placement_of(f, "second")->kernel, "test_unary");
    }
    assert_int_equal(remove_folder(folder), 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(backends_are_an_order_of_preference),
        FIXTURE_TEST(an_absent_backend_is_left_out),
        FIXTURE_TEST(exclusions_go_by_operator_or_name),
        FIXTURE_TEST(require_shapes_needs_every_shape),
        FIXTURE_TEST(expanded_dimensions_can_be_allowed),
        FIXTURE_TEST(input_shapes_can_be_fixed_or_freed),
        FIXTURE_TEST(without_simplifying_only_constants_fold),
        FIXTURE_TEST(fp16_keeps_the_ends_and_retries_in_fp32),
        FIXTURE_TEST(bf16_narrows_the_weights_of_matrix_layers),
        FIXTURE_TEST(debugging_shows_every_output),
        FIXTURE_TEST(profiling_times_phases_and_layers),
        FIXTURE_TEST(backend_options_reach_the_support_query),
        FIXTURE_TEST(the_cache_spares_preparing_and_is_rebuilt_when_stale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
