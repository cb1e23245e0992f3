// Making tensors and keeping their lists of readers: the steps that builder and editor share.
#ifndef ULNA_GRAPH_VALUES_H
#define ULNA_GRAPH_VALUES_H

#include "graph/graph.h"

// Checks and copies `info`, which may be NULL.
ulna_value *ulna_graph_new_value(ulna_network *network, const char *name,
                                 const ulna_tensor_info *info);

// Checks and copies an encoding into a tensor.
bool ulna_graph_set_encoding(ulna_value *value, ulna_type type,
                             const ulna_quantization *quantization);

// The tensor as `network` can read it: itself, or a constant of another network adopted. Anything
// else fails the network.
const ulna_tensor *ulna_graph_local(ulna_network *network, const ulna_tensor *tensor);

// A constant like `tensor`, which has data, sharing its bytes where it can.
const ulna_tensor *ulna_graph_adopt_constant(ulna_network *network, const ulna_tensor *tensor);

// The mapped file that holds those bytes, or NULL.
ulna_blob *ulna_graph_file_holding(const ulna_network *network, const void *data);

// Gives a state the value that it has after a reset.
void ulna_graph_init_state(ulna_network *network, ulna_boundary *state, const ulna_tensor *initial);

// Frees a constant's bytes. Its type and shape stay.
void ulna_graph_drop_data(ulna_value *value);

// Frees the bytes of the constants that have lost their last reader.
void ulna_graph_sweep(ulna_network *network);

// Gives a constant bytes of its own, if it borrows them or, unless `keep_mapped`, lies in a file.
void ulna_graph_own_constant(ulna_value *value, bool keep_mapped);

// Has a constant let go of its bytes, and share those of `source`, which are the same.
void ulna_graph_share_constant(ulna_value *value, const ulna_value *source);

// Points `*slot` at `tensor`, which may be NULL, and enters that among the tensor's readers.
void ulna_use_link(ulna_use *use, ulna_node *node, const ulna_tensor **slot,
                   const ulna_tensor *tensor);
void ulna_use_unlink(ulna_use *use);

// Has a reader read `tensor` instead, unless that is NULL.
void ulna_use_move(ulna_use *use, const ulna_tensor *tensor);

// The first half of ulna_graph_replace(): it erases nothing.
void ulna_graph_move_readers(const ulna_tensor *old, const ulna_tensor *replacement);

// Takes a layer out of its network, whether or not it has readers.
void ulna_graph_unlink(ulna_node *node);

// Empties a body that is no longer needed, so that its constants can go.
void ulna_graph_discard(ulna_network *body);

static inline ulna_tensor_info ulna_info_of(const ulna_tensor *tensor) {
    return (ulna_tensor_info){tensor->type, tensor->shape, tensor->quantization};
}

static inline ulna_boundary *ulna_boundary_at(const ulna_list *list, size_t index) {
    return ulna_list_at(list, index);
}

static inline const ulna_tensor *ulna_port_tensor(const ulna_list *list, size_t index) {
    return ulna_boundary_at(list, index)->port.tensor;
}

#endif
