// Detectors that give finished lists. Their order differs between converters, so a list is known
// by the layer that makes it or by its metadata, and never by its position.
#include "answers/calibration.h"
#include "answers/detectors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/ops/detection.h>

// In the order of the post-processing layer's outputs.
enum { BOXES, CLASSES, SCORES, COUNT, ROLES };

// These detectors fill their lists whatever is in the picture, with scores of up to about this.
#define LISTED_THRESHOLD 0.5

typedef struct list_layout {
    size_t outputs[ROLES]; // SIZE_MAX where there is none
    size_t order[4];       // where each number of a box lies
    const char *type;
} list_layout;

// Looks past what only copies or converts.
static const ulna_tensor *source_of(const ulna_tensor *tensor) {
    while (tensor->producer && tensor->producer->input_count == 1 &&
           tensor->producer->output_count == 1 && tensor->producer->op != ULNA_OP_UNARY) {
        tensor = tensor->producer->inputs[0];
    }
    return tensor;
}

static bool has_lists(const list_layout *layout) {
    return layout->outputs[BOXES] != SIZE_MAX && layout->outputs[CLASSES] != SIZE_MAX &&
           layout->outputs[SCORES] != SIZE_MAX;
}

static bool layout_by_layer(const outcome *ran, list_layout *layout, object_list *found) {
    *layout = (list_layout){{SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}, {1, 0, 3, 2}, "boundaries"};
    for (size_t i = 0; i < ran->output_count; i++) {
        const ulna_tensor *source = source_of(ulna_model_output(ran->work->model, i)->tensor);
        const ulna_layer *layer = source->producer;
        if (!layer || layer->op != ULNA_OP_DETECTION_POSTPROCESS) {
            continue;
        }
        found->classes = (size_t)((const ulna_detection_postprocess_desc *)layer->desc)->classes;
        for (size_t role = 0; role < ROLES; role++) {
            layout->outputs[role] = layer->outputs[role] == source ? i : layout->outputs[role];
        }
    }
    return has_lists(layout);
}

static bool read_order(const char *text, size_t order[4]) {
    double numbers[4] = {0, 1, 2, 3};
    size_t count = 4;
    if (*text && (!parse_numbers(text, numbers, 4, &count) || count != 4)) {
        return false;
    }
    for (size_t i = 0; i < 4; i++) {
        if (!is_class_index(numbers[i]) || numbers[i] > 3) {
            return false;
        }
        order[i] = (size_t)numbers[i];
    }
    return true;
}

static bool layout_by_metadata(const outcome *ran, list_layout *layout, object_list *found) {
    static const char *const meanings[ROLES] = {"location", "categor", "score", "num"};
    for (size_t role = 0; role < ROLES; role++) {
        layout->outputs[role] = output_meaning(ran, meanings[role]);
    }
    for (size_t i = 0; i < ran->output_count; i++) {
        if (*metadata_of_output(ran, i, "box_type")) {
            layout->outputs[BOXES] = i;
        } else if (*metadata_of_output(ran, i, "value_labels")) {
            layout->outputs[CLASSES] = i;
        }
    }
    if (!has_lists(layout)) {
        return false;
    }
    const size_t boxes = layout->outputs[BOXES];
    layout->type = metadata_of_output(ran, boxes, "box_type");
    found->in_pixels = strcmp(metadata_of_output(ran, boxes, "box_units"), "pixel") == 0;
    return *layout->type && read_order(metadata_of_output(ran, boxes, "box_order"), layout->order);
}

static object read_object(const outcome *ran, const list_layout *layout, size_t slot) {
    object next = {.score = array_real(&ran->outputs[layout->outputs[SCORES]], slot)};
    for (size_t i = 0; i < 4; i++) {
        next.box[i] =
            array_real(&ran->outputs[layout->outputs[BOXES]], (4 * slot) + layout->order[i]);
    }
    if (strcmp(layout->type, "center") == 0) {
        corners_from_centre(next.box);
    } else if (strcmp(layout->type, "upper_left") == 0) {
        next.box[RIGHT] += next.box[LEFT];
        next.box[BOTTOM] += next.box[TOP];
    }
    return next;
}

// Metadata is often in another order than the outputs, so whichever output has the key counts.
static size_t output_with(const outcome *ran, const char *key, size_t fallback) {
    for (size_t i = 0; i < ran->output_count; i++) {
        if (*metadata_of_output(ran, i, key)) {
            return i;
        }
    }
    return fallback;
}

bool read_listed_objects(const outcome *ran, object_list *found) {
    list_layout layout;
    if (!layout_by_layer(ran, &layout, found) && !layout_by_metadata(ran, &layout, found)) {
        return false;
    }
    const array *boxes = &ran->outputs[layout.outputs[BOXES]];
    const array *classes = &ran->outputs[layout.outputs[CLASSES]];
    const size_t scores = layout.outputs[SCORES];
    const size_t slots = array_count(classes);
    if (array_count(boxes) != 4 * slots || array_count(&ran->outputs[scores]) != slots ||
        (boxes->shape.rank > 2 && boxes->shape.dims[0] != 1)) {
        return false;
    }
    double count = (double)slots;
    if (layout.outputs[COUNT] != SIZE_MAX && array_count(&ran->outputs[layout.outputs[COUNT]])) {
        count = round(array_real(&ran->outputs[layout.outputs[COUNT]], 0));
    }
    found->labelled_output = output_with(ran, "value_labels", output_with(ran, "labels", 0));
    const double lowest =
        score_threshold(ran, output_with(ran, "score_threshold", scores), LISTED_THRESHOLD);
    const calibration curves = calibration_of(ran, output_with(ran, "calibration", scores));
    for (size_t slot = 0; slot < slots && (double)slot < count; slot++) {
        object next = read_object(ran, &layout, slot);
        const double index = round(array_real(classes, slot));
        if (is_class_index(index)) {
            next.index = (size_t)index;
            next.score = calibrate(&curves, next.index, next.score);
        }
        if (is_class_index(index) && next.score >= lowest) {
            add_object(found, next);
        }
    }
    free(curves.sigmoids);
    return true;
}
