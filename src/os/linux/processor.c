#include "os/processor.h"

#include <stdbool.h>
#include <unistd.h>

#if defined(__x86_64__)

#include "os/x86.h"

#include <sys/syscall.h>

// Linux refuses before 5.16, and if a thread's stack for signals is too small for the tiles.
static bool is_granted_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

uint32_t ulna_cpu_features(uint32_t wanted) {
    const uint32_t found = wanted & ulna_x86_features();
    return (found & ULNA_CPU_AMX) && !is_granted_amx() ? found & ~(uint32_t)ULNA_CPU_AMX : found;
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
