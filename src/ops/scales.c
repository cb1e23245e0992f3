#include "ops/scales.h"

// The list of scales no longer fits, which does not matter if it has only one.
static ulna_status lose_scales(const ulna_op_call *call) {
    const ulna_quantization *list = &call->inputs[0]->quantization;
    if (list->count > 1 || (list->count == 1 && list->scales[0] <= 0)) {
        return ULNA_CANNOT(call,
                           "it would rearrange the %zu scales along axis %d of its input; convert "
                           "that to float first",
                           list->count, list->axis);
    }
    for (size_t i = 0; i < call->output_count; i++) {
        call->outputs[i]->quantization = (ulna_quantization){
            .scale = ulna_scale_at(list, 0), .zero_point = ulna_zero_point_at(list, 0)};
    }
    return ULNA_OK;
}

ulna_status ulna_keep_scales(const ulna_op_call *call, uint32_t changed) {
    const ulna_quantization *list = &call->inputs[0]->quantization;
    if (!list->count || !changed) {
        return ULNA_OK;
    }
    const bool is_cut = list->axis >= ULNA_MAX_RANK || ulna_has_bit(changed, (size_t)list->axis);
    return list->block_size || is_cut ? lose_scales(call) : ULNA_OK;
}

ulna_status ulna_move_scales(const ulna_op_call *call, int32_t axis) {
    const ulna_quantization *list = &call->inputs[0]->quantization;
    if (list->count && list->block_size) {
        return lose_scales(call);
    }
    if (list->count) {
        call->outputs[0]->quantization.axis = axis;
    }
    return ULNA_OK;
}

ulna_status ulna_reshape_scales(const ulna_op_call *call) {
    const ulna_quantization *list = &call->inputs[0]->quantization;
    const ulna_shape *from = &call->inputs[0]->shape;
    const ulna_shape *to = &call->outputs[0]->shape;
    if (!list->count) {
        return ULNA_OK;
    }
    if (list->axis >= from->rank) {
        return lose_scales(call);
    }
    const int64_t length = from->dims[list->axis];
    const int64_t inner = ulna_dims_product(from, list->axis + 1, from->rank);
    const int64_t block = list->block_size;
    for (int32_t axis = 0; inner >= 0 && length >= 0 && axis < to->rank; axis++) {
        const bool has_whole_blocks =
            block && length % block == 0 && to->dims[axis] > 0 && to->dims[axis] % block == 0;
        if ((to->dims[axis] == length || has_whole_blocks) &&
            ulna_dims_product(to, axis + 1, to->rank) == inner) {
            call->outputs[0]->quantization.axis = axis;
            return ULNA_OK;
        }
    }
    return lose_scales(call);
}

ulna_status ulna_need_same_encoding(const ulna_op_call *call, const ulna_tensor *a,
                                    const ulna_tensor *b, const char *what) {
    if (a->type != b->type) {
        return ULNA_INVALID(call, "%s must have one type, not %s and %s", what,
                            ulna_type_name(a->type), ulna_type_name(b->type));
    }
    if (!ulna_same_encoding(a, b)) {
        return ULNA_INVALID(call, "%s are quantised differently; convert them to one encoding",
                            what);
    }
    return ULNA_OK;
}
