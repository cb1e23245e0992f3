// ulna run: runs a model once, and summarises each output or shows its top classes.
#include "command.h"
#include "data/inputs.h"
#include "data/labels.h"
#include "data/output_folders.h"
#include "memory.h"
#include "records.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_TOP = 5, SHOWN_VALUES = 10 };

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

// The length of the one axis that is longer than 1; 0 if there is no such list of scores.
static size_t class_count(const array *values) {
    const size_t count = array_numbers(values);
    for (int32_t axis = 0; axis < values->shape.rank; axis++) {
        if (count > 1 && (size_t)values->shape.dims[axis] == count) {
            return count;
        }
    }
    return 0;
}

// Higher scores first, NaN last, and equals by their index.
static int by_score(const void *left, const void *right, void *scores) {
    const size_t a = *(const size_t *)left;
    const size_t b = *(const size_t *)right;
    const double x = fmax(array_real(scores, a), -INFINITY);
    const double y = fmax(array_real(scores, b), -INFINITY);
    return x != y ? (x < y) - (x > y) : (a > b) - (a < b);
}

static json_t *top_classes(array *scores, size_t top, const label_file *labels,
                           const char *output) {
    const size_t count = class_count(scores);
    label_list chosen;
    const char **names = labels_for(labels, count, output, &chosen);
    size_t *order = allocate_list(count, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
    }
    qsort_r(order, count, sizeof *order, by_score, scores);
    json_t *classes = json_array();
    for (size_t i = 0; i < top && i < count; i++) {
        json_t *record = json_object();
        put_count(record, "index", order[i]);
        put_text(record, "label", names[order[i]]);
        put_number(record, "score", array_real(scores, order[i]));
        append(classes, record);
    }
    free(order);
    free(names);
    label_list_free(&chosen);
    return classes;
}

static json_t *describe_outputs(const job *work, const label_file *labels) {
    const size_t top =
        work->given->top ? (size_t)work->given->top : (work->given->labels ? DEFAULT_TOP : 0);
    json_t *outputs = json_array();
    bool ranked = false;
    const ulna_port *port = NULL;
    for (size_t i = 0; (port = ulna_model_output(work->model, i)); i++) {
        const ulna_tensor *tensor = ulna_session_output(work->session, i);
        json_t *record = tensor_record(port->name, tensor);
        array values = array_of(tensor);
        summarise(&values, record);
        if (top && class_count(&values)) {
            put(record, "top", top_classes(&values, top, labels, port->name));
            ranked = true;
        }
        append(outputs, record);
    }
    if (top && !ranked) {
        print_message("warning", "no output is one list of scores, so there are no top classes");
    }
    return outputs;
}

static ulna_status run_once(job *work, label_file *labels, json_t *result, ulna_error *error) {
    if (work->given->labels) {
        ULNA_TRY(labels_read(work->given->labels, labels, error));
    }
    ULNA_TRY(job_load(work, error));
    ULNA_TRY(inputs_feed(work, MISSING_ARE_ERRORS, error));
    ULNA_TRY(job_run(work, error));
    if (work->given->output) {
        ULNA_TRY(outputs_save(work->session, ulna_model_output_count(work->model),
                              work->given->output, error));
    }
    put(result, "outputs", describe_outputs(work, labels));
    return ULNA_OK;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    label_file labels = {0};
    const ulna_status status = run_once(work, &labels, result, error);
    labels_free(&labels);
    return status;
}

static void show_output(const json_t *output) {
    static const column classes[] = {
        {"class", "index", CELL_NUMBER}, {"score", "score", CELL_FIXED}, {"label", "label"}, {0}};
    static const column summary[] = {{"  min", "min"},
                                     {"  max", "max"},
                                     {"  mean", "mean"},
                                     {"  first values", "first_values"},
                                     {0}};
    char *shape = format_cell(json_object_get(output, "shape"), CELL_SHAPE);
    print_line(stdout, "%s: %s%s%s", get_text(output, "name"), get_text(output, "type"), shape,
               json_array_size(json_object_get(output, "first_values")) ? "" : ", with no values");
    free(shape);
    if (json_object_get(output, "top")) {
        print_table(classes, json_object_get(output, "top"));
    } else {
        print_fields(summary, output);
    }
    if (get_number(output, "nan_count") > 0) {
        print_line(stdout, "  %.0f of its values are NaN", get_number(output, "nan_count"));
    }
}

static void show(const json_t *result) {
    const json_t *outputs = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        show_output(json_array_get(outputs, i));
    }
}

const command run_command = {
    "run",   "MODEL", "Run a model once, and show its outputs or top classes", {"model", "session"},
    execute, show,
};
