// Reading whole files, with messages that say what is wrong with one.
#ifndef CLI_DATA_FILES_H
#define CLI_DATA_FILES_H

#include <ulna/status.h>

typedef struct file_content {
    const char *path;
    char *bytes; // followed by a zero byte; free() it
    size_t size;
} file_content;

// Reads a file or a pipe. Refuses one that is empty, above `limit` bytes, or a Git LFS pointer.
ulna_status file_read(const char *path, size_t limit, file_content *file, ulna_error *error);

bool file_starts_with(const file_content *file, const char *magic);

bool is_same_file(const char *path, const char *other);

bool folder_exists(const char *path);

// "cannot <action> '<path>': <what errno says>"
ulna_status fail_to(const char *action, const char *path, ulna_error *error);

#endif
