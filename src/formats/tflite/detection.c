// Non-maximum suppression, and the custom operator that ends a single-shot detector.
#include "formats/tflite/flexbuffer.h"
#include "formats/tflite/mapping.h"

#include <math.h>

// The variant says whether it takes sigma and gives the scores.
static void map_non_max_suppression(ulna_tflite_op *op) {
    const ulna_tensor **given = op->inputs;
    const ulna_non_max_suppression_inputs inputs = {
        given[0], given[1], given[2], given[3], given[4], op->variant ? given[5] : NULL};
    const ulna_non_max_suppression_desc desc = {.drop_at_threshold = true, .padded = true};
    const ulna_tensor *outputs[3] = {NULL};
    op->outputs[0] = ulna_add_non_max_suppression(op->network, NULL, &inputs, &desc, outputs);
    op->outputs[1] = outputs[1];
    op->outputs[op->variant ? 2 : 1] = outputs[2];
}

#define REQUIRED NAN

static double number(ulna_tflite_op *op, ulna_flex_map *options, const char *key, double fallback) {
    const double value = ulna_flex_number(options, key, fallback);
    if (options->is_damaged) {
        REJECT(op, "its options are not a FlexBuffer map of numbers");
    } else if (isnan(value)) {
        REJECT(op, "its option '%s' is missing", key);
    }
    return value;
}

static int32_t count(ulna_tflite_op *op, ulna_flex_map *options, const char *key, double fallback) {
    const double value = number(op, options, key, fallback);
    if (value >= 0 && value <= INT32_MAX) {
        return (int32_t)value;
    }
    REJECT(op, "its option '%s' is %g, which is out of range", key, value);
    return 0;
}

static void map_detection_postprocess(ulna_tflite_op *op) {
    static const char *const scales[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    ulna_flex_map options = ulna_flex_open(op->custom_options);
    ulna_detection_postprocess_desc desc = {0};
    desc.classes = count(op, &options, "num_classes", REQUIRED);
    desc.max_detections = count(op, &options, "max_detections", REQUIRED);
    desc.regular = number(op, &options, "use_regular_nms", 0) != 0;
    desc.detections_per_class = count(op, &options, "detections_per_class", 0);
    desc.classes_per_detection = count(op, &options, "max_classes_per_detection", 0);
    desc.score_threshold = (float)number(op, &options, "nms_score_threshold", 0);
    desc.iou_threshold = (float)number(op, &options, "nms_iou_threshold", REQUIRED);
    for (size_t i = 0; i < 4; i++) {
        desc.scales[i] = (float)number(op, &options, scales[i], REQUIRED);
    }
    ulna_add_detection_postprocess(op->network, NULL, op->inputs[0], op->inputs[1], op->inputs[2],
                                   &desc, op->outputs);
}

const ulna_tflite_mapping ulna_tflite_detection[] = {
    {"NON_MAX_SUPPRESSION_V4", map_non_max_suppression, 5, 2, false},
    {"NON_MAX_SUPPRESSION_V5", map_non_max_suppression, 6, 3, true},
    {"TFLite_Detection_PostProcess", map_detection_postprocess, 3, 4, .is_custom = true},
    {0},
};
