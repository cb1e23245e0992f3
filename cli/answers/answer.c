#include "answers/answer.h"

#include "answers/classes.h"
#include "answers/drawing.h"
#include "answers/objects.h"
#include "data/output_folders.h"
#include "records.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>

enum { SHOWN_VALUES = 10 };

static json_t *value_record(const array *values, size_t index) {
    if (values->type == ULNA_INT64 && values->quantization.scale == 0) {
        return json_integer(((const int64_t *)values->data)[index]); // a double would round it
    }
    return number_record(array_real(values, index));
}

static void summarise(const array *values, json_t *record) {
    const size_t count = array_numbers(values);
    json_t *first = json_array();
    double low = INFINITY;
    double high = -INFINITY;
    double sum = 0;
    size_t numbers = 0;
    for (size_t i = 0; i < count; i++) {
        const double value = array_real(values, i);
        if (i < SHOWN_VALUES) {
            append(first, value_record(values, i));
        }
        if (!isnan(value)) {
            low = fmin(low, value);
            high = fmax(high, value);
            sum += value;
            numbers++;
        }
    }
    if (numbers > 0) {
        put_number(record, "min", low);
        put_number(record, "max", high);
        put_number(record, "mean", sum / (double)numbers);
    }
    put_count(record, "nan_count", count - numbers);
    put(record, "first_values", first);
}

static json_t *summarise_outputs(const outcome *ran) {
    json_t *records = json_array();
    for (size_t i = 0; i < ran->output_count; i++) {
        ulna_tensor tensor = *ulna_session_output(ran->work->session, i);
        if (ran->sound->count > 1) {
            tensor.shape = ran->outputs[i].shape;
        }
        json_t *record = tensor_record(ulna_model_output(ran->work->model, i)->name, &tensor);
        summarise(&ran->outputs[i], record);
        append(records, record);
    }
    return records;
}

static ulna_status interpret(const outcome *ran, json_t *result, ulna_error *error) {
    const arguments *given = ran->work->given;
    json_t *outputs = summarise_outputs(ran);
    put(result, "outputs", outputs);
    if (ran->picture->picture.bytes) {
        const int *size = ran->picture->placement.picture_size;
        put(result, "picture", json_pack("{si,si}", "width", size[0], "height", size[1]));
    }
    json_t *objects = find_objects(ran);
    const mask regions = objects ? (mask){0} : find_mask(ran, outputs);
    if (objects) {
        put(result, "detections", objects);
    } else if (!rank_classes(ran, outputs) && !regions.classes && are_classes_asked(given)) {
        print_note("warning: no output is one list of scores, so there are no top classes; nor "
                   "is any known to be boxes or a mask");
    }
    const ulna_status status =
        given->draw ? draw_result(ran, objects, &regions, given->draw, error) : ULNA_OK;
    free(regions.classes);
    return status;
}

ulna_status answer(job *work, input_set *inputs, const label_file *labels,
                   const char *output_folder, json_t *result, ulna_error *error) {
    outcome ran;
    ulna_status status = outcome_run(work, inputs, labels, &ran, error);
    if (status == ULNA_OK && output_folder) {
        status = outputs_save(ran.outputs, ran.output_count, output_folder, error);
    }
    if (status == ULNA_OK) {
        status = interpret(&ran, result, error);
    }
    outcome_free(&ran);
    return status;
}

// ---- As text

static void show_objects(const json_t *objects, bool in_pixels) {
    static const char *const sides[] = {"left", "top", "right", "bottom"};
    const cell_style style = in_pixels ? CELL_NUMBER : CELL_FIXED;
    const column columns[] = {{"class", "index", CELL_NUMBER},
                              {"score", "score", CELL_FIXED},
                              {"left", "left", style},
                              {"top", "top", style},
                              {"right", "right", style},
                              {"bottom", "bottom", style},
                              {"label", "label"},
                              {0}};
    json_t *rows = json_deep_copy(objects);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        for (size_t side = 0; side < 4; side++) {
            const double value =
                json_number_value(json_array_get(json_object_get(row, "box"), side));
            put_number(row, sides[side], in_pixels ? round(value) : value);
        }
    }
    print_table(columns, rows);
    if (json_array_size(rows) == 0) {
        print_line(stdout, "No objects were found; a lower --threshold may show some.");
    }
    json_decref(rows);
}

static void show_output(const json_t *output) {
    static const column classes[] = {
        {"class", "index", CELL_NUMBER}, {"score", "score", CELL_FIXED}, {"label", "label"}, {0}};
    static const column windows[] = {{"from (s)", "start", CELL_FIXED},
                                     {"to (s)", "end", CELL_FIXED},
                                     {"class", "index", CELL_NUMBER},
                                     {"score", "score", CELL_FIXED},
                                     {"label", "label"},
                                     {0}};
    static const column segments[] = {
        {"class", "index", CELL_NUMBER}, {"share", "share", CELL_PERCENT}, {"label", "label"}, {0}};
    static const column summary[] = {{"  min", "min"},
                                     {"  max", "max"},
                                     {"  mean", "mean"},
                                     {"  first values", "first_values"},
                                     {0}};
    char *shape = format_cell(json_object_get(output, "shape"), CELL_SHAPE);
    print_line(stdout, "%s: %s%s%s", get_text(output, "name"), get_text(output, "type"), shape,
               json_array_size(json_object_get(output, "first_values")) ? "" : ", with no values");
    free(shape);
    if (json_object_get(output, "windows")) {
        print_table(windows, json_object_get(output, "windows"));
        print_line(stdout, "Over the whole sound:");
    }
    if (json_array_size(json_object_get(output, "top"))) {
        print_table(classes, json_object_get(output, "top"));
    } else if (json_object_get(output, "top")) {
        print_line(stdout, "No class reaches the threshold.");
    } else if (json_array_size(json_object_get(output, "segments"))) {
        print_table(segments, json_object_get(output, "segments"));
    } else {
        print_fields(summary, output);
    }
    if (get_number(output, "nan_count") > 0) {
        print_line(stdout, "  %.0f of its values are NaN", get_number(output, "nan_count"));
    }
}

void answer_show(const json_t *result) {
    const json_t *objects = json_object_get(result, "detections");
    if (objects) {
        show_objects(objects, json_object_get(result, "picture") != NULL);
        return;
    }
    const json_t *outputs = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        show_output(json_array_get(outputs, i));
    }
}
