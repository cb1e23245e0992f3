#include "data/difference.h"

#include <math.h>

static bool has_wide_integers(const array *values) {
    return (values->type == ULNA_INT64 || values->type == ULNA_UINT64) &&
           ulna_scale_at(&values->quantization, 0) == 0;
}

// Doubles would take neighbouring integers above 2^53 for equal.
static double integer_distance(const array *found, const array *expected, size_t index) {
    const uint64_t to_unsigned_order = found->type == ULNA_INT64 ? (uint64_t)1 << 63 : 0;
    const uint64_t a = ((const uint64_t *)found->data)[index] ^ to_unsigned_order;
    const uint64_t b = ((const uint64_t *)expected->data)[index] ^ to_unsigned_order;
    return (double)(a > b ? a - b : b - a);
}

static double real_distance(double a, double b) {
    return a == b || (isnan(a) && isnan(b)) ? 0 : fmin(fabs(a - b), INFINITY);
}

difference difference_between(const array *found, const array *expected) {
    const bool are_wide = found->type == expected->type && has_wide_integers(found);
    difference total = {0};
    for (size_t i = 0, count = array_numbers(expected); i < count; i++) {
        const double wanted = array_real(expected, i);
        const double distance = are_wide ? integer_distance(found, expected, i)
                                         : real_distance(array_real(found, i), wanted);
        total.squared_error += distance * distance;
        total.squared_size += isfinite(wanted) ? wanted * wanted : 0;
        total.largest = fmax(total.largest, distance);
    }
    return total;
}

double default_tolerance(ulna_type type, ulna_precision precision) {
    if (ulna_type_is_integer(type) || type == ULNA_BOOL) {
        return 0;
    }
    return precision != ULNA_PRECISION_FP32 || ulna_type_bits(type) == 16 ? 2e-2 : 1e-4;
}
