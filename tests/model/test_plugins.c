// Loading plug-ins, and each way in which that can fail.
#include "support/layers.h"

#include <ulna/backend.h>

static ulna_status load(fixture *f, const char *name) {
    char path[4096];
    (void)snprintf(path, sizeof path, ULNA_BUILD_FOLDER "/tests/plugins/%s" ULNA_PLUGIN_SUFFIX,
                   name);
    return ulna_runtime_load_plugin(f->runtime, path, &f->error);
}

static void a_plug_in_loads_once_and_runs(void **state) {
    fixture *f = *state;
    expect_ok(f, load(f, "smallest"));
    f->options.backends = "smallest,ref";
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 1), FLOATS(3));
    expect_floats(fixture_run(f, unary(f, NULL, x, ULNA_NEG)), SHAPE(1), FLOATS(-3), 0);
    assert_string_equal(ulna_model_report(f->model)->placements[0]->backend, "smallest");
    expect_error(f, load(f, "smallest"), ULNA_INVALID_ARGUMENT,
                 "already a backend named 'smallest'");
}

// It might write to fields, or call functions, that this library lacks.
static void a_newer_minor_version_is_refused(void **state) {
    fixture *f = *state;
    ulna_backend table = *ulna_runtime_backend(f->runtime, 0);
    table.name = "newer";
    table.minor++;
    expect_error(f, ulna_runtime_add_backend(f->runtime, &table, &f->error), ULNA_UNSUPPORTED,
                 "built for backend interface 1.");
}

static ulna_status take_anything(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)layer;
    (void)reason;
    return ULNA_OK;
}

// Its own `supports` cannot be trusted to refuse what it has never heard of.
static void an_older_backend_is_not_offered_newer_operators(void **state) {
    fixture *f = *state;
    ulna_backend table = {1, 0, sizeof table, "older", .supports = take_anything};
    table.run = ulna_runtime_backend(f->runtime, 0)->run; // never called
    expect_ok(f, ulna_runtime_add_backend(f->runtime, &table, &f->error));
    f->options.backends = "older,ref";
    const ulna_tensor *x = fixture_input(f, INFO(ULNA_FLOAT32, 2, 2), NULL);
    ulna_network *body = ulna_network_create_body(f->network);
    const ulna_tensor *inner = ulna_add_input(body, ULNA_AUTO_ID, NULL, INFO(ULNA_FLOAT32, 2, 2));
    ulna_add_output(body, ULNA_AUTO_ID, NULL, ulna_add_determinant(body, NULL, inner));
    const ulna_fused_desc fused = {.kind = "wrapped", .body = body};
    fixture_output(f, ulna_add_op(f->network, ULNA_OP_FUSED, NULL, &fused, sizeof fused, &x, 1));
    fixture_output(f, ulna_add_determinant(f->network, NULL, unary(f, NULL, x, ULNA_NEG)));
    fixture_optimize(f);
    const ulna_report *report = ulna_model_report(f->model);
    assert_int_equal(report->placement_count, 3);
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placed = report->placements[i];
        assert_string_equal(placed->backend, placed->layer->op == ULNA_OP_UNARY ? "older" : "ref");
    }
}

static void load_errors_say_what_is_wrong(void **state) {
    fixture *f = *state;
    expect_error(f, load(f, "newer_major"), ULNA_UNSUPPORTED,
                 "built for backend interface 2.0, but this library has 1.");
    expect_error(f, load(f, "no_entry"), ULNA_INVALID_ARGUMENT,
                 "no_entry" ULNA_PLUGIN_SUFFIX "': it does not define ulna_plugin()");
    expect_error(f, load(f, "missing"), ULNA_IO_ERROR, "cannot load plug-in");
    // A bare name is a file of the current folder, and is not searched for.
#ifdef _WIN32
    expect_error(f, ulna_runtime_load_plugin(f->runtime, "version.dll", &f->error), ULNA_IO_ERROR,
                 "was not found");
#else
    expect_error(f, ulna_runtime_load_plugin(f->runtime, "libm.so.6", &f->error), ULNA_IO_ERROR,
                 "./libm.so.6");
#endif
}

// An older table is a shorter one: what lies past its size is not read.
static void a_short_table_is_not_read_past_its_end(void **state) {
    fixture *f = *state;
    ulna_backend table = *ulna_runtime_backend(f->runtime, 0);
    table.name = "short";
    table.size = offsetof(ulna_backend, run);
    expect_error(f, ulna_runtime_add_backend(f->runtime, &table, &f->error), ULNA_INVALID_ARGUMENT,
                 "lacks `supports` or `run`");
    table.size = sizeof table;
    table.name = "No Good";
    expect_error(f, ulna_runtime_add_backend(f->runtime, &table, &f->error), ULNA_INVALID_ARGUMENT,
                 "cannot name a backend");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_plug_in_loads_once_and_runs),
        FIXTURE_TEST(a_newer_minor_version_is_refused),
        FIXTURE_TEST(an_older_backend_is_not_offered_newer_operators),
        FIXTURE_TEST(load_errors_say_what_is_wrong),
        FIXTURE_TEST(a_short_table_is_not_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
