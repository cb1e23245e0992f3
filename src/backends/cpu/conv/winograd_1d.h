// Float32 convolutions along one axis by Winograd's method, as in speech models, and the 1xN and
// Nx1 windows of images. A tile of 6 outputs takes 8, 10 or 12 multiplications for 3, 5 or 7 taps.
//
// A longer window is cut into runs of 6 taps. Run r of a tile reads what the tile r further on
// starts with, so each tile is transformed once, and a position's GEMM has a segment for each run.
// Only a last run of 7 needs the point at infinity.
//
// With a dilation of d, a tile takes every d-th pixel, and d tiles interleave.
//
//     packed: the columns   panels of the plain weights, for tiles with outliers and short inputs
//             transformed weights, as [panel][position][run][channel][width]
#ifndef ULNA_CPU_CONV_WINOGRAD_1D_H
#define ULNA_CPU_CONV_WINOGRAD_1D_H

#include "backends/cpu/gemm/columns.h"

#define CPU_1D_MOST_RUNS 8
#define CPU_1D_MOST_TAPS ((CPU_1D_MOST_RUNS * CPU_1D_TILE) + 1)

typedef struct cpu_1d_method {
    cpu_geometry geometry;
    size_t lines;       // the tensors are [line][pixel][channel]
    cpu_conv_axis axis; // along a line
    size_t pairs, runs;
    bool has_infinity;
    size_t products; // for a tile and a pair of channels
    // A line's tiles, and the `halo` behind them: those that are only read by later runs.
    size_t line_tiles, halo;
    cpu_panels plain;                            // with no data
    size_t plain_start, transformed_start, size; // in bytes
} cpu_1d_method;

cpu_1d_method ulna_cpu_1d_method(const cpu_model *model, const ulna_layer *layer);

// In bytes, from the start of what is packed.
static inline size_t cpu_1d_panel_start(const cpu_1d_method *method, size_t panel) {
    return method->transformed_start + (panel * method->plain.width * method->products *
                                        method->geometry.channels * sizeof(float));
}

ulna_status ulna_cpu_plan_winograd_1d(cpu_plan *plan);
void ulna_cpu_run_winograd_1d(const cpu_tasks *tasks);

#endif
