// Asks the processor what it can do, and fills the kernel tables to suit.
#include "backends/cpu/isa.h"

#include <unistd.h>
#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

#if defined(__x86_64__)

static const char *const names[] = {"portable", "avx2", "avx512", "avx512vnni"};

cpu_isa ulna_cpu_detect_isa(void) {
    __builtin_cpu_init();
    // Every processor with these three has F16C too.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2")) {
        return CPU_PORTABLE;
    }
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
        return CPU_AVX2;
    }
#ifdef ULNA_EMULATE_VNNI
    return CPU_AVX512VNNI;
#else
    return __builtin_cpu_supports("avx512vnni") ? CPU_AVX512VNNI : CPU_AVX512;
#endif
}

#elif defined(__aarch64__)

static const char *const names[] = {"portable", "neon", "neondot", "neoni8mm"};

// Linux's bits, which older C libraries do not name.
enum { HAS_HALF = 1 << 10, HAS_DOT = 1 << 20, HAS_I8MM = 1 << 13 };

cpu_isa ulna_cpu_detect_isa(void) {
    const unsigned long features = getauxval(AT_HWCAP);
    if (!(features & HAS_HALF) || !(features & HAS_DOT)) {
        return CPU_NEON;
    }
    return getauxval(AT_HWCAP2) & HAS_I8MM ? CPU_NEONI8MM : CPU_NEONDOT;
}

#else

static const char *const names[] = {"portable"};

cpu_isa ulna_cpu_detect_isa(void) {
    return CPU_PORTABLE;
}

#endif

const char *ulna_cpu_isa_name(cpu_isa isa) {
    return names[isa];
}

size_t ulna_cpu_cache_size(size_t given) {
    const long least = 256L << 10;
    const long most = 2048L << 10; // a larger one is shared between cores
    long size = (long)given;
#ifdef _SC_LEVEL2_CACHE_SIZE
    size = given ? size : sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return (size_t)(size < least ? least : size > most ? most : size);
}

// The build lists every variant of every file in kernels/, the plainest set first.
#define CPU_VARIANT(set, installer) void installer(cpu_kernels *kernels);
#include "variants.inc"
#undef CPU_VARIANT

void ulna_cpu_install_kernels(cpu_isa isa, cpu_kernels *kernels) {
    static const struct {
        cpu_isa isa;
        void (*install)(cpu_kernels *kernels);
    } variants[] = {
#define CPU_VARIANT(set, installer) {set, installer},
#include "variants.inc" // NOLINT(readability-duplicate-include)
    };
    *kernels = (cpu_kernels){0};
    for (size_t i = 0; i < sizeof variants / sizeof *variants && variants[i].isa <= isa; i++) {
        variants[i].install(kernels);
    }
}
