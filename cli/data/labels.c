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

// Reads `7 cat`, `7: cat`, `7,cat` and `7. cat`, and the quoted forms of spreadsheets and of Python
// and JSON dictionaries: `"7","cat"` and `{7: 'cat',`. The name is a new string.
static bool split_number(const char *line, label *numbered) {
    line += strspn(line, "{\"");
    const size_t digits = strspn(line, "0123456789");
    const size_t gap = strspn(line + digits, BLANKS ":,;.\"'");
    const bool decimal = gap == 1 && line[digits] == '.';
    if (digits == 0 || digits > 9 || gap == 0 || decimal) {
        return false;
    }
    const char *name = line + digits + gap;
    const char *closing = strchr("\"'", name[-1]) ? strrchr(name, name[-1]) : NULL;
    size_t length = closing ? (size_t)(closing - name) : strlen(name);
    while (length > 0 && strchr(",;", name[length - 1])) {
        length--;
    }
    *numbered = (label){strtoul(line, NULL, 10), format_text("%.*s", (int)length, name)};
    return true;
}

static int by_number(const void *left, const void *right) {
    const size_t a = ((const label *)left)->number;
    const size_t b = ((const label *)right)->number;
    return (a > b) - (a < b);
}

static void forget_numbers(label_file *labels) {
    while (labels->numbered_count > 0) {
        free((void *)labels->numbered[--labels->numbered_count].name);
    }
}

static void read_numbers(label_file *labels) {
    labels->numbered = allocate_list(labels->count, sizeof *labels->numbered);
    for (size_t i = 0; i < labels->count; i++) {
        labels->numbered_count +=
            split_number(labels->lines[i].name, &labels->numbered[labels->numbered_count]);
    }
    qsort(labels->numbered, labels->numbered_count, sizeof *labels->numbered, by_number);
    for (size_t i = 1; i < labels->numbered_count; i++) {
        if (labels->numbered[i - 1].number == labels->numbered[i].number) {
            forget_numbers(labels);
        }
    }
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
    read_numbers(labels);
    return ULNA_OK;
}

void labels_free(label_file *labels) {
    forget_numbers(labels);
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

// Whether leading numbers are those of classes, or belong to names such as "20 euro". If every
// class has a numbered line, other lines are headings.
static bool numbers_are_classes(const label_file *labels, size_t classes) {
    const size_t count = labels->numbered_count;
    if (count == classes) {
        return labels->numbered[count - 1].number <= classes;
    }
    return count == labels->count;
}

const char **labels_for(const label_file *labels, size_t classes, const char *output) {
    const char **names = allocate_list(classes, sizeof *names);
    if (labels->count == 0) {
        return names;
    }
    const bool numbered = numbers_are_classes(labels, classes);
    const label *entries = numbered ? labels->numbered : labels->lines;
    const size_t count = numbered ? labels->numbered_count : labels->count;
    const bool by_position = !numbered && count == classes; // blank lines are then only spacing
    const size_t offset = by_position ? 0 : numbering_offset(entries, count, classes, output);
    for (size_t i = 0; i < count; i++) {
        const size_t index = by_position ? i : entries[i].number - offset;
        if (index < classes) {
            names[index] = entries[i].name;
        }
    }
    return names;
}
