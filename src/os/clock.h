// Monotonic time.
#ifndef ULNA_OS_CLOCK_H
#define ULNA_OS_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t ulna_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((uint64_t)now.tv_sec * 1000000000U) + (uint64_t)now.tv_nsec;
}

// In steps of a few milliseconds, for a fifth of the price. Compare it only with itself.
static inline uint64_t ulna_coarse_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return ((uint64_t)now.tv_sec * 1000000000U) + (uint64_t)now.tv_nsec;
}

#endif
