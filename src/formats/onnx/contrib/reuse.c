#include "formats/onnx/contrib/reuse.h"

#include "formats/onnx/importer.h"

#include <string.h>

const ulna_tensor *ulna_onnx_map_as(ulna_onnx_node *node, const char *op,
                                    const ulna_tensor *inputs[ULNA_ONNX_SLOTS]) {
    if (!ulna_graph_ok(node->network)) {
        return NULL; // a mapping counts on its required inputs
    }
    const ulna_onnx_mapping *mapping =
        ulna_map_get(&node->scope->importer->mappings, (ulna_bytes){op, strlen(op)});
    ulna_onnx_node other = *node;
    other.opset = ULNA_ONNX_NEWEST_OPSET;
    other.variant = mapping->variant;
    other.inputs = inputs;
    other.input_count = ULNA_ONNX_SLOTS;
    while (other.input_count && !inputs[other.input_count - 1]) {
        other.input_count--;
    }
    return mapping->map(&other);
}
