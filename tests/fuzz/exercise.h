// Takes an input through reading, optimising, planning and running, within small limits. Any step
// may fail, but it must say why, and nothing may leak.
#ifndef ULNA_TESTS_FUZZ_EXERCISE_H
#define ULNA_TESTS_FUZZ_EXERCISE_H

#include "fuzz/target.h"

typedef struct exercise_settings {
    size_t failing_allocation; // counted from 1; 0 for none
    const char *compile_into;
    bool is_verbose;
} exercise_settings;

// Returns the number of allocations that it took.
size_t exercise(const fuzz_target *target, ulna_bytes input, const exercise_settings *settings);

#endif
