// Turning indexes that come from data into checked positions, for the gathers and scatters.
#ifndef ULNA_OPS_INDEXING_POSITIONS_H
#define ULNA_OPS_INDEXING_POSITIONS_H

#include "ops/rules.h"

// Unlike ulna_need_indices(), it takes any integer type that is not quantised.
ulna_status ulna_need_plain_indices(const ulna_op_call *call, const ulna_tensor *indices);

// Appends the dimensions of `from`, from `first` up to but not including `end`.
ulna_status ulna_append_dims(const ulna_op_call *call, ulna_shape *shape, const ulna_shape *from,
                             int32_t first, int32_t end);

// Starts `shape` with the leading axes that `x` and `indices`, of known ranks, must share.
ulna_status ulna_share_batch_dims(const ulna_op_call *call, const ulna_shape *x,
                                  const ulna_shape *indices, int32_t count, ulna_shape *shape);

// Element `at` of `indices`, as an index into an axis of that `length`.
ulna_status ulna_load_index(const ulna_op_call *call, const ulna_tensor *indices, int64_t at,
                            int64_t length, int64_t *index);

// The shape of what the tuples in the last axis of `indices` pick from `x`.
ulna_status ulna_infer_tuples(const ulna_op_call *call, const ulna_shape *x,
                              const ulna_tensor *indices, int32_t batch_dims, ulna_shape *picked);

// Each of `count` tuples picks `run` consecutive elements.
typedef struct ulna_tuples {
    const ulna_shape *x;
    const ulna_tensor *indices;
    int32_t batch_dims;
    int64_t count, per_batch, run;
} ulna_tuples;

ulna_tuples ulna_tuples_of(const ulna_shape *x, const ulna_tensor *indices, int32_t batch_dims);
ulna_status ulna_tuple_position(const ulna_op_call *call, const ulna_tuples *tuples, int64_t tuple,
                                int64_t *position);

// For indexes that each replace one coordinate of their own position.
ulna_status ulna_check_element_indexes(const ulna_op_call *call, const ulna_tensor *x,
                                       const ulna_tensor *indices, int32_t axis);
ulna_status ulna_element_position(const ulna_op_call *call, const ulna_shape *x,
                                  const ulna_tensor *indices, int32_t axis, int64_t at,
                                  int64_t *position);

#endif
