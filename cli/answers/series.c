#include "answers/series.h"

#include "answers/answer.h"
#include "data/writing.h"
#include "memory.h"
#include "records.h"
#include "system/system.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

// What is written for a file is named after it.
static ulna_status check_names_differ(const listing *series, ulna_error *error) {
    const char **names = allocate_list(series->count, sizeof *names);
    for (size_t i = 0; i < series->count; i++) {
        names[i] = base_name(series->names[i]);
    }
    qsort(names, series->count, sizeof *names, compare_names);
    ulna_status status = ULNA_OK;
    for (size_t i = 1; i < series->count && status == ULNA_OK; i++) {
        if (strcmp(names[i - 1], names[i]) == 0) {
            status = ULNA_FAIL(
                error, ULNA_INVALID_ARGUMENT,
                "two files are named '%s', so one's result would replace the other's", names[i]);
        }
    }
    free(names);
    return status;
}

static ulna_status prepare_folders(const arguments *given, const listing *series,
                                   ulna_error *error) {
    if (given->draw && has_extension(given->draw, "png") && !folder_exists(given->draw)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "with several pictures --draw needs a folder, not '%s'", given->draw);
    }
    if (given->draw || given->output) {
        ULNA_TRY(check_names_differ(series, error));
    }
    return given->draw ? folder_create(given->draw, error) : ULNA_OK;
}

// Each file starts from the model's first state, as it would alone.
static ulna_status answer_file(job *work, const char *path, size_t index, input_set *inputs,
                               const label_file *labels, json_t *result, ulna_error *error) {
    const arguments *given = work->given;
    ULNA_TRY(input_read(work, index, &(input_path){path}, &inputs->items[index], error));
    ULNA_TRY(ulna_session_reset(work->session, error));
    if (given->seed.given) {
        ulna_session_set_seed(work->session, given->seed.value);
    }
    char *outputs = given->output ? format_text("%s/%s", given->output, base_name(path)) : NULL;
    const ulna_status status = answer(work, inputs, labels, outputs, result, error);
    free(outputs);
    return status;
}

static void report(const arguments *given, json_t *result, const char *problem) {
    if (problem) {
        put_text(result, "error", problem);
        const char *path = get_text(result, "file");
        char *message = strstr(problem, path) ? format_text("%s", problem)
                                              : format_text("'%s': %s", path, problem);
        print_message("error", message);
        free(message);
    }
    progress_clear();
    if (given->json) {
        print_json(result, false);
    } else if (json_object_get(result, "outputs")) {
        print_line(stdout, "== %s", get_text(result, "file"));
        answer_show(result);
    }
    (void)fflush(stdout);
}

ulna_status answer_series(job *work, const input_paths *paths, input_set *inputs,
                          const label_file *labels, ulna_error *error) {
    const listing *series = &paths->series;
    ULNA_TRY(prepare_folders(work->given, series, error));
    size_t failures = 0;
    ulna_status status = ULNA_OK;
    for (size_t i = 0; i < series->count && status != ULNA_INVALID_ARGUMENT && !ferror(stdout);
         i++) {
        progress_show(i, series->count);
        json_t *result = json_object();
        put_text(result, "file", series->names[i]);
        status =
            answer_file(work, series->names[i], paths->series_input, inputs, labels, result, error);
        if (status != ULNA_INVALID_ARGUMENT) {
            report(work->given, result, status == ULNA_OK ? NULL : error->message);
        }
        json_decref(result);
        failures += status != ULNA_OK;
        if (status == ULNA_OK) {
            mute_notes(); // they would be much the same for every file
        }
    }
    progress_clear();
    if (status == ULNA_INVALID_ARGUMENT || !failures) {
        return status;
    }
    return ULNA_FAIL(error, ULNA_INVALID_DATA, "%zu of %zu files failed", failures, series->count);
}
