#include "os/processor.h"

#include "os/macos/sysctl.h"

#include <stdbool.h>

static bool has(const char *feature) {
    return ulna_sysctl_number(feature) != 0;
}

#if defined(__x86_64__)

#include <cpuid.h>
#include <stdlib.h>

// Before Darwin 21.3, which is macOS 12.2, a signal could clear a thread's mask registers.
static bool keeps_masks(void) {
    char release[32];
    char *rest = NULL;
    ulna_sysctl_text("kern.osrelease", release, sizeof release);
    const long major = strtol(release, &rest, 10);
    return major > 21 || (major == 21 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 3);
}

// The kernel has no name for it.
static bool has_vnni(void) {
    unsigned words[4] = {0};
    __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]);
    return words[2] & bit_AVX512VNNI;
}

// A thread's XCR0 denies AVX-512 until its first such instruction, when the kernel makes room for
// the registers. So only the kernel can tell. No Mac has AVX-VNNI, bfloat16 or AMX.
uint32_t ulna_cpu_features(uint32_t wanted) {
    if (!has("hw.optional.avx2_0") || !has("hw.optional.fma") || !has("hw.optional.f16c") ||
        !has("hw.optional.bmi2")) {
        return 0;
    }
    const bool avx512 = has("hw.optional.avx512f") && has("hw.optional.avx512bw") &&
                        has("hw.optional.avx512dq") && has("hw.optional.avx512vl") && keeps_masks();
    return wanted & (ULNA_CPU_AVX2 | (avx512 ? ULNA_CPU_AVX512 : 0) |
                     (avx512 && has_vnni() ? ULNA_CPU_AVX512_VNNI : 0));
}

#else

uint32_t ulna_cpu_features(uint32_t wanted) {
    return wanted & (ULNA_CPU_NEON | (has("hw.optional.arm.FEAT_FP16") ? ULNA_CPU_NEON_FP16 : 0) |
                     (has("hw.optional.arm.FEAT_DotProd") ? ULNA_CPU_NEON_DOT : 0) |
                     (has("hw.optional.arm.FEAT_I8MM") ? ULNA_CPU_NEON_I8MM : 0) |
                     (has("hw.optional.arm.FEAT_BF16") ? ULNA_CPU_NEON_BF16 : 0));
}

#endif

// On Apple's processors this is what the slowest cores share, which is about a fast core's part
// of its own cluster's.
size_t ulna_level2_cache_size(void) {
    return (size_t)ulna_sysctl_number("hw.l2cachesize");
}
