// The tables of a tree ensemble, and the check that makes them safe to walk.
#ifndef ULNA_SEMANTICS_TREES_H
#define ULNA_SEMANTICS_TREES_H

#include <ulna/ops/trees.h>

// A TreeEnsemble layer's inputs.
enum {
    ULNA_TREES_X,
    ULNA_TREES_ROOTS,
    ULNA_TREES_NODES,
    ULNA_TREES_THRESHOLDS,
    ULNA_TREES_TARGETS,
    ULNA_TREES_WEIGHTS,
    ULNA_TREES_INPUT_COUNT,
};

typedef struct ulna_tree_tables {
    const ulna_tree_ensemble_desc *desc;
    size_t tree_count, node_count, weight_count;
    const int32_t *roots, *targets;
    const ulna_tree_node *nodes;
    bool is_float64;
    const void *thresholds, *weights;
} ulna_tree_tables;

ulna_tree_tables ulna_tree_tables_of(const ulna_tree_ensemble_desc *desc,
                                     const ulna_tensor *const *inputs);

// An element of the input, the thresholds or the weights.
static inline double ulna_tree_real(const ulna_tree_tables *tables, const void *data,
                                    size_t index) {
    return tables->is_float64 ? ((const double *)data)[index] : ((const float *)data)[index];
}

// The most nodes and weights on a path from each node, whose `next` must be in order.
void ulna_measure_walks(const ulna_tree_node *nodes, size_t count, uint32_t *lengths);

// Fails with ULNA_INVALID_DATA unless every walk stays in the tables and is no longer than the
// descriptor says. `scratch` has an element for each node.
ulna_status ulna_check_trees(const ulna_tree_tables *tables, uint32_t *scratch, ulna_error *error);

// One more than the last feature that a node tests, and the check that an input has so many.
size_t ulna_count_tree_features(const ulna_tree_tables *tables);
ulna_status ulna_need_tree_features(const ulna_tensor *x, size_t count, ulna_error *error);

#endif
