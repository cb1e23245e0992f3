// The axis that SPLIT, ARG_MAX and their like take as an input, and their layers as a constant.
//
// Where it is computed, the tensor is viewed as [before, length, after] and the layer works on
// axis 1. Its results are then given the other axes back.
#ifndef ULNA_FORMATS_TFLITE_AXIS_H
#define ULNA_FORMATS_TFLITE_AXIS_H

#include "formats/tflite/mapping.h"

typedef struct ulna_tflite_axis_view {
    const ulna_tensor *x; // what the layer takes
    int32_t axis;
    // Only for a computed axis: the lists of the sizes on each side of it, and the tensor's rank.
    const ulna_tensor *before, *after;
    int32_t rank;
} ulna_tflite_axis_view;

ulna_tflite_axis_view ulna_tflite_view_on_axis(ulna_tflite_op *op, const ulna_tensor *x,
                                               const ulna_tensor *axis);

// Undoes the view for a result of the layer, which has kept the axis or dropped it.
const ulna_tensor *ulna_tflite_leave_view(ulna_tflite_op *op, const ulna_tflite_axis_view *view,
                                          const ulna_tensor *y);

#endif
