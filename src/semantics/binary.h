// The value of each binary function for one pair of numbers.
#ifndef ULNA_SEMANTICS_BINARY_H
#define ULNA_SEMANTICS_BINARY_H

#include <ulna/ops/elementwise.h>

double ulna_binary_real(ulna_binary_function function, double a, double b);

// For numbers of `type`, as ulna_load_integer() gives them. False means a division by zero.
bool ulna_binary_integer(ulna_binary_function function, ulna_type type, int64_t a, int64_t b,
                         int64_t *result);

#endif
