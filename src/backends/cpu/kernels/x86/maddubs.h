// A dot of four bytes by vpmaddubsw, which leaves two sums of 16 bits in each lane.
#ifndef ULNA_CPU_X86_MADDUBS_H
#define ULNA_CPU_X86_MADDUBS_H

#include "backends/cpu/kernels/generic/int_packing.h"

#define KR 4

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

#endif
