// Finding an operator's mapping, and the helpers that mappings share.
#include "formats/tflite/reader.h"

#include <string.h>

static const ulna_tflite_mapping *const families[] = {
    ulna_tflite_matrix,    ulna_tflite_elementwise, ulna_tflite_reducing, ulna_tflite_shaping,
    ulna_tflite_moving,    ulna_tflite_indexing,    ulna_tflite_control,  ulna_tflite_variables,
    ulna_tflite_recurrent, ulna_tflite_detection,   ulna_tflite_signal,   ulna_tflite_mediapipe,
    ulna_tflite_random,
};

const ulna_tflite_mapping *ulna_tflite_find_mapping(const char *name, bool is_custom) {
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_tflite_mapping *row = families[i]; row->name; row++) {
            if (row->is_custom == is_custom && strcmp(row->name, name) == 0) {
                return row;
            }
        }
    }
    return NULL;
}

void ulna_tflite_list_operators(void (*each)(void *user, const char *name), void *user) {
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_tflite_mapping *row = families[i]; row->name; row++) {
            each(user, row->name);
        }
    }
}

// ---- Encodings

const ulna_tensor *ulna_tflite_conform(ulna_network *network, const ulna_tensor *x,
                                       const ulna_tensor_info *like) {
    if (!x || is_encoded_like(x, like)) {
        return x;
    }
    const int scaled = ulna_is_quantized(x) + ulna_tflite_is_scaled(&like->quantization);
    if (scaled == 0) {
        return ulna_add_cast(network, NULL, x, like->type);
    }
    if (scaled == 1 && x->type == like->type) {
        return ulna_add_bitcast(network, NULL, x, like->type, &like->quantization);
    }
    return ulna_add_convert(network, NULL, x, like->type, &like->quantization);
}

const ulna_tensor *ulna_tflite_encode(ulna_network *network, const ulna_tensor *y,
                                      const ulna_tensor_info *declared) {
    if (!y || is_encoded_like(y, declared)) {
        return y;
    }
    const bool computes = y->producer && (ulna_node_of(y->producer)->def->flags & ULNA_COMPUTES);
    const bool is_real = ulna_is_quantized(y) || ulna_type_is_float(y->type);
    if (computes && is_real &&
        (ulna_tflite_is_scaled(&declared->quantization) || ulna_type_is_float(declared->type))) {
        return ulna_encode_as(network, y, declared->type, &declared->quantization);
    }
    // In TFLite, an operator that moves data copies bytes, whatever the scales are.
    if (y->type == declared->type) {
        return ulna_add_bitcast(network, NULL, y, declared->type, &declared->quantization);
    }
    return ulna_tflite_conform(network, y, declared);
}

// ---- Options

ulna_unary_desc ulna_tflite_activation(ulna_tflite_op *op, int code) {
    return code == FUSED_TANH ? (ulna_unary_desc){ULNA_TANH} : fused_clamp(op, code);
}

ulna_unary_desc ulna_tflite_clamp(ulna_tflite_op *op, int code) {
    return fused_clamp(op, code == FUSED_TANH || code == FUSED_SIGN_BIT ? FUSED_NONE : code);
}

void ulna_tflite_activate_by(ulna_tflite_op *op, const ulna_tensor *y, ulna_unary_desc activation) {
    op->outputs[0] = activate(op, ulna_tflite_encode(op->network, y, &op->declared[0]), activation);
}

void ulna_tflite_activate(ulna_tflite_op *op, const ulna_tensor *y, size_t field) {
    ulna_tflite_activate_by(op, y, ulna_tflite_clamp(op, ulna_flat_byte(op->options, field, 0)));
}

ulna_window ulna_tflite_window(ulna_tflite_op *op) {
    enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT };
    enum { SAME, VALID };
    const int padding = ulna_flat_byte(op->options, PADDING, SAME);
    if (padding != SAME && padding != VALID) {
        REFUSE(op, "padding scheme %d is not supported", padding);
    }
    return (ulna_window){
        .padding = padding == SAME ? ULNA_PADDING_SAME : ULNA_PADDING_EXPLICIT,
        .strides = {need_positive(op, "stride", ulna_flat_int(op->options, STRIDE_HEIGHT, 0)),
                    need_positive(op, "stride", ulna_flat_int(op->options, STRIDE_WIDTH, 0))}};
}

const ulna_tensor *ulna_tflite_option_list(ulna_tflite_op *op, size_t field) {
    const ulna_flat_vector list = ulna_flat_ints(op->options, field);
    int64_t values[ULNA_MAX_RANK] = {0};
    if (list.count > ULNA_MAX_RANK) {
        REFUSE(op, "it lists %zu axes; the most is %d", list.count, ULNA_MAX_RANK);
        return NULL;
    }
    for (size_t i = 0; i < list.count; i++) {
        values[i] = ulna_flat_int_at(list, i);
    }
    return ulna_add_integers(op->network, values, list.count);
}
