// Integer GEMM by AVX-512's vpdpbusd and vpdpwssd, which add four products of bytes, or two of
// words, to each lane.
// Targets: avx512vnni
#include "backends/cpu/kernels/simd/dot.h"
#include "backends/cpu/kernels/simd/dot/vnni.h"

// Between the two a cycle of servers and the one of laptops.
#define DOT_BYTE_CYCLES 0.75
#define DOT_WORD_CYCLES 0.75

DOT_FUNCTION(dot_bytes, DPBUSD)
DOT_FUNCTION(dot_words, DPWSSD)

#include "backends/cpu/kernels/generic/dot_gemm.h"
