// Writing files so that a reader, or a crash, sees the old one or the new one and never a part.
#ifndef ULNA_BASE_FILE_H
#define ULNA_BASE_FILE_H

#include <ulna/layer.h>

// "cannot <action> '<path>': <what errno says>"
ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path);

// Makes the folder and its parents, unless they exist.
ulna_status ulna_make_folder(const char *path, ulna_error *error);

// Writes the parts to a temporary file beside `path` and renames it. `durable` waits for the disk.
ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error);

#endif
