// 3x3 convolutions by Winograd's method: 36 multiplications for a tile of 16 outputs, not 144.
// Tiles of the input are transformed to 36 positions, each position is a matrix product, and the
// sums are transformed back. There are two kinds:
//
// - "winograd" stores transformed weights, as [panel][position][channel][width]. They are four
//   times as large, which pays if each serves many tiles. The windows follow, for tiles with an
//   outlier, which are computed directly.
// - "winograd_lean" stores the windows, as [vector of outputs][channel][tap][lane], and transforms
//   them as it multiplies. It is for small images, where reading weights is what takes the time.
#ifndef ULNA_CPU_MATRIX_WINOGRAD_H
#define ULNA_CPU_MATRIX_WINOGRAD_H

#include "backends/cpu/matrix/geometry.h"
#include "backends/cpu/matrix/output.h"
#include "backends/cpu/matrix/product.h"

#define CPU_WINOGRAD_POSITIONS ((size_t)CPU_WINOGRAD_SIDE * CPU_WINOGRAD_SIDE)

static inline size_t cpu_winograd_tiles(const cpu_geometry *g) {
    return g->batch * ulna_divide_up(g->y.output, CPU_WINOGRAD_TILE) *
           ulna_divide_up(g->x.output, CPU_WINOGRAD_TILE);
}

cpu_panels ulna_cpu_winograd_panels(const cpu_model *model, const cpu_geometry *g, bool is_lean);

ulna_status ulna_cpu_plan_winograd(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                                   bool is_lean, ulna_error *error);
void ulna_cpu_run_winograd(const cpu_tasks *tasks);

#endif
