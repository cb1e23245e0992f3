#include "os/processor.h"

#include <stdbool.h>
#include <unistd.h>

#if defined(__x86_64__)

#include <cpuid.h>

// Clang 14's __builtin_cpu_supports() does not know this one: CPUID leaf 7, sub-leaf 1, EAX bit 4.
static bool has_avx_vnni(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
}

uint32_t ulna_cpu_features(void) {
    __builtin_cpu_init();
    // Every processor with these three has F16C too.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2")) {
        return 0;
    }
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return ULNA_CPU_AVX2 | (avx512 ? ULNA_CPU_AVX512 : 0) |
           (__builtin_cpu_supports("avx512vnni") ? ULNA_CPU_AVX512_VNNI : 0) |
           (has_avx_vnni() ? ULNA_CPU_AVX_VNNI : 0);
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

// Linux's bits, which older C libraries do not name.
enum { CAPABILITY_HALF = 1 << 10, CAPABILITY_DOT = 1 << 20, CAPABILITY2_I8MM = 1 << 13 };

uint32_t ulna_cpu_features(void) {
    const unsigned long capabilities = getauxval(AT_HWCAP);
    return ULNA_CPU_NEON | (capabilities & CAPABILITY_HALF ? ULNA_CPU_NEON_FP16 : 0) |
           (capabilities & CAPABILITY_DOT ? ULNA_CPU_NEON_DOT : 0) |
           (getauxval(AT_HWCAP2) & CAPABILITY2_I8MM ? ULNA_CPU_NEON_I8MM : 0);
}

#else

uint32_t ulna_cpu_features(void) {
    return 0;
}

#endif

size_t ulna_level2_cache_size(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    const long size = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return size > 0 ? (size_t)size : 0;
#else
    return 0;
#endif
}
