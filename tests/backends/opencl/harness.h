// Runs tests on PoCL, or on the driver that OCL_ICD_VENDORS names, with the spy posing as a GPU. A
// program's tests share one runtime, so that each kernel is compiled once.
#ifndef ULNA_TESTS_OPENCL_HARNESS_H
#define ULNA_TESTS_OPENCL_HARNESS_H

#include "spy.h"
#include "support/fixture.h"

#include <ulna/ops.h>

#define FLOAT(...) INFO(ULNA_FLOAT32, __VA_ARGS__)

extern spy *watched;

// The whole of a test program's main(). An argument picks tests by a pattern of their names.
int run_opencl_tests(int argc, char **argv, const struct CMUnitTest *tests, size_t count);

// Gives each test an empty network, the backend "opencl" alone, and a spy that fails nothing.
int start_opencl_test(void **state);
#define OPENCL_TEST(name) cmocka_unit_test_setup(name, start_opencl_test)

// Seeded elements that last through the test, aligned for any device. Floats are between -1 and 1,
// and integers cover their type.
void *random_elements(const ulna_tensor_info *info);
const ulna_tensor *random_input(fixture *f, const ulna_tensor_info *info);
const ulna_tensor *random_constant(fixture *f, const ulna_tensor_info *info);

// Gives the session the fixture's feeds. `shapes` has one for each input, or is NULL if all are
// known.
void feed(fixture *f, ulna_session *session, const ulna_shape *shapes);

// Compares the outputs of the session's last run with what `ref` makes of the fixture's feeds in
// float32: floats as expect_floats() does, and the rest exactly.
void expect_outputs_of_ref(fixture *f, const ulna_shape *shapes, float tolerance);

// Adds `output` unless it is NULL, runs the network, compares, and restarts the fixture.
void expect_like_ref(fixture *f, const ulna_tensor *output, float tolerance);

// A 3x3 convolution of `x` that keeps its size, with a bias.
const ulna_tensor *add_conv(fixture *f, const ulna_tensor *x, int64_t outputs, int32_t groups);

const ulna_tensor *add_softmax(fixture *f, const ulna_tensor *x, int32_t axis);
const ulna_tensor *add_unary(fixture *f, ulna_unary_function function, const ulna_tensor *x);

#endif
