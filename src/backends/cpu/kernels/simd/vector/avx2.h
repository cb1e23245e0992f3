// The operations of vector.h for AVX2 and FMA.
#ifndef ULNA_CPU_VECTOR_AVX2_H
#define ULNA_CPU_VECTOR_AVX2_H

#include <immintrin.h>

#define VEC_REGISTERS 16

typedef __m256i vec_mask;

VEC_INLINE vec_mask vec_first(size_t count) {
    return (vec_mask)((vi32){0, 1, 2, 3, 4, 5, 6, 7} < vi32_splat((int32_t)count));
}

VEC_INLINE vf32 vf32_load_masked(const float *from, vec_mask mask) {
    return _mm256_maskload_ps(from, mask);
}

VEC_INLINE void vf32_store_masked(float *to, vf32 value, vec_mask mask) {
    _mm256_maskstore_ps(to, mask, value);
}

VEC_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    return _mm256_fmadd_ps(a, b, c);
}

VEC_INLINE vf32 vf32_if_less(vf32 a, vf32 b, vf32 yes, vf32 no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

VEC_INLINE bool vf32_any_less(vf32 a, vf32 b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ)) != 0;
}

VEC_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return _mm256_min_ps(a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return _mm256_max_ps(a, b);
}

VEC_INLINE vf32 vf32_sqrt(vf32 value) {
    return _mm256_sqrt_ps(value);
}

VEC_INLINE vf32 vf32_round(vf32 value) {
    return _mm256_round_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

VEC_INLINE vi32 vf32_to_nearest(vf32 value) {
    return (vi32)_mm256_cvtps_epi32(value);
}

VEC_INLINE vf32 vf32_reciprocal(vf32 value) {
    return 1.0F / value;
}

VEC_INLINE float vf32_sum(vf32 value) {
    const __m128 four = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    const __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

VEC_INLINE float vf32_largest(vf32 value) {
    const __m128 four = _mm_max_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
    const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

VEC_INLINE void vf32_zip(vf32 a, vf32 b, vf32 *low, vf32 *high) {
    const vf32 even = _mm256_unpacklo_ps(a, b);
    const vf32 odd = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(even, odd, 0x20);
    *high = _mm256_permute2f128_ps(even, odd, 0x31);
}

#endif
