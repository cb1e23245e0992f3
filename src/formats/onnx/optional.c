// The operators on optionals. From opset 18 they also take plain tensors and sequences.
#include "formats/onnx/container.h"
#include "formats/onnx/importer.h"

// It has the declared rank, so that it does not hide that of a value in another branch.
static const ulna_tensor *empty_value(ulna_onnx_node *node) {
    const ulna_onnx_declaration declared =
        ulna_onnx_read_type(node->scope->importer, ulna_onnx_type_attribute(node, "type"));
    if (!declared.info.type) {
        return REFUSE(node, "an optional of that type is not supported");
    }
    if (declared.is_sequence) {
        return ulna_onnx_list(node, declared.info.type, NULL, 0);
    }
    const int32_t rank = declared.info.shape.rank;
    const ulna_tensor_info empty = {declared.info.type, {rank < 0 ? 1 : rank}};
    return ulna_graph_new_constant(node->network, NULL, &empty);
}

static const ulna_tensor *map_optional(ulna_onnx_node *node) {
    if (node->inputs[0]) {
        ulna_onnx_ignore(node, "type");
        return ulna_onnx_wrap(node, node->inputs[0]);
    }
    const ulna_tensor *parts[] = {scalar(node, ULNA_BOOL, 0), empty_value(node)};
    const ulna_onnx_container made = {.form = ULNA_ONNX_OPTIONAL, .part_count = 2, .parts = parts};
    return ulna_onnx_contain(node->scope, &made);
}

static const ulna_tensor *map_has_element(ulna_onnx_node *node) {
    const ulna_tensor *value = node->inputs[0];
    return ulna_onnx_is_optional(value) ? ulna_onnx_container_of(value)->parts[OPTIONAL_IS_SET]
                                        : scalar(node, ULNA_BOOL, value != NULL);
}

static const ulna_tensor *map_get_element(ulna_onnx_node *node) {
    return ulna_onnx_unwrap(node, node->inputs[0]);
}

const ulna_onnx_mapping ulna_onnx_optionals[] = {
    {"Optional", map_optional, 0, 1, .container_inputs = 1},
    {"OptionalGetElement", map_get_element, 1, 1, .container_inputs = 1},
    {"OptionalHasElement", map_has_element, 0, 1, .container_inputs = 1},
    {0},
};
