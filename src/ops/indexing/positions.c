#include "ops/indexing/positions.h"

#include "ops/elements.h"
#include "semantics/indexes.h"

ulna_status ulna_need_plain_indices(const ulna_op_call *call, const ulna_tensor *indices) {
    if (ulna_type_is_integer(indices->type) && !ulna_is_quantized(indices)) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "the indexes must be plain integers, not %s%s",
                        ulna_is_quantized(indices) ? "quantised " : "",
                        ulna_type_name(indices->type));
}

ulna_status ulna_append_dims(const ulna_op_call *call, ulna_shape *shape, const ulna_shape *from,
                             int32_t first, int32_t end) {
    for (int32_t axis = first; axis < end; axis++) {
        if (shape->rank == ULNA_MAX_RANK) {
            return ULNA_CANNOT(call, "the result's rank is above the limit of %d", ULNA_MAX_RANK);
        }
        shape->dims[shape->rank++] = from->dims[axis];
    }
    return ULNA_OK;
}

ulna_status ulna_share_batch_dims(const ulna_op_call *call, const ulna_shape *x,
                                  const ulna_shape *indices, int32_t count, ulna_shape *shape) {
    ulna_shape other = *indices;
    *shape = *x;
    shape->rank = count;
    other.rank = count;
    if (count < 0 || count > x->rank || count > indices->rank ||
        !ulna_shapes_agree(shape, &other)) {
        return ULNA_INVALID(call, "shape %s and indexes of shape %s do not share %d leading axes",
                            ulna_shape_text(x).text, ulna_shape_text(indices).text, count);
    }
    ulna_shape_refine(shape, &other);
    return ULNA_OK;
}

ulna_status ulna_load_index(const ulna_op_call *call, const ulna_tensor *indices, int64_t at,
                            int64_t length, int64_t *index) {
    return ulna_resolve_index(indices->type, ulna_load_integer(indices, (size_t)at), length, index,
                              call->error);
}

ulna_status ulna_infer_tuples(const ulna_op_call *call, const ulna_shape *x,
                              const ulna_tensor *indices, int32_t batch_dims, ulna_shape *picked) {
    *picked = ulna_unknown_shape(ULNA_UNKNOWN);
    ULNA_TRY(ulna_need_plain_indices(call, indices));
    ULNA_TRY(ulna_need_rank(call, indices, "the indexes", 1, ULNA_MAX_RANK));
    const int64_t depth = ulna_dim(indices, -1);
    if (x->rank < 0 || depth < 0) {
        return ULNA_OK;
    }
    if (batch_dims >= indices->shape.rank || batch_dims + depth > x->rank) {
        return ULNA_INVALID(call, "indexes of shape %s with %d batch axes do not fit shape %s",
                            ulna_shape_text(&indices->shape).text, batch_dims,
                            ulna_shape_text(x).text);
    }
    ULNA_TRY(ulna_share_batch_dims(call, x, &indices->shape, batch_dims, picked));
    ULNA_TRY(ulna_append_dims(call, picked, &indices->shape, batch_dims, indices->shape.rank - 1));
    return ulna_append_dims(call, picked, x, batch_dims + (int32_t)depth, x->rank);
}

ulna_tuples ulna_tuples_of(const ulna_shape *x, const ulna_tensor *indices, int32_t batch_dims) {
    const int32_t last = indices->shape.rank - 1;
    return (ulna_tuples){
        .x = x,
        .indices = indices,
        .batch_dims = batch_dims,
        .count = ulna_dims_product(&indices->shape, 0, last),
        .per_batch = ulna_dims_product(&indices->shape, batch_dims, last),
        .run = ulna_dims_product(x, batch_dims + (int32_t)indices->shape.dims[last], x->rank),
    };
}

ulna_status ulna_tuple_position(const ulna_op_call *call, const ulna_tuples *tuples, int64_t tuple,
                                int64_t *position) {
    const int64_t depth = ulna_dim(tuples->indices, -1);
    int64_t slice = tuple / tuples->per_batch;
    for (int64_t i = 0; i < depth; i++) {
        const int64_t length = tuples->x->dims[tuples->batch_dims + i];
        int64_t index = 0;
        ULNA_TRY(ulna_load_index(call, tuples->indices, (tuple * depth) + i, length, &index));
        slice = (slice * length) + index;
    }
    *position = slice * tuples->run;
    return ULNA_OK;
}

ulna_status ulna_check_element_indexes(const ulna_op_call *call, const ulna_tensor *x,
                                       const ulna_tensor *indices, int32_t axis) {
    const int32_t rank = x->shape.rank;
    ULNA_TRY(ulna_need_plain_indices(call, indices));
    if (rank < 0) {
        return ULNA_OK;
    }
    ULNA_TRY(ulna_resolve_axis(call, axis, rank, &axis));
    ULNA_TRY(ulna_need_rank(call, indices, "the indexes", rank, rank));
    for (int32_t other = 0; other < rank; other++) {
        const int64_t length = x->shape.dims[other];
        if (other != axis && length >= 0 && ulna_dim(indices, other) > length) {
            return ULNA_INVALID(call, "indexes of shape %s do not fit shape %s",
                                ulna_shape_text(&indices->shape).text,
                                ulna_shape_text(&x->shape).text);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_element_position(const ulna_op_call *call, const ulna_shape *x,
                                  const ulna_tensor *indices, int32_t axis, int64_t at,
                                  int64_t *position) {
    int64_t rest = at;
    int64_t stride = 1;
    *position = 0;
    for (int32_t i = x->rank - 1; i >= 0; i--) {
        int64_t index = rest % indices->shape.dims[i];
        if (i == axis || i == axis + x->rank) {
            ULNA_TRY(ulna_load_index(call, indices, at, x->dims[i], &index));
        }
        *position += index * stride;
        stride *= x->dims[i];
        rest /= indices->shape.dims[i];
    }
    return ULNA_OK;
}
