// Instruction sets: which one this processor has, and the kernels that go with it.
#ifndef ULNA_CPU_ISA_H
#define ULNA_CPU_ISA_H

#include "backends/cpu/float16/kernels.h"
#include "backends/cpu/general/kernels.h"
#include "backends/cpu/integer/kernels.h"
#include "backends/cpu/matrix/kernels.h"

// Each set includes those before it.
typedef enum cpu_isa {
    CPU_PORTABLE,
#if defined(__x86_64__)
    CPU_AVX2,
    CPU_AVX512,
    CPU_AVX512VNNI,
#define CPU_ISA_CHOICES "portable|avx2|avx512|avx512vnni"
#elif defined(__aarch64__)
    CPU_NEON,
    CPU_NEONDOT,
    CPU_NEONI8MM,
#define CPU_ISA_CHOICES "portable|neon|neondot|neoni8mm"
#else
#define CPU_ISA_CHOICES "portable"
#endif
} cpu_isa;

typedef struct cpu_kernels {
    cpu_matrix_kernels matrix;
    cpu_integer_kernels integer;
    cpu_general_kernels general;
    cpu_float16_kernels float16;
} cpu_kernels;

const char *ulna_cpu_isa_name(cpu_isa isa);

// The best set that both the processor and the operating system support.
cpu_isa ulna_cpu_detect_isa(void);

// The bytes of level-2 cache to count on, in a core that has `given`; if that is 0, in this one.
size_t ulna_cpu_cache_size(size_t given);

// Fills the tables with the portable kernels, then lets each set up to `isa` replace some.
void ulna_cpu_install_kernels(cpu_isa isa, cpu_kernels *kernels);

#endif
