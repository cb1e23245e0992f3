// Reads the trees in a node's attributes into the tables of a TreeEnsemble layer.
#ifndef ULNA_FORMATS_ONNX_ML_TREE_TABLES_H
#define ULNA_FORMATS_ONNX_ML_TREE_TABLES_H

#include "formats/onnx/ml/scores.h"

typedef struct ulna_onnx_trees {
    ulna_tree_ensemble_tables tables; // constants
    int32_t target_count, longest_walk;
} ulna_onnx_trees;

// Both take `target_count`, and the `type` of the layer's input. They give false if the network has
// failed. The older form lists its weights in attributes that start with `prefix`.
bool ulna_onnx_read_older_trees(ulna_onnx_node *node, const char *prefix, ulna_type type,
                                ulna_onnx_trees *trees);
bool ulna_onnx_read_trees(ulna_onnx_node *node, ulna_type type, ulna_onnx_trees *trees);

#endif
