// The first half of packing a panel of 8-bit weights, whatever its format: loading it as lines.
//
// A line is one vector of int16 with all the panel's columns at one depth, less their zero points.
// Each 32-bit lane has a column of the panel's first vector in its low half, and one of the second
// in its high half. Columns past the last are zeros.
#ifndef ULNA_CPU_GENERIC_INT_PACKING_H
#define ULNA_CPU_GENERIC_INT_PACKING_H

#include "backends/cpu/kernels/generic/int_sums.h"

#define LINE_MULTIPLE 16 // lines of zeros follow the last, up to a multiple of this

VEC_INLINE vi16 join_halves(vu32 first, vu32 second) {
    return (vi16)((first & 0xFFFF) | (second << 16));
}

// Up to VEC_BYTES lines, from weights that are stored column by column. Four weights of a column
// move together through a transpose.
static void load_square(const cpu_weights *panel, size_t start, vi16 *lines) {
    const uint8_t *from = (const uint8_t *)panel->data + panel->first + start;
    const size_t count = ulna_min_size(VEC_BYTES, panel->depth - start);
    vf32 fours[2][VEC_LANES];
    VEC_ROLLED
    for (size_t v = 0; v < 2; v++) {
        VEC_ROLLED
        for (size_t i = 0, c = v * VEC_LANES; i < VEC_LANES; i++, c++) {
            fours[v][i] = c < panel->columns
                              ? (vf32)vu8_load_part(from + (c * panel->column_stride), count)
                              : (vf32){0};
        }
        vf32_transpose(fours[v]);
    }
    VEC_ROLLED
    for (size_t k = 0; k < count; k += 4) {
        const vu32 low = (vu32)join_halves((vu32)fours[0][k / 4], (vu32)fours[1][k / 4]);
        const vu32 high =
            (vu32)join_halves((vu32)fours[0][k / 4] >> 16, (vu32)fours[1][k / 4] >> 16);
        lines[k] = (vi16)low & 0xFF;
        lines[k + 1] = (vi16)(low >> 8) & 0xFF;
        lines[k + 2] = (vi16)high & 0xFF;
        lines[k + 3] = (vi16)(high >> 8) & 0xFF;
    }
}

// One line, from weights that are stored line by line.
static vi16 load_line(const cpu_weights *panel, size_t k) {
    const uint8_t *from = (const uint8_t *)panel->data + panel->first + (k * panel->depth_stride);
    uint8_t padded[VEC_BYTES];
    if (panel->columns < NR) {
        vu8_store(padded, vu8_load_part(from, panel->columns));
        from = padded;
    }
    return join_halves((vu32)vi32_load_u8(from), (vu32)vi32_load_u8(from + VEC_LANES));
}

// That of the weights as unsigned bytes.
static inline int32_t unsigned_zero_point(const cpu_weights *weights, size_t index) {
    return ulna_zero_point_at(weights->quantization, index) +
           (weights->type == ULNA_INT8 ? 128 : 0);
}

// Writes them to the start of the scratch, and each column's sum to the header.
static vi16 *load_lines(const cpu_weights *panel, void *scratch, panel_header *header) {
    vi16 *lines = scratch;
    const vi16 flip = vi16_splat(panel->type == ULNA_INT8 ? 0x80 : 0);
    vi16 zero_points = {0};
    vi16 present = {0};
    for (size_t c = 0; c < panel->columns; c++) {
        const size_t place = (c % VEC_LANES * 2) + (c / VEC_LANES);
        zero_points[place] = (int16_t)unsigned_zero_point(panel, cpu_scale_index(panel, 0, c));
        present[place] = -1;
    }
    const size_t depth = panel->depth;
    const bool is_by_column = panel->depth_stride == 1;
    vi32 sums[2] = {{0}};
    for (size_t k = 0; k < depth; k++) {
        if (is_by_column && k % VEC_BYTES == 0) {
            load_square(panel, k, lines + k);
        }
        const vi16 stored = is_by_column ? lines[k] : load_line(panel, k);
        lines[k] = ((stored ^ flip) - zero_points) & present;
        sums[0] = vi32_add(sums[0], (vi32)((vu32)lines[k] << 16) >> 16);
        sums[1] = vi32_add(sums[1], (vi32)lines[k] >> 16);
    }
    memset(lines + depth, 0, (-depth % LINE_MULTIPLE) * sizeof *lines);
    *header = (panel_header){.column_sums = {sums[0], sums[1]}};
    return lines;
}

// The scratch that follows the lines.
VEC_INLINE void *after_lines(vi16 *lines, size_t depth) {
    return lines + ulna_round_up(depth, LINE_MULTIPLE);
}

VEC_INLINE vi16 clamp_to_int8(vi16 line) {
    return vi16_min(vi16_max(line, vi16_splat(INT8_MIN)), vi16_splat(INT8_MAX));
}

// Four lines as one of the panel's vectors, with the four bytes of a column in each lane.
VEC_INLINE vi32 join_bytes(const vi16 lines[4], size_t vector) {
    const vu32 low = (vu32)(lines[0] & 0xFF) | ((vu32)(lines[1] & 0xFF) << 8);
    const vu32 high = (vu32)(lines[2] & 0xFF) | ((vu32)(lines[3] & 0xFF) << 8);
    return (vi32)(vector ? join_halves(low >> 16, high >> 16) : join_halves(low, high));
}

#endif
