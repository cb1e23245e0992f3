// Resizing, regions of interest, and the end of a detector.
#include "formats/nnapi/mapping.h"

#include <math.h>

// The first form gives sizes, and the second scales. The variant is the interpolation.
static void map_resize(ulna_nnapi_op *op) {
    enum { WIDTH = 1, HEIGHT, LAYOUT };
    ulna_network *network = op->network;
    const ulna_tensor *pair[] = {op->inputs[HEIGHT], op->inputs[WIDTH]};
    const ulna_tensor *target = ulna_add_stack(network, NULL, pair, 2, 0);
    op->next = LAYOUT;
    const ulna_tensor *x = ulna_nnapi_image(op);
    ulna_resize_desc desc = {{2, {1, 2}}, (ulna_interpolation)op->variant, .by_size_ratio = true};
    const bool is_nearest = desc.interpolation == ULNA_SAMPLE_NEAREST;
    const bool aligns_corners = next_bool(op);
    const bool has_half_pixels = next_bool(op);
    if (aligns_corners && has_half_pixels) {
        REFUSE(op, "it cannot both align corners and use half-pixel centres");
    } else if (aligns_corners) {
        desc.coordinates = ULNA_ALIGN_CORNERS;
        desc.rounding = is_nearest ? ULNA_NEAREST_HALF_UP : ULNA_NEAREST_FLOOR;
    } else if (has_half_pixels) {
        desc.coordinates = is_nearest ? ULNA_SHIFTED : ULNA_HALF_PIXEL;
    }
    const ulna_tensor *scales = op->form ? cast(op, target, ULNA_FLOAT32) : NULL;
    op->outputs[0] =
        ulna_add_resize(network, NULL, x, op->form ? NULL : target, scales, NULL, &desc);
}

static void map_roi_align(ulna_nnapi_op *op) {
    ulna_roi_align_desc desc = {0};
    for (size_t axis = 0; axis < 2; axis++) {
        desc.output_size[axis] = next_positive(op, "output size");
    }
    for (size_t axis = 0; axis < 2; axis++) {
        const float stride = next_float(op);
        if (!(stride > 0)) {
            REFUSE(op, "its stride must be above 0, not %g", stride);
            return;
        }
        desc.scales[axis] = 1 / stride;
    }
    for (size_t axis = 0; axis < 2; axis++) {
        desc.samples[axis] = next_int(op);
    }
    op->outputs[0] = ulna_add_roi_align(op->network, NULL, ulna_nnapi_image(op), op->inputs[1],
                                        op->inputs[2], &desc);
}

// NNAPI keeps a score above its threshold and drops an overlap that reaches its own, so both move
// to the neighbouring float.
static ulna_detection_postprocess_desc read_detection(ulna_nnapi_op *op) {
    ulna_detection_postprocess_desc desc = {0};
    for (size_t i = 0; i < 4; i++) {
        desc.scales[i] = next_float(op);
    }
    desc.regular = next_bool(op);
    desc.max_detections = next_positive(op, "limit on detections");
    // Of the next two inputs, each method reads only its own.
    if (desc.regular) {
        op->next++;
        desc.detections_per_class = next_positive(op, "limit for a class");
    } else {
        desc.classes_per_detection = next_positive(op, "limit for a detection");
        op->next++;
    }
    desc.score_threshold = nextafterf(next_float(op), INFINITY);
    desc.iou_threshold = nextafterf(next_float(op), 0);
    const int64_t columns = op->inputs[0]->shape.rank == 3 ? dim_of(op->inputs[0], 2) : 0;
    if (columns < 2 || columns > INT32_MAX || desc.classes_per_detection >= columns) {
        REFUSE(op,
               "scores of shape %s must have a known number of classes, and no fewer than a "
               "detection reports",
               ulna_shape_text(&op->inputs[0]->shape).text);
        return desc;
    }
    desc.classes = (int32_t)columns - 1;
    return desc;
}

// NNAPI counts the slots that are filled, and may number the classes in them from 1.
static void map_detection(ulna_nnapi_op *op) {
    enum { BOXES, CLASSES, SCORES, COUNTS };
    const ulna_detection_postprocess_desc desc = read_detection(op);
    const ulna_tensor *found[4] = {NULL};
    ulna_add_detection_postprocess(op->network, NULL, op->inputs[1], op->inputs[0], op->inputs[2],
                                   &desc, found);
    const ulna_unary_desc per_slot = {ULNA_LINEAR,
                                      desc.regular ? 1 : (float)desc.classes_per_detection};
    const ulna_tensor *counts = activate(op, found[COUNTS], per_slot);
    const ulna_tensor *classes = found[CLASSES];
    if (next_bool(op)) {
        const ulna_tensor *slots = cast(op, count_to(op, length_of(op, classes, 1)), ULNA_FLOAT32);
        const ulna_tensor *is_filled = binary(op, ULNA_LESS, slots, UNSQUEEZE(op, counts, 1));
        classes = binary(op, ULNA_ADD, classes, cast(op, is_filled, ULNA_FLOAT32));
    }
    op->outputs[0] = found[SCORES];
    op->outputs[1] = found[BOXES];
    op->outputs[2] = cast(op, classes, ULNA_INT32);
    op->outputs[3] = cast(op, counts, ULNA_INT32);
}

const ulna_nnapi_mapping ulna_nnapi_vision[] = {
    {23, "RESIZE_BILINEAR", map_resize, "Tii|b|b|b>T TFF|b|b|b>T", REALS, 4, ULNA_SAMPLE_LINEAR},
    {47, "DETECTION_POSTPROCESSING", map_detection, "T3F4bi3F2b>TTII", FLOATS},
    {81, "ROI_ALIGN", map_roi_align, "TRIiiFFiib>T", REALS, 4},
    {94, "RESIZE_NEAREST_NEIGHBOR", map_resize, "Tiib|b|b>T TFFb|b|b>T", REALS, 4,
     ULNA_SAMPLE_NEAREST},
    {0},
};
