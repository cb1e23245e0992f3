// The families of detectors. Each reader tells whether the model is of its family, and if so adds
// the objects that reach the threshold to an empty list.
#ifndef CLI_ANSWERS_DETECTORS_H
#define CLI_ANSWERS_DETECTORS_H

#include "answers/outcome.h"

enum { LEFT, TOP, RIGHT, BOTTOM };

#define DEFAULT_THRESHOLD 0.25

typedef struct object {
    double box[4];
    double score;
    size_t index;    // of its class
    size_t position; // in the list, as it was added
} object;

typedef struct object_list {
    object *items;
    size_t count;
    size_t classes;         // 0 if unknown
    size_t labelled_output; // where the model's own labels are
    bool in_pixels;         // of the input; else boxes are fractions of its size
    double most_overlap;    // past which the lesser of two objects is dropped; 0 keeps all
    bool across_classes;    // even if their classes differ
} object_list;

void add_object(object_list *found, object next);

// An object with no box yet, of the best of the scores that lie `stride` apart.
object best_class(const array *scores, size_t start, size_t stride, size_t classes);

// From a centre and a size, in that order, to the corners.
void corners_from_centre(double box[4]);

// Whether the number that a model gave is a class's index.
bool is_class_index(double number);

// The output whose meaning in the metadata starts with that text, or SIZE_MAX.
size_t output_meaning(const outcome *ran, const char *meaning);

// Lists of boxes, classes and scores: from TFLite's post-processing, or as the metadata says.
bool read_listed_objects(const outcome *ran, object_list *found);

// MediaPipe's: offsets from the anchors that the metadata has.
bool read_anchored_objects(const outcome *ran, object_list *found);

bool read_yolo_objects(const outcome *ran, object_list *found);

#endif
