// The operations of vector.h for any processor: the compiler makes what it can of them.
#ifndef ULNA_CPU_VECTOR_PORTABLE_H
#define ULNA_CPU_VECTOR_PORTABLE_H

#include <math.h>

#define VEC_REGISTERS 16

typedef size_t vec_mask;

VEC_INLINE vec_mask vec_first(size_t count) {
    return count;
}

VEC_OUT_OF_LINE vf32 vf32_load_masked(const float *from, vec_mask mask) {
    if (mask == VEC_LANES) {
        return vf32_load(from);
    }
    return (vf32){mask > 0 ? from[0] : 0, mask > 1 ? from[1] : 0, mask > 2 ? from[2] : 0, 0};
}

VEC_OUT_OF_LINE void vf32_store_masked(float *to, vf32 value, vec_mask mask) {
    if (mask == VEC_LANES) {
        vf32_store(to, value);
        return;
    }
    if (mask & 2) {
        to[0] = value[0];
        to[1] = value[1];
    }
    if (mask & 1) {
        to[mask - 1] = mask & 2 ? value[2] : value[0];
    }
}

VEC_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    return (a * b) + c;
}

VEC_INLINE vf32 vf32_if_less(vf32 a, vf32 b, vf32 yes, vf32 no) {
    const vi32 less = a < b;
    return (vf32)((less & (vi32)yes) | (~less & (vi32)no));
}

VEC_INLINE vf32 vf32_round(vf32 value) {
    const vf32 whole = vf32_splat(0x1p23F); // floats from here on have no fraction
    const vf32 size = vf32_abs(value);
    const vf32 rounded = vf32_if_less(size, whole, (size + whole) - whole, size);
    return (vf32)((vi32)rounded | ((vi32)value & INT32_MIN));
}

#if defined(VEC_SSE2)

VEC_INLINE bool vf32_any_less(vf32 a, vf32 b) {
    return _mm_movemask_ps(_mm_cmplt_ps(a, b)) != 0;
}

VEC_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return _mm_min_ps(a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return _mm_max_ps(a, b);
}

VEC_INLINE vf32 vf32_sqrt(vf32 value) {
    return _mm_sqrt_ps(value);
}

VEC_INLINE vi32 vf32_to_nearest(vf32 value) {
    return (vi32)_mm_cvtps_epi32(value);
}

#else

VEC_INLINE bool vf32_any_less(vf32 a, vf32 b) {
    return a[0] < b[0] || a[1] < b[1] || a[2] < b[2] || a[3] < b[3];
}

VEC_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return vf32_if_less(a, b, a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return vf32_if_less(b, a, a, b);
}

VEC_INLINE vf32 vf32_sqrt(vf32 value) {
    return (vf32){sqrtf(value[0]), sqrtf(value[1]), sqrtf(value[2]), sqrtf(value[3])};
}

VEC_INLINE vi32 vf32_to_nearest(vf32 value) {
    return __builtin_convertvector(vf32_round(value), vi32);
}

#endif

VEC_INLINE vf32 vf32_reciprocal(vf32 value) {
    return 1.0F / value;
}

VEC_INLINE float vf32_sum(vf32 value) {
    return (value[0] + value[2]) + (value[1] + value[3]);
}

VEC_INLINE float vf32_largest(vf32 value) {
    return fmaxf(fmaxf(value[0], value[2]), fmaxf(value[1], value[3]));
}

VEC_INLINE void vf32_zip(vf32 a, vf32 b, vf32 *low, vf32 *high) {
    *low = (vf32){a[0], b[0], a[1], b[1]};
    *high = (vf32){a[2], b[2], a[3], b[3]};
}

#endif
