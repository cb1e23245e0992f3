#include "os/clock.h"

#include <windows.h>

uint64_t ulna_nanoseconds(void) {
    enum { SECOND = 1000000000 };
    LARGE_INTEGER now;
    LARGE_INTEGER frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    const uint64_t ticks = (uint64_t)now.QuadPart;
    const uint64_t rate = (uint64_t)frequency.QuadPart;
    return (ticks / rate * SECOND) + (ticks % rate * SECOND / rate);
}

// GetTickCount64() moves in steps of 16 ms, which is longer than what this has to measure.
uint64_t ulna_coarse_nanoseconds(void) {
    return ulna_nanoseconds();
}
