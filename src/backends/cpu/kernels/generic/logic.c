// Comparisons, logic, and arithmetic on plain integers: loops that the compiler vectorises.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"

#define LOOP(function, input, output, value)                                                       \
    case function:                                                                                 \
        for (size_t i = 0; i < count; i++) {                                                       \
            const input a = ((const input *)first)[i];                                             \
            const input b = ((const input *)second)[i];                                            \
            ((output *)y)[i] = (value);                                                            \
        }                                                                                          \
        return true;

#define COMPARISONS(type)                                                                          \
    LOOP(ULNA_EQUAL, type, uint8_t, a == b)                                                        \
    LOOP(ULNA_NOT_EQUAL, type, uint8_t, a != b)                                                    \
    LOOP(ULNA_LESS, type, uint8_t, a < b)                                                          \
    LOOP(ULNA_LESS_EQUAL, type, uint8_t, a <= b)

// In unsigned numbers, which wrap around.
#define ARITHMETIC(type)                                                                           \
    LOOP(ULNA_ADD, type, type, a + b)                                                              \
    LOOP(ULNA_SUB, type, type, a - b)                                                              \
    LOOP(ULNA_MUL, type, type, (a) * (b))

static bool on_floats(ulna_binary_function function, const void *first, const void *second,
                      void *restrict y, size_t count) {
    switch (function) {
        COMPARISONS(float)
    default:
        return false;
    }
}

static bool on_int32(ulna_binary_function function, const void *first, const void *second,
                     void *restrict y, size_t count) {
    switch (function) {
        COMPARISONS(int32_t)
        ARITHMETIC(uint32_t)
    default:
        return false;
    }
}

static bool on_int64(ulna_binary_function function, const void *first, const void *second,
                     void *restrict y, size_t count) {
    switch (function) {
        COMPARISONS(int64_t)
        ARITHMETIC(uint64_t)
    default:
        return false;
    }
}

static bool on_bools(ulna_binary_function function, const void *first, const void *second,
                     void *restrict y, size_t count) {
    switch (function) {
        LOOP(ULNA_AND, uint8_t, uint8_t, (a != 0) & (b != 0))
        LOOP(ULNA_OR, uint8_t, uint8_t, (a | b) != 0)
    default:
        return false;
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->logic[ULNA_FLOAT32] = on_floats;
    kernels->logic[ULNA_INT32] = on_int32;
    kernels->logic[ULNA_INT64] = on_int64;
    kernels->logic[ULNA_BOOL] = on_bools;
}
