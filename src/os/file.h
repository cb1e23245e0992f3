// Paths, and writing files so that a reader, or a crash, sees the old one or the new one whole.
#ifndef ULNA_OS_FILE_H
#define ULNA_OS_FILE_H

#include <ulna/layer.h>

#define ULNA_PATH_MAX 4096 // bytes, with the closing zero

// "cannot <action> '<path>': <why the last system call failed>"
ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path);

// The absolute path, with no links in it. If this fails, ulna_file_error() says why.
bool ulna_real_path(const char *path, char real[ULNA_PATH_MAX]);

// Makes the folder and its parents, unless they exist.
ulna_status ulna_make_folder(const char *path, ulna_error *error);

// Writes the parts to a temporary file, and renames it to `path` or to where that links. An earlier
// file passes on its owner and mode; anything but a regular file is refused. `durable` waits until
// the disk has both the bytes and the name.
ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error);

#endif
