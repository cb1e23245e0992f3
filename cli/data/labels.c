// Reads a label file, and fits it to an output's classes.
#include "data/labels.h"

#include "data/files.h"
#include "data/label_json.h"
#include "data/label_lines.h"
#include "memory.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 64 << 20 };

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
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (strlen(file->bytes) != file->size) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is not UTF-8 text (it may be UTF-16); save the labels as UTF-8",
                         file->path);
    }
    const char *text =
        file->bytes + (file_starts_with(file, byte_order_mark) ? strlen(byte_order_mark) : 0);
    ULNA_TRY(label_json_read(file->path, text, &labels->given, error));
    if (labels->given.count) {
        return ULNA_OK;
    }
    labels->lines = split_lines(text);
    labels->given = labels_by_heading(&labels->lines);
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

// How far ahead of the classes the labels are numbered. ImageNet models come with and without a
// first class for the background, and so do their label files.
static size_t numbering_offset(const label *entries, size_t count, size_t classes,
                               const char *output) {
    const size_t named = entries[count - 1].number + 1;
    if (named == classes + 1 && entries[0].number == 1) {
        print_note("the labels are taken to start at 1, for class 0");
        return 1;
    }
    if ((classes == 1000 && named == 1001) || (classes == 1001 && named == 1000)) {
        print_note("%zu labels for %zu classes: the first %s is taken to be the background", named,
                   classes, named > classes ? "label" : "class");
        return named - classes; // -1 wraps round, and back again when it is subtracted
    }
    if (named != classes) {
        print_note("warning: the file names %zu classes and output '%s' has %zu, so the labels may "
                   "be wrong: it needs one name for each class",
                   named, output, classes);
    }
    return 0;
}

const char **labels_for(const label_file *labels, size_t classes, const char *output,
                        label_list *chosen) {
    const char **names = allocate_list(classes, sizeof *names);
    *chosen = (label_list){0};
    if (!labels->given.count) {
        *chosen = labels_by_number(&labels->lines, classes);
        *chosen = chosen->count ? *chosen : labels_by_place(&labels->lines, classes);
    }
    const label_list *list = labels->given.count ? &labels->given : chosen;
    const size_t offset =
        list->count ? numbering_offset(list->items, list->count, classes, output) : 0;
    for (size_t i = 0; i < list->count; i++) {
        const size_t index = list->items[i].number - offset;
        if (index < classes) {
            names[index] = list->items[i].name;
        }
    }
    return names;
}
