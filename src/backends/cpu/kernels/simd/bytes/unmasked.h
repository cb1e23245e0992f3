// Parts of vectors, for sets that have no masks for bytes.
#ifndef ULNA_CPU_BYTES_UNMASKED_H
#define ULNA_CPU_BYTES_UNMASKED_H

// Fewer than 32 bytes, by moves of fixed sizes, which take less time than a call of memcpy().
static inline void copy_few_bytes(uint8_t *to, const uint8_t *from, size_t count) {
    VEC_UNROLL
    for (size_t size = VEC_BYTES / 2; size > 0; size /= 2) {
        if (count & size) {
            memcpy(to, from, size);
            to += size;
            from += size;
        }
    }
}

VEC_INLINE vu8 vu8_load_part(const void *from, size_t count) {
    if (count == VEC_BYTES) {
        return vu8_load(from);
    }
    uint8_t bytes[VEC_BYTES] = {0};
    copy_few_bytes(bytes, from, count);
    return vu8_load(bytes);
}

VEC_INLINE void vu8_store_part(void *to, vu8 value, size_t count) {
    if (count == VEC_BYTES) {
        vu8_store(to, value);
        return;
    }
    uint8_t bytes[VEC_BYTES];
    vu8_store(bytes, value);
    copy_few_bytes(to, bytes, count);
}

VEC_INLINE void vu8_store_pieces(uint8_t *to, size_t stride, vu8 value, size_t pieces, size_t count,
                                 size_t width) {
    const size_t size = VEC_BYTES / pieces;
    uint8_t bytes[VEC_BYTES];
    vu8_store(bytes, value);
    if (__builtin_expect(width == size && count >= pieces, 1)) {
        VEC_UNROLL
        for (size_t i = 0; i < pieces; i++) {
            memcpy(to + (i * stride), bytes + (i * size), size);
        }
        return;
    }
    for (size_t i = 0; i < pieces && i < count; i++) {
        copy_few_bytes(to + (i * stride), bytes + (i * size), width);
    }
}

VEC_INLINE vi32 vi32_load_u8_part(const void *from, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes |= (uint64_t)((const uint8_t *)from)[i] << (8 * i);
    }
    return vi32_load_u8(&bytes);
}

#endif
