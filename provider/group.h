// Some of a graph's nodes, the values that cross their boundary, and the ONNX model that they make.
#ifndef ULNA_PROVIDER_GROUP_H
#define ULNA_PROVIDER_GROUP_H

#include "provider/graph.h"

// What a group's nodes do with a value.
typedef struct value_use {
    size_t reads, captures; // the reads include the captures
    bool is_made;
} value_use;

typedef struct group {
    const graph *graph;
    graph_node **nodes; // in the graph's order
    size_t count;
    value_use *uses; // one for each of the graph's values
} group;

// With no nodes, and room for all. Free it even after a failure.
ulna_status group_create(group *self, const graph *whole, ulna_error *error);
void group_free(group *self);

// Makes the group the first `count` of its `nodes`.
void group_settle(group *self, size_t count);

const value_use *group_use(const group *self, const graph_value *value);
// Initialisers are among the inputs. Outputs are those that are wanted outside.
bool group_has_input(const group *self, const graph_value *value);
bool group_has_output(const group *self, const graph_value *value);

// A ModelProto, whose weights are the encoder's. Its ports are in the order of the graph's values,
// and outputs that Ulna cannot give are left out.
void group_write(const group *self, writer *to);

// Reads what group_write() wrote. The initialisers named in `fed` stay inputs.
ulna_status read_written(ulna_runtime *runtime, const writer *model, const ulna_bytes *weights,
                         const char *const *fed, size_t fed_count, ulna_network **network,
                         ulna_error *error);

#endif
