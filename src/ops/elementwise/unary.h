// For descriptors that hold a unary function. Its value is in base/unary.h.
#ifndef ULNA_OPS_ELEMENTWISE_UNARY_H
#define ULNA_OPS_ELEMENTWISE_UNARY_H

#include <ulna/ops/elementwise.h>

extern const char *const ulna_unary_names[ULNA_GELU_TANH + 1];

#endif
