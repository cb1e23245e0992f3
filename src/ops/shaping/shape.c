// Shape and Rank.
#include "ops/elements.h"
#include "ops/rules.h"

#include <ulna/ops/shaping.h>

static ulna_status infer_rank(const ulna_op_call *call) {
    const ulna_shape_desc *desc = call->desc;
    ulna_set_type(call->outputs[0], desc->type);
    call->outputs[0]->shape = (ulna_shape){0};
    return ulna_need_indices(call, call->outputs[0], "the output");
}

static ulna_status infer_shape(const ulna_op_call *call) {
    ULNA_TRY(infer_rank(call));
    call->outputs[0]->shape = (ulna_shape){1, {call->inputs[0]->shape.rank}};
    return ULNA_OK;
}

static ulna_status run_rank(const ulna_op_call *call) {
    ulna_store_integer(call->outputs[0], 0, call->inputs[0]->shape.rank);
    return ULNA_OK;
}

static ulna_status run_shape(const ulna_op_call *call) {
    const ulna_shape *shape = &call->inputs[0]->shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (call->outputs[0]->type == ULNA_INT32 && shape->dims[axis] > INT32_MAX) {
            return ULNA_CANNOT(call, "shape %s does not fit in int32", ulna_shape_text(shape).text);
        }
        ulna_store_integer(call->outputs[0], (size_t)axis, shape->dims[axis]);
    }
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_shape_desc, type, TYPE), .zero_means = ULNA_INT64},
    {0},
};

const ulna_op_def ulna_op_shape_def = {
    .flags = ULNA_PURE | ULNA_READS_SHAPES,
    .desc_size = sizeof(ulna_shape_desc),
    .fields = fields,
    .min_inputs = 1,
    .infer = infer_shape,
    .run = run_shape,
};

const ulna_op_def ulna_op_rank_def = {
    .flags = ULNA_PURE | ULNA_READS_SHAPES,
    .desc_size = sizeof(ulna_shape_desc),
    .fields = fields,
    .min_inputs = 1,
    .infer = infer_rank,
    .run = run_rank,
};
