// Integer GEMM by the 256-bit vpdpbusd and vpdpwssd of processors that have no AVX-512.
// Targets: avxvnni
#include "backends/cpu/kernels/simd/dot.h"
#include "backends/cpu/kernels/simd/dot/vnni.h"

// A tile's eight sums each wait five cycles for their last dot.
#define DOT_BYTE_CYCLES 0.625
#define DOT_WORD_CYCLES 0.625

DOT_FUNCTION(dot_bytes, DPBUSD)
DOT_FUNCTION(dot_words, DPWSSD)

#include "backends/cpu/kernels/generic/dot_gemm.h"
