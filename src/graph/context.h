// The part of a runtime that a network needs: the caller's options, and the operators.
#ifndef ULNA_GRAPH_CONTEXT_H
#define ULNA_GRAPH_CONTEXT_H

#include "graph/graph.h"

// `ops` is built on the graph, so the graph reaches these functions of ops/ops.h through a table.
typedef struct ulna_op_table {
    const ulna_op_def *(*lookup)(ulna_op op);
    const char *(*name)(ulna_op op);
    const char *(*layer_kind)(const ulna_layer *layer);
    ulna_status (*error_in_layer)(ulna_error *error, ulna_status status, const ulna_layer *layer);
    ulna_status (*evaluate_early)(const ulna_node *node, ulna_error *error);
} ulna_op_table;

// The first member of a runtime. Each family of networks counts as one of its owners.
typedef struct ulna_context {
    ulna_runtime_options options; // with defaults filled in
    const ulna_op_table *ops;
    atomic_size_t owners;
    void (*destroy)(ulna_runtime *runtime);
} ulna_context;

static inline ulna_context *ulna_runtime_context(ulna_runtime *runtime) {
    return (ulna_context *)runtime;
}

static inline const ulna_runtime_options *ulna_runtime_limits(ulna_runtime *runtime) {
    return &ulna_runtime_context(runtime)->options;
}

static inline const ulna_allocator *ulna_runtime_allocator(ulna_runtime *runtime) {
    return &ulna_runtime_limits(runtime)->allocator;
}

static inline const ulna_op_table *ulna_graph_ops(const ulna_network *network) {
    return ulna_runtime_context(network->family->runtime)->ops;
}

#endif
