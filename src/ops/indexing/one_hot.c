// OneHot: a new axis that is `on` at each index, and `off` elsewhere.
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/indexing/positions.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <ulna/ops/indexing.h>

enum { INDICES, DEPTH, ON, OFF };

static ulna_status infer(const ulna_op_call *call) {
    const ulna_one_hot_desc *desc = call->desc;
    const ulna_shape *indices = &call->inputs[INDICES]->shape;
    const ulna_tensor *on = call->inputs[ON];
    ulna_tensor *y = call->outputs[0];
    ULNA_TRY(ulna_need_plain_indices(call, call->inputs[INDICES]));
    for (size_t i = DEPTH; i <= OFF; i++) {
        ULNA_TRY(ulna_need_single(call, call->inputs[i], "each of the depth, on and off"));
    }
    ULNA_TRY(ulna_need_same_encoding(call, on, call->inputs[OFF], "the on and off values"));
    if (on->quantization.count) {
        return ULNA_CANNOT(call, "the on and off values must be quantised per tensor");
    }
    y->type = on->type;
    y->quantization = on->quantization;
    ulna_shape depth = ulna_unknown_shape(1);
    ULNA_TRY(ulna_read_shape(call, call->inputs[DEPTH], &depth));
    if (indices->rank < 0 || depth.rank < 0) {
        return ULNA_OK;
    }
    int32_t axis = 0;
    ULNA_TRY(ulna_resolve_axis(call, desc->axis, indices->rank + 1, &axis));
    y->shape = (ulna_shape){0};
    ULNA_TRY(ulna_append_dims(call, &y->shape, indices, 0, axis));
    ULNA_TRY(ulna_append_dims(call, &y->shape, &depth, 0, 1));
    return ulna_append_dims(call, &y->shape, indices, axis, indices->rank);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_one_hot_desc *desc = call->desc;
    const ulna_tensor *indices = call->inputs[INDICES];
    const ulna_tensor *y = call->outputs[0];
    int32_t axis = 0;
    ULNA_TRY(ulna_resolve_axis(call, desc->axis, y->shape.rank, &axis));
    const int64_t depth = y->shape.dims[axis];
    const int64_t inner = ulna_stride(&y->shape, axis);
    const int64_t count = ulna_shape_count(&indices->shape);
    const bool wraps = desc->wrap_negatives && indices->type != ULNA_UINT64;
    ulna_fill_run(y, 0, call->inputs[OFF], count * depth);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = ulna_load_integer(indices, (size_t)i);
        index += index < 0 && wraps ? depth : 0;
        if (index >= 0 && index < depth) {
            const int64_t position = (((i / inner * depth) + index) * inner) + (i % inner);
            ulna_fill_run(y, position, call->inputs[ON], 1);
        }
    }
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_one_hot_desc, axis, INT32)},
    {ULNA_FIELD(ulna_one_hot_desc, wrap_negatives, BOOL)},
    {0},
};

const ulna_op_def ulna_op_one_hot_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_one_hot_desc),
    .fields = fields,
    .min_inputs = 4,
    .parameter_inputs = ULNA_BIT(DEPTH),
    .infer = infer,
    .run = run,
};
