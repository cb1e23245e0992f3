// A layer that moves elements, as a list of strided copies.
#ifndef ULNA_SEMANTICS_STRIDED_COPY_H
#define ULNA_SEMANTICS_STRIDED_COPY_H

#include <ulna/ops/moving.h>

#define ULNA_COPY_AXES (2 * ULNA_MAX_RANK)

// Starts and strides count elements.
typedef struct ulna_strided_view {
    const ulna_tensor *tensor;
    int64_t start;
    int64_t strides[ULNA_COPY_AXES];
} ulna_strided_view;

// Axes are outermost first. With no tensor to copy from, it writes real zeros.
typedef struct ulna_strided_copy {
    int32_t rank;
    int64_t lengths[ULNA_COPY_AXES];
    ulna_strided_view to, from;
} ulna_strided_copy;

// A region of that shape, at the start of two tensors of its rank.
ulna_strided_copy ulna_copy_of(const ulna_shape *shape, const ulna_tensor *to,
                               const ulna_tensor *from);

// Narrows the source to a span of one axis.
static inline void ulna_take_span(ulna_strided_copy *copy, int32_t axis, ulna_span span) {
    copy->from.start += span.first * copy->from.strides[axis];
    copy->from.strides[axis] *= span.step;
}

typedef struct ulna_copy_visitor {
    void (*visit)(void *user, const ulna_strided_copy *copy);
    void *user;
} ulna_copy_visitor;

// Whether the layer can be described in this way.
bool ulna_is_strided_copy(const ulna_layer *layer);

// Visits each copy that is not empty, of a layer with known shapes and an output that is not empty.
// No two overlap, except that SpaceToBatch starts by filling its whole output if it pads.
void ulna_visit_copies(const ulna_layer *layer, ulna_copy_visitor visitor);

// For any layer whose output is a rearrangement of its first input: refuses it unless each element
// can be copied as whole bytes.
ulna_status ulna_check_movable(const ulna_layer *layer, ulna_error *reason);

// Along one axis, a Pad layer has its input's `kept` elements from `first` on at `before`.
typedef struct ulna_padded_axis {
    int64_t first, kept, before;
} ulna_padded_axis;
ulna_padded_axis ulna_padded_axis_of(const ulna_tensor *const *inputs, int32_t axis);

// The input's axis that becomes that of a Transpose layer's output.
int32_t ulna_transpose_source(const ulna_layer *layer, int32_t axis);

// A SpaceToDepth or DepthToSpace layer, between any views that have its tensors' four axes.
ulna_strided_copy ulna_copy_depth_blocks(const ulna_layer *layer, const ulna_strided_view *to,
                                         const ulna_strided_view *from);

// Where an UpdateSlice layer puts the first element of its update.
int64_t ulna_update_start(const ulna_tensor *const *inputs);

// What a Triangle layer keeps of a row, counted through all its matrices.
ulna_span ulna_triangle_row(const ulna_triangle_desc *desc, const ulna_tensor *const *inputs,
                            int64_t row);

#endif
