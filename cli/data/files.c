#include "data/files.h"

#include "memory.h"
#include "system/system.h"
#include "text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

ulna_status fail_to(const char *action, const char *path, ulna_error *error) {
    return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot %s '%s': %s", action, path, strerror(errno));
}

ulna_status fail_for_library(const file_content *file, const char *format, const char *library,
                             ulna_error *error) {
    return ULNA_FAIL(error, ULNA_UNSUPPORTED, "'%s' is %s, but this command was built without %s",
                     file->path, format, library);
}

static ulna_status read_stream(FILE *stream, size_t limit, file_content *file, ulna_error *error) {
    struct stat facts = {0};
    (void)fstat(fileno(stream), &facts); // only a first guess at the size: a pipe has none
    for (uint64_t room = (uint64_t)facts.st_size + 1; room - 1 <= limit;) {
        char *bytes = realloc(file->bytes, (size_t)room);
        if (!bytes) {
            return fail_to("read", file->path, error);
        }
        file->bytes = bytes;
        file->size += fread(bytes + file->size, 1, (size_t)room - file->size, stream);
        if (file->size < room) {
            bytes[file->size] = '\0';
            return ferror(stream) ? fail_to("read", file->path, error) : ULNA_OK;
        }
        room = room <= limit && room * 2 > limit ? (uint64_t)limit + 1 : room * 2;
    }
    return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "'%s' is larger than the limit of %zu MiB",
                     file->path, limit >> 20);
}

static ulna_status check_content(const file_content *file, ulna_error *error) {
    if (file->size == 0) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is empty", file->path);
    }
    if (file_starts_with(file, "version https://git-lfs")) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is a Git LFS pointer, not the file itself; run 'git lfs pull'",
                         file->path);
    }
    return ULNA_OK;
}

ulna_status file_read(const char *path, size_t limit, file_content *file, ulna_error *error) {
    *file = (file_content){.path = path};
    FILE *stream = fopen(path, "rb");
    if (!stream) {
        return fail_to("open", path, error);
    }
    ulna_status status = read_stream(stream, limit, file, error);
    (void)fclose(stream);
    if (status == ULNA_OK) {
        status = check_content(file, error);
    }
    if (status != ULNA_OK) {
        free(file->bytes);
        file->bytes = NULL;
    }
    return status;
}

bool file_starts_with(const file_content *file, const char *magic) {
    return strncmp(file->bytes, magic, strlen(magic)) == 0;
}

bool file_has_at(const file_content *file, size_t offset, const char *magic) {
    return offset <= file->size && strncmp(file->bytes + offset, magic, strlen(magic)) == 0;
}

bool has_extension(const char *path, const char *extensions) {
    const char *dot = strrchr(path, '.');
    while (dot && *extensions) {
        const size_t length = strcspn(extensions, " ");
        if (strlen(dot + 1) == length && strncasecmp(dot + 1, extensions, length) == 0) {
            return true;
        }
        extensions += length + (extensions[length] == ' ');
    }
    return false;
}

const char *base_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr(PATH_SEPARATORS, name[-1])) {
        name--;
    }
    return name;
}

uint64_t file_size(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? (uint64_t)facts.st_size : 0;
}

bool is_special_file(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode);
}

// Runs of digits count by their values. Names that differ only in leading zeros are still unequal.
int compare_names(const void *left, const void *right) {
    const char *a = *(char *const *)left;
    const char *b = *(char *const *)right;
    const int as_text = strcmp(a, b);
    while (*a && *b) {
        size_t length = 1;
        if (count_digits(a) && count_digits(b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = count_digits(a);
            if (length != count_digits(b)) {
                return length < count_digits(b) ? -1 : 1;
            }
        }
        const int order = memcmp(a, b, length);
        if (order) {
            return order;
        }
        a += length;
        b += length;
    }
    return *a || *b ? strcmp(a, b) : as_text;
}

listing list_folder(const char *folder, name_filter *is_wanted) {
    listing found = {0};
    DIR *stream = opendir(folder);
    if (!stream) {
        return found;
    }
    for (const struct dirent *entry = readdir(stream); entry; entry = readdir(stream)) {
        if (is_wanted(entry->d_name)) {
            found.names = grow_list(found.names, found.count, sizeof *found.names);
            found.names[found.count++] = format_text("%s", entry->d_name);
        }
    }
    closedir(stream);
    if (found.names) {
        qsort(found.names, found.count, sizeof *found.names, compare_names);
    }
    return found;
}

void listing_free(listing *files) {
    for (size_t i = 0; i < files->count; i++) {
        free(files->names[i]);
    }
    free(files->names);
}
