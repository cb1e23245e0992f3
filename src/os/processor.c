#include "os/processor.h"

#include <stdbool.h>
#include <unistd.h>

#if defined(__x86_64__)

#include <cpuid.h>
#include <sys/syscall.h>

// Clang 14's __builtin_cpu_supports() does not know these, which are in CPUID's leaf 7.
enum { EAX, EBX, ECX, EDX };
enum { EAX_1_AVX_VNNI = 1 << 4, EDX_0_AMX = (1 << 22) | (1 << 24) | (1 << 25) };

static bool leaf_7_has(unsigned subleaf, size_t index, unsigned bits) {
    unsigned words[4] = {0};
    __get_cpuid_count(7, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return (words[index] & bits) == bits;
}

// Linux refuses before 5.16, and if a thread's stack for signals is too small for the tiles.
static bool is_granted_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

uint32_t ulna_cpu_features(uint32_t wanted) {
    __builtin_cpu_init();
    // Every processor with these three has F16C too.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2")) {
        return 0;
    }
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const bool amx =
        (wanted & ULNA_CPU_AMX) && avx512 && leaf_7_has(0, EDX, EDX_0_AMX) && is_granted_amx();
    return wanted &
           (ULNA_CPU_AVX2 | (avx512 ? ULNA_CPU_AVX512 : 0) |
            (__builtin_cpu_supports("avx512vnni") ? ULNA_CPU_AVX512_VNNI : 0) |
            (__builtin_cpu_supports("avx512bf16") ? ULNA_CPU_AVX512_BF16 : 0) |
            (leaf_7_has(1, EAX, EAX_1_AVX_VNNI) ? ULNA_CPU_AVX_VNNI : 0) |
            (amx ? ULNA_CPU_AMX : 0) | (__builtin_cpu_is("intel") ? ULNA_CPU_SLOW_BF16 : 0));
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

// Linux's bits, which older C libraries do not name.
enum { CAPABILITY_HALF = 1 << 10, CAPABILITY_DOT = 1 << 20 };
enum { CAPABILITY2_I8MM = 1 << 13, CAPABILITY2_BF16 = 1 << 14 };

uint32_t ulna_cpu_features(uint32_t wanted) {
    const unsigned long capabilities = getauxval(AT_HWCAP);
    const unsigned long more = getauxval(AT_HWCAP2);
    return wanted & (ULNA_CPU_NEON | (capabilities & CAPABILITY_HALF ? ULNA_CPU_NEON_FP16 : 0) |
                     (capabilities & CAPABILITY_DOT ? ULNA_CPU_NEON_DOT : 0) |
                     (more & CAPABILITY2_I8MM ? ULNA_CPU_NEON_I8MM : 0) |
                     (more & CAPABILITY2_BF16 ? ULNA_CPU_NEON_BF16 : 0));
}

#else

uint32_t ulna_cpu_features(uint32_t wanted) {
    (void)wanted;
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
