#include "answers/naming.h"

#include "records.h"

#include <stdlib.h>

enum { MOST_NAMED_CLASSES = 1 << 24 }; // a label's number can be far above any real class's

label_file own_labels(const outcome *ran, size_t output) {
    return labels_of_output(&ran->work->metadata, ulna_model_output(ran->work->model, output),
                            output);
}

naming naming_open(const outcome *ran, size_t output, const label_file *labels, size_t classes) {
    naming found = {0};
    if (!has_labels(labels)) {
        found.own = own_labels(ran, output);
        labels = &found.own;
    }
    classes = classes ? classes : labels_span(labels, 0);
    if (has_labels(labels) && classes <= MOST_NAMED_CLASSES) {
        found.count = classes;
        found.names = labels_for(labels, classes, ulna_model_output(ran->work->model, output)->name,
                                 &found.chosen);
    }
    return found;
}

void naming_close(naming *classes) {
    free(classes->names);
    labels_free(&classes->own);
    label_list_free(&classes->chosen);
}

json_t *class_record(const naming *classes, size_t index) {
    json_t *record = json_object();
    put_count(record, "index", index);
    put_text(record, "label", index < classes->count ? classes->names[index] : NULL);
    return record;
}
