#include "formats/onnx/ml/tree_draft.h"

#include "base/sizes.h"
#include "semantics/trees.h"

static const ulna_tensor *new_list(const ulna_onnx_tree_draft *draft, ulna_type type,
                                   size_t count) {
    const ulna_tensor_info info = {type, {1, {(int64_t)count}}};
    return ulna_graph_new_constant(draft->node->network, NULL, &info);
}

bool ulna_onnx_begin_trees(ulna_onnx_tree_draft *draft) {
    ulna_onnx_node *node = draft->node;
    if (draft->target_count < 1) {
        return REJECT(node, "it cannot have %d targets", draft->target_count);
    }
    if (ulna_size_add(draft->node_count, draft->weight_count) > INT32_MAX) {
        return REFUSE(node, "it has more than %d nodes and weights", INT32_MAX);
    }
    draft->nodes = ULNA_ONNX_NEW(node, ulna_tree_node, draft->node_count);
    draft->thresholds = ULNA_ONNX_NEW(node, double, draft->node_count);
    draft->roots = ULNA_ONNX_NEW(node, int32_t, draft->tree_count);
    draft->targets = new_list(draft, ULNA_INT32, draft->weight_count);
    draft->weights = new_list(draft, draft->type, draft->weight_count);
    return ulna_graph_ok(node->network);
}

// Three of the modes are others with their outcomes exchanged. That does not hold for an order
// against a threshold that is NaN, which is false either way round.
void ulna_onnx_set_branch(const ulna_onnx_tree_draft *draft, size_t index,
                          const ulna_onnx_branch *branch) {
    static const struct {
        ulna_tree_test test;
        bool is_opposite;
    } modes[] = {
        [BRANCH_LEQ] = {ULNA_TREE_LESS_EQUAL}, [BRANCH_GT] = {ULNA_TREE_LESS_EQUAL, true},
        [BRANCH_LT] = {ULNA_TREE_LESS},        [BRANCH_GTE] = {ULNA_TREE_LESS, true},
        [BRANCH_EQ] = {ULNA_TREE_EQUAL},       [BRANCH_NEQ] = {ULNA_TREE_EQUAL, true},
    };
    if (branch->feature < 0 || branch->feature > INT32_MAX) {
        ulna_graph_fail(draft->node->network, ULNA_INVALID_MODEL, "a tree tests feature %lld",
                        (long long)branch->feature);
        return;
    }
    const bool is_unequal = branch->mode == BRANCH_NEQ;
    const bool is_opposite =
        modes[branch->mode].is_opposite && (is_unequal || !isnan(branch->threshold));
    ulna_tree_node *node = &draft->nodes[index];
    node->test = (int32_t)modes[branch->mode].test;
    node->feature = (int32_t)branch->feature;
    node->nan_passes = (branch->nan_is_true || is_unequal) != is_opposite;
    node->next[false] = is_opposite ? branch->if_true : branch->if_false;
    node->next[true] = is_opposite ? branch->if_false : branch->if_true;
    draft->thresholds[index] = branch->threshold;
}

void ulna_onnx_set_weight(const ulna_onnx_tree_draft *draft, size_t index, int64_t target,
                          double weight) {
    if (target < 0 || target >= draft->target_count) {
        ulna_graph_fail(draft->node->network, ULNA_INVALID_MODEL,
                        "a leaf has a weight for target %lld of %d", (long long)target,
                        draft->target_count);
    }
    ulna_store_integer(draft->targets, index, target);
    ulna_store_real(draft->weights, index, weight);
}

// Kahn's sort, which takes one tree at a time and goes through it level by level: so a tree's busy
// top lies together. `waiting` starts as zeros. Returns how many nodes it could put in `order`.
static size_t sort_nodes(const ulna_onnx_tree_draft *draft, uint32_t *waiting, uint32_t *order) {
    const uint32_t placed = UINT32_MAX;
    for (const ulna_tree_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        for (size_t side = 0; node->test != ULNA_TREE_LEAF && side < 2; side++) {
            waiting[node->next[side]]++;
        }
    }
    size_t count = 0;
    for (uint32_t top = 0, done = 0; top < draft->node_count; top++) {
        if (!waiting[top]) {
            order[count++] = top;
        }
        for (; done < count; done++) {
            const ulna_tree_node *node = &draft->nodes[order[done]];
            waiting[order[done]] = placed;
            for (size_t side = 0; node->test != ULNA_TREE_LEAF && side < 2; side++) {
                if (--waiting[node->next[side]] == 0) {
                    order[count++] = (uint32_t)node->next[side];
                }
            }
        }
    }
    return count;
}

static void copy_in_order(const ulna_onnx_tree_draft *draft, const uint32_t *places,
                          const ulna_tree_ensemble_tables *tables) {
    ulna_tree_node *nodes = tables->nodes->data;
    for (size_t i = 0; i < draft->node_count; i++) {
        ulna_tree_node node = draft->nodes[i];
        for (size_t side = 0; node.test != ULNA_TREE_LEAF && side < 2; side++) {
            node.next[side] = (int32_t)places[node.next[side]];
        }
        nodes[places[i]] = node;
        ulna_store_real(tables->thresholds, places[i], draft->thresholds[i]);
    }
    for (size_t i = 0; i < draft->tree_count; i++) {
        ulna_store_integer(tables->roots, i, places[draft->roots[i]]);
    }
}

bool ulna_onnx_finish_trees(const ulna_onnx_tree_draft *draft, ulna_onnx_trees *trees) {
    ulna_onnx_node *node = draft->node;
    const size_t count = draft->node_count;
    const ulna_tensor_info rows = {ULNA_INT32,
                                   {2, {(int64_t)count, sizeof(ulna_tree_node) / sizeof(int32_t)}}};
    ulna_tree_ensemble_tables *tables = &trees->tables;
    tables->roots = new_list(draft, ULNA_INT32, draft->tree_count);
    tables->nodes = ulna_graph_new_constant(node->network, NULL, &rows);
    tables->thresholds = new_list(draft, draft->type, count);
    tables->targets = draft->targets;
    tables->weights = draft->weights;
    uint32_t *waiting = ULNA_ONNX_NEW(node, uint32_t, count);
    uint32_t *order = ULNA_ONNX_NEW(node, uint32_t, count);
    if (!ulna_graph_ok(node->network)) {
        return false;
    }
    if (sort_nodes(draft, waiting, order) < count) {
        return REJECT(node, "the branches of a tree make a cycle");
    }
    // A forest may have millions of nodes, so each array reuses one that is done with.
    uint32_t *places = waiting;
    for (uint32_t place = 0; place < count; place++) {
        places[order[place]] = place;
    }
    copy_in_order(draft, places, tables);
    uint32_t *walk_lengths = order;
    ulna_measure_walks(tables->nodes->data, count, walk_lengths);
    for (size_t i = 0; i < draft->tree_count; i++) {
        const uint32_t length = walk_lengths[ulna_load_integer(tables->roots, i)];
        trees->longest_walk = (int32_t)ulna_max_int(trees->longest_walk, length);
    }
    return true;
}
