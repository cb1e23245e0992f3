// Labels as JSON, or as the Python list or dictionary that looks like it.
#ifndef CLI_LABELS_LABEL_JSON_H
#define CLI_LABELS_LABEL_JSON_H

#include "labels/label_list.h"

// Succeeds with no labels if the text is of another form. Free the labels even on failure.
ulna_status label_json_read(const char *path, const char *text, label_list *labels,
                            ulna_error *error);

#endif
