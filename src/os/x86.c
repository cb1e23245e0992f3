#include "os/x86.h"

#ifdef __x86_64__

#include "os/processor.h"

#include <cpuid.h>
#include <stdbool.h>

// Clang 14's __builtin_cpu_supports() does not know these, which are in CPUID's leaf 7.
enum { EAX, EBX, ECX, EDX };
enum { EAX_1_AVX_VNNI = 1 << 4, EDX_0_AMX = (1 << 22) | (1 << 24) | (1 << 25) };

static bool leaf_7_has(unsigned subleaf, size_t index, unsigned bits) {
    unsigned words[4] = {0};
    __get_cpuid_count(7, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return (words[index] & bits) == bits;
}

uint32_t ulna_x86_features(void) {
    __builtin_cpu_init();
    // Every processor with these three has F16C too.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2")) {
        return 0;
    }
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const bool amx = avx512 && leaf_7_has(0, EDX, EDX_0_AMX);
    return ULNA_CPU_AVX2 | (avx512 ? ULNA_CPU_AVX512 : 0) |
           (__builtin_cpu_supports("avx512vnni") ? ULNA_CPU_AVX512_VNNI : 0) |
           (__builtin_cpu_supports("avx512bf16") ? ULNA_CPU_AVX512_BF16 : 0) |
           (leaf_7_has(1, EAX, EAX_1_AVX_VNNI) ? ULNA_CPU_AVX_VNNI : 0) | (amx ? ULNA_CPU_AMX : 0) |
           (__builtin_cpu_is("intel") ? ULNA_CPU_SLOW_BF16 : 0);
}

#endif
