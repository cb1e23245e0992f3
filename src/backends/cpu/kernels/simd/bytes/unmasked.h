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

VEC_OUT_OF_LINE vu8 load_few_bytes(const void *from, size_t count) {
    uint8_t bytes[VEC_BYTES] = {0};
    copy_few_bytes(bytes, from, count);
    return vu8_load(bytes);
}

// The first `width` bytes of `count` pieces of that size.
VEC_OUT_OF_LINE void store_few_bytes(uint8_t *to, size_t stride, vu8 value, size_t size,
                                     size_t count, size_t width) {
    uint8_t bytes[VEC_BYTES];
    vu8_store(bytes, value);
    for (size_t i = 0; i < count; i++) {
        copy_few_bytes(to + (i * stride), bytes + (i * size), width);
    }
}

VEC_INLINE vu8 vu8_load_part(const void *from, size_t count) {
    return count == VEC_BYTES ? vu8_load(from) : load_few_bytes(from, count);
}

VEC_INLINE void vu8_store_part(void *to, vu8 value, size_t count) {
    if (count == VEC_BYTES) {
        vu8_store(to, value);
    } else {
        store_few_bytes(to, 0, value, VEC_BYTES, 1, count);
    }
}

VEC_INLINE void vu8_store_pieces(uint8_t *to, size_t stride, vu8 value, size_t pieces, size_t count,
                                 size_t width) {
    const size_t size = VEC_BYTES / pieces;
    if (__builtin_expect(width != size, 0)) {
        store_few_bytes(to, stride, value, size, ulna_min_size(pieces, count), width);
        return;
    }
    uint8_t bytes[VEC_BYTES];
    vu8_store(bytes, value);
    VEC_EACH(i, pieces) {
        if (__builtin_expect(count >= pieces, 1) || i < count) {
            memcpy(to + (i * stride), bytes + (i * size), size);
        }
    }
}

VEC_OUT_OF_LINE vi32 vi32_load_u8_part(const void *from, size_t count) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes |= (uint64_t)((const uint8_t *)from)[i] << (8 * i);
    }
    return vi32_load_u8(&bytes);
}

#endif
