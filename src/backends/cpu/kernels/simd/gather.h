// Vectors whose lanes each have their own place or condition.
#ifndef ULNA_CPU_SIMD_GATHER_H
#define ULNA_CPU_SIMD_GATHER_H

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

// Each lane whose index is not negative takes that lane of `values`, modulo the lanes.
VEC_INLINE vf32 vf32_permute_into(vf32 others, vf32 values, vi32 indexes) {
#if defined(VEC_AVX512)
    const __mmask16 wanted = _mm512_cmpge_epi32_mask((__m512i)indexes, _mm512_setzero_si512());
    return _mm512_mask_permutexvar_ps(others, wanted, (__m512i)indexes, values);
#elif defined(VEC_AVX2)
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(values, (__m256i)indexes), others,
                            (vf32)indexes);
#else
    VEC_EACH(i, VEC_LANES) {
        others[i] = indexes[i] < 0 ? others[i] : values[indexes[i] % VEC_LANES];
    }
    return others;
#endif
}

// vf32_gather() for `count` vectors of indexes, all from `first` up to `end`. Permuting the few
// vectors between those is quicker than a gather instruction.
VEC_INLINE void vf32_gather_between(const float *from, int32_t first, int32_t end, size_t count,
                                    const vi32 *indexes, vf32 *results) {
    VEC_EACH(i, count) {
        results[i] = VEC_LANES > 4 ? (vf32){0} : vf32_gather(from, indexes[i]);
    }
    for (int32_t at = first; VEC_LANES > 4 && at < end; at += VEC_LANES) {
        const vf32 values = vf32_load_first(from + at, (size_t)(end - at));
        VEC_EACH(i, count) {
            results[i] = vf32_permute_into(results[i], values, indexes[i] - at);
        }
    }
}

#endif
