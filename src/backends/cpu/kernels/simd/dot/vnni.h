// vpdpbusd and vpdpwssd, which add to each lane four products of unsigned and signed bytes, or two
// of words.
#ifndef ULNA_CPU_SIMD_DOT_VNNI_H
#define ULNA_CPU_SIMD_DOT_VNNI_H

#include "backends/cpu/kernels/simd/bytes.h"

#ifdef ULNA_EMULATE_VNNI
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#endif

#if defined(ULNA_EMULATE_VNNI) && defined(VEC_AVX512)
#define VNNI(name) simde_mm512_##name##_epi32
#elif defined(ULNA_EMULATE_VNNI)
#define VNNI(name) simde_mm256_##name##_epi32
#elif defined(VEC_AVX512)
#define VNNI(name) _mm512_##name##_epi32
#else
#define VNNI(name) _mm256_##name##_avx_epi32
#endif

#define DPBUSD(sum, a, b) (vi32) VNNI(dpbusd)((x86_vector)(sum), (x86_vector)(a), (x86_vector)(b))
#define DPWSSD(sum, a, b) (vi32) VNNI(dpwssd)((x86_vector)(sum), (x86_vector)(a), (x86_vector)(b))

#endif
