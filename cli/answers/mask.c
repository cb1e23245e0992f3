#include "answers/mask.h"

#include "answers/detectors.h"
#include "answers/naming.h"
#include "memory.h"
#include "records.h"

#include <math.h>
#include <stdlib.h>

// Coarser grids than these are a detector's or a backbone's.
enum { COARSEST_UNLABELLED = 4, COARSEST_LABELLED = 16, MOST_CLASSES = 1 << 16 };

typedef struct grid {
    int size[2];
    size_t channels;
    bool channels_first;
} grid;

static bool covers(const int64_t *dims, const int input_size[2], int coarsest) {
    const double across = (double)input_size[0] / (double)dims[1];
    const double down = (double)input_size[1] / (double)dims[0];
    return dims[0] > 1 && dims[1] > 1 && across <= coarsest && across >= 1 &&
           fabs(across - down) <= 0.1 * across;
}

// [H, W], [1, H, W], [1, H, W, C] or [1, C, H, W].
static bool find_grid(const ulna_shape *shape, const int input_size[2], int coarsest, grid *found) {
    const int64_t *dims = shape->dims;
    if (shape->rank < 2 || shape->rank > 4 || (shape->rank > 2 && dims[0] != 1) ||
        ulna_shape_count(shape) == 0) {
        return false;
    }
    const int64_t *last = dims + shape->rank - 2;
    const bool fits_last = covers(last, input_size, coarsest);
    if (shape->rank == 4 && covers(dims + 1, input_size, coarsest) &&
        (!fits_last || dims[1] > dims[3])) {
        *found = (grid){{(int)dims[2], (int)dims[1]}, (size_t)dims[3], false};
        return true;
    }
    *found = (grid){{(int)last[1], (int)last[0]}, shape->rank == 4 ? (size_t)dims[1] : 1, true};
    return fits_last;
}

static bool holds_indices(const array *values) {
    return ulna_type_is_integer(values->type) && ulna_scale_at(&values->quantization, 0) == 0;
}

// One channel of probabilities is one class, which a cell has or has not. If it has labels, it may
// also hold logits.
static bool classify_cells(const array *values, const grid *layout, bool is_labelled,
                           uint32_t *classes) {
    const size_t area = (size_t)layout->size[0] * (size_t)layout->size[1];
    bool are_probabilities = true;
    for (size_t i = 0; i < area && layout->channels == 1; i++) {
        are_probabilities &= fabs(array_real(values, i) - 0.5) < 0.501;
    }
    for (size_t i = 0; i < area; i++) {
        const object best = layout->channels_first
                                ? best_class(values, i, area, layout->channels)
                                : best_class(values, i * layout->channels, 1, layout->channels);
        if (layout->channels > 1) {
            classes[i] = (uint32_t)best.index;
        } else if (holds_indices(values)) {
            classes[i] =
                best.score >= 0 && best.score < MOST_CLASSES ? (uint32_t)best.score : NO_CLASS;
        } else {
            classes[i] = best.score > (are_probabilities ? 0.5 : 0) ? 0 : NO_CLASS;
        }
    }
    return are_probabilities || is_labelled || holds_indices(values);
}

static bool lies_on_picture(const mask *found, const picture_placement *placement, int axis,
                            int cell) {
    const double centre = (cell + 0.5) * placement->input_size[axis] / found->size[axis];
    return centre >= placement->start[axis] &&
           centre < placement->start[axis] + placement->extent[axis];
}

static json_t *list_segments(const mask *found, const picture_placement *placement,
                             const naming *names) {
    size_t *areas = allocate_list(MOST_CLASSES, sizeof *areas);
    size_t total = 0;
    for (int y = 0; y < found->size[1]; y++) {
        for (int x = 0; x < found->size[0] && lies_on_picture(found, placement, 1, y); x++) {
            const uint32_t index = found->classes[((size_t)y * (size_t)found->size[0]) + (size_t)x];
            const bool counts = lies_on_picture(found, placement, 0, x);
            total += counts;
            if (counts && index != NO_CLASS) {
                areas[index]++;
            }
        }
    }
    json_t *segments = json_array();
    for (size_t i = 0; i < MOST_CLASSES; i++) {
        if (areas[i]) {
            json_t *record = class_record(names, i);
            put_number(record, "share", (double)areas[i] / (double)total);
            append(segments, record);
        }
    }
    free(areas);
    sort_records(segments, "share");
    return segments;
}

// Whether an output is taken for a mask. Three channels without labels are likelier a picture.
static bool is_mask(const outcome *ran, size_t output, grid *layout, bool *is_labelled) {
    const array *values = &ran->outputs[output];
    const int *input_size = ran->picture->placement.input_size;
    if (!find_grid(&values->shape, input_size, COARSEST_LABELLED, layout) ||
        layout->channels > MOST_CLASSES) {
        return false;
    }
    label_file own = own_labels(ran, output);
    const label_file *labels = has_labels(ran->labels) ? ran->labels : &own;
    *is_labelled = layout->channels == 1 && holds_indices(values)
                       ? has_labels(labels)
                       : labels_suit(labels, layout->channels);
    labels_free(&own);
    return *is_labelled || (ran->work->given->draw && layout->channels != 3 &&
                            find_grid(&values->shape, input_size, COARSEST_UNLABELLED, layout));
}

mask find_mask(const outcome *ran, json_t *records) {
    for (size_t i = 0; i < ran->output_count && ran->picture->placement.extent[0]; i++) {
        grid layout;
        bool is_labelled = false;
        if (ran->sound->count || !is_mask(ran, i, &layout, &is_labelled)) {
            continue;
        }
        mask found = {{layout.size[0], layout.size[1]}};
        found.classes =
            allocate_list((size_t)layout.size[0] * (size_t)layout.size[1], sizeof(uint32_t));
        if (!classify_cells(&ran->outputs[i], &layout, is_labelled, found.classes)) {
            free(found.classes);
            continue;
        }
        const bool has_indices = layout.channels == 1 && holds_indices(&ran->outputs[i]);
        naming names = naming_open(ran, i, ran->labels, has_indices ? 0 : layout.channels);
        found.has_background = (has_indices || layout.channels > 1) &&
                               (!names.count || !names.names[0] || is_background(names.names[0]));
        found.segments = list_segments(&found, &ran->picture->placement, &names);
        put(json_array_get(records, i), "segments", found.segments);
        naming_close(&names);
        return found;
    }
    return (mask){0};
}
