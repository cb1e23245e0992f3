// What becomes of an encoding when a layer only moves elements. A shape rule cannot make a new
// list of scales, so the outputs share input 0's, or the layer is refused.
#ifndef ULNA_OPS_SCALES_H
#define ULNA_OPS_SCALES_H

#include "ops/rules.h"

#define ULNA_ALL_AXES UINT32_MAX

// For a layer that keeps the rank, and cuts, extends or reorders the axes in `changed`.
ulna_status ulna_keep_scales(const ulna_op_call *call, uint32_t changed);

// For a layer that takes input 0's quantised axis, whole, to another position.
ulna_status ulna_move_scales(const ulna_op_call *call, int32_t axis);

// For a layer that keeps the elements in their order, once its output has its shape.
ulna_status ulna_reshape_scales(const ulna_op_call *call);

ulna_status ulna_need_same_encoding(const ulna_op_call *call, const ulna_tensor *a,
                                    const ulna_tensor *b, const char *what);

#endif
