// The integer arithmetic that TFLite and NNAPI define for a quantised LSTM. Its state has 16 bits
// and feeds back on itself, so only the same roundings keep a result within a step of theirs.
// "Qn" is a 16-bit number with n bits after its point.
#ifndef ULNA_OPS_RECURRENT_FIXED_POINT_H
#define ULNA_OPS_RECURRENT_FIXED_POINT_H

#include "base/sizes.h"

static inline int16_t ulna_saturate16(int64_t value) {
    return (int16_t)ulna_clamp_int(value, INT16_MIN, INT16_MAX);
}

// value / 2^bits, with ties away from zero.
static inline int64_t ulna_shift_rounding(int64_t value, int bits) {
    const int64_t half = ((int64_t)1 << bits) >> 1;
    return (value + half - (bits && value < 0)) >> bits;
}

// A factor of mantissa * 2^(exponent - 31).
typedef struct ulna_multiplier {
    int64_t mantissa;
    int exponent;
} ulna_multiplier;

// `factor` is finite and not negative.
ulna_multiplier ulna_multiplier_of(double factor);

// 1 / sqrt(value), or 1 for a value below that.
ulna_multiplier ulna_inverse_root(int64_t value);

// Rounds twice: after the mantissa, and after a negative exponent. Stops at the range of int32.
int64_t ulna_multiply(int64_t value, ulna_multiplier multiplier);

// Both give Q15. `fraction_bits` is from 9 to 15.
int16_t ulna_fixed_sigmoid(int16_t q12);
int16_t ulna_fixed_tanh(int16_t value, int fraction_bits);

#endif
