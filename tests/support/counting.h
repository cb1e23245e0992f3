// For layers that move data: an input whose values are their own positions shows where each went.
#ifndef ULNA_TESTS_COUNTING_H
#define ULNA_TESTS_COUNTING_H

#include "support/fixture.h"

enum { MOST_COUNTED = 1 << 14 };

// 0, 1, 2, ...
const float *counting_values(void);

// A float32 input of those values.
const ulna_tensor *counting(fixture *f, const ulna_shape *shape);

// Each of these runs the network with `y` as its output, checks the result, and restarts.
void expect_moved(fixture *f, const ulna_tensor *y, const ulna_shape *shape, const float *expected);
void expect_run_fails(fixture *f, const ulna_tensor *y, ulna_status status, const char *part);
void expect_bad_data(fixture *f, const ulna_tensor *y, const char *part);

// What the builder inferred, as ulna_shape_text() writes it.
void expect_inferred(fixture *f, const ulna_tensor *y, const char *shape);

#endif
