// Finding an operation's mapping, and the steps that mappings share.
#include "formats/nnapi/converter.h"
#include "ops/elements.h"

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

int32_t ulna_nnapi_positive(ulna_nnapi_op *op, const char *what) {
    const int32_t value = (int32_t)ulna_nnapi_scalar(op, 1);
    if (value < 1) {
        REFUSE(op, "its %s is %d, but must be at least 1", what, value);
        return 1;
    }
    return value;
}

ulna_unary_desc ulna_nnapi_fused(ulna_nnapi_op *op, int32_t code) {
    static const ulna_unary_desc fused[] = {
        {0}, {ULNA_RELU}, {ULNA_CLAMP, -1, 1}, {ULNA_CLAMP, 0, 6}};
    if ((size_t)code >= ULNA_COUNT_OF(fused)) {
        REFUSE(op, "there is no activation %d", code);
        return fused[0];
    }
    return fused[code];
}

void ulna_nnapi_activate(ulna_nnapi_op *op, const ulna_tensor *y, ulna_unary_desc activation) {
    y = ulna_encode_as(op->network, y, op->declared->type, &op->declared->quantization);
    op->outputs[0] = activation.function ? ulna_add_unary(op->network, NULL, y, &activation) : y;
}

const ulna_tensor *ulna_nnapi_image(ulna_nnapi_op *op) {
    const ulna_tensor *x = op->inputs[0];
    if (x->shape.rank >= 0 && x->shape.rank != 4) {
        REFUSE(op, "its input must have rank 4, not shape %s", ulna_shape_text(&x->shape).text);
    }
    op->is_channels_first = next_bool(op);
    if (op->is_channels_first) {
        return ulna_add_transpose(op->network, NULL, x, LIST(op, 0, 2, 3, 1));
    }
    return x->shape.rank < 0 ? ulna_add_transpose(op->network, NULL, x, LIST(op, 0, 1, 2, 3)) : x;
}

const ulna_tensor *ulna_nnapi_like_output(ulna_nnapi_op *op, const ulna_tensor *x) {
    const ulna_tensor_info *wanted = op->declared;
    const ulna_tensor like = {.type = wanted->type, .quantization = wanted->quantization};
    return ulna_same_encoding(x, &like)
               ? x
               : ulna_add_convert(op->network, NULL, x, wanted->type, &wanted->quantization);
}

const ulna_tensor *ulna_nnapi_at_least_a_list(ulna_nnapi_op *op, const ulna_tensor *y) {
    y = ulna_encode_as(op->network, y, op->declared->type, &op->declared->quantization);
    if (!y || y->shape.rank > 0) {
        return y;
    }
    return y->shape.rank == 0 ? ulna_add_reshape(op->network, NULL, y, LIST(op, 1), NULL)
                              : ulna_add_broadcast(op->network, NULL, y, LIST(op, 1));
}

const ulna_tensor *ulna_nnapi_dim(ulna_nnapi_op *op, const ulna_tensor *x, int64_t axis) {
    const ulna_tensor *shape = ulna_add_shape(op->network, NULL, x, ULNA_INT64);
    return ulna_add_gather(op->network, NULL, shape, LIST(op, axis), NULL);
}
