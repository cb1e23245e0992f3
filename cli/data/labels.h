// A file that names a classifier's classes.
#ifndef CLI_DATA_LABELS_H
#define CLI_DATA_LABELS_H

#include "data/label_list.h"

// Much text can be read in several ways, and only the number of classes tells which is meant.
typedef struct label_file {
    label_list lines; // of a text file: those that are not blank, numbered by their place in it
    label_list given; // if the file's form leaves no doubt, as JSON's does
} label_file;

// Free the labels even on failure.
ulna_status labels_read(const char *path, label_file *labels, ulna_error *error);
void labels_free(label_file *labels);

// The name, or NULL, of each of an output's classes. Says on standard error what it had to assume.
// The names belong to `chosen`; free() the list, and then label_list_free() that.
const char **labels_for(const label_file *labels, size_t classes, const char *output,
                        label_list *chosen);

#endif
