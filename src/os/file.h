// Paths, and writing files so that a reader, or a crash, sees the old one or the new one whole.
#ifndef ULNA_OS_FILE_H
#define ULNA_OS_FILE_H

#include <string.h>
#include <ulna/layer.h>

#define ULNA_PATH_MAX 4096 // bytes, with the closing zero

// Paths are UTF-8 on Windows too.
#ifdef _WIN32
#define ULNA_PATH_SEPARATORS "/\\"
#else
#define ULNA_PATH_SEPARATORS "/"
#endif

// How much of a path names its folder, with the last separator.
static inline size_t ulna_folder_length(const char *path) {
    size_t length = strlen(path);
    while (length && !strchr(ULNA_PATH_SEPARATORS, path[length - 1])) {
        length--;
    }
    return length;
}

// "cannot <action> '<path>': <why the last system call failed>"
ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path);

// The absolute path, with no links in it and '/' between its parts. If this fails,
// ulna_file_error() says why.
bool ulna_real_path(const char *path, char real[ULNA_PATH_MAX]);

// Makes the folder and its parents, unless they exist.
ulna_status ulna_make_folder(const char *path, ulna_error *error);

// Writes the parts to a temporary file, and renames it to `path` or to where that links. An earlier
// file passes on its owner and mode; anything but a regular file is refused. `durable` waits until
// the disk has both the bytes and the name.
ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error);

#endif
