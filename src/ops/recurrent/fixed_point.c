#include "ops/recurrent/fixed_point.h"

#include <math.h>
#include <stdlib.h>

enum { Q15_ONE = INT16_MAX, Q13_ONE = 1 << 13 };

ulna_multiplier ulna_multiplier_of(double factor) {
    ulna_multiplier multiplier = {0};
    multiplier.mantissa = llround(frexp(factor, &multiplier.exponent) * 0x1p31);
    if (multiplier.mantissa > INT32_MAX) {
        multiplier.mantissa /= 2;
        multiplier.exponent++;
    }
    multiplier.exponent = (int)ulna_clamp_int(multiplier.exponent, -62, 31);
    return multiplier;
}

// Five Newton steps on the value scaled to [1/4, 1). The mantissa keeps three spare bits, which
// decides where a product with it is rounded.
ulna_multiplier ulna_inverse_root(int64_t value) {
    if (value <= 1) {
        return (ulna_multiplier){INT32_MAX, 0};
    }
    int shift = 11;
    for (; value >= 1 << 29; value /= 4) {
        shift++;
    }
    for (; value < 1 << 27; value *= 4) {
        shift--;
    }
    const double scaled = (double)value * 0x1p-29;
    double root = 1;
    for (int i = 0; i < 5; i++) {
        root *= 1.5 - (0.5 * scaled * root * root);
    }
    const int64_t mantissa = llround(root * M_SQRT1_2 * 0x1p28);
    return shift < 0 ? (ulna_multiplier){mantissa << -shift, 0}
                     : (ulna_multiplier){mantissa, -shift};
}

int64_t ulna_multiply(int64_t value, ulna_multiplier multiplier) {
    const int left = multiplier.exponent > 0 ? multiplier.exponent : 0;
    const int64_t raised =
        ulna_clamp_int(ulna_int_mul(value, (int64_t)1 << left), INT32_MIN, INT32_MAX);
    const int64_t product = ((raised * multiplier.mantissa) + (1 << 30)) >> 31;
    return ulna_shift_rounding(product, left - multiplier.exponent);
}

// Qa times Qb is Q(a + b - 15), with ties upwards.
static int32_t times(int32_t a, int32_t b) {
    return ((a * b) + (1 << 14)) >> 15;
}

// exp(x) for a Q15 in [-1/4, 0): four terms of the series around -1/8.
static int32_t exp_near_zero(int32_t x) {
    const int32_t at_centre = 28918; // exp(-1/8)
    const int32_t third = 10923;
    const int32_t d = x + (1 << 12);
    const int32_t d2 = times(d, d);
    const int32_t d3_and_d4 = times(d2, d) + (int32_t)ulna_shift_rounding(times(d2, d2), 2);
    const int32_t higher = (int32_t)ulna_shift_rounding(times(d3_and_d4, third) + d2, 1);
    return ulna_saturate16(at_centre + times(at_centre, d + higher));
}

// exp(-size) as Q15, for a size above 0: each bit of its whole quarters contributes a factor.
static int32_t exp_of_minus(int32_t size, int fraction_bits) {
    static const int32_t factors[] = {25520, 19875, 12055, 4435, 600, 11}; // exp(-1/4) to exp(-8)
    const int quarter_bits = fraction_bits - 2;
    const int32_t quarters = (size - 1) >> quarter_bits;
    if (quarters >> 6) {
        return 0;
    }
    const int32_t rest = size - (quarters << quarter_bits);
    int32_t result = exp_near_zero(-(rest << (15 - fraction_bits)));
    for (int bit = 0; quarters >> bit; bit++) {
        result = (quarters >> bit) & 1 ? times(result, factors[bit]) : result;
    }
    return result;
}

// 2 / (1 + x) as Q13, for a Q15 in [0, 1]: three Newton steps from 48/17 - 32/17 * (1 + x) / 2.
static int32_t twice_reciprocal(int32_t x) {
    const int32_t half_sum = (x + Q15_ONE + 1) / 2;
    int32_t estimate = 23130 + times(half_sum, -15420);
    for (int i = 0; i < 3; i++) {
        estimate += 4 * times(estimate, Q13_ONE - times(half_sum, estimate));
    }
    return estimate;
}

int16_t ulna_fixed_sigmoid(int16_t q12) {
    if (!q12) {
        return 1 << 14;
    }
    const int16_t upper = ulna_saturate16(2 * twice_reciprocal(exp_of_minus(abs(q12), 12)));
    return (int16_t)(q12 > 0 ? upper : Q15_ONE - upper);
}

int16_t ulna_fixed_tanh(int16_t value, int fraction_bits) {
    if (!value) {
        return 0;
    }
    const int32_t decay = exp_of_minus(abs(value), fraction_bits - 1);
    const int16_t upper = ulna_saturate16(4 * (twice_reciprocal(decay) - Q13_ONE));
    return (int16_t)(value > 0 ? upper : -upper);
}
