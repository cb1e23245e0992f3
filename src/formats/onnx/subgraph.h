// The subgraphs of If, Loop and Scan, as bodies whose inputs declare only their ranks.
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

#endif
