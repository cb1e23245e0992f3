// The names of a model's classes, from a file or from the model's own metadata.
#ifndef CLI_LABELS_LABELS_H
#define CLI_LABELS_LABELS_H

#include "labels/label_list.h"
#include "metadata.h"

// Much text can be read in several ways, and only the number of classes tells which is meant.
typedef struct label_file {
    label_list lines; // of a text file: those that are not blank, numbered by their place in it
    label_list given; // if the file's form leaves no doubt, as JSON's does
} label_file;

// Free the labels even on failure.
ulna_status labels_read(const char *path, label_file *labels, ulna_error *error);
void labels_free(label_file *labels);

// The names under a key such as `names`, in order of their numbers.
label_list labels_by_key(const model_metadata *metadata);

// Those of an output: for the first from a key, or else from the embedded file that it names.
label_file labels_of_output(const model_metadata *metadata, const ulna_port *port, size_t index);

// Whether it is one of the usual names for the class of everything else.
bool is_background(const char *name);

bool has_labels(const label_file *labels);

// One more than the highest number, if they are read for that many classes.
size_t labels_span(const label_file *labels, size_t classes);

// Whether they are meant for that many classes.
bool labels_suit(const label_file *labels, size_t classes);

// The name, or NULL, of each of an output's classes. Says on standard error what it had to assume.
// The names belong to `chosen`; free() the list, and then label_list_free() that.
const char **labels_for(const label_file *labels, size_t classes, const char *output,
                        label_list *chosen);

#endif
