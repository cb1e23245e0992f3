#include "answers/detectors.h"

#include "memory.h"

#include <math.h>
#include <string.h>
#include <strings.h>

void add_object(object_list *found, object next) {
    if (isfinite(next.box[LEFT] + next.box[TOP] + next.box[RIGHT] + next.box[BOTTOM])) {
        found->items = grow_list(found->items, found->count, sizeof *found->items);
        next.position = found->count;
        found->items[found->count++] = next;
    }
}

object best_class(const array *scores, size_t start, size_t stride, size_t classes) {
    object best = {.score = -INFINITY};
    for (size_t i = 0; i < classes; i++) {
        const double score = array_real(scores, start + (i * stride));
        if (score > best.score) {
            best = (object){.score = score, .index = i};
        }
    }
    return best;
}

void corners_from_centre(double box[4]) {
    for (int axis = 0; axis < 2; axis++) {
        box[axis] -= box[axis + 2] / 2;
        box[axis + 2] += box[axis];
    }
}

bool is_class_index(double number) {
    return number >= 0 && number <= INT32_MAX && number == floor(number);
}

size_t output_meaning(const outcome *ran, const char *meaning) {
    for (size_t i = 0; i < ran->output_count; i++) {
        if (strncasecmp(metadata_of_output(ran, i, "meaning"), meaning, strlen(meaning)) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}
