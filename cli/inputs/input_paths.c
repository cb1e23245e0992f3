#include "inputs/input_paths.h"

#include "data/sound.h"
#include "inputs/picture_input.h"
#include "memory.h"
#include "system/system.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ulna_status list_inputs(const ulna_model *model, ulna_error *error) {
    const ulna_port *port = NULL;
    for (size_t i = 0; (port = ulna_model_input(model, i)); i++) {
        const size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s '%s' %s%s",
                       i ? "," : "; the model takes", port->name,
                       ulna_type_name(port->tensor->type),
                       ulna_shape_text(&port->tensor->shape).text);
    }
    return ULNA_INVALID_ARGUMENT;
}

// The input that `word` starts by naming, or SIZE_MAX. Names and paths may both contain '='.
static size_t named_input(const ulna_model *model, const char *word, const char **path) {
    const ulna_port *port = NULL;
    for (size_t i = 0; (port = ulna_model_input(model, i)); i++) {
        const size_t length = strlen(port->name);
        if (strncmp(word, port->name, length) == 0 && word[length] == '=') {
            *path = word + length + 1;
            return i;
        }
    }
    return SIZE_MAX;
}

static ulna_status assign_named(const ulna_model *model, const word_list *words, input_paths *paths,
                                word_list *unnamed, ulna_error *error) {
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const char *path = NULL;
        const size_t index = named_input(model, word, &path);
        if (index == SIZE_MAX && strchr(word, '=') && access(word, F_OK) != 0) {
            ulna_error_set(error, ULNA_INVALID_ARGUMENT,
                           "there is no input '%.*s', and no file '%s'", (int)strcspn(word, "="),
                           word, word);
            return list_inputs(model, error);
        }
        if (index == SIZE_MAX) {
            unnamed->items[unnamed->count++] = word;
        } else if (paths->items[index].path) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "input '%s' is given twice",
                             ulna_model_input(model, index)->name);
        } else {
            paths->items[index].path = path;
        }
    }
    return ULNA_OK;
}

// The first input from `index` on that has no path, or the number of inputs.
static size_t next_free(const ulna_model *model, const input_paths *paths, size_t index) {
    while (index < ulna_model_input_count(model) && paths->items[index].path) {
        index++;
    }
    return index;
}

static ulna_status assign_in_order(const ulna_model *model, const word_list *unnamed,
                                   input_paths *paths, ulna_error *error) {
    const size_t count = ulna_model_input_count(model);
    const char *archive = NULL;
    size_t next = next_free(model, paths, 0);
    for (size_t i = 0; i < unnamed->count; i++, next = next_free(model, paths, next)) {
        if (next == count) {
            ulna_error_set(error, ULNA_INVALID_ARGUMENT, "no input is left for '%s'",
                           unnamed->items[i]);
            return list_inputs(model, error);
        }
        paths->items[next].path = unnamed->items[i];
        archive = has_extension(unnamed->items[i], "npz") ? unnamed->items[i] : archive;
    }
    for (; archive && next < count; next = next_free(model, paths, next)) {
        paths->items[next] = (input_path){archive, true};
    }
    return ULNA_OK;
}

static void add_to_series(listing *series, char *path) {
    series->names = grow_list(series->names, series->count, sizeof *series->names);
    series->names[series->count++] = path;
}

static bool is_shown(const char *name) {
    return name[0] != '.';
}

static ulna_status add_folder(const char *folder, bool wants_pictures, listing *series,
                              ulna_error *error) {
    if (access(folder, R_OK) != 0) {
        return fail_to("read", folder, error);
    }
    const char *media = wants_pictures ? "pictures" : "sounds";
    const char *slash = *base_name(folder) ? "/" : "";
    const size_t before = series->count;
    listing all = list_folder(folder, is_shown);
    for (size_t i = 0; i < all.count; i++) {
        char *path = format_text("%s%s%s", folder, slash, all.names[i]);
        if (has_extension(path, wants_pictures ? PICTURE_EXTENSIONS : SOUND_EXTENSIONS) &&
            !is_special_file(path)) {
            add_to_series(series, path);
        } else {
            free(path);
        }
    }
    const size_t others = all.count - (series->count - before);
    listing_free(&all);
    if (series->count == before) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "the folder '%s' has no %s (%s)", folder, media,
                         wants_pictures ? PICTURE_EXTENSIONS : SOUND_EXTENSIONS);
    }
    if (others) {
        print_note("'%s': left out %zu that are not named as %s", folder, others, media);
    }
    return ULNA_OK;
}

static ulna_status make_series(const ulna_model *model, size_t index, const word_list *words,
                               input_paths *paths, ulna_error *error) {
    if (paths->series.count) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "only one input can be given a folder or several files");
    }
    paths->series_input = index;
    for (size_t i = 0; i < words->count; i++) {
        if (folder_exists(words->items[i])) {
            ULNA_TRY(add_folder(words->items[i],
                                takes_picture(ulna_model_input(model, index)->tensor),
                                &paths->series, error));
        } else {
            add_to_series(&paths->series, format_text("%s", words->items[i]));
        }
    }
    return ULNA_OK;
}

static bool has_media(const word_list *words) {
    for (size_t i = 0; i < words->count; i++) {
        if (has_extension(words->items[i], PICTURE_EXTENSIONS " " SOUND_EXTENSIONS) ||
            folder_exists(words->items[i])) {
            return true;
        }
    }
    return false;
}

static ulna_status assign(const job *work, input_paths *paths, word_list *unnamed,
                          ulna_error *error) {
    const ulna_model *model = work->model;
    const size_t count = ulna_model_input_count(model);
    ULNA_TRY(assign_named(model, &work->given->inputs, paths, unnamed, error));
    const size_t first = next_free(model, paths, 0);
    if (unnamed->count > 1 && first < count && next_free(model, paths, first + 1) == count &&
        has_media(unnamed)) {
        ULNA_TRY(make_series(model, first, unnamed, paths, error));
    } else {
        ULNA_TRY(assign_in_order(model, unnamed, paths, error));
    }
    for (size_t i = 0; i < count; i++) {
        const char **path = &paths->items[i].path;
        if (*path && folder_exists(*path)) {
            ULNA_TRY(make_series(model, i, &(word_list){path, 1}, paths, error));
            *path = NULL;
        }
    }
    return ULNA_OK;
}

ulna_status input_paths_assign(const job *work, input_paths *paths, ulna_error *error) {
    *paths = (input_paths){allocate_list(ulna_model_input_count(work->model), sizeof(input_path))};
    word_list unnamed = {allocate_list(work->given->inputs.count, sizeof *unnamed.items), 0};
    const ulna_status status = assign(work, paths, &unnamed, error);
    free(unnamed.items);
    return status;
}

void input_paths_free(input_paths *paths) {
    free(paths->items);
    listing_free(&paths->series);
}
