#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status infer(const ulna_op_call *call) {
    ulna_shape *shape = &call->outputs[0]->shape;
    ULNA_TRY(ulna_read_shape(call, call->inputs[1], shape));
    ULNA_TRY(ulna_broadcast(call, shape, &call->inputs[0]->shape));
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    ulna_nest nest = {0};
    for (int32_t axis = 0; axis < y->shape.rank; axis++) {
        const int32_t source = axis - (y->shape.rank - x->shape.rank);
        const bool repeats = source < 0 || x->shape.dims[source] == 1;
        ulna_add_loop(&nest, y->shape.dims[axis], ulna_stride(&y->shape, axis),
                      repeats ? 0 : ulna_stride(&x->shape, source));
    }
    ulna_copy_nest(y, x, &nest);
    return ULNA_OK;
}

const ulna_op_def ulna_op_broadcast_def = {
    .flags = ULNA_PURE,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = run,
};
