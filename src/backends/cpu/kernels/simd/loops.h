// Plain loops that the compiler vectorises, for the kernels of maps.
#ifndef ULNA_CPU_SIMD_LOOPS_H
#define ULNA_CPU_SIMD_LOOPS_H

#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/typed.h"

// No iteration of the loop that follows reads what another writes.
#if defined(__clang__)
#define VEC_INDEPENDENT
#else
#define VEC_INDEPENDENT _Pragma("GCC ivdep")
#endif

VEC_INLINE size_t vec_whole_batches(size_t count) {
    return (count + CPU_MAP_BATCH - 1) & ~(CPU_MAP_BATCH - 1);
}

// The elements that a loop can take before an input that repeats has to start again.
VEC_INLINE size_t vec_run_length(const cpu_map *map, size_t first) {
    const size_t left = map->count - first;
    return vec_whole_batches(map->repeated && left > CPU_MAP_COPIES ? CPU_MAP_COPIES : left);
}

#define MAP_INPUT(type, index)                                                                     \
    ((const type *)map.inputs[index] + (map.repeated >> (index)&1 ? 0 : first))

// Goes through a map a run at a time: `length` elements from `first` on.
#define EACH_RUN                                                                                   \
    for (size_t first = 0, length = 0;                                                             \
         first < map.count && (length = vec_run_length(&map, first)); first += length)

// These end a function that has a cpu_map called `map`. The value is in terms of `a`, and of `b`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP_ONE(from, to, value)                                                                   \
    VEC_INDEPENDENT                                                                                \
    for (size_t i = 0, end = vec_whole_batches(map.count); i < end; i++) {                         \
        const from a = ((const from *)map.inputs[0])[i];                                           \
        ((to *)map.output)[i] = (to)(value);                                                       \
    }                                                                                              \
    return true

#define MAP_TWO(from, to, value)                                                                   \
    EACH_RUN {                                                                                     \
        const from *lefts = MAP_INPUT(from, 0);                                                    \
        const from *rights = MAP_INPUT(from, 1);                                                   \
        VEC_INDEPENDENT                                                                            \
        for (size_t i = 0; i < length; i++) {                                                      \
            const from a = lefts[i];                                                               \
            const from b = rights[i];                                                              \
            ((to *)map.output)[first + i] = (to)(value);                                           \
        }                                                                                          \
    }                                                                                              \
    return true

// A comparison of vectors of 32-bit lanes. The compiler's own loop would take twice as long to
// narrow the results to bytes.
#define CASE_TEST(function, vector, condition)                                                     \
    case function:                                                                                 \
        EACH_RUN {                                                                                 \
            const float *lefts = MAP_INPUT(float, 0);                                              \
            const float *rights = MAP_INPUT(float, 1);                                             \
            for (size_t at = 0; at < length; at += VEC_BYTES) {                                    \
                vi32 masks[4];                                                                     \
                VEC_EACH(i, 4) {                                                                   \
                    const vector a = (vector)vu8_load(lefts + at + (i * VEC_LANES));               \
                    const vector b = (vector)vu8_load(rights + at + (i * VEC_LANES));              \
                    masks[i] = condition;                                                          \
                }                                                                                  \
                vu8_store((uint8_t *)map.output + first + at,                                      \
                          vu8_narrow(masks, vi16_splat(1)) ^ 1);                                   \
            }                                                                                      \
        }                                                                                          \
        return true

#define TESTS(vector)                                                                              \
    CASE_TEST(ULNA_EQUAL, vector, a == b);                                                         \
    CASE_TEST(ULNA_NOT_EQUAL, vector, a != b);                                                     \
    CASE_TEST(ULNA_LESS, vector, a < b);                                                           \
    CASE_TEST(ULNA_LESS_EQUAL, vector, a <= b)

// The same as cases of a switch.
#define CASE_ONE(function, from, to, value)                                                        \
    case function:                                                                                 \
        MAP_ONE(from, to, value)

#define CASE_TWO(function, from, to, value)                                                        \
    case function:                                                                                 \
        MAP_TWO(from, to, value)

#define COMPARISONS(type)                                                                          \
    CASE_TWO(ULNA_EQUAL, type, uint8_t, a == b);                                                   \
    CASE_TWO(ULNA_NOT_EQUAL, type, uint8_t, a != b);                                               \
    CASE_TWO(ULNA_LESS, type, uint8_t, a < b);                                                     \
    CASE_TWO(ULNA_LESS_EQUAL, type, uint8_t, a <= b)
// NOLINTEND(bugprone-macro-parentheses)

#endif
