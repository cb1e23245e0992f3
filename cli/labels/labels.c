// Reads a label file, and fits it to an output's classes.
#include "labels/labels.h"

#include "data/files.h"
#include "labels/label_json.h"
#include "labels/label_lines.h"
#include "memory.h"
#include "terminal.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_FILE_BYTES = 64 << 20, MOST_LABELLED_OUTPUTS = 16 };

// COCO numbers 90 classes, and left these ten of them, counted from 0, out of its data.
enum { COCO_NUMBERED = 90, COCO_USED = 80 };
static const size_t coco_unused[] = {11, 25, 28, 29, 44, 65, 67, 68, 70, 82};

static label_list split_lines(const char *text) {
    label_list lines = {0};
    for (size_t number = 0; *text; number++) {
        const size_t length = strcspn(text, "\r\n");
        if (strspn(text, LABEL_BLANKS) < length) {
            label_list_add(&lines, number, text, length);
        }
        text += length;
        text += text[0] == '\r' && text[1] == '\n' ? 2 : text[0] != '\0';
    }
    return lines;
}

static ulna_status parse(const file_content *file, label_file *labels, ulna_error *error) {
    if (strlen(file->bytes) != file->size) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is not UTF-8 text (it may be UTF-16); save the labels as UTF-8",
                         file->path);
    }
    const char *text = past_byte_order_mark(file->bytes);
    ULNA_TRY(label_json_read(file->path, text, &labels->given, error));
    if (labels->given.count) {
        return ULNA_OK;
    }
    labels->lines = split_lines(text);
    labels->given = labels_by_yaml_list(&labels->lines);
    if (!labels->given.count) {
        labels->given = labels_by_heading(&labels->lines);
    }
    return labels->lines.count
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' has no labels in it", file->path);
}

ulna_status labels_read(const char *path, label_file *labels, ulna_error *error) {
    file_content file;
    *labels = (label_file){0};
    ULNA_TRY(file_read(path, MAX_FILE_BYTES, &file, error));
    const ulna_status status = parse(&file, labels, error);
    free(file.bytes);
    return status;
}

void labels_free(label_file *labels) {
    label_list_free(&labels->lines);
    label_list_free(&labels->given);
}

label_list labels_by_key(const model_metadata *metadata) {
    static const char *const keys[] = {"names", "class_names", "classes", "labels", "id2label"};
    label_list names = {0};
    for (size_t i = 0; i < sizeof keys / sizeof *keys && !names.count; i++) {
        ulna_error ignored;
        if (label_json_read(keys[i], metadata_text(metadata, keys[i]), &names, &ignored) !=
            ULNA_OK) {
            label_list_free(&names);
        }
    }
    return names;
}

// The key comes first: the file that some of Ultralytics' exports name as labels is their record.
label_file labels_of_output(const model_metadata *metadata, const ulna_port *port, size_t index) {
    label_file labels = {.given = index == 0 ? labels_by_key(metadata) : (label_list){0}};
    const char *name = output_metadata(metadata, port, "labels");
    name = *name ? name : output_metadata(metadata, port, "value_labels");
    if (!labels.given.count && *name && index < MOST_LABELLED_OUTPUTS) {
        char *text = metadata_file(metadata, name);
        labels.given = split_lines(text ? past_byte_order_mark(text) : "");
        free(text);
    }
    return labels;
}

bool has_labels(const label_file *labels) {
    return labels->given.count || labels->lines.count;
}

// The reading for that many classes, which may be the one that it leaves in `chosen`.
static const label_list *read_for(const label_file *labels, size_t classes, label_list *chosen) {
    *chosen = (label_list){0};
    if (labels->given.count) {
        return &labels->given;
    }
    *chosen = labels_by_number(&labels->lines, classes);
    *chosen = chosen->count ? *chosen : labels_by_place(&labels->lines, classes);
    return chosen;
}

size_t labels_span(const label_file *labels, size_t classes) {
    label_list chosen;
    const size_t span = label_list_span(read_for(labels, classes, &chosen));
    label_list_free(&chosen);
    return span;
}

// How the labels' numbers differ from the classes'. Models come with and without a first class
// for the background, and so do their label files.
typedef enum numbering {
    SAME,
    FROM_ONE,
    BACKGROUND_LABEL,
    BACKGROUND_CLASS,
    COCO_WITHOUT_GAPS,
    COCO_WITH_GAPS,
    MISMATCH,
} numbering;

bool is_background(const char *name) {
    return strcmp(name, "???") == 0 || strcasecmp(name, "unlabeled") == 0 ||
           strncasecmp(name + strspn(name, "_"), "background", strlen("background")) == 0;
}

static numbering numbering_of(const label_list *list, size_t classes) {
    const size_t named = label_list_span(list);
    if (named == classes || !list->count) {
        return SAME;
    }
    const label *first = list->items;
    if (named == classes + 1 && first->number == 1) {
        return FROM_ONE;
    }
    if (named == classes + 1 && (classes == 1000 || is_background(first->name))) {
        return BACKGROUND_LABEL;
    }
    if (classes == 1001 && named == 1000) {
        return BACKGROUND_CLASS;
    }
    if (strcasecmp(first->name, "person") != 0) {
        return MISMATCH;
    }
    if (classes == COCO_NUMBERED && list->count == COCO_USED &&
        named == first->number + COCO_USED) {
        return COCO_WITHOUT_GAPS;
    }
    return classes == COCO_USED && named == first->number + COCO_NUMBERED ? COCO_WITH_GAPS
                                                                          : MISMATCH;
}

bool labels_suit(const label_file *labels, size_t classes) {
    label_list chosen;
    const label_list *list = read_for(labels, classes, &chosen);
    const bool suit = list->count && numbering_of(list, classes) != MISMATCH;
    label_list_free(&chosen);
    return suit;
}

// SIZE_MAX for a label that has no class.
static size_t class_of(size_t number, size_t first_number, numbering form) {
    if (form == SAME || form == MISMATCH) {
        return number;
    }
    if (form == BACKGROUND_CLASS) {
        return number + 1;
    }
    if (form == FROM_ONE || form == BACKGROUND_LABEL) {
        return number ? number - 1 : SIZE_MAX;
    }
    number -= first_number;
    size_t index = number;
    for (size_t i = 0; i < sizeof coco_unused / sizeof *coco_unused; i++) {
        if (form == COCO_WITHOUT_GAPS) {
            index += coco_unused[i] <= index;
        } else if (coco_unused[i] == number) {
            return SIZE_MAX;
        } else {
            index -= coco_unused[i] < number;
        }
    }
    return index;
}

static void explain_numbering(numbering form, size_t named, size_t classes, const char *output) {
    if (form == FROM_ONE) {
        print_note("the labels are taken to start at 1, for class 0");
    } else if (form == BACKGROUND_LABEL || form == BACKGROUND_CLASS) {
        print_note("%zu labels for %zu classes: the first %s is taken to be the background", named,
                   classes, named > classes ? "label" : "class");
    } else if (form == MISMATCH) {
        print_note("warning: the file names %zu classes and output '%s' has %zu, so the labels may "
                   "be wrong: it needs one name for each class",
                   named, output, classes);
    } else if (form != SAME) {
        print_note("the labels are taken to be COCO's, which uses 80 of its 90 numbers");
    }
}

const char **labels_for(const label_file *labels, size_t classes, const char *output,
                        label_list *chosen) {
    const char **names = allocate_list(classes, sizeof *names);
    const label_list *list = read_for(labels, classes, chosen);
    const numbering form = numbering_of(list, classes);
    explain_numbering(form, label_list_span(list), classes, output);
    for (size_t i = 0; i < list->count; i++) {
        const size_t index = class_of(list->items[i].number, list->items[0].number, form);
        if (index < classes) {
            names[index] = list->items[i].name;
        }
    }
    return names;
}
