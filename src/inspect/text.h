// Writing text through the caller's writer.
#ifndef ULNA_INSPECT_TEXT_H
#define ULNA_INSPECT_TEXT_H

#include "graph/graph.h"

typedef struct ulna_text {
    ulna_writer *write;
    void *user;
} ulna_text;

// For our own words. Anything from a model goes through ulna_put_name().
ULNA_PRINTF(2, 3) void ulna_put(const ulna_text *text, const char *format, ...);

// Control characters and invalid UTF-8 become \xNN. For dot, it also survives a quoted string.
void ulna_put_name(const ulna_text *text, const char *name, bool for_dot);

#endif
