// Lines, messages and aligned tables.
#include "terminal.h"

#include "escape.h"
#include "memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_PADDED_WIDTH = 64 }; // one very long name must not push every row off the screen

static bool are_notes_muted;
static int progress_width; // of the bar that is on the screen now

void progress_show(size_t done, size_t total) {
    static const char full[] = "##############################";
    const int width = (int)strlen(full);
    if (isatty(STDERR_FILENO)) {
        progress_width = fprintf(stderr, "\r[%-*.*s] %zu of %zu", width,
                                 (int)((double)done / (double)total * width), full, done, total);
    }
}

void progress_clear(void) {
    if (progress_width > 0) {
        (void)fprintf(stderr, "\r%*s\r", progress_width, "");
    }
    progress_width = 0;
}

static void print_escaped(FILE *stream, const char *prefix, const char *format, va_list values) {
    progress_clear();
    char *text = format_text_from(format, values);
    char *escaped = escape_for_terminal(text);
    (void)fprintf(stream, "%s%s\n", prefix, escaped);
    free(escaped);
    free(text);
}

void print_line(FILE *stream, const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_escaped(stream, "", format, values);
    va_end(values);
}

void print_gap(FILE *stream) {
    (void)fputc('\n', stream);
}

void print_json(const json_t *result, bool is_indented) {
    (void)json_dumpf(result, stdout,
                     JSON_INDENT(is_indented ? 2 : 0) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    print_gap(stdout);
}

void mute_notes(void) {
    are_notes_muted = true;
}

void print_note(const char *format, ...) {
    if (are_notes_muted) {
        return;
    }
    va_list values;
    va_start(values, format);
    print_escaped(stderr, "ulna: ", format, values);
    va_end(values);
}

void print_message(const char *heading, const char *message) {
    const char *end = message + strcspn(message, "\n");
    print_line(stderr, "ulna: %s: %.*s", heading, (int)(end - message), message);
    while (*end) {
        const char *start = end + 1;
        end = start + strcspn(start, "\n");
        print_line(stderr, "  %.*s", (int)(end - start), start);
    }
}

static char *format_bytes(double bytes) {
    if (bytes < 1024) {
        return format_text("%.0f B", bytes);
    }
    return bytes < 1024 * 1024 ? format_text("%.1f KiB", bytes / 1024)
                               : format_text("%.1f MiB", bytes / 1024 / 1024);
}

static char *format_scalar(const json_t *value, cell_style style) {
    const double number = json_number_value(value);
    if (json_is_string(value)) {
        return escape_for_terminal(json_string_value(value));
    }
    if (json_is_boolean(value)) {
        return format_text("%s", json_is_true(value) ? "true" : "false");
    }
    if (!json_is_number(value)) {
        return format_text("%s", style == CELL_SHAPE && value ? "?" : "");
    }
    switch (style) {
    case CELL_FIXED:
        return format_text("%.3f", number);
    case CELL_PERCENT:
        return format_text("%.1f%%", number * 100);
    case CELL_BYTES:
        return format_bytes(number);
    default:
        return json_is_integer(value) ? format_text("%lld", json_integer_value(value))
                                      : format_text("%.6g", number);
    }
}

char *format_cell(const json_t *value, cell_style style) {
    if (!json_is_array(value)) {
        return format_scalar(value, style);
    }
    const bool shape = style == CELL_SHAPE;
    const size_t count = json_array_size(value);
    char **items = allocate_list(count, sizeof *items);
    size_t size = sizeof "[]";
    for (size_t i = 0; i < count; i++) {
        items[i] = format_scalar(json_array_get(value, i), style);
        size += strlen(items[i]) + strlen(", ");
    }
    char *text = allocate(size);
    char *end = text + sprintf(text, "%s", shape ? "[" : "");
    for (size_t i = 0; i < count; i++) {
        end += sprintf(end, "%s%s", i == 0 ? "" : shape ? "," : ", ", items[i]);
        free(items[i]);
    }
    (void)sprintf(end, "%s", shape ? "]" : "");
    free(items);
    return text;
}

// With no row, the heading.
static char *cell_of(const column *field, const json_t *row) {
    return row ? format_cell(json_object_get(row, field->key), field->style)
               : format_text("%s", field->heading);
}

static int width_of(const char *text) {
    int characters = 0;
    for (; *text; text++) {
        characters += !continues_character(*text);
    }
    return characters;
}

// 0 if every cell is empty.
static int column_width(const column *field, const json_t *rows) {
    int widest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        char *text = cell_of(field, json_array_get(rows, i));
        const int width = width_of(text);
        widest = width > widest ? width : widest;
        free(text);
    }
    if (widest > 0 && widest < width_of(field->heading)) {
        return width_of(field->heading);
    }
    return widest < MAX_PADDED_WIDTH ? widest : MAX_PADDED_WIDTH;
}

static void print_row(const column *columns, const int *widths, const json_t *row) {
    int owed = 0; // spaces, written only once something follows them
    for (size_t i = 0; columns[i].key; i++) {
        if (widths[i] == 0) {
            continue;
        }
        char *text = cell_of(&columns[i], row);
        const int padding = widths[i] > width_of(text) ? widths[i] - width_of(text) : 0;
        const bool right = columns[i].style >= CELL_NUMBER;
        owed += right ? padding : 0;
        if (*text) {
            printf("%*s%s", owed, "", text);
            owed = 0;
        }
        owed += 2 + (right ? 0 : padding);
        free(text);
    }
    print_gap(stdout);
}

void print_table(const column *columns, const json_t *rows) {
    size_t count = 0;
    while (columns[count].key) {
        count++;
    }
    int *widths = allocate_list(count, sizeof *widths);
    for (size_t i = 0; i < count; i++) {
        widths[i] = column_width(&columns[i], rows);
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (i == 0) {
            print_row(columns, widths, NULL);
        }
        print_row(columns, widths, json_array_get(rows, i));
    }
    free(widths);
}

void print_fields(const column *fields, const json_t *object) {
    for (const column *field = fields; field->key; field++) {
        char *text = cell_of(field, object);
        if (*text) {
            print_line(stdout, "%-18s%s", field->heading, text);
        }
        free(text);
    }
}
