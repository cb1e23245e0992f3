// Ultralytics' detectors. Of segmentation and pose models this reads the boxes alone.
#include "answers/detectors.h"
#include "ultralytics.h"

#include <math.h>

enum { FINAL_SCORE = 4, FINAL_CLASS, OBJECTNESS = 4 };

// The defaults of their own programs.
#define V5_OVERLAP 0.45
#define V8_OVERLAP 0.7

// Fractions of the input's size can overshoot it a little, and quantised scores can pass 1.
#define HIGHEST_FRACTION 2.0
#define HIGHEST_SCORE 1.1

bool read_yolo_objects(const outcome *ran, object_list *found) {
    const yolo_head head = yolo_find_head(ran->work, ran->outputs);
    if (head.form == YOLO_NONE) {
        return false;
    }
    const array *values = &ran->outputs[head.output];
    const bool is_detr = ultralytics_family_of(ran->work) == ULTRALYTICS_DETR;
    const bool in_columns = head.form == YOLO_COLUMNS;
    const size_t count = (size_t)values->shape.dims[in_columns ? 2 : 1];
    const size_t stride = in_columns ? count : 1; // between the numbers of one box
    const double lowest = score_threshold(ran, head.output, DEFAULT_THRESHOLD);
    found->classes = head.classes;
    if (head.form != YOLO_FINAL && !is_detr) {
        found->most_overlap = head.form == YOLO_OBJECTNESS ? V5_OVERLAP : V8_OVERLAP;
    }
    for (size_t i = 0; i < count; i++) {
        const size_t start = in_columns ? i : i * (size_t)values->shape.dims[2];
        object next = {0};
        if (head.form == YOLO_FINAL) {
            const double index = round(array_real(values, start + FINAL_CLASS));
            next.index = is_class_index(index) ? (size_t)index : 0;
            next.score = is_class_index(index) ? array_real(values, start + FINAL_SCORE) : NAN;
        } else if (head.form == YOLO_OBJECTNESS) {
            next = best_class(values, start + OBJECTNESS + 1, 1, head.classes);
            next.score *= array_real(values, start + OBJECTNESS);
        } else {
            next = best_class(values, start + (4 * stride), stride, head.classes);
        }
        if (next.score > HIGHEST_SCORE) { // they are not scores, so it is something else
            return false;
        }
        for (size_t side = 0; side < 4; side++) {
            next.box[side] = array_real(values, start + (side * stride));
        }
        if (head.form != YOLO_FINAL || is_detr) {
            corners_from_centre(next.box);
        }
        // Which exports give fractions has changed from release to release; their centres tell.
        found->in_pixels |= fmax(next.box[LEFT] + next.box[RIGHT],
                                 next.box[TOP] + next.box[BOTTOM]) > 2 * HIGHEST_FRACTION;
        if (next.score >= lowest && next.score > 0) {
            add_object(found, next);
        }
    }
    return true;
}
