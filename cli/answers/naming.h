// The names of an output's classes.
#ifndef CLI_ANSWERS_NAMING_H
#define CLI_ANSWERS_NAMING_H

#include "answers/outcome.h"

typedef struct naming {
    const char **names;
    size_t count;
    label_file own; // the model's
    label_list chosen;
} naming;

// The model's own labels for an output; free them.
label_file own_labels(const outcome *ran, size_t output);

// By `labels`, or if that is empty by the model's own. With 0 `classes`, the labels tell how many.
naming naming_open(const outcome *ran, size_t output, const label_file *labels, size_t classes);
void naming_close(naming *classes);

// {index, label}
json_t *class_record(const naming *classes, size_t index);

#endif
