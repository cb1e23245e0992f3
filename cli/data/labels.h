// A file that names a classifier's classes, one a line.
#ifndef CLI_DATA_LABELS_H
#define CLI_DATA_LABELS_H

#include <ulna/status.h>

typedef struct label {
    size_t number;
    const char *name;
} label;

typedef struct label_file {
    label *lines; // those that are not blank, numbered by their place in the file
    size_t count;
    label *numbered; // those that start with a number, sorted by it; none if a number repeats
    size_t numbered_count;
    char *text;
} label_file;

// Free the labels even on failure.
ulna_status labels_read(const char *path, label_file *labels, ulna_error *error);
void labels_free(label_file *labels);

// The name, or NULL, of each of an output's classes; free() the list. Says on standard error what
// it had to assume.
const char **labels_for(const label_file *labels, size_t classes, const char *output);

#endif
