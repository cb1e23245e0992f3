// Numbers to feed to a network, and the comparison of what comes out.
#ifndef ULNA_TESTS_FUZZ_VALUES_H
#define ULNA_TESTS_FUZZ_VALUES_H

#include <ulna/tensor.h>

typedef enum value_style {
    TAME_VALUES, // quarters from -2 to 2, small plain integers, and any quantised ones
    WILD_VALUES, // among them the ends of the type's range, infinities and NaN
} value_style;

void fill_values(const ulna_tensor *tensor, value_style style, uint64_t *seed);

// Mostly small, and else on or beside a power of two where arithmetic tends to go wrong.
int64_t odd_integer(uint64_t *seed);
float odd_float(uint64_t *seed);

// Reports a finding unless integers are equal and floats near.
void compare_values(const ulna_tensor *found, const ulna_tensor *expected);

#endif
