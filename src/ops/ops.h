// What the layers above do with any operator: find its record, run it, and weigh it.
#ifndef ULNA_OPS_OPS_H
#define ULNA_OPS_OPS_H

#include "graph/graph.h"

// NULL for a value that is not an operator.
const ulna_op_def *ulna_op_lookup(ulna_op op);

// Whether `layer`, which may be NULL, has any of those traits.
static inline bool ulna_has_trait(const ulna_layer *layer, uint32_t traits) {
    return layer && (ulna_op_lookup(layer->op)->flags & traits);
}

// Puts the layer's name, kind and input shapes before the message of a failure.
ulna_status ulna_error_in_layer(ulna_error *error, ulna_status status, const ulna_layer *layer);

// Runs a layer's reference kernel, widening where its record asks. `call->scratch` has
// ulna_op_scratch_size() bytes.
size_t ulna_op_scratch_size(const ulna_op_def *def, const ulna_op_call *call);
ulna_status ulna_op_run(const ulna_op_def *def, const ulna_op_call *call);

// Runs a layer's reference kernel on tensors in host memory, with scratch from `allocator`.
ulna_status ulna_evaluate(const ulna_layer *layer, const ulna_allocator *allocator,
                          ulna_error *error);

// What limits count as the work of a layer whose shapes and parameters are known.
uint64_t ulna_layer_work(const ulna_layer *layer);

// Whether the layer's outputs are small, and it has all that it needs to compute them.
bool ulna_can_evaluate_early(const ulna_layer *layer);
// If so, it gives them their `data`, in the network's arena.
ulna_status ulna_evaluate_early(const ulna_node *node, ulna_error *error);

#endif
