// Writing files so that a reader, or a crash, sees the old one or the new one and never a part.
#ifndef ULNA_OS_FILE_H
#define ULNA_OS_FILE_H

#include <sys/stat.h>
#include <ulna/layer.h>

static inline bool ulna_is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// "cannot <action> '<path>': <what errno says>"
ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path);

// Makes the folder and its parents, unless they exist.
ulna_status ulna_make_folder(const char *path, ulna_error *error);

// Writes the parts to a temporary file, and renames it to `path` or to where that links. An earlier
// file passes on its owner and mode; anything but a regular file is refused. `durable` waits until
// the disk has both the bytes and the name.
ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error);

#endif
