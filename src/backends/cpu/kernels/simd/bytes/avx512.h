// The operations of bytes.h for AVX-512.
#ifndef ULNA_CPU_BYTES_AVX512_H
#define ULNA_CPU_BYTES_AVX512_H

#define X86(operation) _mm512_##operation
typedef __m512i x86_vector;

VEC_INLINE vu8 vu8_repeat_16(const void *from) {
    return (vu8)_mm512_broadcast_i32x4(_mm_loadu_si128(from));
}

#include "backends/cpu/kernels/simd/bytes/x86.h"

VEC_INLINE __mmask64 first_bytes(size_t count) {
    return _bzhi_u64(UINT64_MAX, (unsigned)count);
}

VEC_INLINE vu8 vu8_load_part(const void *from, size_t count) {
    return (vu8)_mm512_maskz_loadu_epi8(first_bytes(count), from);
}

VEC_INLINE void vu8_store_part(void *to, vu8 value, size_t count) {
    _mm512_mask_storeu_epi8(to, first_bytes(count), (__m512i)value);
}

// Without a mask, an extraction goes straight to memory and takes no arithmetic port.
VEC_INLINE void store_whole_pieces(uint8_t *to, size_t stride, __m512i all, size_t pieces) {
    if (pieces == 2) {
        _mm256_storeu_si256((void *)to, _mm512_castsi512_si256(all));
        _mm256_storeu_si256((void *)(to + stride), _mm512_extracti64x4_epi64(all, 1));
        return;
    }
    _mm_storeu_si128((void *)to, _mm512_castsi512_si128(all));
    _mm_storeu_si128((void *)(to + stride), _mm512_extracti32x4_epi32(all, 1));
    _mm_storeu_si128((void *)(to + (2 * stride)), _mm512_extracti32x4_epi32(all, 2));
    _mm_storeu_si128((void *)(to + (3 * stride)), _mm512_extracti32x4_epi32(all, 3));
}

VEC_INLINE void vu8_store_pieces(uint8_t *to, size_t stride, vu8 value, size_t pieces, size_t count,
                                 size_t width) {
    const __m512i all = (__m512i)value;
    if (__builtin_expect(width == VEC_BYTES / pieces && count >= pieces, 1)) {
        store_whole_pieces(to, stride, all, pieces);
        return;
    }
    const __m256i halves[2] = {_mm512_castsi512_si256(all), _mm512_extracti64x4_epi64(all, 1)};
    const __m128i quarters[4] = {_mm512_castsi512_si128(all), _mm512_extracti32x4_epi32(all, 1),
                                 _mm512_extracti32x4_epi32(all, 2),
                                 _mm512_extracti32x4_epi32(all, 3)};
    VEC_UNROLL
    for (size_t i = 0; i < pieces; i++) {
        if (i < count && pieces == 2) {
            _mm256_mask_storeu_epi8(to + (i * stride), (__mmask32)first_bytes(width), halves[i]);
        } else if (i < count) {
            _mm_mask_storeu_epi8(to + (i * stride), (__mmask16)first_bytes(width), quarters[i]);
        }
    }
}

VEC_INLINE vi32 vi32_load_u8(const void *from) {
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

VEC_INLINE vi32 vi32_load_u8_part(const void *from, size_t count) {
    return (vi32)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(vec_first(count), from));
}

VEC_INLINE vi32 vi32_load_i8(const void *from) {
    return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

VEC_INLINE vi32 vi32_load_i16(const void *from) {
    return (vi32)_mm512_cvtepi16_epi32(_mm256_loadu_si256(from));
}

VEC_INLINE vi16 vi16_load_u8(const void *from) {
    return (vi16)_mm512_cvtepu8_epi16(_mm256_loadu_si256(from));
}

VEC_INLINE vu8 vu8_narrow(const vi32 four[4], vi16 zero_point) {
    const vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vu8)_mm512_permutexvar_epi32((__m512i)order,
                                         (__m512i)vu8_narrow_each_16(four, zero_point));
}

VEC_INLINE bool vu8_exceeds(vu8 a, vu8 b) {
    return _mm512_cmpgt_epu8_mask((__m512i)a, (__m512i)b) != 0;
}

#endif
