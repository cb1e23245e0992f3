// Linear and cubic resizing over any axes, one axis at a time and the innermost first.
//
// The input is planes of slices: a slice is one index of the outermost resized axis, such as a row
// of a picture. A thread takes the slices that it needs through the inner passes, into a ring that
// stays in its cache, and the outer pass makes the output's slices from those. Where there is no
// outer pass, each slice is a line along the one resized axis.
#ifndef ULNA_CPU_OPS_SAMPLING_RESIZE_H
#define ULNA_CPU_OPS_SAMPLING_RESIZE_H

#include "backends/cpu/implementation.h"

#define CPU_TRANSPOSED_LINES 16

// Over [lines, in, run], for each slice.
typedef struct cpu_resize_pass {
    cpu_taps taps;
    size_t lines, in, out, run;
    bool transposes; // so that some lines lie side by side in each vector
} cpu_resize_pass;

// The lowest and the highest of an output's taps.
typedef struct cpu_tap_span {
    size_t low, high;
} cpu_tap_span;

typedef struct cpu_resizing {
    const ulna_tensor *x, *y;  // float32, bytes or int16
    cpu_rounding_job rounding; // of bytes

    size_t pass_count;
    cpu_resize_pass passes[ULNA_MAX_RANK];
    size_t planes, input_slice, output_slice; // the last two in elements
    size_t batch;                             // slices that go through the passes together

    // Its taps count only the `used` slices of a plane, which are its `sources`.
    cpu_resize_pass outer;
    size_t used;
    const size_t *sources;
    const cpu_tap_span *spans; // NULL if there is no outer pass
    size_t ring;               // slices, or 0 if it reads the input itself
    size_t outputs;            // the most slices that it makes at once

    // Where each part of a thread's scratch starts, in floats.
    size_t stages[2], transposed[2], ring_start, results;
} cpu_resizing;

// Sets the state, the scratch and the phase, for a Resize layer that reads `x` and writes `y`.
ulna_status ulna_cpu_plan_resizing(cpu_plan *plan, const ulna_layer *resize, const ulna_tensor *x,
                                   const ulna_tensor *y);

// A thread's scratch starts with the slices in its ring, which are counted through the planes.
typedef struct cpu_held_slices {
    size_t first, end;
} cpu_held_slices;

#endif
