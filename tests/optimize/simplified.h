// Comparing a simplified model with the same network run as it was built.
#ifndef ULNA_TESTS_OPTIMIZE_SIMPLIFIED_H
#define ULNA_TESTS_OPTIMIZE_SIMPLIFIED_H

#include "support/counting.h"

// A float32 input whose negative dimensions are unknown to the optimiser, and that size in a run.
const ulna_tensor *open_input(fixture *f, const ulna_shape *shape);

// Adds `y` as an output, unless it is NULL, and checks that simplifying changes no output. All the
// inputs are float32. The simplified model stays in the fixture.
void expect_same_results(fixture *f, const ulna_tensor *y);

size_t count_layers(const fixture *f, ulna_op op);

// The same, and checks the kinds of the layers, in order and joined by spaces. Then it restarts.
void expect_layers(fixture *f, const ulna_tensor *y, const char *kinds);

#endif
