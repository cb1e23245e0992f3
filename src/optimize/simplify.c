// Running constant folding and the simplifying rules to a fixed point.
#include "graph/infer.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/assign.h"
#include "optimize/fold.h"
#include "optimize/passes/movement.h"
#include "optimize/siblings.h"

// Sound rules stay far below these; they keep a faulty pair from going round for ever.
enum { MOST_ROUNDS = 32, MOST_CHANGES_PER_LAYER = 64 };

// Each stage does all that the earlier ones do, until nothing changes.
typedef enum stage {
    ARRANGING,    // shapes and layout, so that rules meet their patterns with nothing in between
    REWRITING,    // every rule
    DEQUANTIZING, // the quantised weights that no rule has claimed
} stage;

static bool try_rules(ulna_rule *const *rules, ulna_network *network, ulna_node *node) {
    for (; *rules && ulna_graph_ok(network); rules++) {
        if ((*rules)(network, node)) {
            return true;
        }
    }
    return false;
}

// An older plug-in is left the layers that it knows.
static bool all_backends_know(const ulna_model *model, uint32_t minor) {
    bool know = true;
    for (size_t i = 0; i < model->provider_count; i++) {
        know = know && model->providers[i]->table->minor >= minor;
    }
    return know;
}

static bool rewrite(const ulna_optimizer *optimizer, ulna_network *network, ulna_node *node) {
    return try_rules(ulna_transpose_rules, network, node) ||
           try_rules(ulna_arithmetic_rules, network, node) ||
           (all_backends_know(optimizer->model, 1) && try_rules(ulna_minor_1_rules, network, node));
}

static bool visit(ulna_optimizer *optimizer, ulna_node *node, stage now) {
    ulna_network *network = node->network;
    ulna_graph_erase_unread(node);
    if (!node->network) {
        return true;
    }
    if (ulna_infer_node(node, optimizer->error) != ULNA_OK) {
        return false;
    }
    ulna_graph_insert_before(network, node);
    if (node->layer.op == ULNA_OP_FUSED && !ulna_is_supported_elsewhere(optimizer, node, 0)) {
        ulna_inline(node, ulna_node_body(node, 0), 0);
        return true;
    }
    if (ulna_fold(optimizer, node, now == DEQUANTIZING)) {
        return true;
    }
    if (optimizer->options.no_simplify) {
        return false;
    }
    return try_rules(ulna_arranging_rules, network, node) ||
           (now != ARRANGING && rewrite(optimizer, network, node));
}

// After a change at `node`: the first layer that this round has not seen.
static ulna_node *resume(const ulna_network *network, ulna_node *node, size_t round) {
    while (node && !node->network) {
        node = node->next;
    }
    for (ulna_node *before = node ? node->previous : network->last;
         before && before->round != round; before = before->previous) {
        node = before;
    }
    return node;
}

static bool run_round(ulna_optimizer *optimizer, ulna_network *network, stage now) {
    const size_t round = ++optimizer->round;
    const size_t most_changes = MOST_CHANGES_PER_LAYER * (network->family->layer_count + 16);
    size_t changes = 0;
    for (ulna_node *node = network->first;
         node && ulna_graph_ok(network) && changes < most_changes;) {
        if (visit(optimizer, node, now)) {
            changes++;
            ulna_graph_sweep(network);
            node = resume(network, node, round);
        } else {
            node->round = round;
            node = node->next;
        }
    }
    ulna_graph_insert_before(network, NULL);
    if (optimizer->options.no_simplify || !ulna_graph_ok(network)) {
        return changes;
    }
    // What new shapes reveal is folded, in another round, before transposes are weighed.
    const bool merged = ulna_merge_siblings(network);
    return ulna_fold_shapes(network) || ulna_move_transposes(network) || merged || changes;
}

static bool has_waiting_weights(const ulna_network *network) {
    for (const ulna_node *node = network->first; node; node = node->next) {
        if (node->layer.op == ULNA_OP_CONVERT && node->layer.inputs[0]->is_constant) {
            return true;
        }
    }
    return false;
}

static void settle(ulna_optimizer *optimizer, ulna_network *network, stage now) {
    for (size_t i = 0; i < MOST_ROUNDS && run_round(optimizer, network, now); i++) {
    }
}

void ulna_simplify(ulna_optimizer *optimizer, ulna_network *network) {
    if (!optimizer->options.no_simplify) {
        settle(optimizer, network, ARRANGING);
        settle(optimizer, network, REWRITING);
    }
    if (optimizer->options.no_simplify || has_waiting_weights(network)) {
        settle(optimizer, network, DEQUANTIZING);
    }
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        ulna_network *body = NULL;
        for (size_t i = 0; (body = ulna_node_body(node, i)); i++) {
            ulna_simplify(optimizer, body);
        }
        if (node->layer.body && ulna_graph_ok(network)) { // its list of layers is stale
            ulna_infer_node(node, optimizer->error);
        }
    }
    ulna_graph_sweep(network);
}
