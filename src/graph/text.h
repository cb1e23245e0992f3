// Writing text through the caller's writer, and drawing graphs with it.
#ifndef ULNA_GRAPH_TEXT_H
#define ULNA_GRAPH_TEXT_H

#include "graph/graph.h"

typedef struct ulna_text {
    ulna_writer *write;
    void *user;
} ulna_text;

// For our own words. Anything from a model goes through ulna_put_name().
ULNA_PRINTF(2, 3) void ulna_put(const ulna_text *text, const char *format, ...);

// Control characters and invalid UTF-8 become \xNN. For dot, it also survives a quoted string.
void ulna_put_name(const ulna_text *text, const char *name, bool for_dot);

// How a layer looks in a drawing, beyond its kind and name.
typedef struct ulna_look {
    const char *colour, *shape;
    const char *backend, *kernel; // may be NULL
    size_t cluster;               // neighbours with one number are boxed together; else SIZE_MAX
    const char *(*edge_style)(const ulna_node *node, size_t input); // dot attributes; may be NULL
} ulna_look;

void ulna_draw(const ulna_text *text, const ulna_network *network,
               ulna_look (*look_of)(const ulna_node *node));

#endif
