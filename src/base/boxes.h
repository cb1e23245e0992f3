// A layer that moves elements, as the strided copies that a backend makes of it.
#ifndef ULNA_BASE_BOXES_H
#define ULNA_BASE_BOXES_H

#include <ulna/layer.h>

#define ULNA_BOX_AXES (2 * ULNA_MAX_RANK)

// Starts and strides count elements.
typedef struct ulna_box_side {
    const ulna_tensor *tensor;
    int64_t start;
    int64_t strides[ULNA_BOX_AXES];
} ulna_box_side;

// Axes are outermost first. With no tensor to copy from, a box is filled with real zeros.
typedef struct ulna_box {
    int32_t rank;
    int64_t lengths[ULNA_BOX_AXES];
    ulna_box_side to, from;
} ulna_box;

typedef struct ulna_box_visitor {
    void (*visit)(void *user, const ulna_box *box);
    void *user;
} ulna_box_visitor;

// Whether the layer is one of those that come as boxes.
bool ulna_has_boxes(const ulna_layer *layer);

// Visits each box that is not empty, of a layer with known shapes and an output that is not empty.
// No two overlap, except that SpaceToBatch starts by filling its whole output if it pads.
void ulna_visit_boxes(const ulna_layer *layer, ulna_box_visitor visitor);

// For any layer whose output is a rearrangement of its first input: refuses it unless each element
// can be copied as whole bytes.
ulna_status ulna_check_movable(const ulna_layer *layer, ulna_error *reason);

// Along one axis, a Pad layer has its input's `kept` elements from `first` on at `before`.
typedef struct ulna_padded_axis {
    int64_t first, kept, before;
} ulna_padded_axis;
ulna_padded_axis ulna_padded_axis_of(const ulna_layer *layer, int32_t axis);

#endif
