// Text for people. Everything that goes through here is escaped, line breaks too.
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <jansson.h>
#include <ulna/status.h>

ULNA_PRINTF(2, 3) void print_line(FILE *stream, const char *format, ...);
void print_gap(FILE *stream);

// To standard error: what the command did or assumed.
ULNA_PRINTF(1, 2) void print_note(const char *format, ...);
void mute_notes(void); // from now on

// To standard output; unless it is indented, on one line.
void print_json(const json_t *result, bool is_indented);

// A bar on standard error, if that is a terminal. Printing a line clears it.
void progress_show(size_t done, size_t total);
void progress_clear(void);

// To standard error, under a heading such as "warning". Further lines are indented.
void print_message(const char *heading, const char *message);

typedef enum cell_style {
    CELL_TEXT,    // a string, or a list of them
    CELL_SHAPE,   // a list of sizes
    CELL_NUMBER,  // this and the rest are aligned right
    CELL_FIXED,   // with three decimals
    CELL_PERCENT, // given as a fraction
    CELL_BYTES,
} cell_style;

typedef struct column {
    const char *heading;
    const char *key;
    cell_style style;
} column;

// A row for each object in `rows`. Columns end with an all-zero one; empty ones are left out.
void print_table(const column *columns, const json_t *rows);

// A line for each of `fields` that `object` has.
void print_fields(const column *fields, const json_t *object);

// A value as a table would show it; free() the result.
char *format_cell(const json_t *value, cell_style style);

#endif
