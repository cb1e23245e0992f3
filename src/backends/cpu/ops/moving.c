// The moving layers that run as strided copies, for elements of any whole number of bytes.
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"

static ulna_status supports_pad(const cpu_model *model, const ulna_layer *layer,
                                ulna_error *reason) {
    const ulna_tensor *value = layer->inputs[2];
    if (!ulna_is_strided_copy(layer)) {
        return ULNA_UNSUPPORTED;
    }
    if (value && !ulna_same_encoding(value, layer->inputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its constant is not encoded as its input is");
    }
    return ulna_cpu_supports_moving(model, layer, reason);
}

#define MOVING(layer, op, check)                                                                   \
    const cpu_implementation ulna_cpu_##layer = {.name = #layer,                                   \
                                                 .ops = {op},                                      \
                                                 .supports = (check),                              \
                                                 .plan = ulna_cpu_plan_copies,                     \
                                                 .run = ulna_cpu_run_copies}

MOVING(transpose, ULNA_OP_TRANSPOSE, ulna_cpu_supports_moving);
MOVING(concat, ULNA_OP_CONCAT, ulna_cpu_supports_moving);
MOVING(split, ULNA_OP_SPLIT, ulna_cpu_supports_moving);
MOVING(slice, ULNA_OP_SLICE, ulna_cpu_supports_moving);
MOVING(strided_slice, ULNA_OP_STRIDED_SLICE, ulna_cpu_supports_moving);
MOVING(pad, ULNA_OP_PAD, supports_pad);
MOVING(reverse, ULNA_OP_REVERSE, ulna_cpu_supports_moving);
MOVING(tile, ULNA_OP_TILE, ulna_cpu_supports_moving);
MOVING(broadcast, ULNA_OP_BROADCAST, ulna_cpu_supports_moving);
MOVING(channel_shuffle, ULNA_OP_CHANNEL_SHUFFLE, ulna_cpu_supports_moving);
MOVING(space_to_depth, ULNA_OP_SPACE_TO_DEPTH, ulna_cpu_supports_moving);
MOVING(depth_to_space, ULNA_OP_DEPTH_TO_SPACE, ulna_cpu_supports_moving);
MOVING(space_to_batch, ULNA_OP_SPACE_TO_BATCH, ulna_cpu_supports_moving);
MOVING(batch_to_space, ULNA_OP_BATCH_TO_SPACE, ulna_cpu_supports_moving);
