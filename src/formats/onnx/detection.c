// NonMaxSuppression.
#include "formats/onnx/mapping.h"

static const ulna_tensor *map_non_max_suppression(ulna_onnx_node *node) {
    ulna_network *network = node->network;
    const ulna_tensor **given = node->inputs;
    ulna_non_max_suppression_inputs inputs = {given[0], given[1], given[2], given[3], given[4]};
    if (!inputs.limit) {
        inputs.limit = integer(node, 0);
    }
    if (!inputs.iou_threshold) {
        inputs.iou_threshold = ulna_add_float(network, 0);
    }
    const ulna_non_max_suppression_desc desc = {
        .centered = ulna_onnx_int(node, "center_point_box", 0) != 0};
    return ulna_add_non_max_suppression(network, NULL, &inputs, &desc, NULL);
}

const ulna_onnx_mapping ulna_onnx_detection[] = {
    {"NonMaxSuppression", map_non_max_suppression, 2, 5},
    {0},
};
