// Reading whole files and listing folders, with messages that say what is wrong with one.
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
bool file_has_at(const file_content *file, size_t offset, const char *magic);

// `extensions` have spaces between them and no dots. Case does not matter.
bool has_extension(const char *path, const char *extensions);

// What follows the last separator.
const char *base_name(const char *path);

// 0 if it has none, as a pipe does.
uint64_t file_size(const char *path);

// A folder, a pipe or a device.
bool is_special_file(const char *path);

typedef struct listing {
    char **names;
    size_t count;
} listing;

typedef bool name_filter(const char *name);

// Sorted by compare_names(): with numbers in order.
listing list_folder(const char *folder, name_filter *is_wanted);
void listing_free(listing *files);

// For qsort(), on a list of `char *`.
int compare_names(const void *left, const void *right);

// "cannot <action> '<path>': <what errno says>"
ulna_status fail_to(const char *action, const char *path, ulna_error *error);

// For a `format` of file whose library was missing when the command was built.
ulna_status fail_for_library(const file_content *file, const char *format, const char *library,
                             ulna_error *error);

#endif
