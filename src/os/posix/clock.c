#include "os/clock.h"

#include <time.h>

// macOS's CLOCK_MONOTONIC has only microseconds, and goes on while the machine sleeps.
#ifdef __APPLE__
#define FINE_CLOCK CLOCK_UPTIME_RAW
#define COARSE_CLOCK CLOCK_UPTIME_RAW_APPROX
#else
#define FINE_CLOCK CLOCK_MONOTONIC
#define COARSE_CLOCK CLOCK_MONOTONIC_COARSE
#endif

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return ((uint64_t)now.tv_sec * 1000000000U) + (uint64_t)now.tv_nsec;
}

uint64_t ulna_nanoseconds(void) {
    return read_clock(FINE_CLOCK);
}

uint64_t ulna_coarse_nanoseconds(void) {
    return read_clock(COARSE_CLOCK);
}
