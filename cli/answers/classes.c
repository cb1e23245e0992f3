#include "answers/classes.h"

#include "answers/calibration.h"
#include "answers/naming.h"
#include "memory.h"
#include "records.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_TOP = 5 };

// The one axis that is longer than 1; -1 if there is no such list.
static int32_t list_axis(const ulna_shape *shape) {
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] > 1 && shape->dims[axis] == ulna_shape_count(shape)) {
            return axis;
        }
    }
    return -1;
}

// 0 unless it is a list. A sound model may give a row of scores for each of its own frames, which
// only labels can tell from other matrices.
static size_t class_count(const outcome *ran, size_t output, const label_file *labels) {
    const ulna_shape shape = shape_of_run(ran, output);
    if (ran->outputs[output].type == ULNA_COMPLEX64 || ulna_shape_count(&shape) == 0) {
        return 0;
    }
    if (list_axis(&shape) >= 0 && !(ran->sound->count && shape.rank == 2 && shape.dims[1] == 1)) {
        return (size_t)ulna_shape_count(&shape);
    }
    const bool has_frames = ran->sound->count && shape.rank == 2 && shape.dims[1] > 1 &&
                            labels_suit(labels, (size_t)shape.dims[1]);
    return has_frames ? (size_t)shape.dims[1] : 0;
}

static bool is_suited(const outcome *ran, size_t output, const label_file *labels) {
    const size_t classes = class_count(ran, output, labels);
    return classes && labels_suit(labels, classes);
}

// A list that is as long as the rows of another output has a number for each of those rows, such
// as a detector's score for each box.
static bool follows_other_rows(const outcome *ran, size_t output) {
    const ulna_shape list = shape_of_run(ran, output);
    const int32_t axis = list_axis(&list);
    for (size_t i = 0; i < ran->output_count && axis >= 0; i++) {
        const ulna_shape other = shape_of_run(ran, i);
        if (other.rank == axis + 2 && other.dims[axis] == list.dims[axis] &&
            other.dims[axis + 1] > 1) {
            return true;
        }
    }
    return false;
}

// Of pointers into one list of scores: higher ones first, NaN last, and equals by their place.
static int by_score(const void *left, const void *right) {
    const double *a = *(const double *const *)left;
    const double *b = *(const double *const *)right;
    const double x = fmax(*a, -INFINITY);
    const double y = fmax(*b, -INFINITY);
    return x != y ? (x < y) - (x > y) : (a > b) - (a < b);
}

static json_t *score_record(const naming *names, const double *scores, size_t index) {
    json_t *record = class_record(names, index);
    put_number(record, "score", scores[index]);
    return record;
}

static json_t *top_classes(const outcome *ran, size_t output, const naming *names, double *scores,
                           size_t classes) {
    const arguments *given = ran->work->given;
    const size_t top = given->top ? (size_t)given->top : DEFAULT_TOP;
    const bool is_count_asked = given->top && !given->threshold.given;
    const double lowest = is_count_asked ? -INFINITY : score_threshold(ran, output, -INFINITY);
    const double **order = allocate_list(classes, sizeof *order);
    for (size_t i = 0; i < classes; i++) {
        order[i] = &scores[i];
    }
    qsort(order, classes, sizeof *order, by_score);
    json_t *list = json_array();
    for (size_t i = 0; i < top && i < classes && !(*order[i] < lowest); i++) {
        append(list, score_record(names, scores, (size_t)(order[i] - scores)));
    }
    free(order);
    return list;
}

static json_t *window_record(const sound_windows *sound, size_t window, const naming *names,
                             double *scores, size_t classes) {
    const double *best = scores;
    for (const double *score = scores + 1; score < scores + classes; score++) {
        best = by_score(&score, &best) < 0 ? score : best;
    }
    const size_t start = window * sound->length;
    json_t *record = score_record(names, scores, (size_t)(best - scores));
    put_number(record, "start", (double)start / sound->clip.rate);
    put_number(record, "end", (double)(start + window_frames(sound, window)) / sound->clip.rate);
    return record;
}

// Scores are the mean over all rows, in which a window counts for as much sound as it holds.
static void rank(const outcome *ran, size_t output, const label_file *labels, size_t classes,
                 json_t *record) {
    const array *values = &ran->outputs[output];
    const sound_windows *sound = ran->sound;
    const size_t windows = sound->count > 1 ? sound->count : 1;
    const size_t rows = array_count(values) / classes / windows;
    naming names = naming_open(ran, output, labels, classes);
    const calibration curves = calibration_of(ran, output);
    double *scores = allocate_list(classes, sizeof *scores);
    double *overall = allocate_list(classes, sizeof *overall);
    json_t *timeline = json_array();
    for (size_t window = 0; window < windows; window++) {
        const double weight =
            windows > 1 ? (double)window_frames(sound, window) / (double)sound->clip.frames : 1;
        for (size_t i = 0; i < classes; i++) {
            double sum = 0;
            for (size_t row = window * rows; row < (window + 1) * rows; row++) {
                sum += calibrate(&curves, i, array_real(values, (row * classes) + i));
            }
            scores[i] = sum / (double)rows;
            overall[i] += weight > 0 ? weight * scores[i] : 0;
        }
        if (windows > 1) {
            append(timeline, window_record(sound, window, &names, scores, classes));
        }
    }
    put(record, "top", top_classes(ran, output, &names, overall, classes));
    if (windows > 1) {
        put(record, "windows", json_incref(timeline));
    }
    json_decref(timeline);
    free(overall);
    free(scores);
    free(curves.sigmoids);
    naming_close(&names);
}

bool are_classes_asked(const arguments *given) {
    return given->labels || given->top || given->threshold.given;
}

bool rank_classes(const outcome *ran, json_t *records) {
    static const label_file none;
    bool *suits_given = allocate_list(ran->output_count, sizeof *suits_given);
    bool suits_any = false;
    for (size_t i = 0; i < ran->output_count; i++) {
        suits_given[i] = is_suited(ran, i, ran->labels);
        suits_any |= suits_given[i];
    }
    // Labels that suit no output are still used, with a warning, on what may be scores.
    const bool is_asked = !suits_any && are_classes_asked(ran->work->given);
    bool is_ranked = false;
    for (size_t i = 0; i < ran->output_count; i++) {
        label_file own = own_labels(ran, i);
        const bool takes_given = suits_given[i] || (is_asked && !follows_other_rows(ran, i));
        const size_t classes = class_count(ran, i, suits_given[i] ? ran->labels : &own);
        if (classes && (takes_given || is_suited(ran, i, &own))) {
            rank(ran, i, takes_given ? ran->labels : &none, classes, json_array_get(records, i));
            is_ranked = true;
        }
        labels_free(&own);
    }
    free(suits_given);
    return is_ranked;
}
