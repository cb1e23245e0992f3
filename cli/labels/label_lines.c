#include "labels/label_lines.h"

#include "memory.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DELIMITERS ",;\t|"

// Headings, the likeliest first. "label" and "class" head either kind of column.
static const char *const name_headings[] = {
    "display_name", "name",  "class_name", "classname", "class name", "label_name", "description",
    "label",        "class", "category",   "names",     "labels",     "classes",    NULL};
static const char *const number_headings[] = {
    "index",    "idx",      "class_index", "id",    "class_id", "classid",
    "class id", "label_id", "label",       "class", "",         NULL};

// How long the first `length` characters are without those of the set at their end.
static size_t trimmed(const char *text, size_t length, const char *set) {
    while (length > 0 && strchr(set, text[length - 1])) {
        length--;
    }
    return length;
}

// Adds the text as a name: without its quotes, if it has them all round, as in CSV.
static void add_field(label_list *list, size_t number, const char *text, size_t length) {
    label_list_add(list, number, text, length);
    char *name = list->items[list->count - 1].name;
    const size_t size = strlen(name);
    const char quote = name[0];
    const bool may_be_quoted = quote == '"' ? size >= 2 : quote == '\'' && size > 2;
    if (!may_be_quoted || name[size - 1] != quote) {
        return;
    }
    char *to = name;
    for (size_t i = 1; i + 1 < size; i++) {
        i += name[i] == quote && name[i + 1] == quote && i + 2 < size;
        *to++ = name[i];
    }
    *to = '\0';
}

static label_list split_fields(const char *line, char delimiter) {
    label_list fields = {0};
    const char *start = line;
    bool is_quoted = false;
    for (const char *at = line; *at; at++) {
        is_quoted ^= *at == '"' && start[strspn(start, " ")] == '"';
        if (*at == delimiter && !is_quoted) {
            add_field(&fields, fields.count, start, (size_t)(at - start));
            start = at + 1;
        }
    }
    add_field(&fields, fields.count, start, strlen(start));
    return fields;
}

static char delimiter_of(const char *line) {
    const char *found = strpbrk(line, DELIMITERS);
    return (char)(found ? *found : ',');
}

// The column with the likeliest of the headings whose cell in `row` is a number, or is none.
// SIZE_MAX if there is no such column.
static size_t find_column(const label_list *heading, const char *const *wanted,
                          const label_list *row, bool is_number) {
    for (; *wanted; wanted++) {
        for (size_t i = 0; i < heading->count && i < row->count; i++) {
            if (strcasecmp(heading->items[i].name, *wanted) == 0 &&
                is_class_number(row->items[i].name) == is_number) {
                return i;
            }
        }
    }
    return SIZE_MAX;
}

typedef struct table {
    char delimiter;
    size_t width;
    size_t names, numbers; // columns; without one for numbers, rows are in the classes' order
} table;

static table read_heading(const char *line, const char *first_row) {
    table found = {delimiter_of(line)};
    label_list heading = split_fields(line, found.delimiter);
    label_list row = split_fields(first_row, found.delimiter);
    found.width = heading.count;
    found.names = find_column(&heading, name_headings, &row, false);
    found.numbers = find_column(&heading, number_headings, &row, true);
    label_list_free(&heading);
    label_list_free(&row);
    return found;
}

static bool read_row(const table *columns, const char *line, label_list *labels) {
    label_list row = split_fields(line, columns->delimiter);
    const bool is_numbered = columns->numbers != SIZE_MAX;
    const bool fits = row.count == columns->width &&
                      (!is_numbered || is_class_number(row.items[columns->numbers].name));
    if (fits) {
        const char *name = row.items[columns->names].name;
        label_list_add(labels,
                       is_numbered ? strtoul(row.items[columns->numbers].name, NULL, 10)
                                   : labels->count,
                       name, strlen(name));
    }
    label_list_free(&row);
    return fits;
}

label_list labels_by_heading(const label_list *lines) {
    enum { MOST_TITLE_LINES = 4 };
    label_list labels = {0};
    for (size_t top = 0; top <= MOST_TITLE_LINES && top + 1 < lines->count; top++) {
        const table columns = read_heading(lines->items[top].name, lines->items[top + 1].name);
        const bool is_known = columns.numbers != SIZE_MAX || (top == 0 && columns.width > 1);
        bool fits = is_known && columns.names != SIZE_MAX;
        for (size_t i = top + 1; fits && i < lines->count; i++) {
            const char *line = lines->items[i].name;
            fits = !line[strspn(line, DELIMITERS)] || read_row(&columns, line, &labels);
        }
        if (fits && label_list_sort(&labels)) {
            break;
        }
        label_list_free(&labels);
    }
    return labels;
}

// `text` follows the opening bracket, and the list may go on in the lines from `next` on.
static label_list read_flow_list(const char *text, const label_list *lines, size_t next) {
    label_list labels = {0};
    size_t size = strlen(text) + 1;
    for (size_t i = next; i < lines->count; i++) {
        size += strlen(lines->items[i].name) + 1;
    }
    char *joined = allocate(size);
    char *end = joined + sprintf(joined, "%s", text);
    for (; !strchr(text, ']') && next < lines->count; next++) {
        text = lines->items[next].name;
        end += sprintf(end, " %s", text);
    }
    char *bracket = strchr(joined, ']');
    if (bracket) {
        joined[trimmed(joined, (size_t)(bracket - joined), ", ")] = '\0';
        labels = split_fields(joined, ',');
    }
    free(joined);
    return labels;
}

static label_list read_dashed_list(const label_list *lines, size_t next) {
    label_list labels = {0};
    for (; next < lines->count; next++) {
        const char *line = lines->items[next].name;
        if (strncmp(line, "- ", 2) == 0) {
            const char *comment = strstr(line + 2, " #");
            add_field(&labels, labels.count, line + 2,
                      comment ? (size_t)(comment - line - 2) : strlen(line + 2));
        } else if (*line != '#') {
            break;
        }
    }
    return labels;
}

label_list labels_by_yaml_list(const label_list *lines) {
    static const char key[] = "names:";
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i].name;
        if (strncmp(line, key, strlen(key)) == 0) {
            const char *value = line + strlen(key) + strspn(line + strlen(key), LABEL_BLANKS);
            return *value == '[' ? read_flow_list(value + 1, lines, i + 1)
                                 : read_dashed_list(lines, i + 1);
        }
    }
    return (label_list){0};
}

typedef struct number_position {
    bool is_trailing;
    const char *marks; // of which one stands between number and name; if NULL, only spaces do
} number_position;

// `7 cat`, `7: cat`, `7,cat`, `7. cat`, `[7] cat` and `"7","cat"`.
static void split_leading(const char *line, const char *marks, label_list *labels) {
    line += strspn(line, "\"'[");
    const size_t digits = count_digits(line);
    const char *gap = line + digits + strspn(line + digits, "\"'");
    const char *mark = gap + strspn(gap, " ");
    const bool is_decimal = *gap == '.' && gap[1] != ' ';
    const bool is_parted = marks ? *mark && strchr(marks, *mark) && !is_decimal : mark > gap;
    if (digits == 0 || digits > MOST_LABEL_DIGITS || !is_parted) {
        return;
    }
    const char *name = marks ? mark + 1 : mark;
    add_field(labels, strtoul(line, NULL, 10), name, trimmed(name, strlen(name), DELIMITERS));
}

// `cat 7`, `cat: 7`, `cat,7` and `"cat","7"`.
static void split_trailing(const char *line, const char *marks, label_list *labels) {
    const size_t end = trimmed(line, strlen(line), "\"'" DELIMITERS);
    const size_t start = trimmed(line, end, DIGITS);
    const size_t gap = trimmed(line, trimmed(line, start, "\"'"), " ");
    const bool is_parted =
        marks ? gap > 1 && strchr(marks, line[gap - 1]) : gap && line[gap] == ' ';
    if (start < end && end - start <= MOST_LABEL_DIGITS && is_parted) {
        add_field(labels, strtoul(line + start, NULL, 10), line, marks ? gap - 1 : gap);
    }
}

static bool is_same_word(const char *a, const char *b) {
    const size_t length = trimmed(a, strlen(a), "s");
    return length == trimmed(b, strlen(b), "s") && strncasecmp(a, b, length) == 0;
}

// As in "1 star", "2 stars" or "Class 0", "Class 1": the names would not tell most classes apart.
static bool need_their_numbers(const label_list *labels) {
    size_t alike = 0;
    for (size_t i = 0; i < labels->count; i++) {
        const label *each = &labels->items[i];
        alike += (i > 0 && is_same_word(each[-1].name, each->name)) ||
                 (i + 1 < labels->count && is_same_word(each[1].name, each->name));
    }
    return 2 * alike > labels->count;
}

// If every class has a numbered line, other lines are headings. Otherwise, all lines but a heading
// must have a number. `top` counts the lines before the first that has.
static bool are_classes(const label_list *labels, number_position form, size_t lines, size_t top,
                        size_t classes) {
    const size_t last = labels->items[labels->count - 1].number;
    if (!form.marks && need_their_numbers(labels)) {
        return false;
    }
    if (!form.marks && form.is_trailing) { // many names end in a number, such as "Apollo 11"
        return labels->count == classes && last + 1 == classes;
    }
    if (labels->count == classes) {
        return last <= classes;
    }
    const bool has_heading = lines != classes && top < labels->count;
    return labels->count + (has_heading ? top : 0) == lines &&
           (!form.is_trailing || last <= classes);
}

label_list labels_by_number(const label_list *lines, size_t classes) {
    static const number_position forms[] = {
        {false, DELIMITERS ":=.)]"}, {true, DELIMITERS ":="}, {false, NULL}, {true, NULL}};
    label_list labels = {0};
    for (const number_position *form = forms; form < forms + (sizeof forms / sizeof *forms);
         form++) {
        size_t top = 0;
        for (size_t i = 0; i < lines->count; i++) {
            (form->is_trailing ? split_trailing : split_leading)(lines->items[i].name, form->marks,
                                                                 &labels);
            top += labels.count == 0;
        }
        if (labels.count && label_list_sort(&labels) &&
            are_classes(&labels, *form, lines->count, top, classes)) {
            break;
        }
        label_list_free(&labels);
    }
    return labels;
}

static bool is_name_heading(const char *line) {
    const char *const *heading = name_headings;
    while (*heading && strcasecmp(line, *heading) != 0) {
        heading++;
    }
    return *heading != NULL;
}

// A heading or a comment, unless the classes need it as a name.
static bool may_be_remark(const label_list *lines, size_t index) {
    const char *line = lines->items[index].name;
    return *line == '#' || (index == 0 && is_name_heading(line));
}

label_list labels_by_place(const label_list *lines, size_t classes) {
    if (lines->count == 1) {
        label_list row = split_fields(lines->items[0].name, delimiter_of(lines->items[0].name));
        if (row.count == classes) {
            return row;
        }
        label_list_free(&row);
    }
    size_t remarks = 0;
    for (size_t i = 0; i < lines->count; i++) {
        remarks += may_be_remark(lines, i);
    }
    const bool drops_remarks = lines->count - remarks == classes;
    // With a line for each class, blank lines are only spacing.
    const bool is_complete = drops_remarks || lines->count == classes;
    label_list labels = {0};
    for (size_t i = 0; i < lines->count; i++) {
        const label *line = &lines->items[i];
        if (!drops_remarks || !may_be_remark(lines, i)) {
            add_field(&labels, is_complete ? labels.count : line->number, line->name,
                      strlen(line->name));
        }
    }
    return labels;
}
