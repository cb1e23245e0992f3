// Picking bytes from short windows that lie anywhere in a row, and interleaving three channels.
// Each 16 bytes of a vector work alone.
#ifndef ULNA_CPU_SIMD_BYTE_WINDOWS_H
#define ULNA_CPU_SIMD_BYTE_WINDOWS_H

#include "backends/cpu/kernels/simd/bytes.h"

// Eight bytes from each of starts[0] and starts[1], and in the next 16 from starts[4] and
// starts[5].
VEC_INLINE vu8 vu8_load_windows(const uint8_t *row, const ptrdiff_t *starts) {
    typedef int64_t eights __attribute__((vector_size(VEC_BYTES)));
    int64_t windows[VEC_LANES / 2];
    VEC_EACH(i, VEC_LANES / 2) {
        memcpy(&windows[i], row + starts[(i / 2 * 4) + (i % 2)], sizeof *windows);
    }
#if defined(VEC_AVX2) // a broadcast from memory is only a load, and any port can blend
    const __m256i low =
        _mm256_blend_epi32(_mm256_set1_epi64x(windows[0]), _mm256_set1_epi64x(windows[1]), 0x0C);
    const __m256i high =
        _mm256_blend_epi32(_mm256_set1_epi64x(windows[2]), _mm256_set1_epi64x(windows[3]), 0xC0);
    return (vu8)(eights)_mm256_blend_epi32(low, high, 0xF0);
#else
    return (vu8)(eights){windows[0], windows[1]};
#endif
}

// An index is below 16, or has its top bit set and gives 0.
VEC_INLINE vu8 vu8_pick(vu8 value, vu8 indexes) {
#if defined(VEC_AVX2)
    return vu8_shuffle(value, indexes);
#elif defined(VEC_NEON)
    return vqtbl1q_u8(value, indexes);
#else
    vu8 picked = {0};
    for (size_t i = 0; i < VEC_BYTES; i++) {
        picked[i] = indexes[i] < VEC_BYTES ? value[indexes[i]] : 0;
    }
    return picked;
#endif
}

// a0 a2 b0 b2, and a1 a3 b1 b3.
VEC_INLINE void vu32_unzip(vu32 a, vu32 b, vu32 to[2]) {
#if defined(VEC_AVX2)
    to[0] = (vu32)_mm256_shuffle_ps((vf32)a, (vf32)b, 0x88);
    to[1] = (vu32)_mm256_shuffle_ps((vf32)a, (vf32)b, 0xDD);
#else
    to[0] = (vu32){a[0], a[2], b[0], b[2]};
    to[1] = (vu32){a[1], a[3], b[1], b[3]};
#endif
}

// Indexes that pick the same from every lane, given those of the first.
VEC_INLINE vu8 lane_picks(uint32_t first) {
    static const uint32_t starts[] = {0, 4, 8, 12, 0, 4, 8, 12};
    return (vu8)(((vu32)vi32_load(starts) * 0x01010101U) + first);
}

// One of the four bytes of each lane, in the order of memory.
VEC_INLINE vf32 vf32_of_byte(vu32 lanes, size_t byte) {
#if VEC_TUNED
    return vi32_to_float((vi32)vu8_pick((vu8)lanes, lane_picks(0x80808000U + (uint32_t)byte)));
#else
    return vi32_to_float((vi32)(lanes >> (8 * byte)) & UINT8_MAX);
#endif
}

// That byte and the next, each times its weight.
VEC_INLINE vi32 vi32_weigh_bytes(vu32 lanes, size_t byte, vi16 weights) {
    const vi16 pairs =
        (vi16)vu8_pick((vu8)lanes, lane_picks(0x80018000U + (0x10001U * (uint32_t)byte)));
#if defined(VEC_AVX2)
    return (vi32)_mm256_madd_epi16((__m256i)pairs, (__m256i)weights);
#elif defined(VEC_NEON)
    return vpaddq_s32(vmull_s16(vget_low_s16(pairs), vget_low_s16(weights)),
                      vmull_high_s16(pairs, weights));
#else
    const vi32 a = (vi32)pairs;
    const vi32 b = (vi32)weights;
    return ((a & UINT16_MAX) * (b & UINT16_MAX)) + ((a >> 16) * (b >> 16));
#endif
}

VEC_INLINE void vf32_store_interleaved(float *to, const vf32 three[3]) {
#if defined(VEC_AVX2) // each channel is permuted once, so that every lane suits one of the stores
    const vf32 a = _mm256_permute_ps(three[0], _MM_SHUFFLE(1, 2, 3, 0));
    const vf32 b = _mm256_permute_ps(three[1], _MM_SHUFFLE(2, 3, 0, 1));
    const vf32 c = _mm256_permute_ps(three[2], _MM_SHUFFLE(3, 0, 1, 2));
    const vf32 parts[] = {_mm256_blend_ps(_mm256_blend_ps(a, b, 0x22), c, 0x44),
                          _mm256_blend_ps(_mm256_blend_ps(b, c, 0x22), a, 0x44),
                          _mm256_blend_ps(_mm256_blend_ps(c, a, 0x22), b, 0x44)};
    vf32_store(to, _mm256_insertf128_ps(parts[0], _mm256_castps256_ps128(parts[1]), 1));
    vf32_store(to + VEC_LANES, _mm256_blend_ps(parts[2], parts[0], 0xF0));
    vf32_store(to + (2 * VEC_LANES), _mm256_permute2f128_ps(parts[1], parts[2], 0x31));
#elif defined(VEC_NEON)
    const float32x4x3_t channels = {{three[0], three[1], three[2]}};
    vst3q_f32(to, channels); // a macro in Clang, which cannot take a literal with commas
#else
    for (size_t i = 0; i < 3 * VEC_LANES; i++) {
        to[i] = three[i % 3][i / 3];
    }
#endif
}

// The same for what vu8_narrow() makes of the first three. It writes four bytes too many.
VEC_INLINE void vu8_store_interleaved(uint8_t *to, const vi32 four[4],
                                      const vec_rounding *rounding) {
    static const uint8_t order[] = {0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0};
    const vu8 bytes = vu8_narrow_each_16(four, rounding->zero_point) ^ rounding->flip;
#if defined(VEC_AVX2)
    const __m256i pixels = (__m256i)vu8_pick(bytes, vu8_repeat_16(order));
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(pixels));
    _mm_storeu_si128((void *)(to + 12), _mm256_extracti128_si256(pixels, 1));
#else
    vu8_store(to, vu8_pick(bytes, vu8_load(order)));
#endif
}

#endif
