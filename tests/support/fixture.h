// What most C tests need: a network to fill, a way to run it, and comparisons.
// Every function fails the test, with the library's message, if its call fails.
#ifndef ULNA_TESTS_FIXTURE_H
#define ULNA_TESTS_FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdatomic.h>
#include <ulna/ulna.h>

typedef struct fixture {
    ulna_runtime *runtime;
    ulna_network *network;
    ulna_model_options options; // for fixture_optimize(); the backend is "ref" unless changed
    ulna_model *model;
    ulna_session *session;
    ulna_error error;
    atomic_size_t allocations; // ever made through the runtime's allocator
    atomic_size_t live;        // must be 0 once the test has ended
    size_t failing;            // the allocation with this number fails; 0 for none
    const void *feeds[32];     // by input
} fixture;

// A test is `static void name(void **state) { fixture *f = *state; ... }`.
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

// Starts again with an empty network.
void fixture_restart(fixture *f);

#define SHAPE(...) (&(ulna_shape)ULNA_SHAPE(__VA_ARGS__))
#define SCALAR (&(ulna_shape){0})
#define INFO(type, ...) (&(ulna_tensor_info){(type), ULNA_SHAPE(__VA_ARGS__)})
#define QUANTIZED(type, scale, zero_point, ...)                                                    \
    (&(ulna_tensor_info){(type), ULNA_SHAPE(__VA_ARGS__), {(scale), (zero_point)}})
#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define ARRAY(type, ...) ((const type[]){__VA_ARGS__})
#define INTEGERS(f, ...)                                                                           \
    ulna_add_integers((f)->network, ARRAY(int64_t, __VA_ARGS__),                                   \
                      sizeof(ARRAY(int64_t, __VA_ARGS__)) / sizeof(int64_t))

// An input that fixture_run() feeds with `data`, unless that is NULL.
const ulna_tensor *fixture_input(fixture *f, const ulna_tensor_info *info, const void *data);
const ulna_tensor *fixture_constant(fixture *f, const ulna_tensor_info *info, const void *data);
void fixture_output(fixture *f, const ulna_tensor *tensor);

// Makes a new model and session.
void fixture_optimize(fixture *f);

// Adds `output` unless it is NULL, optimises, feeds the inputs, runs, and returns output 0.
const ulna_tensor *fixture_run(fixture *f, const ulna_tensor *output);

// Floats may differ by `tolerance` times the larger of 1 and the expected value's size.
void expect_floats(const ulna_tensor *tensor, const ulna_shape *shape, const float *expected,
                   float tolerance);
void expect_bytes(const ulna_tensor *tensor, ulna_type type, const ulna_shape *shape,
                  const void *expected);

// For a call that was given `&f->error`.
void expect_ok(const fixture *f, ulna_status status);
void expect_error(const fixture *f, ulna_status status, ulna_status expected, const char *part);

// The network has failed, with `part` in its message. Then the fixture is restarted.
void expect_refused(fixture *f, const char *part);

// Seeded numbers: below `limit`, and from -1 to 1.
uint32_t random_below(uint64_t *seed, uint32_t limit);
float random_float(uint64_t *seed);

#endif
