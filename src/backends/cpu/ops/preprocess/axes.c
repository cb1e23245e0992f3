// Follows a picture's axes and elements through the layers that rearrange it.
#include "backends/cpu/ops/preprocess/axes.h"

#include "semantics/strided_copy.h"

#include <string.h>
#include <ulna/ops.h>

static bool keeps_axis(const ulna_layer *resize, int32_t axis) {
    return axis == CPU_NO_AXIS ||
           !ulna_resize_axis_of(resize->desc, resize->inputs, &resize->outputs[0]->shape, axis)
                .resized;
}

// The layout follows from a size that must be known, so a plan finds the one that was fused.
bool ulna_cpu_axes_at_resize(const ulna_layer *resize, cpu_picture_axes *axes) {
    const ulna_tensor *y = resize->outputs[0];
    const int32_t first = y->shape.rank - 3;
    if ((first != 0 && first != 1) || ulna_last_dim(y) < 1) {
        return false;
    }
    const int32_t image = first ? 0 : CPU_NO_AXIS;
    *axes = ulna_last_dim(y) <= CPU_MOST_PLANES
                ? (cpu_picture_axes){{image, first, first + 1, first + 2}}
                : (cpu_picture_axes){{image, first + 1, first + 2, first}};
    const bool has_scales =
        ((const ulna_resize_desc *)resize->desc)->aspect == ULNA_ASPECT_STRETCH ||
        ulna_shape_is_known(&resize->inputs[0]->shape);
    return has_scales && keeps_axis(resize, image) && keeps_axis(resize, axes->of[CPU_CHANNEL]);
}

// The axis of the input that each axis of the output is a part of; none for those of size 1. An
// unknown size must come through whole, and only Squeeze and Unsqueeze prove that of several.
static bool find_owners(const ulna_layer *reshape, int32_t owners[ULNA_MAX_RANK]) {
    const ulna_shape *from = &reshape->inputs[0]->shape;
    const ulna_shape *to = &reshape->outputs[0]->shape;
    int32_t owner = -1;
    int64_t rest = 1; // of the owner
    size_t unknowns = 0;
    for (int32_t axis = 0; axis < to->rank; axis++) {
        const int64_t size = to->dims[axis];
        while (size != 1 && rest == 1 && owner + 1 < from->rank) {
            rest = from->dims[++owner];
        }
        if (size != 1 && (size == 0 || rest == 0 || (size < 0) != (rest < 0) || rest % size)) {
            return false;
        }
        owners[axis] = size == 1 ? CPU_NO_AXIS : owner;
        rest /= size;
        unknowns += size < 0;
    }
    while (rest == 1 && owner + 1 < from->rank) {
        rest = from->dims[++owner];
    }
    return rest == 1 && (unknowns <= 1 || reshape->op != ULNA_OP_RESHAPE);
}

bool ulna_cpu_axes_before(const ulna_layer *layer, cpu_picture_axes *axes) {
    int32_t owners[ULNA_MAX_RANK];
    const bool reshapes = cpu_only_reshapes(layer);
    if (reshapes && !find_owners(layer, owners)) {
        return false;
    }
    for (int32_t *axis = axes->of; axis < axes->of + CPU_ROLES; axis++) {
        if (*axis != CPU_NO_AXIS && (reshapes || layer->op == ULNA_OP_TRANSPOSE)) {
            *axis = reshapes ? owners[*axis] : ulna_transpose_source(layer, *axis);
        }
    }
    return true;
}

void ulna_cpu_axes_after(const ulna_layer *layer, cpu_picture_axes *axes) {
    const cpu_picture_axes before = *axes;
    for (int32_t axis = 0; layer->op == ULNA_OP_TRANSPOSE && axis < layer->inputs[0]->shape.rank;
         axis++) {
        for (size_t role = 0; role < CPU_ROLES; role++) {
            axes->of[role] =
                before.of[role] == ulna_transpose_source(layer, axis) ? axis : axes->of[role];
        }
    }
}

int64_t ulna_cpu_offset_of(const ulna_shape *shape, const int64_t at[ULNA_MAX_RANK]) {
    int64_t offset = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        offset = (offset * shape->dims[axis]) + at[axis];
    }
    return offset;
}

// For the layers that treat each axis alone.
static int64_t source_index(const ulna_layer *layer, const float *indexes, int32_t axis,
                            int64_t index) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const int64_t length = shape->dims[axis];
    switch (layer->op) {
    case ULNA_OP_SLICE: {
        const ulna_span span = ulna_slice_span(layer->desc, layer->inputs, axis);
        return span.first + (index * span.step);
    }
    case ULNA_OP_REVERSE:
        return ulna_listed_axes(shape, layer->inputs[1]) >> axis & 1 ? length - 1 - index : index;
    case ULNA_OP_PAD:
        return index - ulna_pad_amount(layer->inputs, axis, 0);
    case ULNA_OP_RESIZE: {
        const ulna_resize_axis along =
            ulna_resize_axis_of(layer->desc, layer->inputs, &layer->outputs[0]->shape, axis);
        return ulna_resize_nearest(layer->desc, &along, index);
    }
    case ULNA_OP_GATHER:
        if (axis == ulna_axis_index(shape, ((const ulna_gather_desc *)layer->desc)->axis)) {
            const float listed = indexes[index]; // out of range only in a damaged file
            return fabsf(listed) <= CPU_MOST_PLANES ? ((int64_t)listed + (4 * length)) % length : 0;
        }
        return index;
    default:
        return index;
    }
}

__attribute__((cold)) const ulna_tensor *
ulna_cpu_trace_back(const ulna_layer *layer, const float *indexes, int64_t at[ULNA_MAX_RANK]) {
    const ulna_tensor *const *input = layer->inputs;
    const ulna_shape *shape = &layer->outputs[0]->shape;
    if (layer->op == ULNA_OP_CONCAT) {
        const int32_t axis = ulna_axis_index(shape, ((const ulna_axis_desc *)layer->desc)->axis);
        for (; at[axis] >= (*input)->shape.dims[axis]; input++) {
            at[axis] -= (*input)->shape.dims[axis];
        }
    } else if (cpu_only_reshapes(layer)) {
        int64_t offset = ulna_cpu_offset_of(shape, at);
        for (int32_t axis = (*input)->shape.rank; axis-- > 0;) {
            at[axis] = offset % (*input)->shape.dims[axis];
            offset /= (*input)->shape.dims[axis];
        }
    } else if (layer->op == ULNA_OP_TRANSPOSE) {
        int64_t after[ULNA_MAX_RANK];
        memcpy(after, at, sizeof after);
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            at[ulna_transpose_source(layer, axis)] = after[axis];
        }
    } else {
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            at[axis] = source_index(layer, indexes, axis, at[axis]);
        }
    }
    return layer->op == ULNA_OP_BINARY && (*input)->is_constant ? input[1] : *input;
}
