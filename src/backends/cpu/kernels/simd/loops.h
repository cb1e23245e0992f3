// Plain loops that the compiler vectorises, for the kernels of maps.
#ifndef ULNA_CPU_SIMD_LOOPS_H
#define ULNA_CPU_SIMD_LOOPS_H

#include "backends/cpu/kernels/simd/vector.h"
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
    VEC_INDEPENDENT                                                                                \
    for (size_t i = 0, end = vec_whole_batches(map.count); i < end; i++) {                         \
        const from a = ((const from *)map.inputs[0])[i];                                           \
        const from b = ((const from *)map.inputs[1])[i];                                           \
        ((to *)map.output)[i] = (to)(value);                                                       \
    }                                                                                              \
    return true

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
