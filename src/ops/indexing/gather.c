// Gather, GatherNd and GatherElements.
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/indexing/positions.h"
#include "ops/scales.h"

#include <ulna/ops/indexing.h>

enum { X, INDICES };

// The descriptor with no negative value, for known ranks.
static ulna_status resolve(const ulna_op_call *call, ulna_gather_desc *resolved) {
    const ulna_gather_desc *desc = call->desc;
    ULNA_TRY(ulna_resolve_axis(call, desc->axis, call->inputs[X]->shape.rank, &resolved->axis));
    resolved->batch_dims =
        desc->batch_dims + (desc->batch_dims < 0 ? call->inputs[INDICES]->shape.rank : 0);
    if (resolved->batch_dims > resolved->axis) {
        return ULNA_INVALID(call, "axis %d is among the %d batch axes", resolved->axis,
                            resolved->batch_dims);
    }
    return ULNA_OK;
}

static ulna_status infer_gather(const ulna_op_call *call) {
    const ulna_shape *x = &call->inputs[X]->shape;
    const ulna_shape *indices = &call->inputs[INDICES]->shape;
    const ulna_quantization *scales = &call->inputs[X]->quantization;
    ulna_tensor *y = call->outputs[0];
    ULNA_TRY(ulna_need_plain_indices(call, call->inputs[INDICES]));
    ulna_gather_desc desc = *(const ulna_gather_desc *)call->desc;
    const bool picks_scales = scales->axis == desc.axis || scales->axis - x->rank == desc.axis;
    if (scales->count && (scales->block_size || picks_scales)) {
        ulna_set_type(y, ULNA_FLOAT32);
    }
    if (x->rank < 0 || indices->rank < 0) {
        return ulna_is_quantized(y) ? ulna_keep_scales(call, ULNA_ALL_AXES) : ULNA_OK;
    }
    ULNA_TRY(resolve(call, &desc));
    ULNA_TRY(ulna_share_batch_dims(call, x, indices, desc.batch_dims, &y->shape));
    ULNA_TRY(ulna_append_dims(call, &y->shape, x, desc.batch_dims, desc.axis));
    ULNA_TRY(ulna_append_dims(call, &y->shape, indices, desc.batch_dims, indices->rank));
    ULNA_TRY(ulna_append_dims(call, &y->shape, x, desc.axis + 1, x->rank));
    const int32_t shift = scales->axis > desc.axis ? y->shape.rank - x->rank : 0;
    return ulna_is_quantized(y) ? ulna_move_scales(call, scales->axis + shift) : ULNA_OK;
}

static ulna_status run_gather(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *indices = call->inputs[INDICES];
    const ulna_tensor *y = call->outputs[0];
    ulna_gather_desc desc;
    ULNA_TRY(resolve(call, &desc));
    const int64_t outer = ulna_dims_product(&x->shape, 0, desc.axis);
    const int64_t per_batch = ulna_dims_product(&x->shape, desc.batch_dims, desc.axis);
    const int64_t count = ulna_dims_product(&indices->shape, desc.batch_dims, indices->shape.rank);
    const int64_t length = x->shape.dims[desc.axis];
    const int64_t inner = ulna_stride(&x->shape, desc.axis);
    for (int64_t slab = 0, to = 0; slab < outer; slab++) {
        const int64_t first = slab / per_batch * count;
        for (int64_t i = 0; i < count; i++, to += inner) {
            int64_t index = 0;
            ULNA_TRY(ulna_load_index(call, indices, first + i, length, &index));
            const int64_t from = ((slab * length) + index) * inner;
            if (y->type == x->type) {
                ulna_copy_run(y, to, x, from, inner);
                continue;
            }
            for (int64_t j = 0; j < inner; j++) {
                ((float *)y->data)[to + j] = (float)ulna_load_real(x, (size_t)(from + j));
            }
        }
    }
    return ULNA_OK;
}

static ulna_status infer_nd(const ulna_op_call *call) {
    const ulna_gather_nd_desc *desc = call->desc;
    ULNA_TRY(ulna_infer_tuples(call, &call->inputs[X]->shape, call->inputs[INDICES],
                               desc->batch_dims, &call->outputs[0]->shape));
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static ulna_status run_nd(const ulna_op_call *call) {
    const ulna_gather_nd_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tuples tuples = ulna_tuples_of(&x->shape, call->inputs[INDICES], desc->batch_dims);
    for (int64_t i = 0; i < tuples.count; i++) {
        int64_t position = 0;
        ULNA_TRY(ulna_tuple_position(call, &tuples, i, &position));
        ulna_copy_run(call->outputs[0], i * tuples.run, x, position, tuples.run);
    }
    return ULNA_OK;
}

static ulna_status infer_elements(const ulna_op_call *call) {
    const ulna_gather_elements_desc *desc = call->desc;
    ULNA_TRY(ulna_check_element_indexes(call, call->inputs[X], call->inputs[INDICES], desc->axis));
    call->outputs[0]->shape = call->inputs[INDICES]->shape;
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static ulna_status run_elements(const ulna_op_call *call) {
    const ulna_gather_elements_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *indices = call->inputs[INDICES];
    const int64_t count = ulna_shape_count(&indices->shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = 0;
        ULNA_TRY(ulna_element_position(call, &x->shape, indices, desc->axis, i, &position));
        ulna_copy_run(call->outputs[0], i, x, position, 1);
    }
    return ULNA_OK;
}

static const ulna_field gather_fields[] = {
    {ULNA_FIELD(ulna_gather_desc, axis, INT32)},
    {ULNA_FIELD(ulna_gather_desc, batch_dims, INT32)},
    {0},
};

const ulna_op_def ulna_op_gather_def = {
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA,
    .desc_size = sizeof(ulna_gather_desc),
    .fields = gather_fields,
    .min_inputs = 2,
    .axes_field = "axis",
    .infer = infer_gather,
    .run = run_gather,
};

static const ulna_field nd_fields[] = {{ULNA_FIELD(ulna_gather_nd_desc, batch_dims, INT32)}, {0}};

const ulna_op_def ulna_op_gather_nd_def = {
    .flags = ULNA_PURE | ULNA_MOVES_DATA,
    .desc_size = sizeof(ulna_gather_nd_desc),
    .fields = nd_fields,
    .min_inputs = 2,
    .infer = infer_nd,
    .run = run_nd,
};

static const ulna_field elements_fields[] = {{ULNA_FIELD(ulna_gather_elements_desc, axis, INT32)},
                                             {0}};

const ulna_op_def ulna_op_gather_elements_def = {
    .flags = ULNA_PURE | ULNA_MOVES_DATA,
    .desc_size = sizeof(ulna_gather_elements_desc),
    .fields = elements_fields,
    .min_inputs = 2,
    .infer = infer_elements,
    .run = run_elements,
};
