// Tile: repeats a tensor along each axis.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    ulna_shape *shape = &call->outputs[0]->shape;
    ulna_integers repeats;
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the repeats", ULNA_MAX_RANK, &repeats));
    ULNA_TRY(ulna_need_entries(call, "the repeats", repeats.count, x->shape.rank));
    *shape = ulna_unknown_shape(x->shape.rank >= 0 ? x->shape.rank : repeats.count);
    uint32_t changed = repeats.known ? 0 : ULNA_ALL_AXES;
    for (int32_t axis = 0; repeats.known && axis < shape->rank; axis++) {
        const int64_t times = repeats.values[axis];
        if (times < 0) {
            return ULNA_INVALID(call, "axis %d is repeated %lld times", axis, (long long)times);
        }
        if (ulna_dim(x, axis) >= 0) {
            shape->dims[axis] = ulna_int_mul(ulna_dim(x, axis), times);
        }
        changed |= times != 1 ? 1U << axis : 0;
    }
    return ulna_keep_scales(call, changed);
}

const ulna_op_def ulna_op_tile_def = {
    .flags = ULNA_PURE,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = ulna_run_copies,
};
