// A dot of four bytes by vpmaddubsw, which leaves two sums of 16 bits in each lane.
#ifndef ULNA_CPU_X86_MADDUBS_H
#define ULNA_CPU_X86_MADDUBS_H

#include "backends/cpu/kernels/generic/int_packing.h"

#define KR 4
#define CHUNK_DOTS VEC_LANES

// Three instructions for a vector of sums, at two a cycle.
#define DOT_CYCLES 1.5

enum { PAIRED, CHECKED, CENTRED }; // the variants of a dot_shape

VEC_INLINE x86_vector pair_products(vi32 unsigned_bytes, vi32 signed_bytes) {
    return X86(maddubs_epi16)((x86_vector)unsigned_bytes, (x86_vector)signed_bytes);
}

// Centred rows are the signed operand, and their weights the unsigned one.
VEC_INLINE x86_vector byte_pairs(dot_shape shape, vi32 x, vi32 weights) {
    return shape.variant == CENTRED ? pair_products(weights, x) : pair_products(x, weights);
}

// Widens the two sums of each lane, and adds them. With 16 registers, the ones stay in memory. The
// compiler would rather spill a sum.
VEC_INLINE vi32 add_pairs(vi32 sum, x86_vector pairs) {
#if defined(VEC_AVX2)
    static const vi16 ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "+x"(pairs) : "m"(ones));
    return sum;
#else
    return vi32_add_word_products(sum, (vi32)pairs, (vi32)vi16_splat(1));
#endif
}

// The compiler would otherwise add the products in a tree, for which there are no registers.
VEC_INLINE x86_vector add_words(x86_vector sum, x86_vector pairs) {
    __asm__("vpaddw %1, %0, %0" : "+v"(sum) : "v"(pairs));
    return sum;
}

VEC_INLINE void add_dot(vi32 sums[DOT_ROWS][2], dot_shape shape, const uint8_t *dot,
                        const vi32 *weights) {
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            sums[r][v] =
                add_pairs(sums[r][v], byte_pairs(shape, dot_broadcast(dot, r), weights[v]));
        }
    }
}

// max(a - b, 0)
VEC_INLINE vu8 vu8_above(vu8 a, vu8 b) {
    return (vu8)X86(subs_epu8)((x86_vector)a, (x86_vector)b);
}

// All ones in that many bytes.
VEC_INLINE vu8 vu8_first(size_t count) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vu8 byte_numbers = (vu8)((vi32_load(lanes) * 0x04040404) + 0x03020100);
    return (vu8)(byte_numbers < (uint8_t)count);
}

// ---- Packing

static inline size_t vector_dots(const cpu_weights *weights) {
    return ulna_divide_up(weights->depth, KR) * vectors_for(weights->columns);
}

// That of all the weights as unsigned bytes, or -1 if they are not bytes that share one.
static inline int32_t shared_zero_point(const cpu_weights *weights) {
    bool shares = cpu_are_bytes(weights);
    for (size_t i = 1; shares && i < weights->quantization->count; i++) {
        shares = unsigned_zero_point(weights, i) == unsigned_zero_point(weights, 0);
    }
    return shares ? unsigned_zero_point(weights, 0) : -1;
}

static inline size_t plain_size(const cpu_weights *panel) {
    return sizeof(panel_header) + (vector_dots(panel) * VEC_BYTES);
}

// The weights in their own order, plus that zero point, which makes them fit a byte.
static inline cpu_packed_panel pack_plain(const cpu_weights *panel, panel_header *header,
                                          void *scratch, uint8_t zero_point) {
    const vi16 *lines = load_lines(panel, scratch, header);
    header->own = zero_point;
    vi32 *to = (vi32 *)(header + 1);
    for (size_t k = 0; k < panel->depth; k += KR) {
        for (size_t v = 0; v < vectors_for(panel->columns); v++) {
            *to++ = (vi32)((vu8)join_bytes(lines + k, v) + zero_point);
        }
    }
    return (cpu_packed_panel){plain_size(panel)};
}

// Moves as much of four lines into `taken` as no input can saturate: the weights of a pair may add
// up to 128 in size. Returns whether anything is left.
VEC_INLINE bool take_safe_pairs(vi16 *lines, const uint8_t order[KR], vi16 taken[KR]) {
    vi16 left = {0};
    VEC_EACH(k, KR) {
        vi16 *line = lines + order[k];
        taken[k] = clamp_to_int8(*line);
        if (k % 2) {
            const vi16 pair = taken[k - 1] + taken[k];
            taken[k] &= vi16_max(pair, -pair) <= 128;
        }
        *line -= taken[k];
        left |= *line;
    }
    return vu8_exceeds((vu8)left, (vu8){0});
}

#endif
