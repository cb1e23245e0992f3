// The kernels that read a tensor between its elements, and their jobs.
#ifndef ULNA_CPU_KERNELS_SAMPLING_H
#define ULNA_CPU_KERNELS_SAMPLING_H

#include "backends/cpu/kernels/block.h"

#include <ulna/ops/sampling.h>

#define CPU_TAP_MULTIPLE 16            // of a table's pitch: the lanes of the widest vector
#define CPU_MOST_GRID_PIXELS (1 << 29) // so that an index and its mirror image fit in int32

typedef struct cpu_tap_window {
    int32_t first, end;
} cpu_tap_window;

// For each output, the inputs that it reads and their weights: tap t of output i is at
// [t * pitch + i]. A negative index is no tap. Entries are valid up to a whole vector of outputs.
typedef struct cpu_taps {
    int32_t *indexes;
    float *weights;
    size_t width, pitch;
    bool blends;   // an output is a + (b - a) * the second weight, and not a weighted sum
    float outside; // what is added to an output that has no first tap
    const cpu_tap_window *windows; // or NULL: around the taps of each vector of outputs
} cpu_taps;

// In each line, `count` outputs from the table's first. An input or output is `run` adjacent
// floats. Results have `ref`'s bits, since products are rounded before they are added.
typedef struct cpu_resampling {
    cpu_taps taps;
    const float *x;
    float *y;
    size_t count, run;
    size_t lines, line_inputs;
    size_t ring, ring_start; // input i is at (ring_start + i) % ring: a power of two, or 0 for none
} cpu_resampling;

// How floats become bytes: times a factor, and then to the nearest or else towards zero.
typedef struct cpu_rounding_job {
    float factor;
    bool truncates; // as a Cast does, for which NaN is 0
    cpu_rounding encoding;
} cpu_rounding_job;

// Some points of a grid over one to three axes, whose `lengths` are innermost first.
typedef struct cpu_grid_points {
    const ulna_grid_sample_desc *desc;
    const float *coordinates;
    size_t count, rank;
    int32_t lengths[3];
} cpu_grid_points;

typedef struct cpu_weighted_offset {
    size_t offset;
    float weight;
} cpu_weighted_offset;

// The sum or the largest of the weighted pixels where some rows meet some columns; or zeros.
typedef struct cpu_bin {
    const float *x;
    float *y;
    size_t channels;
    const cpu_weighted_offset *rows, *columns;
    size_t row_count, column_count;
    bool takes_max;
} cpu_bin;

typedef struct cpu_sampling_kernels {
    void (*resample)(const cpu_resampling *job);
    void (*round_to_bytes)(const cpu_rounding_job *job, const float *x, uint8_t *y, size_t count);
    // Fills a table that has a tap for each choice of one along every axis. Indexes count pixels.
    void (*find_grid_taps)(const cpu_grid_points *points, const cpu_taps *taps);
    void (*fill_bin)(const cpu_bin *bin);
} cpu_sampling_kernels;

#endif
