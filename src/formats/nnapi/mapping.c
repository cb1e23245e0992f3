// Finding an operation's mapping, and the helpers that mappings share.
#include "formats/nnapi/converter.h"

static const ulna_nnapi_mapping lacking[] = {
    {10, "HASHTABLE_LOOKUP"},   {15, "LSH_PROJECTION"},     {41, "AXIS_ALIGNED_BBOX_TRANSFORM"},
    {44, "BOX_WITH_NMS_LIMIT"}, {52, "GENERATE_PROPOSALS"}, {56, "HEATMAP_MAX_KEYPOINT"},
    {74, "RANDOM_MULTINOMIAL"}, {82, "ROI_POOLING"},        {0},
};

const ulna_nnapi_mapping *ulna_nnapi_find_mapping(int32_t code) {
    static const ulna_nnapi_mapping *const families[] = {
        ulna_nnapi_matrix, ulna_nnapi_elementwise, ulna_nnapi_moving,  ulna_nnapi_reducing,
        ulna_nnapi_vision, ulna_nnapi_recurrent,   ulna_nnapi_control, lacking,
    };
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_nnapi_mapping *row = families[i]; row->name; row++) {
            if (row->code == code) {
                return row;
            }
        }
    }
    return NULL;
}

double ulna_nnapi_scalar(ulna_nnapi_op *op, double fallback) {
    if (op->next >= op->input_count) {
        return fallback;
    }
    const ulna_tensor *scalar = op->inputs[op->next++];
    if (!scalar || !scalar->is_constant) {
        REFUSE(op, "input %zu must be a constant", op->next - 1);
        return fallback;
    }
    return ulna_load_real(scalar, 0);
}

void ulna_nnapi_activate(ulna_nnapi_op *op, const ulna_tensor *y, ulna_unary_desc activation) {
    y = ulna_encode_as(op->network, y, op->declared->type, &op->declared->quantization);
    op->outputs[0] = activate(op, y, activation);
}

const ulna_tensor *ulna_nnapi_image(ulna_nnapi_op *op) {
    const ulna_tensor *x = op->inputs[0];
    if (x->shape.rank >= 0 && x->shape.rank != 4) {
        REFUSE(op, "its input must have rank 4, not shape %s", ulna_shape_text(&x->shape).text);
    }
    op->is_channels_first = next_bool(op);
    return op->is_channels_first ? TRANSPOSE(op, x, 0, 2, 3, 1) : with_rank(op, x, 4);
}

const ulna_tensor *ulna_nnapi_like_output(ulna_nnapi_op *op, const ulna_tensor *x) {
    const ulna_tensor_info *wanted = op->declared;
    return is_encoded_like(x, wanted)
               ? x
               : ulna_add_convert(op->network, NULL, x, wanted->type, &wanted->quantization);
}

const ulna_tensor *ulna_nnapi_at_least_a_list(ulna_nnapi_op *op, const ulna_tensor *y) {
    y = ulna_encode_as(op->network, y, op->declared->type, &op->declared->quantization);
    if (!y || y->shape.rank > 0) {
        return y;
    }
    return y->shape.rank == 0 ? reshape(op, y, INTEGERS(op, 1)) : broadcast(op, y, INTEGERS(op, 1));
}
