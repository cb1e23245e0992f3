// Label files: any line ending, a byte-order mark, and lines that start with their class's number.
#include "data/labels.h"

#include "data/files.h"
#include "memory.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"

enum { MAX_FILE_BYTES = 64 << 20 };

// Ends the line at `*cursor`, moves past it, and returns it without the blanks around it.
static char *take_line(char **cursor) {
    char *line = *cursor + strspn(*cursor, BLANKS);
    char *end = line + strcspn(line, "\r\n");
    *cursor = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    while (end > line && strchr(BLANKS, end[-1])) {
        end--;
    }
    *end = '\0';
    return line;
}

// Reads "7 cat", "7: cat", "7,cat" or "7. cat".
static bool split_number(const char *line, label *numbered) {
    const size_t digits = strspn(line, "0123456789");
    const size_t gap = strspn(line + digits, BLANKS ":,;.");
    const bool decimal = gap == 1 && line[digits] == '.';
    *numbered = (label){strtoul(line, NULL, 10), line + digits + gap};
    return digits > 0 && digits < 10 && gap > 0 && !decimal;
}

static int by_number(const void *left, const void *right) {
    const size_t a = ((const label *)left)->number;
    const size_t b = ((const label *)right)->number;
    return (a > b) - (a < b);
}

static label *read_leading_numbers(const label_file *labels) {
    label *numbered = allocate_list(labels->count, sizeof *numbered);
    bool valid = true;
    for (size_t i = 0; i < labels->count && valid; i++) {
        valid = split_number(labels->lines[i].name, &numbered[i]);
    }
    qsort(numbered, labels->count, sizeof *numbered, by_number);
    for (size_t i = 1; i < labels->count && valid; i++) {
        valid = numbered[i - 1].number != numbered[i].number;
    }
    if (!valid) {
        free(numbered);
        return NULL;
    }
    return numbered;
}

ulna_status labels_read(const char *path, label_file *labels, ulna_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    file_content file;
    ULNA_TRY(file_read(path, MAX_FILE_BYTES, &file, error));
    *labels = (label_file){.text = file.bytes};
    if (strlen(file.bytes) != file.size) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is not UTF-8 text (it may be UTF-16); save the labels as UTF-8",
                         path);
    }
    char *cursor =
        file.bytes + (file_starts_with(&file, byte_order_mark) ? strlen(byte_order_mark) : 0);
    for (size_t number = 0; *cursor; number++) {
        const char *line = take_line(&cursor);
        if (*line) {
            labels->lines = grow_list(labels->lines, labels->count, sizeof *labels->lines);
            labels->lines[labels->count++] = (label){number, line};
        }
    }
    if (labels->count == 0) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' has no labels in it", path);
    }
    labels->numbered = read_leading_numbers(labels);
    return ULNA_OK;
}

void labels_free(label_file *labels) {
    free(labels->lines);
    free(labels->numbered);
    free(labels->text);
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
                   "be wrong: it needs one line for each class, and no heading",
                   named, output, classes);
    }
    return 0;
}

const char **labels_for(const label_file *labels, size_t classes, const char *output) {
    const char **names = allocate_list(classes, sizeof *names);
    const size_t count = labels->count;
    if (count == 0) {
        return names;
    }
    // With exactly one line for each class, blank lines are only spacing, and numbers too large for
    // a class belong to names such as "20 euro".
    const bool by_position =
        count == classes && (!labels->numbered || labels->numbered[count - 1].number > classes);
    const label *entries = labels->numbered && !by_position ? labels->numbered : labels->lines;
    const size_t offset = by_position ? 0 : numbering_offset(entries, count, classes, output);
    for (size_t i = 0; i < count; i++) {
        const size_t index = by_position ? i : entries[i].number - offset;
        if (index < classes) {
            names[index] = entries[i].name;
        }
    }
    return names;
}
