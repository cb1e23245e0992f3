// What the reducing layers share: the reductions, and the order of elements.
#ifndef ULNA_OPS_REDUCING_REDUCTION_H
#define ULNA_OPS_REDUCING_REDUCTION_H

#include "graph/op.h"

#include <ulna/ops/reducing.h>

// The result over no elements, and with one more. A mean is a sum until its end. Integers are as
// ulna_load_integer() gives them.
double ulna_real_identity(ulna_reduction function);
double ulna_reduce_real(ulna_reduction function, double total, double value);
int64_t ulna_integer_identity(ulna_reduction function, ulna_type type);
int64_t ulna_reduce_integer(ulna_reduction function, ulna_type type, int64_t total, int64_t value);

// A number that is ordered as the element's value is. NaN gives UINT64_MAX.
uint64_t ulna_order_key(const ulna_tensor *tensor, size_t index);

// Gives `output` the type of indices into an axis of that length, which may be unknown.
ulna_status ulna_set_index_type(const ulna_op_call *call, ulna_tensor *output, ulna_type type,
                                int64_t length);

// `shape` after reducing the axes in `mask`.
ulna_shape ulna_reduced_shape(const ulna_shape *shape, uint64_t mask, bool keep_dims);

#endif
