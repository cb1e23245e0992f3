#include "ops/parameters.h"

ulna_status ulna_read_integers(const ulna_op_call *call, const ulna_tensor *tensor,
                               const char *what, int32_t most, ulna_integers *list) {
    *list = (ulna_integers){.known = ulna_has_values(tensor)};
    ULNA_TRY(ulna_need_indices(call, tensor, what));
    ULNA_TRY(ulna_need_rank(call, tensor, what, 0, 1));
    const int64_t count = tensor ? ulna_shape_count(&tensor->shape) : 0;
    if (count > most) {
        return ULNA_CANNOT(call, "%s may have at most %d entries, not %lld", what, most,
                           (long long)count);
    }
    list->count = (int32_t)count;
    for (int32_t i = 0; list->known && i < list->count; i++) {
        list->values[i] = ulna_parameter_at(tensor, (size_t)i);
    }
    return ULNA_OK;
}

ulna_status ulna_need_entries(const ulna_op_call *call, const char *what, int64_t found,
                              int64_t wanted) {
    if (ulna_dims_agree(found, wanted)) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "%s must have %lld entries, not %lld", what, (long long)wanted,
                        (long long)found);
}

ulna_status ulna_read_shape(const ulna_op_call *call, const ulna_tensor *tensor,
                            ulna_shape *shape) {
    ulna_integers dims;
    ULNA_TRY(ulna_read_integers(call, tensor, "the shape", ULNA_MAX_RANK, &dims));
    *shape = ulna_unknown_shape(dims.count);
    for (int32_t axis = 0; dims.known && axis < dims.count; axis++) {
        if (dims.values[axis] < 0) {
            return ULNA_INVALID(call, "entry %d of the shape is negative: %lld", axis,
                                (long long)dims.values[axis]);
        }
        shape->dims[axis] = dims.values[axis];
    }
    return ULNA_OK;
}

ulna_status ulna_resolve_axes(const ulna_op_call *call, ulna_integers *axes, int32_t rank,
                              uint32_t *mask) {
    *mask = 0;
    for (int32_t i = 0; i < axes->count; i++) {
        int32_t axis = 0;
        ULNA_TRY(ulna_resolve_axis(call, axes->values[i], rank, &axis));
        if (*mask & (1U << axis)) {
            return ULNA_INVALID(call, "axis %d is listed twice", axis);
        }
        *mask |= 1U << axis;
        axes->values[i] = axis;
    }
    return ULNA_OK;
}

ulna_status ulna_resolve_axis_mask(const ulna_op_call *call, const ulna_axes *axes, int32_t rank,
                                   uint32_t *mask) {
    ulna_integers list = {.count = axes->count, .known = true};
    for (int32_t i = 0; i < axes->count; i++) {
        list.values[i] = axes->values[i];
    }
    return ulna_resolve_axes(call, &list, rank, mask);
}

ulna_integers ulna_first_axes(int32_t count) {
    ulna_integers axes = {.count = count, .known = count >= 0};
    for (int32_t i = 0; i < count; i++) {
        axes.values[i] = i;
    }
    return axes;
}
