// Layers whose output is one of their inputs with a part added or replaced. A session can carry
// them out within a state's own memory.
#ifndef ULNA_OPS_UPDATES_H
#define ULNA_OPS_UPDATES_H

#include "graph/graph.h"

// That input: the first of a Concat, or what a Pad of zeros along one axis, an UpdateSlice or a
// scatter that replaces starts from. SIZE_MAX for any other layer.
size_t ulna_updated_input(const ulna_layer *layer);

// The axis that such a layer makes longer; -1 if it only replaces.
int32_t ulna_appended_axis(const ulna_layer *layer);

// The one reading of a tensor's data, if all others take only its shape; else NULL.
const ulna_use *ulna_sole_data_use(const ulna_tensor *tensor);

// The update that alone reads the tensor's data, or NULL.
const ulna_node *ulna_updater_of(const ulna_tensor *tensor);

// The position of `tensor` among the outputs of `node`, if that is an If; else SIZE_MAX.
size_t ulna_branch_output(const ulna_node *node, const ulna_tensor *tensor);

typedef struct ulna_update_chain {
    bool arrives;
    int32_t axis; // along which it grows, or -1
} ulna_update_chain;

// Whether `from` becomes `to` by updates alone, if by any. The last may lie in a branch of an If.
ulna_update_chain ulna_follow_updates(const ulna_tensor *from, const ulna_tensor *to);

#endif
