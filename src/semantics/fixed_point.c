#include "semantics/fixed_point.h"

#include <math.h>

ulna_multiplier ulna_multiplier_of(double factor) {
    int exponent = 0;
    int64_t mantissa = llround(frexp(factor, &exponent) * 0x1p31);
    if (mantissa > INT32_MAX) {
        mantissa /= 2;
        exponent++;
    }
    return (ulna_multiplier){(int32_t)mantissa, (int32_t)ulna_clamp_int(exponent, -62, 31)};
}

// Five Newton steps on the value scaled to [1/4, 1). The mantissa keeps three spare bits, which
// decides where a product with it is rounded.
ulna_multiplier ulna_inverse_sqrt(int64_t value) {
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
    const int32_t mantissa = (int32_t)llround(root * M_SQRT1_2 * 0x1p28);
    return shift < 0 ? (ulna_multiplier){mantissa << -shift, 0}
                     : (ulna_multiplier){mantissa, -shift};
}
