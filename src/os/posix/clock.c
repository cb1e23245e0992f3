#include "os/clock.h"

#include <time.h>

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return ((uint64_t)now.tv_sec * 1000000000U) + (uint64_t)now.tv_nsec;
}

uint64_t ulna_nanoseconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t ulna_coarse_nanoseconds(void) {
    return read_clock(CLOCK_MONOTONIC_COARSE);
}
