// Labels as JSON, or as the Python list or dictionary that looks like it.
#ifndef CLI_DATA_LABEL_JSON_H
#define CLI_DATA_LABEL_JSON_H

#include "data/label_list.h"

#include <jansson.h>

// A list or a map, in JSON or as Python writes it; otherwise NULL.
json_t *json_from_python(const char *text);

// Succeeds with no labels if the text is of another form. Free the labels even on failure.
ulna_status label_json_read(const char *path, const char *text, label_list *labels,
                            ulna_error *error);

#endif
