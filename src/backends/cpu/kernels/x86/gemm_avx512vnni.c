// Integer GEMM by AVX-512's vpdpbusd and vpdpwssd, which add four products of bytes, or two of
// words, to each lane.
// Targets: avx512vnni
#include "backends/cpu/kernels/simd/dot.h"

#ifdef ULNA_EMULATE_VNNI
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#define VNNI(name, ...) (vi32) simde_mm512_##name(__VA_ARGS__)
#else
#define VNNI(name, ...) (vi32) _mm512_##name(__VA_ARGS__)
#endif
#define DPBUSD(sum, x, weights) VNNI(dpbusd_epi32, (__m512i)(sum), (__m512i)(x), (__m512i)(weights))
#define DPWSSD(sum, x, weights) VNNI(dpwssd_epi32, (__m512i)(sum), (__m512i)(x), (__m512i)(weights))

#define DOT_BYTE_DEPTH 4
#define DOT_BYTE_INPUT ULNA_UINT8
// Between the two a cycle of servers and the one of laptops.
#define DOT_BYTE_CYCLES 0.75
#define DOT_WORD_CYCLES 0.75

DOT_FUNCTION(dot_bytes, DPBUSD)
DOT_FUNCTION(dot_words, DPWSSD)

#include "backends/cpu/kernels/generic/dot_gemm.h"
