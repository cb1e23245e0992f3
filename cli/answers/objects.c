#include "answers/objects.h"

#include "answers/detectors.h"
#include "answers/naming.h"
#include "records.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_MOST_OBJECTS = 300 };

// Higher scores first, and equals in the model's order.
static int by_score(const void *left, const void *right) {
    const object *a = left;
    const object *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : (a->position > b->position) - (a->position < b->position);
}

static double area_of(const double box[4]) {
    return fmax(box[RIGHT] - box[LEFT], 0) * fmax(box[BOTTOM] - box[TOP], 0);
}

static bool is_hidden_by(const object_list *found, const object *each, const object *better) {
    if (!found->across_classes && each->index != better->index) {
        return false;
    }
    const double *a = each->box;
    const double *b = better->box;
    const double shared = area_of((double[]){fmax(a[LEFT], b[LEFT]), fmax(a[TOP], b[TOP]),
                                             fmin(a[RIGHT], b[RIGHT]), fmin(a[BOTTOM], b[BOTTOM])});
    return shared > found->most_overlap * (area_of(a) + area_of(b) - shared);
}

// Non-maximum suppression, which stops at `most` objects.
static void keep_best(object_list *found, size_t most) {
    if (!found->items) {
        return;
    }
    qsort(found->items, found->count, sizeof *found->items, by_score);
    size_t kept = 0;
    for (size_t i = 0; i < found->count && kept < most; i++) {
        bool is_hidden = false;
        for (size_t j = 0; j < kept && found->most_overlap > 0 && !is_hidden; j++) {
            is_hidden = is_hidden_by(found, &found->items[i], &found->items[j]);
        }
        if (!is_hidden) {
            found->items[kept++] = found->items[i];
        }
    }
    found->count = kept;
}

// With no picture, the numbers stay as the model gave them.
static json_t *box_record(const double box[4], bool in_pixels, const picture_placement *placement) {
    json_t *record = json_array();
    for (int side = 0; side < 4; side++) {
        const int axis = side % 2;
        double position = box[side];
        if (placement->extent[axis]) {
            position *= in_pixels ? 1 : placement->input_size[axis];
            const double fraction = (position - placement->start[axis]) / placement->extent[axis];
            position =
                round(fmin(fmax(fraction, 0), 1) * placement->picture_size[axis] * 100) / 100;
        }
        append(record, number_record(position));
    }
    return record;
}

json_t *find_objects(const outcome *ran) {
    static bool (*const readers[])(const outcome *, object_list *) = {
        read_listed_objects, read_anchored_objects, read_yolo_objects};
    object_list found = {0};
    bool is_detector = false;
    for (size_t i = 0; i < sizeof readers / sizeof *readers && !is_detector && !ran->sound->count;
         i++) {
        free(found.items);
        found = (object_list){0};
        is_detector = readers[i](ran, &found);
    }
    json_t *records = is_detector ? json_array() : NULL;
    if (is_detector) {
        const int64_t top = ran->work->given->top;
        keep_best(&found, top ? (size_t)top : DEFAULT_MOST_OBJECTS);
        naming names = naming_open(ran, found.labelled_output, ran->labels, found.classes);
        for (size_t i = 0; i < found.count; i++) {
            const object *each = &found.items[i];
            json_t *record = class_record(&names, each->index);
            put_number(record, "score", each->score);
            put(record, "box", box_record(each->box, found.in_pixels, &ran->picture->placement));
            append(records, record);
        }
        naming_close(&names);
    }
    free(found.items);
    return records;
}
