// UpdateSlice: a tensor with one region replaced.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

enum { X, UPDATE, STARTS };

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *update = call->inputs[UPDATE];
    const int32_t rank = x->shape.rank;
    ULNA_TRY(ulna_need_same_encoding(call, x, update, "the input and the update"));
    ULNA_TRY(ulna_need_indices(call, call->inputs[STARTS], "the starts"));
    ULNA_TRY(ulna_need_entries(call, "the starts", ulna_shape_count(&call->inputs[STARTS]->shape),
                               rank));
    if (rank >= 0) {
        ULNA_TRY(ulna_need_rank(call, update, "the update", rank, rank));
    }
    for (int32_t axis = 0; axis < rank; axis++) {
        if (x->shape.dims[axis] >= 0 && ulna_dim(update, axis) > x->shape.dims[axis]) {
            return ULNA_INVALID(call, "an update of shape %s does not fit in %s",
                                ulna_shape_text(&update->shape).text,
                                ulna_shape_text(&x->shape).text);
        }
    }
    call->outputs[0]->shape = x->shape;
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static ulna_status run(const ulna_op_call *call) {
    ULNA_TRY(ulna_run_view(call));
    const ulna_tensor *update = call->inputs[UPDATE];
    ulna_strided_copy copy = ulna_copy_of(&update->shape, call->outputs[0], update);
    copy.to.start = ulna_update_start(call->inputs);
    ulna_copy_strided(&copy);
    return ULNA_OK;
}

const ulna_op_def ulna_op_update_slice_def = {
    .flags = ULNA_PURE | ULNA_MOVES_DATA,
    .min_inputs = 3,
    .in_place_inputs = ULNA_BIT(X),
    .infer = infer,
    .run = run,
};
