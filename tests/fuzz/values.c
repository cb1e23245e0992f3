#include "fuzz/values.h"

#include "base/memory.h"
#include "fuzz/target.h"
#include "ops/elements.h"
#include "support/fixture.h"

#include <float.h>
#include <math.h>
#include <string.h>

int64_t odd_integer(uint64_t *seed) {
    static const int bits[] = {4, 7, 8, 15, 16, 24, 30, 31, 31, 32, 47, 62, 63, 63};
    if (random_below(seed, 3)) {
        return (int64_t)random_below(seed, 12) - 3;
    }
    const uint64_t power = (uint64_t)1 << bits[random_below(seed, ULNA_COUNT_OF(bits))];
    const uint64_t near = power + random_below(seed, 3) - 1;
    return (int64_t)(random_below(seed, 3) ? near : 0 - near);
}

float odd_float(uint64_t *seed) {
    static const float values[] = {0,     1,     0.5F,   2,       3.5F,     1e-3F, 300,
                                   1e-9F, 1e10F, 1e-40F, FLT_MAX, INFINITY, NAN};
    const float value = values[random_below(seed, ULNA_COUNT_OF(values))];
    return random_below(seed, 3) ? value : -value;
}

void fill_values(const ulna_tensor *tensor, value_style style, uint64_t *seed) {
    if (ulna_is_quantized(tensor) || tensor->type == ULNA_COMPLEX64 ||
        ulna_type_bits(tensor->type) < 8) {
        for (size_t i = 0, size = ulna_tensor_bytes(tensor); i < size; i++) {
            ((uint8_t *)tensor->data)[i] = (uint8_t)random_below(seed, 256);
        }
        return;
    }
    const bool is_float = ulna_type_is_float(tensor->type);
    for (size_t i = 0, count = ulna_tensor_count(tensor); i < count; i++) {
        if (is_float) {
            const float tame = ((float)random_below(seed, 17) / 4) - 2;
            ulna_store_real(tensor, i, style == TAME_VALUES ? tame : odd_float(seed));
        } else {
            ulna_store_integer(tensor, i,
                               style == TAME_VALUES ? random_below(seed, 2) : odd_integer(seed));
        }
    }
}

// A share of the largest expected value, or of 1.
static double tolerance_for(const ulna_tensor *expected) {
    double largest = 1;
    for (size_t i = 0; i < ulna_tensor_count(expected); i++) {
        const double size = fabs(ulna_load_real(expected, i));
        largest = isfinite(size) ? fmax(largest, size) : largest;
    }
    return largest * (ulna_type_bits(expected->type) == 16 ? 2e-2 : 1e-4);
}

void compare_values(const ulna_tensor *found, const ulna_tensor *expected) {
    if (!ulna_same_encoding(found, expected) ||
        !ulna_shape_equal(&found->shape, &expected->shape)) {
        report_finding("'%s' is %s%s, but ref gives %s%s", found->name, ulna_type_name(found->type),
                       ulna_shape_text(&found->shape).text, ulna_type_name(expected->type),
                       ulna_shape_text(&expected->shape).text);
    }
    const bool is_float = ulna_type_is_float(found->type);
    const double tolerance = is_float ? tolerance_for(expected) : 0;
    for (size_t i = 0; found->data && i < ulna_tensor_count(found); i++) {
        const double a = is_float ? ulna_load_real(found, i) : (double)ulna_load_integer(found, i);
        const double b =
            is_float ? ulna_load_real(expected, i) : (double)ulna_load_integer(expected, i);
        if (a != b && !(isnan(a) && isnan(b)) && !(fabs(a - b) <= tolerance)) {
            report_finding("element %zu of '%s' is %.9g, but ref gives %.9g", i, found->name, a, b);
        }
    }
}
