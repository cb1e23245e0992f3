#include "semantics/binary.h"

#include <math.h>

double ulna_binary_real(ulna_binary_function function, double a, double b) {
    switch (function) {
    case ULNA_ADD:
        return a + b;
    case ULNA_SUB:
        return a - b;
    case ULNA_MUL:
        return a * b;
    case ULNA_DIV:
        return a / b;
    case ULNA_FLOOR_DIV:
        return floor(a / b);
    case ULNA_FLOOR_MOD: {
        const double rest = fmod(a, b);
        if (rest == 0) {
            return copysign(0, b);
        }
        return (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case ULNA_TRUNC_MOD:
        return fmod(a, b);
    case ULNA_MIN:
        return a < b || isnan(a) ? a : b;
    case ULNA_MAX:
        return a > b || isnan(a) ? a : b;
    case ULNA_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case ULNA_POW:
        return pow(a, b);
    case ULNA_PRELU:
        return a < 0 ? a * b : a;
    case ULNA_ATAN2:
        return atan2(a, b);
    case ULNA_EQUAL:
        return a == b;
    case ULNA_NOT_EQUAL:
        return a != b;
    case ULNA_LESS:
        return a < b;
    case ULNA_LESS_EQUAL:
        return a <= b;
    case ULNA_GREATER:
        return a > b;
    default:
        return a >= b;
    }
}

// Results are unsigned from here on, so that they wrap around.
static uint64_t divide(ulna_binary_function function, bool is_uint64, int64_t a, int64_t b) {
    const bool wants_quotient = function == ULNA_DIV || function == ULNA_FLOOR_DIV;
    if (is_uint64) {
        return wants_quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    }
    if (b == -1) { // INT64_MIN / -1 would trap
        return wants_quotient ? -(uint64_t)a : 0;
    }
    const bool floors = function == ULNA_FLOOR_DIV || function == ULNA_FLOOR_MOD;
    const bool rounds_down = floors && a % b != 0 && (a < 0) != (b < 0);
    return (uint64_t)(wants_quotient ? (a / b) - rounds_down : (a % b) + (rounds_down ? b : 0));
}

static uint64_t power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    uint64_t result = 1;
    uint64_t square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1) {
        result *= rest & 1U ? square : 1;
        square *= square;
    }
    return result;
}

static uint64_t combine(ulna_binary_function function, bool is_uint64, int64_t a, int64_t b) {
    const uint64_t x = (uint64_t)a;
    const uint64_t y = (uint64_t)b;
    const bool negative = !is_uint64 && a < 0;
    const bool less = is_uint64 ? x < y : a < b;
    switch (function) {
    case ULNA_ADD:
        return x + y;
    case ULNA_SUB:
        return x - y;
    case ULNA_MUL:
        return x * y;
    case ULNA_MIN:
        return less ? x : y;
    case ULNA_MAX:
        return less ? y : x;
    case ULNA_SQUARED_DIFFERENCE:
        return (x - y) * (x - y);
    case ULNA_POW:
        return power(a, b);
    case ULNA_PRELU:
        return negative ? x * y : x;
    case ULNA_AND:
        return x & y;
    case ULNA_OR:
        return x | y;
    case ULNA_XOR:
        return x ^ y;
    case ULNA_SHIFT_LEFT:
        return y < 64 ? x << y : 0;
    case ULNA_SHIFT_RIGHT: {
        const uint64_t sign = negative ? UINT64_MAX : 0;
        return sign ^ (y < 64 ? (x ^ sign) >> y : 0);
    }
    default: // a comparison, which needs only the order
        return ulna_binary_real(function, less ? -1 : a != b, 0) != 0;
    }
}

bool ulna_binary_integer(ulna_binary_function function, ulna_type type, int64_t a, int64_t b,
                         int64_t *result) {
    const bool divides = function >= ULNA_DIV && function <= ULNA_TRUNC_MOD;
    if ((divides && b == 0) || (function == ULNA_POW && a == 0 && b < 0)) {
        return false;
    }
    const bool is_uint64 = type == ULNA_UINT64;
    *result =
        (int64_t)(divides ? divide(function, is_uint64, a, b) : combine(function, is_uint64, a, b));
    return true;
}
