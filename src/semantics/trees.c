#include "semantics/trees.h"

#include "base/sizes.h"

ulna_tree_tables ulna_tree_tables_of(const ulna_tree_ensemble_desc *desc,
                                     const ulna_tensor *const *inputs) {
    return (ulna_tree_tables){.desc = desc,
                              .tree_count = ulna_tensor_count(inputs[ULNA_TREES_ROOTS]),
                              .node_count = ulna_tensor_count(inputs[ULNA_TREES_THRESHOLDS]),
                              .weight_count = ulna_tensor_count(inputs[ULNA_TREES_WEIGHTS]),
                              .roots = inputs[ULNA_TREES_ROOTS]->data,
                              .targets = inputs[ULNA_TREES_TARGETS]->data,
                              .nodes = inputs[ULNA_TREES_NODES]->data,
                              .is_float64 = inputs[ULNA_TREES_X]->type == ULNA_FLOAT64,
                              .thresholds = inputs[ULNA_TREES_THRESHOLDS]->data,
                              .weights = inputs[ULNA_TREES_WEIGHTS]->data};
}

void ulna_measure_walks(const ulna_tree_node *nodes, size_t count, uint32_t *lengths) {
    for (size_t i = count; i-- > 0;) {
        const int32_t *next = nodes[i].next;
        lengths[i] = 1 + (nodes[i].test == ULNA_TREE_LEAF
                              ? (uint32_t)(next[1] - next[0])
                              : (uint32_t)ulna_max_size(lengths[next[0]], lengths[next[1]]));
    }
}

static bool is_within(int32_t value, size_t first, size_t end) {
    return value >= 0 && (size_t)value >= first && (size_t)value < end;
}

// NULL if it has none.
static const char *fault_of_node(const ulna_tree_tables *tables, size_t index) {
    const ulna_tree_node *node = &tables->nodes[index];
    if (node->test == ULNA_TREE_LEAF) {
        const bool has_weights =
            node->next[0] >= 0 &&
            is_within(node->next[1], (size_t)node->next[0], tables->weight_count + 1);
        return has_weights ? NULL : "has weights outside the table";
    }
    if (!is_within(node->test, ULNA_TREE_LESS_EQUAL, ULNA_TREE_EQUAL + 1)) {
        return "has an unknown test";
    }
    if (!is_within(node->next[0], index + 1, tables->node_count) ||
        !is_within(node->next[1], index + 1, tables->node_count)) {
        return "leads to a node that does not come after it in the table";
    }
    return node->feature < 0 ? "tests a negative feature" : NULL;
}

ulna_status ulna_check_trees(const ulna_tree_tables *tables, uint32_t *scratch, ulna_error *error) {
    const ulna_tree_ensemble_desc *desc = tables->desc;
    for (size_t i = 0; i < tables->node_count; i++) {
        const char *fault = fault_of_node(tables, i);
        if (fault) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "node %zu %s", i, fault);
        }
    }
    for (size_t i = 0; i < tables->weight_count; i++) {
        if (!is_within(tables->targets[i], 0, (size_t)desc->target_count)) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "weight %zu goes to target %d of %d", i,
                             tables->targets[i], desc->target_count);
        }
    }
    ulna_measure_walks(tables->nodes, tables->node_count, scratch);
    for (size_t i = 0; i < tables->tree_count; i++) {
        const int32_t root = tables->roots[i];
        if (!is_within(root, 0, tables->node_count)) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "tree %zu starts at node %d of %zu", i, root,
                             tables->node_count);
        }
        if (scratch[root] > (uint32_t)desc->longest_walk) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA,
                             "tree %zu has a walk of %u, but longest_walk is %d", i, scratch[root],
                             desc->longest_walk);
        }
    }
    return ULNA_OK;
}

size_t ulna_count_tree_features(const ulna_tree_tables *tables) {
    size_t count = 0;
    for (size_t i = 0; i < tables->node_count; i++) {
        const ulna_tree_node *node = &tables->nodes[i];
        if (node->test != ULNA_TREE_LEAF) {
            count = ulna_max_size(count, (size_t)node->feature + 1);
        }
    }
    return count;
}

ulna_status ulna_need_tree_features(const ulna_tensor *x, size_t count, ulna_error *error) {
    if ((uint64_t)x->shape.dims[1] < count) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "the trees read %zu features, but the input has %lld", count,
                         (long long)x->shape.dims[1]);
    }
    return ULNA_OK;
}
