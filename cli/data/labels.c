// Label files: any line ending, a byte-order mark, and lines that start with their class's number.
#include "data/labels.h"

#include "data/files.h"
#include "memory.h"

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

// Leading numbers count only if every line has one and no two are the same: otherwise they are part
// of names such as "3 wheeler".
static void use_leading_numbers(label_list *labels) {
    label *numbered = allocate_list(labels->count, sizeof *numbered);
    bool valid = true;
    for (size_t i = 0; i < labels->count && valid; i++) {
        valid = split_number(labels->items[i].name, &numbered[i]);
    }
    qsort(numbered, labels->count, sizeof *numbered, by_number);
    for (size_t i = 1; i < labels->count && valid; i++) {
        valid = numbered[i - 1].number != numbered[i].number;
    }
    if (valid) {
        memcpy(labels->items, numbered, labels->count * sizeof *numbered);
    }
    free(numbered);
}

ulna_status labels_read(const char *path, label_list *labels, ulna_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    file_content file;
    ULNA_TRY(file_read(path, MAX_FILE_BYTES, &file, error));
    *labels = (label_list){.text = file.bytes};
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
            labels->items = grow_list(labels->items, labels->count, sizeof *labels->items);
            labels->items[labels->count++] = (label){number, line};
        }
    }
    if (labels->count == 0) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' has no labels in it", path);
    }
    use_leading_numbers(labels);
    labels->class_count = labels->items[labels->count - 1].number + 1;
    return ULNA_OK;
}

void labels_free(label_list *labels) {
    free(labels->items);
    free(labels->text);
}

const char *labels_find(const label_list *labels, size_t number) {
    const label key = {number, NULL};
    const label *found =
        labels->count ? bsearch(&key, labels->items, labels->count, sizeof key, by_number) : NULL;
    return found ? found->name : NULL;
}
