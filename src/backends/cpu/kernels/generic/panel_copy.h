// Copies a matrix of 32-bit elements, in either order, to [depth][columns, in whole vectors].
#ifndef ULNA_CPU_GENERIC_PANEL_COPY_H
#define ULNA_CPU_GENERIC_PANEL_COPY_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/vector.h"
#include "base/sizes.h"

// One vector of columns, of up to VEC_LANES of the depth.
static inline void transpose_square(const cpu_weights *panel, size_t k, size_t column, float *to,
                                    size_t stride) {
    const float *from = (const float *)panel->data + panel->first + k;
    vf32 square[VEC_LANES];
    VEC_EACH(i, VEC_LANES) {
        square[i] =
            column + i < panel->columns
                ? vf32_load_first(from + ((column + i) * panel->column_stride), panel->depth - k)
                : (vf32){0};
    }
    vf32_transpose(square);
    VEC_EACH(i, VEC_LANES) {
        if (k + i < panel->depth) {
            vf32_store(to + ((k + i) * stride) + column, square[i]);
        }
    }
}

static inline void copy_panel(const cpu_weights *given, float *to) {
    const cpu_weights panel = *given;
    const size_t stride = ulna_round_up(panel.columns, VEC_LANES);
    if (panel.column_stride != 1) {
        for (size_t column = 0; column < panel.columns; column += VEC_LANES) {
            for (size_t k = 0; k < panel.depth; k += VEC_LANES) {
                transpose_square(&panel, k, column, to, stride);
            }
        }
        return;
    }
    for (size_t k = 0; k < panel.depth; k++) {
        const float *row = (const float *)panel.data + panel.first + (k * panel.depth_stride);
        for (size_t column = 0; column < panel.columns; column += VEC_LANES) {
            vf32_store(to + (k * stride) + column,
                       vf32_load_first(row + column, panel.columns - column));
        }
    }
}

#endif
