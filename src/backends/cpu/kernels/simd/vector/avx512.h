// The operations of vector.h for AVX-512.
#ifndef ULNA_CPU_VECTOR_AVX512_H
#define ULNA_CPU_VECTOR_AVX512_H

#include <immintrin.h>

#define VEC_REGISTERS 32

typedef __mmask16 vec_mask;

VEC_INLINE vec_mask vec_first(size_t count) {
    return (vec_mask)((1U << count) - 1);
}

VEC_INLINE vf32 vf32_load_masked(const float *from, vec_mask mask) {
    return _mm512_maskz_loadu_ps(mask, from);
}

VEC_INLINE void vf32_store_masked(float *to, vf32 value, vec_mask mask) {
    _mm512_mask_storeu_ps(to, mask, value);
}

VEC_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    return _mm512_fmadd_ps(a, b, c);
}

VEC_INLINE vf32 vf32_if_less(vf32 a, vf32 b, vf32 yes, vf32 no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

VEC_INLINE bool vf32_any_less(vf32 a, vf32 b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ) != 0;
}

VEC_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return _mm512_min_ps(a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return _mm512_max_ps(a, b);
}

VEC_INLINE vf32 vf32_sqrt(vf32 value) {
    return _mm512_sqrt_ps(value);
}

VEC_INLINE vf32 vf32_round(vf32 value) {
    return _mm512_roundscale_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VEC_INLINE vi32 vf32_to_nearest(vf32 value) {
    return (vi32)_mm512_cvtps_epi32(value);
}

VEC_INLINE vf32 vf32_reciprocal(vf32 value) {
    const vf32 guess = _mm512_rcp14_ps(value);
    return vf32_fma(vf32_fma(-value, guess, vf32_splat(1)), guess, guess);
}

VEC_INLINE float vf32_sum(vf32 value) {
    return _mm512_reduce_add_ps(value);
}

VEC_INLINE float vf32_largest(vf32 value) {
    return _mm512_reduce_max_ps(value);
}

VEC_INLINE void vf32_zip(vf32 a, vf32 b, vf32 *low, vf32 *high) {
    const vi32 order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    *low = _mm512_permutex2var_ps(a, (__m512i)order, b);
    *high = _mm512_permutex2var_ps(a, (__m512i)(order + 8), b);
}

#endif
