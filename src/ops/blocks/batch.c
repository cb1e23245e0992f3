// SpaceToBatch and BatchToSpace. The margins are the pads of one and the crops of the other.
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <ulna/ops/blocks.h>

enum { X, BLOCK, MARGINS };

static int64_t margin(const ulna_op_call *call, int32_t spatial_axis, size_t side) {
    const ulna_tensor *margins = call->inputs[MARGINS];
    return margins ? ulna_parameter_at(margins, (2 * (size_t)spatial_axis) + side) : 0;
}

static ulna_status read_block(const ulna_op_call *call, ulna_integers *block) {
    const ulna_tensor *margins = call->inputs[MARGINS];
    ULNA_TRY(ulna_read_integers(call, call->inputs[BLOCK], "the block", ULNA_MAX_RANK - 1, block));
    ULNA_TRY(ulna_need_rank(call, call->inputs[X], "the input",
                            block->count < 0 ? 1 : block->count + 1, ULNA_MAX_RANK));
    ULNA_TRY(ulna_need_indices(call, margins, "the pads or crops"));
    ULNA_TRY(
        ulna_need_shape(call, margins, "the pads or crops", &(ulna_shape){2, {block->count, 2}}));
    for (int32_t i = 0; block->known && i < block->count; i++) {
        if (block->values[i] < 1 || block->values[i] > INT32_MAX) {
            return ULNA_INVALID(call, "a side of the block is %lld", (long long)block->values[i]);
        }
        if (ulna_has_values(margins) && (margin(call, i, 0) < 0 || margin(call, i, 1) < 0)) {
            return ULNA_INVALID(call, "a pad or crop is negative");
        }
    }
    return ULNA_OK;
}

static ulna_status divide(const ulna_op_call *call, const char *what, int64_t *dim,
                          int64_t divisor) {
    if (*dim % divisor) {
        return ULNA_INVALID(call, "%s, %lld, is not a multiple of %lld", what, (long long)*dim,
                            (long long)divisor);
    }
    *dim /= divisor;
    return ULNA_OK;
}

static ulna_status infer_side(const ulna_op_call *call, bool to_space, int32_t i, int64_t *dim) {
    const int64_t side = ulna_parameter_at(call->inputs[BLOCK], (size_t)i);
    const int64_t margins = ulna_int_add(margin(call, i, 0), margin(call, i, 1));
    const int64_t whole = to_space ? ulna_int_mul(*dim, side) : ulna_int_add(*dim, margins);
    ULNA_TRY(ulna_check_shape(&(ulna_shape){1, {whole}}, call->error));
    if (to_space && margins > whole) {
        return ULNA_INVALID(call, "it crops %lld from a side of %lld", (long long)margins,
                            (long long)whole);
    }
    *dim = to_space ? whole - margins : whole;
    return to_space ? ULNA_OK : divide(call, "a padded side", dim, side);
}

static ulna_status infer(const ulna_op_call *call) {
    const bool to_space = call->layer->op == ULNA_OP_BATCH_TO_SPACE;
    ulna_shape *shape = &call->outputs[0]->shape;
    ulna_integers block;
    ULNA_TRY(read_block(call, &block));
    *shape =
        block.count < 0 ? ulna_unknown_shape(call->inputs[X]->shape.rank) : call->inputs[X]->shape;
    int64_t volume = 1;
    for (int32_t i = 0; shape->rank > 0 && i < block.count; i++) {
        int64_t *dim = &shape->dims[i + 1];
        volume = ulna_int_mul(volume, block.values[i]);
        if (*dim >= 0 && block.known && ulna_has_values(call->inputs[MARGINS])) {
            ULNA_TRY(infer_side(call, to_space, i, dim));
        } else {
            *dim = ULNA_UNKNOWN;
        }
    }
    if (shape->rank <= 0 || !block.known || shape->dims[0] < 0) {
        shape->dims[0] = ULNA_UNKNOWN;
    } else if (to_space) {
        ULNA_TRY(divide(call, "the batch", &shape->dims[0], volume));
    } else {
        shape->dims[0] = ulna_int_mul(shape->dims[0], volume);
    }
    return ulna_keep_scales(call, block.count < 0 ? ULNA_ALL_AXES : (2U << block.count) - 1);
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_batch_blocks_desc, layout, LAYOUT)}, {0}};

#define EITHER_WAY                                                                                 \
    .flags = ULNA_PURE, .desc_size = sizeof(ulna_batch_blocks_desc), .fields = fields,             \
    .min_inputs = 2, .max_inputs = 3, .parameter_inputs = ULNA_BIT(BLOCK) | ULNA_BIT(MARGINS),     \
    .layout_inputs = ULNA_BIT(X), .infer = infer, .run = ulna_run_copies

const ulna_op_def ulna_op_space_to_batch_def = {EITHER_WAY};
const ulna_op_def ulna_op_batch_to_space_def = {EITHER_WAY};
