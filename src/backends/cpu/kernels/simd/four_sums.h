// The sums across each of four vectors, for much less than four of vf32_sum().
#ifndef ULNA_CPU_SIMD_FOUR_SUMS_H
#define ULNA_CPU_SIMD_FOUR_SUMS_H

#include "backends/cpu/kernels/simd/vector.h"

VEC_INLINE void vf32_store_four_sums(float *to, const vf32 x[4]) {
#if defined(VEC_AVX512) || defined(VEC_AVX2)
    __m256 y[4];
    VEC_EACH(i, 4) {
#if defined(VEC_AVX512)
        y[i] = _mm512_castps512_ps256(x[i]) + _mm512_extractf32x8_ps(x[i], 1);
#else
        y[i] = x[i];
#endif
    }
    const __m256 first = _mm256_unpacklo_ps(y[0], y[1]) + _mm256_unpackhi_ps(y[0], y[1]);
    const __m256 last = _mm256_unpacklo_ps(y[2], y[3]) + _mm256_unpackhi_ps(y[2], y[3]);
    const __m256 halves = _mm256_shuffle_ps(first, last, _MM_SHUFFLE(1, 0, 1, 0)) +
                          _mm256_shuffle_ps(first, last, _MM_SHUFFLE(3, 2, 3, 2));
    _mm_storeu_ps(to, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
#elif defined(VEC_NEON)
    vf32_store(to, vpaddq_f32(vpaddq_f32(x[0], x[1]), vpaddq_f32(x[2], x[3])));
#else
    VEC_EACH(i, 4) {
        to[i] = vf32_sum(x[i]);
    }
#endif
}

#endif
