// The operations of bytes.h that AVX2 and AVX-512 spell alike.
#ifndef ULNA_CPU_BYTES_X86_H
#define ULNA_CPU_BYTES_X86_H

VEC_INLINE vu8 vu8_min(vu8 a, vu8 b) {
    return (vu8)X86(min_epu8)((x86_vector)a, (x86_vector)b);
}

VEC_INLINE vu8 vu8_max(vu8 a, vu8 b) {
    return (vu8)X86(max_epu8)((x86_vector)a, (x86_vector)b);
}

VEC_INLINE vi16 vi16_min(vi16 a, vi16 b) {
    return (vi16)X86(min_epi16)((x86_vector)a, (x86_vector)b);
}

VEC_INLINE vi16 vi16_max(vi16 a, vi16 b) {
    return (vi16)X86(max_epi16)((x86_vector)a, (x86_vector)b);
}

// Within each 16 bytes. An index with its top bit set gives 0.
VEC_INLINE vu8 vu8_shuffle(vu8 value, vu8 indexes) {
    return (vu8)X86(shuffle_epi8)((x86_vector)value, (x86_vector)indexes);
}

VEC_INLINE void vu8_zip(vu8 a, vu8 b, vu8 two[2]) {
    two[0] = (vu8)X86(unpacklo_epi8)((x86_vector)a, (x86_vector)b);
    two[1] = (vu8)X86(unpackhi_epi8)((x86_vector)a, (x86_vector)b);
}

VEC_INLINE void vi16_zip(vi16 a, vi16 b, vi16 two[2]) {
    two[0] = (vi16)X86(unpacklo_epi16)((x86_vector)a, (x86_vector)b);
    two[1] = (vi16)X86(unpackhi_epi16)((x86_vector)a, (x86_vector)b);
}

VEC_INLINE vu8 vu8_narrow_each_16(const vi32 four[4], vi16 zero_point) {
    const x86_vector low = X86(packs_epi32)((x86_vector)four[0], (x86_vector)four[1]);
    const x86_vector high = X86(packs_epi32)((x86_vector)four[2], (x86_vector)four[3]);
    return (vu8)X86(packus_epi16)(X86(adds_epi16)(low, (x86_vector)zero_point),
                                  X86(adds_epi16)(high, (x86_vector)zero_point));
}

// In each half of the table, an index meets every row of 16 up to its own before it turns
// negative, and gathers the changes from row to row.
VEC_INLINE vu8 vu8_look_up(const uint8_t table[256], vu8 indexes) {
    vu8 result = {0};
    VEC_UNROLL
    for (size_t half = 0; half < 256; half += 128) {
        vu8 rest = indexes ^ (uint8_t)half;
        vu8 previous = {0};
        VEC_UNROLL
        for (size_t start = half; start < half + 128; start += 16) {
            const vu8 row = vu8_repeat_16(table + start);
            result ^= vu8_shuffle(row ^ previous, rest);
            rest = (vu8)X86(subs_epi8)((x86_vector)rest, X86(set1_epi8)(16));
            previous = row;
        }
    }
    return result;
}

#endif
