#include "ops/rules.h"

#include "semantics/axes.h"

int64_t ulna_dims_product(const ulna_shape *shape, int32_t first, int32_t end) {
    int64_t product = 1;
    for (int32_t axis = first; axis < end; axis++) {
        if (shape->dims[axis] < 0) {
            return ULNA_UNKNOWN;
        }
        product *= shape->dims[axis];
    }
    return shape->rank < 0 ? ULNA_UNKNOWN : product;
}

ulna_status ulna_need_rank(const ulna_op_call *call, const ulna_tensor *tensor, const char *what,
                           int32_t min, int32_t max) {
    if (!tensor || tensor->shape.rank < 0 ||
        (tensor->shape.rank >= min && tensor->shape.rank <= max)) {
        return ULNA_OK;
    }
    const ulna_shape_label found = ulna_shape_text(&tensor->shape);
    if (min == max) {
        return ULNA_INVALID(call, "%s must have rank %d, not shape %s", what, min, found.text);
    }
    return ULNA_INVALID(call, "%s must have a rank from %d to %d, not shape %s", what, min, max,
                        found.text);
}

ulna_status ulna_need_shape(const ulna_op_call *call, const ulna_tensor *tensor, const char *what,
                            const ulna_shape *wanted) {
    if (!tensor || ulna_shapes_agree(&tensor->shape, wanted)) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "%s must have shape %s, not %s", what, ulna_shape_text(wanted).text,
                        ulna_shape_text(&tensor->shape).text);
}

ulna_status ulna_need_real(const ulna_op_call *call, const ulna_tensor *tensor, const char *what) {
    if (!tensor || ulna_is_real(tensor)) {
        return ULNA_OK;
    }
    return ULNA_CANNOT(call, "%s must be float or quantised, not plain %s", what,
                       ulna_type_name(tensor->type));
}

ulna_status ulna_need_not_complex(const ulna_op_call *call, const ulna_tensor *tensor,
                                  const char *what) {
    if (!tensor || tensor->type != ULNA_COMPLEX64) {
        return ULNA_OK;
    }
    return ULNA_CANNOT(call, "%s cannot be complex", what);
}

ulna_status ulna_need_indices(const ulna_op_call *call, const ulna_tensor *tensor,
                              const char *what) {
    if (!tensor || tensor->type == ULNA_INT32 || tensor->type == ULNA_INT64) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "%s must be int32 or int64, not %s", what,
                        ulna_type_name(tensor->type));
}

ulna_status ulna_need_single(const ulna_op_call *call, const ulna_tensor *tensor,
                             const char *what) {
    if (!tensor || ulna_dims_agree(ulna_shape_count(&tensor->shape), 1)) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "%s must be a single element, not shape %s", what,
                        ulna_shape_text(&tensor->shape).text);
}

ulna_status ulna_need_one_integer(const ulna_op_call *call, const ulna_tensor *tensor,
                                  const char *what) {
    ULNA_TRY(ulna_need_single(call, tensor, what));
    return ulna_need_indices(call, tensor, what);
}

ulna_status ulna_resolve_axis(const ulna_op_call *call, int64_t axis, int32_t rank,
                              int32_t *resolved) {
    if (axis < -rank || axis >= rank) {
        return ULNA_INVALID(call, "axis %lld is outside rank %d", (long long)axis, rank);
    }
    *resolved = (int32_t)(axis < 0 ? axis + rank : axis);
    return ULNA_OK;
}

ulna_shape ulna_shape_collapsed(const ulna_shape *shape, uint64_t mask) {
    ulna_shape collapsed = *shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (ulna_has_bit(mask, (size_t)axis)) {
            collapsed.dims[axis] = 1;
        }
    }
    return collapsed;
}

ulna_status ulna_need_broadcast_to(const ulna_op_call *call, const ulna_tensor *tensor,
                                   const char *what, const ulna_shape *shape) {
    if (!tensor || shape->rank < 0) {
        return ULNA_OK;
    }
    bool fits = tensor->shape.rank <= shape->rank;
    for (int32_t back = 1; fits && back <= tensor->shape.rank; back++) {
        const int64_t dim = ulna_dim(tensor, -back);
        fits = dim == 1 || ulna_dims_agree(dim, shape->dims[shape->rank - back]);
    }
    if (fits) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "%s has shape %s, which does not broadcast to %s", what,
                        ulna_shape_text(&tensor->shape).text, ulna_shape_text(shape).text);
}

ulna_status ulna_broadcast(const ulna_op_call *call, ulna_shape *shape, const ulna_shape *other) {
    if (shape->rank < 0 || other->rank < 0) {
        *shape = ulna_unknown_shape(ULNA_UNKNOWN);
        return ULNA_OK;
    }
    ulna_shape result = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
    for (int32_t back = 1; back <= result.rank; back++) {
        const int64_t a = ulna_dim_from_end(shape, back);
        const int64_t b = ulna_dim_from_end(other, back);
        if (a != 1 && b != 1 && !ulna_dims_agree(a, b)) {
            return ULNA_INVALID(call, "shapes %s and %s do not broadcast",
                                ulna_shape_text(shape).text, ulna_shape_text(other).text);
        }
        result.dims[result.rank - back] = ulna_broadcast_dim(a, b);
    }
    *shape = result;
    return ULNA_OK;
}
