// Float32 3x3 convolutions by Winograd's method: 36 multiplications for a tile of 16 outputs, not
// 144. Tiles of the input are transformed to 36 positions, each position is a GEMM, and the sums
// are transformed back. There are two implementations:
//
// - winograd_f32 stores transformed weights. They are four times as large, which pays if each
//   serves many tiles.
// - winograd_lean_f32 transforms the windows as it multiplies. It is for small images, where
//   reading weights is what takes the time.
//
// Both compute a tile that has an outlier directly, from the windows. In a volume, the slices of
// the window count as more channels.
//
//     packed: the columns   windows, as [vector of outputs][channel][tap][lane]
//             unless it is lean, transformed weights, as [panel][position][channel][width]
#ifndef ULNA_CPU_CONV_WINOGRAD_F32_H
#define ULNA_CPU_CONV_WINOGRAD_F32_H

#include "backends/cpu/conv/winograd.h"
#include "backends/cpu/gemm/columns.h"

// Of one tile, for a vector of channels, in or out.
#define CPU_WINOGRAD_TRANSFORM_CYCLES 250

#define CPU_WINOGRAD_POSITIONS ((size_t)CPU_WINOGRAD_SIDE * CPU_WINOGRAD_SIDE)

static inline size_t cpu_winograd_depth(const cpu_geometry *g) {
    return cpu_window_slices(g) * g->channels;
}

// Starts and sizes count floats.
typedef struct cpu_winograd_layout {
    bool is_lean;
    const cpu_microkernel *microkernel;
    size_t panels, width; // a lean panel is one vector
    size_t window_depth;  // of one output, with its channels padded to whole vectors
    size_t windows_start, transformed_start, end;
} cpu_winograd_layout;

cpu_winograd_layout ulna_cpu_winograd_layout(const cpu_model *model, const cpu_geometry *g,
                                             bool is_lean);

ulna_status ulna_cpu_plan_winograd(cpu_plan *plan, bool is_lean);
void ulna_cpu_run_winograd(const cpu_tasks *tasks);

#endif
