// Reads weights of any layout as dots: vectors with 32 bits of the depth of a column in each lane.
#ifndef ULNA_CPU_GENERIC_WEIGHT_DOTS_H
#define ULNA_CPU_GENERIC_WEIGHT_DOTS_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/bytes.h"

// Up to a vector of columns at one depth, each in the low bits of a lane.
static inline vu32 load_weight_line(const uint8_t *from, size_t size, size_t columns) {
    const vu8 line = vu8_load_part(from, columns * size);
    if (size == 1) {
        return (vu32)vi32_load_u8(&line);
    }
    return size == 2 ? (vu32)vi32_load_i16(&line) & 0xFFFF : (vu32)line;
}

// VEC_LANES dots from that one on, of the vector of columns from that one on. A weight has `size`
// bytes, and those outside the panel are zeros.
static inline void load_dots(const cpu_weights *panel, size_t size, size_t dot, size_t column,
                             vf32 dots[VEC_LANES]) {
    const size_t k = dot * (4 / size);
    memset(dots, 0, VEC_LANES * sizeof *dots);
    if (k >= panel->depth || column >= panel->columns) {
        return;
    }
    const size_t depth = ulna_min_size(panel->depth - k, VEC_BYTES / size);
    const size_t columns = ulna_min_size(panel->columns - column, VEC_LANES);
    const size_t first = panel->first + (k * panel->depth_stride) + (column * panel->column_stride);
    const uint8_t *from = (const uint8_t *)panel->data + (first * size);
    if (panel->depth_stride == 1) {
        for (size_t i = 0; i < columns; i++) {
            dots[i] = (vf32)vu8_load_part(from + (i * panel->column_stride * size), depth * size);
        }
        vf32_transpose(dots);
        return;
    }
    for (size_t i = 0; i < depth; i++) {
        const vu32 line = load_weight_line(from + (i * panel->depth_stride * size), size, columns);
        dots[i * size / 4] = (vf32)((vu32)dots[i * size / 4] | (line << (i * size % 4 * 8)));
    }
}

#endif
