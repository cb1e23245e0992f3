// A file that names a classifier's classes, one a line.
#ifndef CLI_DATA_LABELS_H
#define CLI_DATA_LABELS_H

#include <ulna/status.h>

typedef struct label {
    size_t number;
    const char *name;
} label;

typedef struct label_list {
    label *items;
    size_t count;
    size_t class_count; // one more than the highest number
    char *text;
} label_list;

// Free the list even on failure.
ulna_status labels_read(const char *path, label_list *labels, ulna_error *error);
void labels_free(label_list *labels);

// NULL if that class has no name.
const char *labels_find(const label_list *labels, size_t number);

#endif
