// ulna run: runs a model on its inputs, and shows what it found.
#include "answers/answer.h"
#include "answers/drawing.h"
#include "answers/series.h"
#include "command.h"
#include "system/system.h"

typedef struct sources {
    label_file labels;
    input_paths paths;
    input_set inputs;
} sources;

static ulna_status spare_the_inputs(const job *work, const input_paths *paths, ulna_error *error) {
    const char *drawing = work->given->draw;
    for (size_t i = 0; drawing && i < ulna_model_input_count(work->model); i++) {
        if (paths->items[i].path && is_same_file(paths->items[i].path, drawing)) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "'%s' is an input itself; draw on another file", drawing);
        }
    }
    return ULNA_OK;
}

static ulna_status run(job *work, sources *from, json_t *result, ulna_error *error) {
    const arguments *given = work->given;
    if (given->draw) {
        ULNA_TRY(check_drawing_name(given->draw, error));
    }
    if (given->labels) {
        ULNA_TRY(labels_read(given->labels, &from->labels, error));
    }
    ULNA_TRY(job_load(work, error));
    ULNA_TRY(input_paths_assign(work, &from->paths, error));
    ULNA_TRY(spare_the_inputs(work, &from->paths, error));
    ULNA_TRY(inputs_read_paths(work, &from->paths, MISSING_ARE_ERRORS, &from->inputs, error));
    if (from->paths.series.count) {
        return answer_series(work, &from->paths, &from->inputs, &from->labels, error);
    }
    return answer(work, &from->inputs, &from->labels, given->output, result, error);
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    sources from = {0};
    const ulna_status status = run(work, &from, result, error);
    inputs_free(&from.inputs);
    input_paths_free(&from.paths);
    labels_free(&from.labels);
    return status;
}

const command run_command = {
    "run",
    "MODEL",
    "Run a model, and show its classes, objects or outputs",
    {"model", "session"},
    execute,
    answer_show,
};
