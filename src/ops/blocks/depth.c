// SpaceToDepth and DepthToSpace.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/scales.h"

#include <ulna/ops/blocks.h>

// Multiplies the height and width by the block size and divides the channels, or the reverse.
static ulna_status infer(const ulna_op_call *call, bool to_space) {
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

static ulna_status infer_to_depth(const ulna_op_call *call) {
    return infer(call, false);
}

static ulna_status infer_to_space(const ulna_op_call *call) {
    return infer(call, true);
}

static ulna_nest nest_to_space(const ulna_depth_blocks_desc *desc, const ulna_shape *deep) {
    const int64_t block = desc->block_size;
    const int64_t depth = deep->dims[3];
    const int64_t channels = depth / (block * block);
    const int64_t wide_row = deep->dims[2] * block * channels;
    const int64_t deep_column = desc->channel_major ? 1 : channels;
    ulna_nest nest = {0};
    ulna_add_loop(&nest, deep->dims[0] * deep->dims[1], block * wide_row, block * wide_row);
    ulna_add_loop(&nest, block, wide_row, block * deep_column);
    ulna_add_loop(&nest, deep->dims[2], block * channels, depth);
    ulna_add_loop(&nest, block, channels, deep_column);
    ulna_add_loop(&nest, channels, 1, desc->channel_major ? block * block : 1);
    return nest;
}

static ulna_status run_to_depth(const ulna_op_call *call) {
    const ulna_nest to_space = nest_to_space(call->desc, &call->outputs[0]->shape);
    const ulna_nest nest = ulna_nest_reversed(&to_space);
    ulna_copy_nest(call->outputs[0], call->inputs[0], &nest);
    return ULNA_OK;
}

static ulna_status run_to_space(const ulna_op_call *call) {
    const ulna_nest nest = nest_to_space(call->desc, &call->inputs[0]->shape);
    ulna_copy_nest(call->outputs[0], call->inputs[0], &nest);
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_depth_blocks_desc, layout, LAYOUT)},
    {ULNA_FIELD(ulna_depth_blocks_desc, block_size, INT32)},
    {ULNA_FIELD(ulna_depth_blocks_desc, channel_major, BOOL)},
    {0},
};

#define EITHER_WAY                                                                                 \
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS, .desc_size = sizeof(ulna_depth_blocks_desc),         \
    .fields = fields, .min_inputs = 1, .layout_inputs = ULNA_BIT(0)

const ulna_op_def ulna_op_space_to_depth_def = {EITHER_WAY, .infer = infer_to_depth,
                                                .run = run_to_depth};

const ulna_op_def ulna_op_depth_to_space_def = {EITHER_WAY, .infer = infer_to_space,
                                                .run = run_to_space};
