// The operations of bytes.h for AArch64's NEON.
#ifndef ULNA_CPU_BYTES_NEON_H
#define ULNA_CPU_BYTES_NEON_H

VEC_INLINE uint8x8_t load_four_bytes(const void *from) {
    uint32_t four = 0;
    memcpy(&four, from, sizeof four);
    return vreinterpret_u8_u32(vdup_n_u32(four));
}

VEC_INLINE vi32 vi32_load_u8(const void *from) {
    return (vi32)vmovl_u16(vget_low_u16(vmovl_u8(load_four_bytes(from))));
}

VEC_INLINE vi32 vi32_load_i8(const void *from) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_four_bytes(from)))));
}

VEC_INLINE vi32 vi32_load_i16(const void *from) {
    return vmovl_s16(vreinterpret_s16_u8(vld1_u8(from)));
}

VEC_INLINE vi16 vi16_load_u8(const void *from) {
    return (vi16)vmovl_u8(vld1_u8(from));
}

VEC_INLINE vu8 vu8_narrow(const vi32 four[4], vi16 zero_point) {
    const int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(four[0]), four[1]), zero_point);
    const int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(four[2]), four[3]), zero_point);
    return vqmovun_high_s16(vqmovun_s16(low), high);
}

VEC_INLINE void vu8_zip(vu8 a, vu8 b, vu8 two[2]) {
    two[0] = vzip1q_u8(a, b);
    two[1] = vzip2q_u8(a, b);
}

VEC_INLINE void vi16_zip(vi16 a, vi16 b, vi16 two[2]) {
    two[0] = vzip1q_s16(a, b);
    two[1] = vzip2q_s16(a, b);
}

VEC_INLINE vu8 vu8_min(vu8 a, vu8 b) {
    return vminq_u8(a, b);
}

VEC_INLINE vu8 vu8_max(vu8 a, vu8 b) {
    return vmaxq_u8(a, b);
}

VEC_INLINE vi16 vi16_min(vi16 a, vi16 b) {
    return vminq_s16(a, b);
}

VEC_INLINE vi16 vi16_max(vi16 a, vi16 b) {
    return vmaxq_s16(a, b);
}

VEC_INLINE bool vu8_exceeds(vu8 a, vu8 b) {
    return vmaxvq_u8(vqsubq_u8(a, b)) != 0;
}

VEC_INLINE vu8 vu8_look_up(const uint8_t table[256], vu8 indexes) {
    vu8 result = {0};
    VEC_UNROLL
    for (size_t start = 0; start < 256; start += 64) {
        result |= vqtbl4q_u8(vld1q_u8_x4(table + start), indexes ^ (uint8_t)start);
    }
    return result;
}

#include "backends/cpu/kernels/simd/bytes/unmasked.h"

#endif
