// Trees whose nodes are still in the file's order, as both of its forms are first read.
#ifndef ULNA_FORMATS_ONNX_ML_TREE_DRAFT_H
#define ULNA_FORMATS_ONNX_ML_TREE_DRAFT_H

#include "formats/onnx/ml/tree_tables.h"

// In the order of TreeEnsemble's numbers; the older form has leaves in place of sets.
typedef enum ulna_onnx_tree_mode {
    BRANCH_LEQ,
    BRANCH_LT,
    BRANCH_GTE,
    BRANCH_GT,
    BRANCH_EQ,
    BRANCH_NEQ,
    BRANCH_MEMBER,
} ulna_onnx_tree_mode;

typedef struct ulna_onnx_branch {
    ulna_onnx_tree_mode mode; // any but BRANCH_MEMBER
    int64_t feature;
    double threshold;
    bool nan_is_true;
    int32_t if_true, if_false; // nodes of the draft
} ulna_onnx_branch;

typedef struct ulna_onnx_tree_draft {
    ulna_onnx_node *node;
    ulna_type type;
    int32_t target_count;
    size_t node_count, tree_count, weight_count;
    ulna_tree_node *nodes; // at first, leaves with no weights
    double *thresholds;
    int32_t *roots;                       // it has room for `tree_count`, which may then shrink
    const ulna_tensor *targets, *weights; // the layer's own
} ulna_onnx_tree_draft;

// Makes room for what the counts say. It gives false if the network has failed.
bool ulna_onnx_begin_trees(ulna_onnx_tree_draft *draft);

void ulna_onnx_set_branch(const ulna_onnx_tree_draft *draft, size_t index,
                          const ulna_onnx_branch *branch);
void ulna_onnx_set_weight(const ulna_onnx_tree_draft *draft, size_t index, int64_t target,
                          double weight);

// Puts each node before those that it leads to, or fails and gives false for a cycle.
bool ulna_onnx_finish_trees(const ulna_onnx_tree_draft *draft, ulna_onnx_trees *trees);

#endif
