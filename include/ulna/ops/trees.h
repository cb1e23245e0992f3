// Ensembles of decision trees: random forests and gradient boosting.
#ifndef ULNA_OPS_TREES_H
#define ULNA_OPS_TREES_H

#include <ulna/ops/reducing.h>

ULNA_BEGIN_DECLS

// How a node compares its feature with its threshold.
typedef enum ulna_tree_test {
    ULNA_TREE_LEAF = 0,
    ULNA_TREE_LESS_EQUAL = 1,
    ULNA_TREE_LESS = 2,
    ULNA_TREE_EQUAL = 3,
} ulna_tree_test;

// A row of the tensor `nodes`.
typedef struct ulna_tree_node {
    int32_t test; // a ulna_tree_test
    int32_t feature;
    int32_t nan_passes; // whether a feature that is NaN passes the test
    // The nodes that follow a test that is failed and one that is passed. Both come after this one
    // in the table. A leaf has the weights from next[0] up to next[1] instead.
    int32_t next[2];
} ulna_tree_node;

typedef struct ulna_tree_ensemble_desc {
    ulna_reduction function; // ULNA_REDUCE_SUM, _MIN or _MAX
    int32_t target_count;
    int32_t longest_walk; // at least the nodes and weights on any path from a root; it bounds work
} ulna_tree_ensemble_desc;

// The floats have the type of the input, and the rest are int32.
typedef struct ulna_tree_ensemble_tables {
    const ulna_tensor *roots;      // [trees]: nodes
    const ulna_tensor *nodes;      // [nodes, 5]
    const ulna_tensor *thresholds; // [nodes]
    const ulna_tensor *targets;    // [weights]: the column of the output that each weight goes to
    const ulna_tensor *weights;    // [weights]
} ulna_tree_ensemble_tables;

// Float32 or float64 [rows, features] to [rows, target_count]. A row goes down each tree in turn,
// and the weights of the leaves that it reaches are combined in that order. A target that gets none
// is 0. Tables that break a rule above fail the run with ULNA_INVALID_DATA.
static inline const ulna_tensor *ulna_add_tree_ensemble(ulna_network *network, const char *name,
                                                        const ulna_tensor *x,
                                                        const ulna_tree_ensemble_tables *trees,
                                                        const ulna_tree_ensemble_desc *desc) {
    const ulna_tensor *inputs[] = {
        x, trees->roots, trees->nodes, trees->thresholds, trees->targets, trees->weights};
    return ulna_add_op(network, ULNA_OP_TREE_ENSEMBLE, name, desc, sizeof *desc, inputs, 6);
}

ULNA_END_DECLS

#endif
