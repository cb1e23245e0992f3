// Takes an input through reading, optimising, planning and running, within small limits. Any step
// may fail, but it must say why, and nothing may leak.
#ifndef ULNA_TESTS_FUZZ_EXERCISE_H
#define ULNA_TESTS_FUZZ_EXERCISE_H

#include "base/hash.h"
#include "fuzz/target.h"

typedef struct exercise_settings {
    size_t failing_allocation; // counted from 1; 0 for none
    uint8_t filler;            // of all new memory; 0 leaves it as it comes
    const char *compile_into;
    bool is_verbose;
} exercise_settings;

typedef struct exercise_result {
    size_t allocations;
    ulna_hash outputs;
    bool was_cut_short; // by a limit, perhaps of time
} exercise_result;

exercise_result exercise(const fuzz_target *target, ulna_bytes input,
                         const exercise_settings *settings);

#endif
