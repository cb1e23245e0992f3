// Integer GEMM on 16-bit operands, for any processor but Arm's.
// Targets: portable avx2 avx512
#include "backends/cpu/kernels/simd/dot.h"

#define DOT_WORD_CYCLES 1 // a multiplication and an addition, on two ports

DOT_FUNCTION(dot_words, vi32_add_word_products)

#include "backends/cpu/kernels/generic/dot_gemm.h"
