// Vectors of float32 from float16 in memory, and back.
#ifndef ULNA_CPU_SIMD_HALVES_H
#define ULNA_CPU_SIMD_HALVES_H

#include "backends/cpu/kernels/simd/vector.h"
#include "base/half.h"

#if defined(VEC_PORTABLE)
#define HALVES_FUNCTION VEC_OUT_OF_LINE
#else
#define HALVES_FUNCTION VEC_INLINE
#endif

HALVES_FUNCTION vf32 vf32_load_halves(const void *from) {
#if defined(VEC_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(VEC_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(VEC_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    const uint16_t *x = from;
    return (vf32){ulna_float16_to_float(x[0]), ulna_float16_to_float(x[1]),
                  ulna_float16_to_float(x[2]), ulna_float16_to_float(x[3])};
#endif
}

HALVES_FUNCTION void vf32_store_halves(void *to, vf32 value) {
#if defined(VEC_AVX512)
    _mm256_storeu_si256(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
#elif defined(VEC_AVX2)
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
#elif defined(VEC_NEON)
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
#else
    for (size_t i = 0; i < VEC_LANES; i++) {
        ((uint16_t *)to)[i] = ulna_float_to_float16(value[i]);
    }
#endif
}

#endif
