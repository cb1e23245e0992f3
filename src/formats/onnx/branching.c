// If, and the If layer that other mappings use.
#include "formats/onnx/container.h"
#include "formats/onnx/subgraph.h"

typedef struct branch {
    ulna_onnx_scope body;
    ulna_onnx_node node; // within the body, with outputs of its own
} branch;

// Exporters write branches that suit another rank than the one at hand, and are then never taken.
// Such a branch is read again with no ranks, which leaves its fault to a run that does take it.
static void build_branch(ulna_onnx_node *node, const ulna_onnx_fork *fork, bool holds,
                         ulna_onnx_closure *closure, branch *made) {
    made->node = *node;
    made->node.scope = &made->body;
    made->node.outputs =
        ULNA_ONNX_NEW(node, const ulna_tensor *, node->output_count + ULNA_ONNX_SLOTS);
    bool is_rankless = false;
    do {
        made->body = ulna_onnx_open_body(node, closure, is_rankless);
        made->node.network = made->body.network;
        if (ulna_graph_ok(node->network)) {
            fork->add_branch(&made->node, holds, fork->context);
        }
    } while (ulna_onnx_retry_body(&made->body, &is_rankless));
    ulna_set_origin(made->body.network, &node->origin);
}

// Gives both bodies the tensors of one of the node's outputs, and returns their layout.
static ulna_onnx_flat add_output(branch *branches, size_t index) {
    const bool is_optional = ulna_onnx_is_optional(branches[0].node.outputs[index]) ||
                             ulna_onnx_is_optional(branches[1].node.outputs[index]);
    ulna_onnx_flat flats[2];
    for (size_t side = 0; side < 2; side++) {
        ulna_onnx_node *inner = &branches[side].node;
        const ulna_tensor *value = inner->outputs[index];
        flats[side] = ulna_onnx_flatten(inner, is_optional ? ulna_onnx_wrap(inner, value) : value);
        for (size_t i = 0; i < flats[side].count; i++) {
            ulna_add_output(inner->network, ULNA_AUTO_ID, NULL, flats[side].tensors[i]);
        }
    }
    if (flats[0].is_sequence != flats[1].is_sequence) {
        REJECT(&branches[0].node, "output %zu is a sequence in only one branch", index);
    }
    flats[0].rank = ulna_onnx_joint_rank(flats[0].rank, flats[1].rank);
    return flats[0];
}

void ulna_onnx_add_fork(ulna_onnx_node *node, const ulna_onnx_fork *fork) {
    ulna_onnx_closure closure = {.positions = {.arena = node->scratch}};
    branch branches[2];
    build_branch(node, fork, true, &closure, &branches[0]);
    build_branch(node, fork, false, &closure, &branches[1]);
    ulna_onnx_catch_up(&branches[0].body);
    ulna_onnx_catch_up(&branches[1].body);
    ulna_onnx_flat *flats = ULNA_ONNX_NEW(node, ulna_onnx_flat, node->output_count);
    size_t count = 0;
    for (size_t i = 0; flats && ulna_graph_ok(node->network) && i < node->output_count; i++) {
        if (ulna_onnx_wants(node, i) && branches[0].node.outputs[i] &&
            branches[1].node.outputs[i]) {
            flats[i] = add_output(branches, i);
            count += flats[i].count;
        }
    }
    const ulna_tensor **results = ULNA_ONNX_NEW(node, const ulna_tensor *, count);
    const ulna_tensor **inputs = ulna_onnx_with_closure(node, &fork->condition, 1, &closure);
    if (!flats || !results || !inputs) {
        return;
    }
    const ulna_if_desc desc = {branches[0].body.network, branches[1].body.network};
    ulna_add_if(node->network, NULL, inputs, 1 + closure.tensors.count, &desc, results, count);
    for (size_t i = 0; i < node->output_count; results += flats[i++].count) {
        node->outputs[i] = flats[i].count ? ulna_onnx_unflatten(node, &flats[i], results) : NULL;
    }
}

// `context` is the two subgraphs, the one for false first.
static void import_branch(ulna_onnx_node *node, bool holds, const void *context) {
    const ulna_proto *graphs = context;
    ulna_onnx_import_subgraph(node->scope, graphs[holds], NULL, 0, node->outputs,
                              node->output_count);
}

static const ulna_tensor *map_if(ulna_onnx_node *node) {
    const ulna_proto graphs[] = {ulna_onnx_graph(node, "else_branch"),
                                 ulna_onnx_graph(node, "then_branch")};
    const ulna_tensor *condition = node->inputs[0];
    if (has_one_value(condition)) {
        ulna_onnx_scope scope = ulna_onnx_inner_scope(node->scope);
        ulna_onnx_node inlined = *node;
        inlined.scope = &scope;
        import_branch(&inlined, ulna_load_real(condition, 0) != 0, graphs);
    } else {
        ulna_onnx_add_fork(node, &(ulna_onnx_fork){condition, import_branch, graphs});
    }
    return node->outputs[0];
}

const ulna_onnx_mapping ulna_onnx_branching[] = {
    {"If", map_if, 1, 1},
    {0},
};
