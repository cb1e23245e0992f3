// Loading plug-ins, and each way in which that can fail.
#include "support/layers.h"

#include <ulna/backend.h>

static ulna_status load(fixture *f, const char *name) {
    char path[4096];
    (void)snprintf(path, sizeof path, ULNA_BUILD_FOLDER "/tests/plugins/%s.so", name);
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

static void load_errors_say_what_is_wrong(void **state) {
    fixture *f = *state;
    expect_error(f, load(f, "newer_major"), ULNA_UNSUPPORTED,
                 "built for backend interface 2.0, but this library has 1.");
    expect_error(f, load(f, "no_entry"), ULNA_INVALID_ARGUMENT,
                 "no_entry.so': it does not define ulna_plugin()");
    expect_error(f, load(f, "missing"), ULNA_IO_ERROR, "cannot load plug-in");
    expect_error(f, ulna_runtime_load_plugin(f->runtime, "libm.so.6", &f->error), ULNA_IO_ERROR,
                 "./libm.so.6");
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
        FIXTURE_TEST(load_errors_say_what_is_wrong),
        FIXTURE_TEST(a_short_table_is_not_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
