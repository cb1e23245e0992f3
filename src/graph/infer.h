// Inference over a network: shapes, typical shapes, and the values of small tensors.
#ifndef ULNA_GRAPH_INFER_H
#define ULNA_GRAPH_INFER_H

#include "graph/graph.h"

// Tensors up to this many elements are worked out while inferring or planning, where they can be.
#define ULNA_SMALL_TENSOR 128

// Errors name the layer. These return the failure instead of sticking it to the network.
ulna_status ulna_infer_node(ulna_node *node, ulna_error *error);
ulna_status ulna_infer_network(ulna_network *network, ulna_error *error);

// Calls the layer's shape rule on outputs that keep their encoding.
ulna_status ulna_infer_shapes(const ulna_op_def *def, const ulna_op_call *call);

// Fails if they disagree in more than dimensions of size 1, which is left to ulna_check_declared().
ulna_status ulna_apply_declared_shape(ulna_value *value, ulna_error *error);
ulna_status ulna_check_declared(const ulna_tensor *tensor, const ulna_shape *declared,
                                bool allow_expanded_dims, ulna_error *error);
void ulna_apply_hinted_shape(ulna_value *value);

#endif
