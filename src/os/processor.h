// What this processor can do, as far as the operating system lets a program use it.
#ifndef ULNA_OS_PROCESSOR_H
#define ULNA_OS_PROCESSOR_H

#include <stddef.h>
#include <stdint.h>

typedef enum ulna_cpu_feature {
    ULNA_CPU_AVX2 = 1 << 0,   // with FMA, F16C and BMI2
    ULNA_CPU_AVX512 = 1 << 1, // F, BW, DQ and VL
    ULNA_CPU_AVX512_VNNI = 1 << 2,
    ULNA_CPU_AVX_VNNI = 1 << 3,
    ULNA_CPU_AVX512_BF16 = 1 << 4,
    ULNA_CPU_AMX = 1 << 5,       // its tiles, with int8 and bfloat16; it implies AVX512_BF16
    ULNA_CPU_SLOW_BF16 = 1 << 6, // Intel's vdpbf16ps does half as much in a cycle as multiply-adds
    ULNA_CPU_NEON = 1 << 16,     // AArch64's
    ULNA_CPU_NEON_FP16 = 1 << 17,
    ULNA_CPU_NEON_DOT = 1 << 18,
    ULNA_CPU_NEON_I8MM = 1 << 19,
    ULNA_CPU_NEON_BF16 = 1 << 20,
} ulna_cpu_feature;

// Those of the wanted bits that it has. A process must ask the system for AMX, which makes its
// signal frames larger from then on. So that is done only if it is wanted, and may be refused.
uint32_t ulna_cpu_features(uint32_t wanted);

// The bytes of level-2 cache that the system reports, or 0.
size_t ulna_level2_cache_size(void);

#endif
