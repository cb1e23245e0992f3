// Monotonic time.
#ifndef ULNA_OS_CLOCK_H
#define ULNA_OS_CLOCK_H

#include <stdint.h>

uint64_t ulna_nanoseconds(void);

// In steps of a few milliseconds, for a fifth of the price. Compare it only with itself.
uint64_t ulna_coarse_nanoseconds(void);

#endif
