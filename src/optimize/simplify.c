// Running constant folding and the simplifying rules to a fixed point.
#include "graph/infer.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/fold.h"
#include "optimize/passes/passes.h"
#include "optimize/placement/placement.h"

// Sound rules stay far below these; they keep a faulty pair from going round for ever.
enum { MOST_ROUNDS = 32, MOST_CHANGES_PER_LAYER = 64 };

// Each stage does all that the earlier ones do, until nothing changes.
typedef enum stage {
    ARRANGING,    // shapes and layout, so that rules meet their patterns with nothing in between
    REWRITING,    // every rule
    DEQUANTIZING, // the quantised weights that no rule has claimed
} stage;

// The rules, in the order in which they are tried.
static ulna_rule *const arranging_rules[] = {
    ulna_simplify_view,    ulna_simplify_slice,    ulna_gather_to_slice,
    ulna_merge_bitcasts,   ulna_drop_scale_later,  ulna_transpose_weights,
    ulna_drop_unit_factor, ulna_keep_reduced_axes, NULL};
static ulna_rule *const rewriting_rules[] = {
    // For transposes that have not cancelled
    ulna_merge_across_reshape, ulna_merge_across_transpose, ulna_unflatten_dense,
    ulna_sink_through_dense, ulna_sink_through_gather, ulna_transpose_to_reshape,
    ulna_transpose_into_matmul,
    // Quantisation
    ulna_simplify_conversion, ulna_quantize_apart, ulna_quantize_before_clamp, ulna_fuse_qdq,
    ulna_sink_dequantize, ulna_keep_weights_quantized,
    // Arithmetic
    ulna_simplify_clamp, ulna_fold_pad, ulna_recognize_activation, ulna_recognize_norm,
    ulna_recognize_instance_norm, ulna_fold_affine, ulna_hoist_stride,
    // Moving
    ulna_slices_to_split,
    // Attention
    ulna_absorb_attention_scale, ulna_pack_heads, NULL};

static bool try_rules(ulna_rule *const *rules, ulna_network *network, ulna_node *node) {
    for (; *rules && ulna_graph_ok(network); rules++) {
        if ((*rules)(network, node)) {
            return true;
        }
    }
    return false;
}

// An older plug-in is left the layers that it knows.
static uint32_t oldest_minor(const ulna_model *model) {
    uint32_t oldest = ULNA_BACKEND_MINOR;
    for (size_t i = 0; i < model->provider_count; i++) {
        const uint32_t minor = model->providers[i]->table->minor;
        oldest = minor < oldest ? minor : oldest;
    }
    return oldest;
}

static bool rewrite(const ulna_optimizer *optimizer, ulna_network *network, ulna_node *node) {
    const uint32_t minor = oldest_minor(optimizer->model);
    return try_rules(rewriting_rules, network, node) ||
           (ulna_graph_ok(network) && (ulna_recognize_attention(network, node, minor) ||
                                       ulna_absorb_mask_choice(network, node, minor)));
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
    return try_rules(arranging_rules, network, node) ||
           (now != ARRANGING && rewrite(optimizer, network, node));
}

// After a change at `node`: the first layer that this round has not seen.
static ulna_node *resume(const ulna_network *network, ulna_node *node, size_t round) {
    while (node && !node->network) {
        node = node->next;
    }
    for (ulna_node *before = node ? node->previous : network->last; before && before->mark != round;
         before = before->previous) {
        node = before;
    }
    return node;
}

static bool run_round(ulna_optimizer *optimizer, ulna_network *network, stage now) {
    const size_t round = ulna_graph_stamp(network);
    const size_t most_changes = MOST_CHANGES_PER_LAYER * (network->family->layer_count + 16);
    size_t changes = 0;
    for (ulna_node *node = network->first;
         node && ulna_graph_ok(network) && changes < most_changes;) {
        if (visit(optimizer, node, now)) {
            changes++;
            ulna_graph_sweep(network);
            node = resume(network, node, round);
        } else {
            node->mark = round;
            node = node->next;
        }
    }
    ulna_graph_insert_before(network, NULL);
    if (optimizer->options.no_simplify || !ulna_graph_ok(network)) {
        return changes;
    }
    // What new shapes reveal is folded, in another round, before transposes are weighed.
    const bool merged = ulna_merge_common_subexpressions(network);
    return ulna_fold_shapes(network, oldest_minor(optimizer->model)) ||
           ulna_move_transposes(network) || merged || changes;
}

static bool has_waiting_weights(const ulna_network *network) {
    for (const ulna_node *node = network->first; node; node = node->next) {
        if (node->layer.op == ULNA_OP_CONVERT && node->layer.inputs[0]->is_constant) {
            return true;
        }
    }
    return false;
}

static void run_to_fixed_point(ulna_optimizer *optimizer, ulna_network *network, stage now) {
    for (size_t i = 0; i < MOST_ROUNDS && run_round(optimizer, network, now); i++) {
    }
}

static void simplify_own_layers(ulna_optimizer *optimizer, ulna_network *network) {
    if (!optimizer->options.no_simplify) {
        run_to_fixed_point(optimizer, network, ARRANGING);
        run_to_fixed_point(optimizer, network, REWRITING);
        if (ulna_merge_equal_sizes(network)) {
            run_to_fixed_point(optimizer, network, REWRITING);
        }
        ulna_tie_weights(network);
    }
    if (optimizer->options.no_simplify || has_waiting_weights(network)) {
        run_to_fixed_point(optimizer, network, DEQUANTIZING);
    }
}

// Returns whether the loop has gone.
static bool rewrite_loop(ulna_optimizer *optimizer, ulna_node *node) {
    ulna_network *network = node->network;
    if (ulna_update_lists(network, node) && ulna_graph_ok(network)) {
        ulna_infer_node(node, optimizer->error);
    }
    ulna_graph_insert_before(network, node);
    const bool has_gone = ulna_graph_ok(network) && ulna_recognize_recurrence(network, node);
    ulna_graph_insert_before(network, NULL);
    return has_gone;
}

// Where a loop has gone, the layers after it learn their shapes, which the next loop may need.
void ulna_simplify(ulna_optimizer *optimizer, ulna_network *network) {
    simplify_own_layers(optimizer, network);
    bool lost_loops = false;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        if (!node->network || (lost_loops && ulna_infer_node(node, optimizer->error) != ULNA_OK)) {
            continue;
        }
        for (ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
            ulna_simplify(optimizer, body);
        }
        if (node->layer.body && ulna_graph_ok(network)) { // its list of layers is stale
            ulna_infer_node(node, optimizer->error);
        }
        if (node->layer.op == ULNA_OP_WHILE && !optimizer->options.no_simplify) {
            lost_loops |= rewrite_loop(optimizer, node);
        }
    }
    if (lost_loops && ulna_graph_ok(network)) {
        simplify_own_layers(optimizer, network);
    }
    ulna_graph_sweep(network);
}
