// If.
#include "formats/onnx/importer.h"
#include "formats/onnx/subgraph.h"

static const ulna_tensor *inline_branch(ulna_onnx_node *node, ulna_proto graph) {
    ulna_onnx_scope scope = ulna_onnx_inner_scope(node->scope);
    ulna_onnx_import_subgraph(&scope, graph, NULL, 0, node->outputs, node->output_count);
    return node->outputs[0];
}

// Exporters write branches that suit another rank than the one at hand, and are then never taken.
// Such a branch is read again with no ranks, which leaves its fault to a run that does take it.
static ulna_onnx_scope read_branch(ulna_onnx_node *node, ulna_proto graph,
                                   ulna_onnx_closure *closure) {
    const ulna_tensor **results = ULNA_ONNX_NEW(node, const ulna_tensor *, node->output_count);
    ulna_onnx_scope body;
    bool is_rankless = false;
    do {
        body = ulna_onnx_open_body(node, closure, is_rankless);
        ulna_onnx_import_subgraph(&body, graph, NULL, 0, results, node->output_count);
    } while (ulna_onnx_retry_body(&body, &is_rankless));
    for (size_t i = 0; results && i < node->output_count; i++) {
        ulna_add_output(body.network, ULNA_AUTO_ID, NULL, results[i]);
    }
    return body;
}

static const ulna_tensor *map_if(ulna_onnx_node *node) {
    const ulna_proto then_graph = ulna_onnx_graph(node, "then_branch");
    const ulna_proto else_graph = ulna_onnx_graph(node, "else_branch");
    const ulna_tensor *condition = node->inputs[0];
    if (has_one_value(condition)) {
        return inline_branch(node, ulna_load_real(condition, 0) != 0 ? then_graph : else_graph);
    }
    ulna_onnx_closure closure = {.positions = {.arena = node->scratch}};
    ulna_onnx_scope then_body = read_branch(node, then_graph, &closure);
    ulna_onnx_scope else_body = read_branch(node, else_graph, &closure);
    ulna_onnx_catch_up(&then_body);
    ulna_onnx_catch_up(&else_body);
    const ulna_if_desc desc = {then_body.network, else_body.network};
    const ulna_tensor **inputs = ulna_onnx_with_closure(node, &condition, 1, &closure);
    if (inputs) {
        ulna_add_if(node->network, NULL, inputs, 1 + closure.tensors.count, &desc, node->outputs,
                    node->output_count);
    }
    return node->outputs[0];
}

const ulna_onnx_mapping ulna_onnx_branching[] = {
    {"If", map_if, 1, 1},
    {0},
};
