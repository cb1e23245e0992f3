// Integer GEMM by the 256-bit vpdpbusd and vpdpwssd of processors that have no AVX-512.
// Targets: avxvnni
#include "backends/cpu/kernels/simd/dot.h"

#ifdef ULNA_EMULATE_VNNI
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#define VNNI(name, ...) (vi32) simde_mm256_##name##_epi32(__VA_ARGS__)
#else
#define VNNI(name, ...) (vi32) _mm256_##name##_avx_epi32(__VA_ARGS__)
#endif
#define DPBUSD(sum, x, weights) VNNI(dpbusd, (__m256i)(sum), (__m256i)(x), (__m256i)(weights))
#define DPWSSD(sum, x, weights) VNNI(dpwssd, (__m256i)(sum), (__m256i)(x), (__m256i)(weights))

#define DOT_BYTE_DEPTH 4
#define DOT_BYTE_INPUT ULNA_UINT8
// A tile's eight sums each wait five cycles for their last dot.
#define DOT_BYTE_CYCLES 0.625
#define DOT_WORD_CYCLES 0.625

DOT_FUNCTION(dot_bytes, DPBUSD)
DOT_FUNCTION(dot_words, DPWSSD)

#include "backends/cpu/kernels/generic/dot_gemm.h"
