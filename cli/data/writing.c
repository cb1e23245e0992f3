#include "data/writing.h"

#include "data/files.h"
#include "memory.h"
#include "system/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// `earlier` is the file that it is to replace, or NULL.
static FILE *open_temporary(draft *file, const struct stat *earlier) {
    file->target = earlier ? real_path(file->path) : format_text("%s", file->path);
    if (!file->target || (earlier && access(file->target, W_OK) != 0)) {
        return NULL;
    }
    const int folder_length = (int)(base_name(file->target) - file->target);
    char *name = format_text("%.*s.ulna-XXXXXX", folder_length, file->target);
    const int descriptor = mkstemp(name);
    if (descriptor < 0) {
        free(name);
        return NULL;
    }
    file->temporary = name;
    inherit_mode(descriptor, earlier);
    return fdopen(descriptor, "wb");
}

static FILE *open_stream(draft *file) {
    struct stat facts;
    if (!stat_unfollowed(file->path, &facts)) {
        return errno == ENOENT ? open_temporary(file, NULL) : NULL;
    }
    if (is_same_file(file->path, "/dev/stdout")) {
        return fdopen(dup(STDOUT_FILENO), "wb");
    }
    const bool has_content = stat(file->path, &facts) == 0 && S_ISREG(facts.st_mode);
    return has_content ? open_temporary(file, &facts) : fopen(file->path, "wb");
}

ulna_status draft_open(const char *path, draft *file, ulna_error *error) {
    *file = (draft){.path = format_text("%s", path)};
    file->stream = open_stream(file);
    if (file->stream) {
        return ULNA_OK;
    }
    const ulna_status status = fail_to("write", path, error);
    drafts_discard(file, 1);
    return status;
}

ulna_status draft_close(draft *file, ulna_error *error) {
    FILE *stream = file->stream;
    if (!stream) {
        return ULNA_OK;
    }
    file->stream = NULL;
    const bool failed =
        fflush(stream) != 0 || ferror(stream) || (file->temporary && !sync_to_disk(stream));
    return fclose(stream) != 0 || failed ? fail_to("write", file->path, error) : ULNA_OK;
}

static ulna_status put_in_place(draft *files, size_t count, ulna_error *error) {
    for (size_t i = 0; i < count; i++) {
        ULNA_TRY(draft_close(&files[i], error));
    }
    for (size_t i = 0; i < count; i++) {
        if (files[i].temporary && !replace_file(files[i].temporary, files[i].target)) {
            return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot replace '%s': %s%s", files[i].path,
                             strerror(errno), i ? "; the files before it are new" : "");
        }
        free(files[i].temporary);
        files[i].temporary = NULL;
    }
    return ULNA_OK;
}

ulna_status drafts_commit(draft *files, size_t count, ulna_error *error) {
    const ulna_status status = put_in_place(files, count, error);
    drafts_discard(files, count);
    return status;
}

void drafts_discard(draft *files, size_t count) {
    for (draft *file = files; file < files + count; file++) {
        if (file->stream) {
            (void)fclose(file->stream);
        }
        if (file->temporary) {
            unlink(file->temporary);
        }
        free(file->path);
        free(file->target);
        free(file->temporary);
        *file = (draft){0};
    }
}

ulna_status folder_create(const char *path, ulna_error *error) {
    ulna_status status = ULNA_OK;
    for (const char *end = path; *end;) {
        end += 1 + strcspn(end + 1, PATH_SEPARATORS);
        char *folder = format_text("%.*s", (int)(end - path), path);
        if (!make_folder(folder) && errno != EEXIST && status == ULNA_OK) {
            status = fail_to("make the folder", folder, error);
        }
        free(folder);
    }
    return folder_exists(path) ? ULNA_OK : status; // a drive or a share on the way cannot be made
}
