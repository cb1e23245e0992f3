// Vectors of any plain type, held as bytes. Each function is inlined with its type as a constant.
#ifndef ULNA_CPU_SIMD_TYPED_H
#define ULNA_CPU_SIMD_TYPED_H

#include "backends/cpu/kernels/simd/doubles.h"

typedef int8_t vi8 __attribute__((vector_size(VEC_BYTES)));

// Of float32, float64, int32, int64, int8 or uint8, which are the types that these take.
VEC_INLINE size_t vec_size_of(ulna_type type) {
    if (type == ULNA_INT8 || type == ULNA_UINT8) {
        return 1;
    }
    return type == ULNA_FLOAT64 || type == ULNA_INT64 ? 8 : 4;
}

// The first `bytes` of a vector, or all of it.
VEC_INLINE vu8 vec_load_some(ulna_type type, const void *from, size_t bytes) {
    return vec_size_of(type) == 1 ? vu8_load_part(from, ulna_min_size(bytes, VEC_BYTES))
                                  : (vu8)vf32_load_first(from, bytes / 4);
}

VEC_INLINE void vec_store_some(ulna_type type, void *to, vu8 value, size_t bytes) {
    if (vec_size_of(type) == 1) {
        vu8_store_part(to, value, ulna_min_size(bytes, VEC_BYTES));
    } else {
        vf32_store_first(to, (vf32)value, bytes / 4);
    }
}

// All ones in the first `bytes`, up to VEC_BYTES.
VEC_INLINE vu8 vec_first_bytes(size_t bytes) {
    static const int64_t ones_then_zeros[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return vu8_load((const char *)ones_then_zeros + 64 - bytes);
}

VEC_INLINE vu8 vec_if(vu8 mask, vu8 yes, vu8 no) {
    return (vu8)(((vu32)mask & (vu32)yes) | (~(vu32)mask & (vu32)no));
}

// All ones in the lanes where it is.
VEC_INLINE vu8 vec_less(ulna_type type, vu8 a, vu8 b) {
    switch (type) {
    case ULNA_FLOAT32:
        return (vu8)((vf32)a < (vf32)b);
    case ULNA_FLOAT64:
        return (vu8)((vdouble)a < (vdouble)b);
    case ULNA_INT32:
        return (vu8)((vi32)a < (vi32)b);
    case ULNA_INT64:
        return (vu8)((vi64)a < (vi64)b);
    case ULNA_INT8:
        return (vu8)((vi8)a < (vi8)b);
    default:
        return (vu8)(a < b);
    }
}

VEC_INLINE vu8 vec_is_nan(ulna_type type, vu8 x) {
    const vu8 same = x;
    if (type == ULNA_FLOAT32) {
        return (vu8)((vf32)x != (vf32)same);
    }
    return type == ULNA_FLOAT64 ? (vu8)((vdouble)x != (vdouble)same) : (vu8){0};
}

// Sums and products are not for bytes. Integers wrap around.
VEC_INLINE vu8 vec_add(ulna_type type, vu8 a, vu8 b) {
    switch (type) {
    case ULNA_FLOAT32:
        return (vu8)((vf32)a + (vf32)b);
    case ULNA_FLOAT64:
        return (vu8)((vdouble)a + (vdouble)b);
    case ULNA_INT32:
        return (vu8)((vu32)a + (vu32)b);
    default:
        return (vu8)((vu64)a + (vu64)b);
    }
}

VEC_INLINE vu8 vec_multiply(ulna_type type, vu8 a, vu8 b) {
    switch (type) {
    case ULNA_FLOAT32:
        return (vu8)((vf32)a * (vf32)b);
    case ULNA_FLOAT64:
        return (vu8)((vdouble)a * (vdouble)b);
    case ULNA_INT32:
        return (vu8)((vu32)a * (vu32)b);
    default:
        return (vu8)((vu64)a * (vu64)b);
    }
}

VEC_INLINE vu8 vec_splat_integer(ulna_type type, int64_t value) {
    if (vec_size_of(type) == 1) {
        return vu8_splat((uint8_t)value);
    }
    return type == ULNA_INT32 ? (vu8)vi32_splat((int32_t)value) : (vu8)(value + (vi64){0});
}

VEC_INLINE vu8 vec_splat_real(ulna_type type, double value) {
    return type == ULNA_FLOAT32 ? (vu8)vf32_splat((float)value) : (vu8)vdouble_splat(value);
}

// Its first `distance` bytes are those that come next in `x`. The distance is a power of two.
VEC_INLINE vu8 vec_next_bytes(vu8 x, size_t distance) {
    if (distance < 4) {
        const bool is_little_endian = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
        return (vu8)(is_little_endian ? (vu32)x >> (8 * distance) : (vu32)x << (8 * distance));
    }
    vu32 moved;
    VEC_EACH(lane, VEC_LANES) {
        moved[lane] = ((vu32)x)[lane ^ (distance / 4)];
    }
    return (vu8)moved;
}

#endif
