// The integer arithmetic that TFLite and NNAPI define for a quantised LSTM. Its state has 16 bits
// and feeds back on itself, so only the same roundings keep a result within a step of theirs.
// "Qn" is a 16-bit number with n bits after its point.
//
// The inline functions choose between values and never branch, so loops over them vectorise.
#ifndef ULNA_SEMANTICS_FIXED_POINT_H
#define ULNA_SEMANTICS_FIXED_POINT_H

#include "base/sizes.h"

#define ULNA_FIXED_INLINE static inline __attribute__((always_inline))

enum { ULNA_Q15_ONE = INT16_MAX, ULNA_Q13_ONE = 1 << 13 };

ULNA_FIXED_INLINE int32_t ulna_clamp32(int32_t value, int32_t low, int32_t high) {
    const int32_t raised = value < low ? low : value;
    return raised > high ? high : raised;
}

ULNA_FIXED_INLINE int32_t ulna_saturate16(int32_t value) {
    return ulna_clamp32(value, INT16_MIN, INT16_MAX);
}

ULNA_FIXED_INLINE int32_t ulna_saturate32(int64_t value) {
    return (int32_t)ulna_clamp_int(value, INT32_MIN, INT32_MAX);
}

// value / 2^bits, with ties away from zero. `bits` is from 0 to 31.
ULNA_FIXED_INLINE int32_t ulna_shift_rounding(int32_t value, int32_t bits) {
    const int32_t mask = (int32_t)((1U << bits) - 1);
    return (value >> bits) + ((value & mask) > (mask >> 1) + (value < 0));
}

// A factor of mantissa * 2^(exponent - 31).
typedef struct ulna_multiplier {
    int32_t mantissa, exponent;
} ulna_multiplier;

// `factor` is finite and not negative.
ulna_multiplier ulna_multiplier_of(double factor);

// 1 / sqrt(value), or 1 for a value below that.
ulna_multiplier ulna_inverse_sqrt(int64_t value);

// Rounds twice: after the mantissa, and after a negative exponent. Stops at the range of int32.
ULNA_FIXED_INLINE int32_t ulna_multiply(int32_t value, ulna_multiplier multiplier) {
    const int32_t left = ulna_clamp32(multiplier.exponent, 0, 31);
    const int32_t right = ulna_clamp32(-multiplier.exponent, 0, 31);
    const int32_t mantissa = multiplier.exponent < -31 ? 0 : multiplier.mantissa;
    const int32_t within = ulna_clamp32(value, INT32_MIN >> left, INT32_MAX >> left);
    const int32_t raised = (int32_t)((uint32_t)within << left) | (value > within ? INT32_MAX : 0);
    const uint64_t product = (uint64_t)((int64_t)raised * mantissa) + (1U << 30);
    return ulna_shift_rounding((int32_t)(product >> 31), right);
}

// Qa times Qb is Q(a + b - 15), with ties upwards.
ULNA_FIXED_INLINE int32_t ulna_q15_multiply(int32_t a, int32_t b) {
    return ((a * b) + (1 << 14)) >> 15;
}

// exp(x) for a Q15 in [-1/4, 0): four terms of the series around -1/8.
ULNA_FIXED_INLINE int32_t ulna_fixed_exp_near_zero(int32_t x) {
    const int32_t at_centre = 28918; // exp(-1/8)
    const int32_t third = 10923;
    const int32_t d = x + (1 << 12);
    const int32_t d2 = ulna_q15_multiply(d, d);
    const int32_t d3_and_d4 =
        ulna_q15_multiply(d2, d) + ulna_shift_rounding(ulna_q15_multiply(d2, d2), 2);
    const int32_t higher = ulna_shift_rounding(ulna_q15_multiply(d3_and_d4, third) + d2, 1);
    return ulna_saturate16(at_centre + ulna_q15_multiply(at_centre, d + higher));
}

// exp(-|value|) as Q15, if the value is not 0: each bit of its whole quarters contributes a factor.
ULNA_FIXED_INLINE int32_t ulna_fixed_exp_negative(int32_t value, int32_t fraction_bits) {
    const int32_t factors[] = {25520, 19875, 12055, 4435, 600, 11}; // exp(-1/4) to exp(-8)
    const int32_t size = ulna_clamp32(value < 0 ? -value : value, 1, INT32_MAX);
    const int32_t quarter_bits = fraction_bits - 2;
    const int32_t quarters = (size - 1) >> quarter_bits;
    const int32_t rest = size - (quarters << quarter_bits);
    int32_t result = ulna_fixed_exp_near_zero(-(rest << (15 - fraction_bits)));
#pragma GCC unroll 6
    for (int bit = 0; bit < 6; bit++) {
        const int32_t lessened = ulna_q15_multiply(result, factors[bit]);
        result = quarters & (1 << bit) ? lessened : result;
    }
    return result & -(quarters < 64);
}

// 2 / (1 + x) as Q13, for a Q15 in [0, 1]: three Newton steps from 48/17 - 32/17 * (1 + x) / 2.
ULNA_FIXED_INLINE int32_t ulna_fixed_twice_reciprocal(int32_t x) {
    const int32_t half_sum = (x + ULNA_Q15_ONE + 1) >> 1;
    int32_t estimate = 23130 + ulna_q15_multiply(half_sum, -15420);
#pragma GCC unroll 3
    for (int i = 0; i < 3; i++) {
        const int32_t error = ULNA_Q13_ONE - ulna_q15_multiply(half_sum, estimate);
        estimate += 4 * ulna_q15_multiply(estimate, error);
    }
    return estimate;
}

// Both give Q15. `fraction_bits` is from 9 to 15.
ULNA_FIXED_INLINE int32_t ulna_fixed_sigmoid(int32_t q12) {
    const int32_t upper =
        ulna_saturate16(2 * ulna_fixed_twice_reciprocal(ulna_fixed_exp_negative(q12, 12)));
    return (upper & -(q12 > 0)) | ((ULNA_Q15_ONE - upper) & -(q12 < 0)) | ((q12 == 0) << 14);
}

ULNA_FIXED_INLINE int32_t ulna_fixed_tanh(int32_t value, int32_t fraction_bits) {
    const int32_t decay = ulna_fixed_exp_negative(value, fraction_bits - 1);
    const int32_t upper = ulna_saturate16(4 * (ulna_fixed_twice_reciprocal(decay) - ULNA_Q13_ONE));
    return upper * ulna_clamp32(value, -1, 1);
}

#endif
