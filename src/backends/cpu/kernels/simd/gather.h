// Vectors whose lanes each have their own place or condition.
#ifndef ULNA_CPU_GATHER_H
#define ULNA_CPU_GATHER_H

#include "backends/cpu/kernels/simd/bytes.h"

VEC_INLINE vi32 vi32_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi32_load(numbers);
}

// A condition is the result of comparing vectors.
VEC_INLINE vi32 vi32_if(vi32 condition, vi32 yes, vi32 no) {
    return (condition & yes) | (~condition & no);
}

VEC_INLINE bool vi32_any(vi32 condition) {
    return vu8_exceeds((vu8)condition, (vu8){0});
}

// A lane with a negative index reads nothing, and is 0.
VEC_INLINE vf32 vf32_gather(const float *from, vi32 indexes) {
#if defined(VEC_AVX512)
    const __mmask16 wanted = _mm512_cmpge_epi32_mask((__m512i)indexes, _mm512_setzero_si512());
    return _mm512_mask_i32gather_ps((vf32){0}, wanted, (__m512i)indexes, from, sizeof *from);
#elif defined(VEC_AVX2)
    return _mm256_mask_i32gather_ps((vf32){0}, from, (__m256i)indexes, (vf32)~indexes,
                                    sizeof *from);
#else
    return (vf32){indexes[0] < 0 ? 0 : from[indexes[0]], indexes[1] < 0 ? 0 : from[indexes[1]],
                  indexes[2] < 0 ? 0 : from[indexes[2]], indexes[3] < 0 ? 0 : from[indexes[3]]};
#endif
}

#endif
