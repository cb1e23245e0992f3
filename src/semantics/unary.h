// The definition of each unary function, from which backends make their look-up tables.
#ifndef ULNA_SEMANTICS_UNARY_H
#define ULNA_SEMANTICS_UNARY_H

#include <ulna/ops/elementwise.h>

// For any function but ULNA_NOT.
double ulna_unary_value(const ulna_unary_desc *desc, double x);

// What `y` stores for a number stored in `x`. Each is quantised with one scale.
int64_t ulna_unary_stored(const ulna_unary_desc *desc, const ulna_tensor *x, const ulna_tensor *y,
                          int64_t stored);

#endif
