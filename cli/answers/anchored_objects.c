// MediaPipe's detectors. Their anchors and how to decode them are a FlatBuffer in the metadata.
#include "answers/detectors.h"

#include <math.h>
#include <string.h>

// Field numbers: of the root table, an anchor, and the options for decoding.
enum { ROOT_ANCHORS = 1, ROOT_DECODING = 2 };
enum { ANCHOR_X, ANCHOR_WIDTH = 2 };
enum {
    CLASS_COUNT,
    BOX_COUNT,
    ROW_LENGTH,
    X_SCALE = 6,
    WIDTH_SCALE = 8,
    IS_EXPONENTIAL = 10,
    IS_LOGIT
};

#define MEDIAPIPE_OVERLAP 0.3

// ---- Enough of the wire format for that. Whatever is absent or out of bounds reads as 0.

static uint32_t load(ulna_bytes buffer, uint64_t position, size_t size) {
    uint32_t value = 0;
    if (position < buffer.size && size <= buffer.size - position) {
        memcpy(&value, (const char *)buffer.data + position, size);
    }
    return value;
}

static uint64_t follow(ulna_bytes buffer, uint64_t position) {
    return position + load(buffer, position, 4);
}

// Past any buffer if it is absent.
static uint64_t field_at(ulna_bytes buffer, uint64_t table, size_t field) {
    const uint64_t vtable = table - (uint64_t)(int32_t)load(buffer, table, 4);
    const size_t slot = 4 + (2 * field);
    const uint32_t offset = slot < load(buffer, vtable, 2) ? load(buffer, vtable + slot, 2) : 0;
    return offset ? table + offset : INT64_MAX;
}

static uint64_t child(ulna_bytes buffer, uint64_t table, size_t field) {
    return follow(buffer, field_at(buffer, table, field));
}

static uint32_t integer(ulna_bytes buffer, uint64_t table, size_t field, size_t size) {
    return load(buffer, field_at(buffer, table, field), size);
}

static double real(ulna_bytes buffer, uint64_t table, size_t field) {
    const uint32_t bits = integer(buffer, table, field, sizeof bits);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// ---- Decoding

// A row starts with the centre's y and x, the height and the width.
static void decode_box(ulna_bytes options, uint64_t decoding, uint64_t anchor, const array *rows,
                       size_t start, double box[4]) {
    for (size_t axis = 0; axis < 2; axis++) {
        const double unit = real(options, anchor, ANCHOR_WIDTH + axis);
        const double offset =
            array_real(rows, start + 1 - axis) / real(options, decoding, X_SCALE + axis);
        const double size =
            array_real(rows, start + 3 - axis) / real(options, decoding, WIDTH_SCALE + axis);
        box[axis] = real(options, anchor, ANCHOR_X + axis) + (offset * unit);
        box[axis + 2] = (integer(options, decoding, IS_EXPONENTIAL, 1) ? exp(size) : size) * unit;
    }
    corners_from_centre(box);
}

bool read_anchored_objects(const outcome *ran, object_list *found) {
    const ulna_bytes options = metadata_bytes(&ran->work->metadata, "DETECTOR_METADATA");
    const size_t locations = output_meaning(ran, "location");
    const size_t scores = output_meaning(ran, "score");
    if (!options.size || locations == SIZE_MAX || scores == SIZE_MAX) {
        return false;
    }
    const uint64_t root = follow(options, 0);
    const uint64_t decoding = child(options, root, ROOT_DECODING);
    const uint64_t anchors =
        child(options, child(options, child(options, root, ROOT_ANCHORS), 0), 0);
    const uint64_t boxes = integer(options, decoding, BOX_COUNT, 4);
    const size_t classes = integer(options, decoding, CLASS_COUNT, 4);
    const size_t length = integer(options, decoding, ROW_LENGTH, 4);
    if (!classes || length < 4 || load(options, anchors, 4) != boxes ||
        array_count(&ran->outputs[locations]) != boxes * length ||
        array_count(&ran->outputs[scores]) != boxes * classes) {
        return false;
    }
    *found = (object_list){.classes = classes,
                           .labelled_output = scores,
                           .most_overlap = MEDIAPIPE_OVERLAP,
                           .across_classes = true};
    const double lowest = score_threshold(ran, scores, DEFAULT_THRESHOLD);
    for (size_t i = 0; i < boxes; i++) {
        object next = best_class(&ran->outputs[scores], i * classes, 1, classes);
        if (integer(options, decoding, IS_LOGIT, 1)) {
            next.score = 1 / (1 + exp(-next.score));
        }
        if (next.score >= lowest) {
            decode_box(options, decoding, follow(options, anchors + 4 + (4 * i)),
                       &ran->outputs[locations], i * length, next.box);
            add_object(found, next);
        }
    }
    return true;
}
