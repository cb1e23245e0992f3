#include "ops/moving/slice.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status read_axes(const ulna_op_call *call, uint32_t *reversed) {
    const int32_t rank = call->inputs[0]->shape.rank;
    ulna_integers axes;
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the axes", ULNA_MAX_RANK, &axes));
    *reversed = ULNA_ALL_AXES;
    return axes.known && rank >= 0 ? ulna_resolve_axes(call, &axes, rank, reversed) : ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    uint32_t reversed = 0;
    ULNA_TRY(read_axes(call, &reversed));
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ulna_keep_scales(call, reversed);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    uint32_t reversed = 0;
    ULNA_TRY(read_axes(call, &reversed));
    ulna_span spans[ULNA_MAX_RANK];
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        const int64_t length = x->shape.dims[axis];
        spans[axis] = reversed & (1U << axis) ? (ulna_span){length - 1, -1, length}
                                              : (ulna_span){0, 1, length};
    }
    ulna_copy_spans(call->outputs[0], x, spans);
    return ULNA_OK;
}

const ulna_op_def ulna_op_reverse_def = {
    .flags = ULNA_PURE,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .axes_input = 1,
    .infer = infer,
    .run = run,
};
