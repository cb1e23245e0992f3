// The layers that have bodies, whose inputs declare only their ranks, and the subgraphs that fill
// them.
#ifndef ULNA_FORMATS_ONNX_SUBGRAPH_H
#define ULNA_FORMATS_ONNX_SUBGRAPH_H

#include "formats/onnx/importer.h"

// A scope over a new body of the node's network. On failure it is over that network itself.
ulna_onnx_scope ulna_onnx_open_body(ulna_onnx_node *node, ulna_onnx_closure *closure,
                                    bool is_rankless);

// If a body that had ranks is invalid: takes it back, sets `is_rankless` and returns true.
bool ulna_onnx_retry_body(ulna_onnx_scope *body, bool *is_rankless);

// Adds a subgraph's layers, on those arguments, and writes its first `result_count` outputs.
void ulna_onnx_import_subgraph(ulna_onnx_scope *scope, ulna_proto graph,
                               const ulna_tensor *const *arguments, size_t argument_count,
                               const ulna_tensor **results, size_t result_count);

// A layer's own inputs, followed by the closure's. NULL once the network has failed.
const ulna_tensor **ulna_onnx_with_closure(ulna_onnx_node *node, const ulna_tensor *const *own,
                                           size_t count, const ulna_onnx_closure *closure);

// ---- branching.c

typedef struct ulna_onnx_fork {
    const ulna_tensor *condition;
    // Gets a copy of the node within a body, and writes that copy's outputs. It may be called
    // again.
    void (*add_branch)(ulna_onnx_node *inner, bool holds, const void *context);
    const void *context;
} ulna_onnx_fork;

// An If layer that gives the node's outputs, which may be containers.
void ulna_onnx_add_fork(ulna_onnx_node *node, const ulna_onnx_fork *fork);

// ---- repeating.c

typedef struct ulna_onnx_iteration {
    const ulna_tensor *index, *keep_going; // scalars; an iteration may replace the second
    // The states, which an iteration replaces, and after them room for its item of each scan
    // output.
    const ulna_tensor **values;
} ulna_onnx_iteration;

typedef struct ulna_onnx_repetition {
    const ulna_tensor *limit, *keep_going; // either may be NULL
    const ulna_tensor *const *states;      // which may be containers
    size_t state_count, scan_output_count;
    const ulna_shape *declared; // of each scan output's items; may be NULL
    bool stays_flat;            // a scan output is a list of elements, so its items may differ
    // Gets a copy of the node within the body. It may be called again.
    void (*add_iteration)(ulna_onnx_node *inner, ulna_onnx_iteration *iteration,
                          const void *context);
    const void *context;
} ulna_onnx_repetition;

// A While layer. Gives the last states and then the scan outputs, or NULL on failure.
const ulna_tensor **ulna_onnx_repeat(ulna_onnx_node *node, const ulna_onnx_repetition *repetition);

#endif
