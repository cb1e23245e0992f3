#include "data/output_folders.h"

#include "data/npy.h"
#include "data/writing.h"
#include "memory.h"
#include "system/system.h"
#include "terminal.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_NAMED = 8 };

// What follows a number and a dot, or "" if the name does not begin with those.
static const char *after_number(const char *name) {
    const size_t digits = count_digits(name);
    return digits && name[digits] == '.' ? name + digits + 1 : "";
}

// As in 0.npy.
static bool is_output_name(const char *name) {
    return strcmp(after_number(name), "npy") == 0;
}

// As in 12.0.conv.npy.
static bool is_layer_name(const char *name) {
    const char *extension = strrchr(after_number(after_number(name)), '.');
    return extension && strcmp(extension, ".npy") == 0;
}

static void warn_of_others(const char *folder, name_filter *is_ours, const listing *written) {
    listing all = list_folder(folder, is_ours);
    char *names = format_text("%s", "");
    size_t others = 0;
    for (size_t i = 0; i < all.count; i++) {
        const bool is_new = written->count && bsearch(&all.names[i], written->names, written->count,
                                                      sizeof *written->names, compare_names);
        if (!is_new && ++others <= MOST_NAMED) {
            char *longer = format_text("%s%s %s", names, others > 1 ? "," : "", all.names[i]);
            free(names);
            names = longer;
        }
    }
    if (others) {
        print_note("warning: '%s' also holds %zu file%s that this run did not write:%s%s", folder,
                   others, others > 1 ? "s" : "", names, others > MOST_NAMED ? ", ..." : "");
    }
    free(names);
    listing_free(&all);
}

static ulna_status write_output(const array *values, const char *path, draft *file,
                                ulna_error *error) {
    ULNA_TRY(draft_open(path, file, error));
    ULNA_TRY(npy_write(file->stream, values, error));
    return draft_close(file, error);
}

ulna_status outputs_save(const array *outputs, size_t count, const char *folder,
                         ulna_error *error) {
    draft *files = allocate_list(count, sizeof *files);
    listing written = {allocate_list(count, sizeof *written.names), count};
    ulna_status status = folder_create(folder, error);
    for (size_t i = 0; i < count && status == ULNA_OK; i++) {
        written.names[i] = format_text("%zu.npy", i);
        char *path = format_text("%s/%s", folder, written.names[i]);
        status = write_output(&outputs[i], path, &files[i], error);
        free(path);
    }
    if (status == ULNA_OK) {
        status = drafts_commit(files, count, error);
    }
    if (status == ULNA_OK) {
        warn_of_others(folder, is_output_name, &written);
    }
    drafts_discard(files, count);
    free(files);
    listing_free(&written);
    return status;
}

ulna_status debug_folder_begin(const char *folder, char **staging, ulna_error *error) {
    ULNA_TRY(folder_create(folder, error));
    // In plain sight, since after a crash it holds what the user wanted to see.
    char *name = format_text("%s/unfinished-XXXXXX", folder);
    if (make_unique_folder(name)) {
        *staging = name;
        return ULNA_OK;
    }
    const ulna_status status = fail_to("write in", folder, error);
    free(name);
    return status;
}

static ulna_status check_replaceable(const char *folder, const char *name, ulna_error *error) {
    char *path = format_text("%s/%s", folder, name);
    struct stat facts;
    const bool is_other = stat_unfollowed(path, &facts) && !S_ISREG(facts.st_mode);
    free(path);
    return is_other ? ULNA_FAIL(error, ULNA_IO_ERROR,
                                "cannot replace '%s/%s': it is not a plain file", folder, name)
                    : ULNA_OK;
}

ulna_status debug_folder_end(const char *folder, char *staging, ulna_status outcome,
                             ulna_error *error) {
    listing written = list_folder(staging, is_layer_name);
    ulna_status status = outcome == ULNA_IO_ERROR ? outcome : ULNA_OK;
    for (size_t i = 0; i < written.count && status == ULNA_OK; i++) {
        status = check_replaceable(folder, written.names[i], error);
    }
    for (size_t i = 0; i < written.count; i++) {
        char *from = format_text("%s/%s", staging, written.names[i]);
        char *to = format_text("%s/%s", folder, written.names[i]);
        if (status == ULNA_OK && !replace_file(from, to)) {
            status = fail_to("replace", to, error);
        }
        if (status != ULNA_OK) {
            unlink(from);
        }
        free(from);
        free(to);
    }
    rmdir(staging);
    if (status == ULNA_OK && written.count) {
        warn_of_others(folder, is_layer_name, &written);
    }
    listing_free(&written);
    free(staging);
    return status == ULNA_OK ? outcome : status;
}
