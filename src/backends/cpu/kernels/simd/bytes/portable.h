// The operations of bytes.h for any processor.
#ifndef ULNA_CPU_BYTES_PORTABLE_H
#define ULNA_CPU_BYTES_PORTABLE_H

#if defined(VEC_SSE2)
#include "backends/cpu/kernels/simd/bytes/sse2.h"
#else

VEC_INLINE vi32 vi32_load_u8(const void *from) {
    const uint8_t *x = from;
    return (vi32){x[0], x[1], x[2], x[3]};
}

VEC_INLINE vi32 vi32_load_i8(const void *from) {
    const int8_t *x = from;
    return (vi32){x[0], x[1], x[2], x[3]};
}

VEC_INLINE vi32 vi32_load_i16(const void *from) {
    int16_t x[4];
    memcpy(x, from, sizeof x);
    return (vi32){x[0], x[1], x[2], x[3]};
}

VEC_INLINE vi16 vi16_load_u8(const void *from) {
    const uint8_t *x = from;
    return (vi16){x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]};
}

static inline vu8 vu8_narrow(const vi32 four[4], vi16 zero_point) {
    const int32_t low = -zero_point[0];
    const int32_t high = 255 + low;
    int32_t values[VEC_BYTES];
    uint8_t bytes[VEC_BYTES];
    memcpy(values, four, sizeof values);
    for (size_t i = 0; i < VEC_BYTES; i++) {
        const int32_t raised = values[i] < low ? low : values[i];
        bytes[i] = (uint8_t)((raised > high ? high : raised) - low);
    }
    return vu8_load(bytes);
}

VEC_INLINE void vu8_zip(vu8 a, vu8 b, vu8 two[2]) {
    two[0] = (vu8){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3],
                   a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    two[1] = (vu8){a[8],  b[8],  a[9],  b[9],  a[10], b[10], a[11], b[11],
                   a[12], b[12], a[13], b[13], a[14], b[14], a[15], b[15]};
}

VEC_INLINE void vi16_zip(vi16 a, vi16 b, vi16 two[2]) {
    two[0] = (vi16){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
    two[1] = (vi16){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
}

VEC_INLINE vu8 vu8_min(vu8 a, vu8 b) {
    return b ^ ((a ^ b) & (vu8)(a < b));
}

VEC_INLINE vu8 vu8_max(vu8 a, vu8 b) {
    return a ^ ((a ^ b) & (vu8)(a < b));
}

VEC_INLINE vi16 vi16_min(vi16 a, vi16 b) {
    return b ^ ((a ^ b) & (a < b));
}

VEC_INLINE vi16 vi16_max(vi16 a, vi16 b) {
    return a ^ ((a ^ b) & (a < b));
}

#endif

VEC_INLINE bool vu8_exceeds(vu8 a, vu8 b) {
    const vi32 above = (vi32)(a > b);
    return (above[0] | above[1] | above[2] | above[3]) != 0;
}

static inline vu8 vu8_look_up(const uint8_t table[256], vu8 indexes) {
    for (size_t i = 0; i < VEC_BYTES; i++) {
        indexes[i] = table[indexes[i]];
    }
    return indexes;
}

#include "backends/cpu/kernels/simd/bytes/unmasked.h"

#endif
