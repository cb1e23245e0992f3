// The header of one block of a panel, for microkernels that apply the weights' scales themselves:
// `nr` scales of the format's type, and then, if it has them, `nr` zero points of one byte.
#ifndef ULNA_CPU_GENERIC_BLOCK_SCALES_H
#define ULNA_CPU_GENERIC_BLOCK_SCALES_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/simd/halves.h"

VEC_INLINE size_t block_scale_size(const cpu_scale_format *format) {
    return format->scale_type == ULNA_FLOAT32 ? sizeof(float) : sizeof(cpu_half);
}

VEC_INLINE size_t block_header_size(const cpu_scale_format *format, size_t nr) {
    return nr * (block_scale_size(format) + format->has_zero_points);
}

// Vector `v` of an array of float32, float16 or bfloat16.
VEC_INLINE vf32 vf32_load_floats(ulna_type type, const uint8_t *from, size_t v) {
    if (type == ULNA_FLOAT32) {
        return (vf32)vu8_load(from + (v * VEC_BYTES));
    }
    const uint8_t *halves = from + (v * VEC_BYTES / 2);
    return type == ULNA_FLOAT16 ? vf32_load_halves(halves)
                                : (vf32)((vu32)vi32_load_i16(halves) << 16);
}

VEC_INLINE vf32 load_block_scales(const cpu_scale_format *format, const uint8_t *header, size_t v) {
    return vf32_load_floats(format->scale_type, header, v);
}

VEC_INLINE vf32 load_block_zero_points(const cpu_scale_format *format, const uint8_t *header,
                                       size_t nr, size_t v) {
    const uint8_t *own = header + (nr * block_scale_size(format)) + (v * VEC_LANES);
    return vi32_to_float(format->has_zero_points ? vi32_load_u8(own)
                                                 : vi32_splat(format->zero_point));
}

// The places of columns that the panel lacks are left as they are.
static inline void pack_block_header(const cpu_weights *panel, size_t block, size_t nr,
                                     uint8_t *header) {
    const cpu_scale_format format = cpu_scale_format_of(panel);
    uint8_t *zero_points = header + (nr * block_scale_size(&format));
    for (size_t column = 0; column < panel->columns; column++) {
        const size_t index = cpu_scale_index(panel, block, column);
        const float scale = ulna_scale_at(panel->quantization, index);
        if (format.scale_type == ULNA_FLOAT32) {
            memcpy(header + (column * sizeof scale), &scale, sizeof scale);
        } else {
            const cpu_half half = format.scale_type == ULNA_FLOAT16 ? ulna_float_to_float16(scale)
                                                                    : ulna_float_to_bfloat16(scale);
            memcpy(header + (column * sizeof half), &half, sizeof half);
        }
        if (format.has_zero_points) {
            zero_points[column] = (uint8_t)(ulna_zero_point_at(panel->quantization, index) +
                                            cpu_code_offset(panel->type));
        }
    }
}

#endif
