// A graph that ONNX Runtime offers, with each node and initialiser encoded once, so that any group
// of its nodes can be written as a model. It lasts no longer than the offer.
#ifndef ULNA_PROVIDER_GRAPH_H
#define ULNA_PROVIDER_GRAPH_H

#include "provider/encode.h"
#include "provider/provider.h"

// A node's or an initialiser's part of the encoder's messages, and of its weights.
typedef struct encoding {
    span message, weights;
} encoding;

typedef struct graph_node graph_node;

typedef struct graph_value {
    const OrtValueInfo *handle;
    const char *name;
    ort_tensor tensor;
    const graph_node *producer;
    size_t reader_count;
    bool is_graph_output;
    bool is_constant;
    bool is_supplied;   // a constant whose value here is the file's, and in a run the program's
    bool has_default;   // an initialiser that a run may override
    bool has_sure_size; // a run can give it only the sizes that are declared
    encoding initializer;
} graph_value;

typedef enum node_fate { UNDECIDED, TAKEN, LEFT } node_fate;

struct graph_node {
    const OrtNode *handle;
    const char *op;
    const char *name; // or else its first output's, as in the importer
    // Less those that are left out. The inputs end with its captures, and the outputs follow them.
    graph_value **inputs, **outputs;
    size_t input_count, capture_count, output_count;
    encoding encoded;
    node_fate fate;
};

typedef struct graph {
    const provider *provider;
    encoder encoder;
    span opsets;
    graph_node *nodes; // each after those that it reads
    size_t node_count;
    graph_value *values;
    size_t value_count;
} graph;

// Nodes that cannot be encoded are LEFT. Free the graph even after a failure.
ulna_status graph_read(graph *self, const provider *owner, const OrtGraph *offered,
                       ulna_error *error);

// A graph of one node: the If, Loop or Scan that `body` belongs to.
ulna_status graph_read_parent(graph *self, const provider *owner, const OrtGraph *body,
                              const OrtNode *parent, ulna_error *error);

void graph_free(graph *self);

// Leaves a node to ONNX Runtime, and logs why.
void graph_leave(const graph *self, graph_node *node, const char *reason);

#endif
