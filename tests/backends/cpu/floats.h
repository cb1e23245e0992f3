// Random float32 operands and epilogues for the kernel harness.
#ifndef ULNA_TESTS_CPU_FLOATS_H
#define ULNA_TESTS_CPU_FLOATS_H

#include "backends/cpu/harness.h"

// A constant, or else an input.
const ulna_tensor *draw_floats(trial *t, bool is_constant, ulna_shape shape);

// A constant, or NULL.
const ulna_tensor *draw_float_bias(trial *t, int64_t count);

// One of the common activations, or none.
const ulna_tensor *draw_activation(trial *t, const ulna_tensor *x);

// An activation, with a residual before or after it, or none. All must then run as one step.
const ulna_tensor *draw_epilogue(trial *t, const ulna_tensor *x);

#endif
