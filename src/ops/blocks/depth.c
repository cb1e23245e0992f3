// SpaceToDepth and DepthToSpace.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/scales.h"

#include <ulna/ops/blocks.h>

// Multiplies the height and width by the block size and divides the channels, or the reverse.
static ulna_status infer(const ulna_op_call *call) {
    const bool to_space = call->layer->op == ULNA_OP_DEPTH_TO_SPACE;
    const ulna_depth_blocks_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ulna_shape *shape = &call->outputs[0]->shape;
    ULNA_TRY(ulna_need_rank(call, x, "the input", 4, 4));
    if (desc->block_size < 1) {
        return ULNA_INVALID(call, "the block size is %d", desc->block_size);
    }
    *shape = x->shape.rank < 0 ? ulna_unknown_shape(4) : x->shape;
    for (int32_t axis = 1; axis < 4; axis++) {
        const int64_t factor = (int64_t)desc->block_size * (axis == 3 ? desc->block_size : 1);
        const bool divides = to_space == (axis == 3);
        int64_t *dim = &shape->dims[axis];
        if (*dim >= 0 && divides && *dim % factor) {
            return ULNA_INVALID(call, "the %s, %lld, is not a multiple of %lld",
                                axis == 3 ? "depth" : "height or width", (long long)*dim,
                                (long long)factor);
        }
        if (*dim >= 0) {
            *dim = divides ? *dim / factor : ulna_int_mul(*dim, factor);
        }
    }
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_depth_blocks_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_depth_blocks_desc, block_size, INT32)},
    {ULNA_FIELD(ulna_depth_blocks_desc, channel_major, BOOL)},
    {0},
};

#define EITHER_WAY                                                                                 \
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS, .desc_size = sizeof(ulna_depth_blocks_desc),         \
    .fields = fields, .min_inputs = 1, .layout_inputs = ULNA_BIT(0), .infer = infer,               \
    .run = ulna_run_copies

const ulna_op_def ulna_op_space_to_depth_def = {EITHER_WAY};
const ulna_op_def ulna_op_depth_to_space_def = {EITHER_WAY};
