// Opsets 1 to 6. A node is restated in the terms of a later opset, before its mapping reads it.
#include "formats/onnx/importer.h"

#include <string.h>

static void set_input(ulna_onnx_node *node, size_t index, const ulna_tensor *tensor) {
    node->inputs[index] = tensor;
    node->input_count = tensor && index >= node->input_count ? index + 1 : node->input_count;
}

// Lines the second operand up with the first from `axis` on, and not at its end.
static void align_at(ulna_onnx_node *node, int32_t axis) {
    const ulna_tensor *a = node->inputs[0];
    const ulna_tensor *b = node->inputs[1];
    const ulna_tensor *spare =
        binary(node, ULNA_SUB, shape_of(node, dims_of(node, a, axis, TO_END)),
               shape_of(node, shape_of(node, b)));
    if (rank_of(a) >= 0 && rank_of(b) >= 0) {
        spare = INTEGERS(node, rank_of(a) - need_axis(node, axis, rank_of(a)) - rank_of(b));
    }
    const ulna_tensor *ones = filled(node, ULNA_INT64, 1, with_number(node, ULNA_MAX, spare, 0));
    node->inputs[1] = reshape(node, b, JOIN(node, shape_of(node, b), ones));
}

static void restate_broadcast(ulna_onnx_node *node) {
    const int32_t axis = ulna_onnx_int(node, "axis", 0);
    if (ulna_onnx_int(node, "broadcast", 0) && ulna_onnx_has(node, "axis") &&
        rank_of(node->inputs[1]) != 0) {
        align_at(node, axis);
    }
}

// A list of slopes has one for each channel.
static void restate_prelu(ulna_onnx_node *node) {
    if (rank_of(node->inputs[1]) == 1 && rank_of(node->inputs[0]) != 1 &&
        count_of(node->inputs[1]) != 1) {
        align_at(node, 1);
    }
}

static void restate_reshape(ulna_onnx_node *node) {
    set_input(node, 1, ulna_onnx_constant(node, "shape"));
}

static void restate_pad(ulna_onnx_node *node) {
    set_input(node, 1, ulna_onnx_constant(node, "paddings"));
    set_input(node, 2, ulna_onnx_constant(node, "value"));
    node->opset = 11;
}

static void restate_split(ulna_onnx_node *node) {
    if (node->inputs[1]) {
        node->inputs[1] = cast(node, node->inputs[1], ULNA_INT64);
        node->opset = 13;
    }
}

// The inputs are a count and the one axis that is repeated.
static void restate_tile(ulna_onnx_node *node) {
    if (node->input_count == 3) {
        const ulna_tensor *axes = count_to(node, shape_of(node, shape_of(node, node->inputs[0])));
        const ulna_tensor *axis = gather(node, axes, cast(node, node->inputs[2], ULNA_INT64), 0);
        node->inputs[1] = keep_where(node, binary(node, ULNA_EQUAL, axes, axis),
                                     cast(node, node->inputs[1], ULNA_INT64), 1);
        node->inputs[--node->input_count] = NULL;
    }
}

static void restate_upsample(ulna_onnx_node *node) {
    if (ulna_onnx_has(node, "height_scale")) {
        const float scales[] = {1, 1, ulna_onnx_float(node, "height_scale", 1),
                                ulna_onnx_float(node, "width_scale", 1)};
        const ulna_tensor_info info = {ULNA_FLOAT32, ULNA_SHAPE(4)};
        set_input(node, 1, ulna_add_constant(node->network, NULL, &info, scales, sizeof scales));
        node->opset = 9;
    }
}

static const struct {
    const char *op;
    int64_t until; // the first opset that needs no restating
    void (*restate)(ulna_onnx_node *node);
    const char *ignored; // an attribute that cannot change the result of inference
} changes[] = {
    {"Add", 7, restate_broadcast},
    {"And", 7, restate_broadcast},
    {"BatchNormalization", 7, NULL, "is_test"},
    {"Div", 7, restate_broadcast},
    {"Dropout", 7, NULL, "is_test"},
    {"Equal", 7, restate_broadcast},
    {"GRU", 7, NULL, "output_sequence"},
    {"Gemm", 7, NULL, "broadcast"},
    {"Greater", 7, restate_broadcast},
    {"LSTM", 7, NULL, "output_sequence"},
    {"Less", 7, restate_broadcast},
    {"Mul", 7, restate_broadcast},
    {"Or", 7, restate_broadcast},
    {"PRelu", 7, restate_prelu},
    {"Pad", 2, restate_pad},
    {"Pow", 7, restate_broadcast},
    {"RNN", 7, NULL, "output_sequence"},
    {"Reshape", 5, restate_reshape},
    {"Split", 2, restate_split},
    {"Sub", 7, restate_broadcast},
    {"Tile", 6, restate_tile},
    {"Upsample", 7, restate_upsample},
    {"Xor", 7, restate_broadcast},
};

void ulna_onnx_restate_legacy(ulna_onnx_node *node) {
    if (node->opset >= 7) {
        return;
    }
    ulna_onnx_ignore(node, "consumed_inputs");
    for (size_t i = 0; i < ULNA_COUNT_OF(changes); i++) {
        if (node->opset >= changes[i].until || strcmp(node->origin.op, changes[i].op) != 0) {
            continue;
        }
        if (changes[i].restate) {
            changes[i].restate(node);
        } else {
            ulna_onnx_ignore(node, changes[i].ignored);
        }
    }
}
