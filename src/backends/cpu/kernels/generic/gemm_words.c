// Integer GEMM on 16-bit operands, for any processor but Arm's.
// Targets: portable avx2 avx512
#include "backends/cpu/kernels/simd/dot.h"

#define DOT_WORD_CYCLES 1 // a multiplication and an addition, on two ports

// With 16 registers, the compiler would add the products of two dots first, and spill sums.
VEC_INLINE vi32 add_in_turn(vi32 sum, vi32 x, vi32 weights) {
#if defined(VEC_AVX2)
    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16((__m256i)x, (__m256i)weights)));
    return sum;
#else
    return vi32_add_word_products(sum, x, weights);
#endif
}

DOT_FUNCTION(dot_words, add_in_turn)

#include "backends/cpu/kernels/generic/dot_gemm.h"

void CPU_FOR_TARGET(ulna_cpu_multiply_words)(const cpu_gemm_call *call, const tile_loop *loop) {
    multiply_words(call, loop);
}
