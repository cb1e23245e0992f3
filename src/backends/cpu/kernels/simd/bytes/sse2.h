// The operations of bytes.h that SSE2 does better than plain C.
#ifndef ULNA_CPU_BYTES_SSE2_H
#define ULNA_CPU_BYTES_SSE2_H

// Each of four bytes, in all those of its lane.
VEC_INLINE vi32 spread_four_bytes(const void *from) {
    int32_t four = 0;
    memcpy(&four, from, sizeof four);
    const __m128i twice = _mm_unpacklo_epi8(_mm_cvtsi32_si128(four), _mm_cvtsi32_si128(four));
    return (vi32)_mm_unpacklo_epi16(twice, twice);
}

VEC_INLINE vi32 vi32_load_u8(const void *from) {
    return (vi32)((vu32)spread_four_bytes(from) >> 24);
}

VEC_INLINE vi32 vi32_load_i8(const void *from) {
    return spread_four_bytes(from) >> 24;
}

VEC_INLINE vi32 vi32_load_i16(const void *from) {
    return (vi32)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64(from)) >> 16;
}

VEC_INLINE vi16 vi16_load_u8(const void *from) {
    return (vi16)_mm_unpacklo_epi8(_mm_loadl_epi64(from), _mm_setzero_si128());
}

VEC_INLINE vu8 vu8_narrow(const vi32 four[4], vi16 zero_point) {
    const __m128i low = _mm_packs_epi32((__m128i)four[0], (__m128i)four[1]);
    const __m128i high = _mm_packs_epi32((__m128i)four[2], (__m128i)four[3]);
    return (vu8)_mm_packus_epi16(_mm_adds_epi16(low, (__m128i)zero_point),
                                 _mm_adds_epi16(high, (__m128i)zero_point));
}

VEC_INLINE void vu8_zip(vu8 a, vu8 b, vu8 two[2]) {
    two[0] = (vu8)_mm_unpacklo_epi8((__m128i)a, (__m128i)b);
    two[1] = (vu8)_mm_unpackhi_epi8((__m128i)a, (__m128i)b);
}

VEC_INLINE void vi16_zip(vi16 a, vi16 b, vi16 two[2]) {
    two[0] = (vi16)_mm_unpacklo_epi16((__m128i)a, (__m128i)b);
    two[1] = (vi16)_mm_unpackhi_epi16((__m128i)a, (__m128i)b);
}

VEC_INLINE vu8 vu8_min(vu8 a, vu8 b) {
    return (vu8)_mm_min_epu8((__m128i)a, (__m128i)b);
}

VEC_INLINE vu8 vu8_max(vu8 a, vu8 b) {
    return (vu8)_mm_max_epu8((__m128i)a, (__m128i)b);
}

VEC_INLINE vi16 vi16_min(vi16 a, vi16 b) {
    return (vi16)_mm_min_epi16((__m128i)a, (__m128i)b);
}

VEC_INLINE vi16 vi16_max(vi16 a, vi16 b) {
    return (vi16)_mm_max_epi16((__m128i)a, (__m128i)b);
}

#endif
