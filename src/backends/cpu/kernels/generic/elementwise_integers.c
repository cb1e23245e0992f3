// Arithmetic, comparisons and logic on plain integers and bool, and selection.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/loops.h"
#include "backends/cpu/kernels/table.h"

// NOLINTBEGIN(bugprone-macro-parentheses)

// Where the sign makes no difference, numbers are unsigned, so that they wrap around.
#define UNSIGNED_UNARY(type)                                                                       \
    CASE_ONE(ULNA_NEG, type, type, 0 - a);                                                         \
    CASE_ONE(ULNA_NOT, type, type, ~a)

#define SIGNED_UNARY(type, unsigned_type)                                                          \
    CASE_ONE(ULNA_ABS, type, unsigned_type, a < 0 ? 0 - (unsigned_type)a : (unsigned_type)a);      \
    CASE_ONE(ULNA_SIGN, type, type, (a > 0) - (a < 0));                                            \
    CASE_ONE(ULNA_RELU, type, type, a < 0 ? 0 : a)

#define UNSIGNED_BINARY(type)                                                                      \
    CASE_TWO(ULNA_ADD, type, type, a + b);                                                         \
    CASE_TWO(ULNA_SUB, type, type, a - b);                                                         \
    CASE_TWO(ULNA_MUL, type, type, (a) * (b));                                                     \
    CASE_TWO(ULNA_AND, type, type, (a) & (b));                                                     \
    CASE_TWO(ULNA_OR, type, type, a | b);                                                          \
    CASE_TWO(ULNA_XOR, type, type, a ^ b)

#define EXTREMES(type)                                                                             \
    CASE_TWO(ULNA_MIN, type, type, a < b ? a : b);                                                 \
    CASE_TWO(ULNA_MAX, type, type, a < b ? b : a)

#define SHIFTS(type, unsigned_type, bits)                                                          \
    CASE_TWO(ULNA_SHIFT_LEFT, unsigned_type, unsigned_type, (b < bits ? a : 0) << b % bits);       \
    CASE_TWO(ULNA_SHIFT_RIGHT, type, type, a >> ((unsigned_type)b < bits ? b : bits - 1))

#define SELECTION(name, type)                                                                      \
    static bool name(const cpu_map *given) {                                                       \
        const cpu_map map = *given;                                                                \
        EACH_RUN {                                                                                 \
            const uint8_t *conditions = MAP_INPUT(uint8_t, 0);                                     \
            const type *yes = MAP_INPUT(type, 1);                                                  \
            const type *no = MAP_INPUT(type, 2);                                                   \
            VEC_INDEPENDENT                                                                        \
            for (size_t i = 0; i < length; i++) {                                                  \
                const type mask = (type)(conditions[i] ? -1 : 0);                                  \
                ((type *)map.output)[first + i] = (type)((yes[i] & mask) | (no[i] & ~mask));       \
            }                                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }

// NOLINTEND(bugprone-macro-parentheses)

SELECTION(select_int8, uint8_t)
SELECTION(select_int16, uint16_t)
SELECTION(select_int32, uint32_t)
SELECTION(select_int64, uint64_t)

// ---- Bool and bytes

static bool unary_bool(const cpu_map *given) {
    const cpu_map map = *given;
    MAP_ONE(uint8_t, uint8_t, a == 0);
}

static bool binary_bool(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_TWO(ULNA_AND, uint8_t, uint8_t, (a < b ? a : b) != 0);
        CASE_TWO(ULNA_OR, uint8_t, uint8_t, (a | b) != 0);
        CASE_TWO(ULNA_EQUAL, uint8_t, uint8_t, (a == 0) == (b == 0));
    case ULNA_NOT_EQUAL:
        CASE_TWO(ULNA_XOR, uint8_t, uint8_t, (a == 0) != (b == 0));
    default:
        return false;
    }
}

static bool unary_uint8(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        UNSIGNED_UNARY(uint8_t);
        CASE_ONE(ULNA_SIGN, uint8_t, uint8_t, a != 0);
    case ULNA_RELU:
        CASE_ONE(ULNA_ABS, uint8_t, uint8_t, a);
    default:
        return false;
    }
}

static bool binary_uint8(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        UNSIGNED_BINARY(uint8_t);
        EXTREMES(uint8_t);
        COMPARISONS(uint8_t);
    default:
        return false;
    }
}

static bool unary_int8(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        SIGNED_UNARY(int8_t, uint8_t);
    default:
        return unary_uint8(given);
    }
}

static bool binary_int8(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        EXTREMES(int8_t);
        CASE_TWO(ULNA_LESS, int8_t, uint8_t, a < b);
        CASE_TWO(ULNA_LESS_EQUAL, int8_t, uint8_t, a <= b);
    default:
        return binary_uint8(given);
    }
}

// ---- 16 bits, for tests of a float16's bits. Other functions are computed in 32.

static bool binary_int16(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        CASE_TWO(ULNA_AND, uint16_t, uint16_t, (a) & (b));
        CASE_TWO(ULNA_EQUAL, uint16_t, uint8_t, a == b);
    default:
        return false;
    }
}

// ---- Division

typedef struct division {
    uint32_t floors, wants_remainder; // all ones if so
} division;

static division division_of(unsigned function) {
    const bool floors = function == ULNA_FLOOR_DIV || function == ULNA_FLOOR_MOD;
    return (division){floors ? UINT32_MAX : 0, function >= ULNA_FLOOR_MOD ? UINT32_MAX : 0};
}

// Vectors divide only floats, and float64 gives every int32 quotient. A divisor of -1, whose
// quotient may not fit, stands in as 1 and so does 0, which may lie past the last element.
VEC_INLINE int32_t divided(division how, int32_t a, int32_t b) {
    const uint32_t negates = 0 - (uint32_t)(b == -1);
    const int32_t divisor = (int32_t)(((uint32_t)b ^ negates) - negates) + (b == 0);
    const uint32_t cut = (uint32_t)(int32_t)((double)a / divisor);
    const uint32_t quotient = (cut ^ negates) - negates;
    const uint32_t rest = (uint32_t)a - (quotient * (uint32_t)b);
    const uint32_t signs_differ = 0 - ((rest ^ (uint32_t)b) >> 31);
    const uint32_t steps_down = how.floors & signs_differ & (0 - (uint32_t)(rest != 0));
    return (int32_t)(((rest + (steps_down & (uint32_t)b)) & how.wants_remainder) |
                     ((quotient + steps_down) & ~how.wants_remainder));
}

static bool divide_int32(const cpu_map *given) {
    const cpu_map map = *given;
    uint32_t least = 1;
    for (size_t i = 0; i < map.count; i++) {
        const uint32_t b = ((const uint32_t *)map.inputs[1])[i];
        least = b < least ? b : least;
    }
    if (least == 0) {
        return false;
    }
    const division how = division_of(map.function);
    MAP_TWO(int32_t, int32_t, divided(how, a, b));
}

static void divide_large(const cpu_map *given) {
    const cpu_map map = *given;
    const division how = division_of(map.function);
    for (size_t i = 0; i < map.count; i++) {
        const int64_t a = ((const int64_t *)map.inputs[0])[i];
        const int64_t b = ((const int64_t *)map.inputs[1])[i];
        const int64_t quotient = b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
        const int64_t rest = (int64_t)((uint64_t)a - ((uint64_t)quotient * (uint64_t)b));
        const int64_t steps_down = (how.floors != 0) & (rest != 0) & ((rest ^ b) < 0);
        ((int64_t *)map.output)[i] =
            how.wants_remainder ? rest + (steps_down * b) : quotient - steps_down;
    }
}

static bool divide_int64(const cpu_map *given) {
    const cpu_map map = *given;
    const uint64_t small = 1U << 30; // indexes and sizes nearly always are
    uint64_t bits = 0;
    uint64_t zeros = 0;
    for (size_t i = 0; i < map.count; i++) {
        const uint64_t b = ((const uint64_t *)map.inputs[1])[i];
        bits |= (((const uint64_t *)map.inputs[0])[i] + small) | (b + small);
        zeros += b == 0;
    }
    if (zeros) {
        return false;
    }
    if (bits >= 2 * small) {
        divide_large(given);
        return true;
    }
    const division how = division_of(map.function);
    MAP_TWO(int64_t, int64_t, divided(how, (int32_t)a, (int32_t)b));
}

// ---- 32 and 64 bits

static bool unary_int32(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        UNSIGNED_UNARY(uint32_t);
        SIGNED_UNARY(int32_t, uint32_t);
        CASE_ONE(ULNA_SQUARE, uint32_t, uint32_t, a * a);
    default:
        return false;
    }
}

static bool binary_int32(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        UNSIGNED_BINARY(uint32_t);
        EXTREMES(int32_t);
        TESTS(vi32);
        SHIFTS(int32_t, uint32_t, 32);
    default:
        return cpu_divides(map.function) && divide_int32(given);
    }
}

static bool unary_int64(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        UNSIGNED_UNARY(uint64_t);
        SIGNED_UNARY(int64_t, uint64_t);
        CASE_ONE(ULNA_SQUARE, uint64_t, uint64_t, a * a);
    default:
        return false;
    }
}

static bool binary_int64(const cpu_map *given) {
    const cpu_map map = *given;
    switch (map.function) {
        UNSIGNED_BINARY(uint64_t);
        EXTREMES(int64_t);
        COMPARISONS(int64_t);
        SHIFTS(int64_t, uint64_t, 64);
    default:
        return cpu_divides(map.function) && divide_int64(given);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    cpu_typed_kernels *of = kernels->of_type;
    of[ULNA_BOOL].unary = unary_bool; // whose only function is Not
    of[ULNA_BOOL].binary = binary_bool;
    of[ULNA_UINT8].unary = unary_uint8;
    of[ULNA_UINT8].binary = binary_uint8;
    of[ULNA_INT8].unary = unary_int8;
    of[ULNA_INT8].binary = binary_int8;
    of[ULNA_INT16].binary = binary_int16;
    of[ULNA_INT32].unary = unary_int32;
    of[ULNA_INT32].binary = binary_int32;
    of[ULNA_INT64].unary = unary_int64;
    of[ULNA_INT64].binary = binary_int64;
    of[ULNA_INT8].select = select_int8;
    of[ULNA_INT16].select = select_int16;
    of[ULNA_INT32].select = select_int32;
    of[ULNA_INT64].select = select_int64;
}
