// The operations of bytes.h for AVX2.
#ifndef ULNA_CPU_BYTES_AVX2_H
#define ULNA_CPU_BYTES_AVX2_H

#define X86(operation) _mm256_##operation
typedef __m256i x86_vector;

VEC_INLINE vu8 vu8_repeat_16(const void *from) {
    return (vu8)_mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}

#include "backends/cpu/kernels/simd/bytes/x86.h"

VEC_INLINE vi32 vi32_load_u8(const void *from) {
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

VEC_INLINE vi32 vi32_load_i8(const void *from) {
    return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

VEC_INLINE vi32 vi32_load_i16(const void *from) {
    return (vi32)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}

VEC_INLINE vi16 vi16_load_u8(const void *from) {
    return (vi16)_mm256_cvtepu8_epi16(_mm_loadu_si128(from));
}

VEC_INLINE vu8 vu8_narrow(const vi32 four[4], vi16 zero_point) {
    const vi32 order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (vu8)_mm256_permutevar8x32_epi32((__m256i)vu8_narrow_each_16(four, zero_point),
                                            (__m256i)order);
}

VEC_INLINE bool vu8_exceeds(vu8 a, vu8 b) {
    const __m256i excess = _mm256_subs_epu8((__m256i)a, (__m256i)b);
    return !_mm256_testz_si256(excess, excess);
}

#include "backends/cpu/kernels/simd/bytes/unmasked.h"

#endif
