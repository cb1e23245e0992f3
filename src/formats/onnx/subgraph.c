#include "formats/onnx/subgraph.h"

ulna_onnx_scope ulna_onnx_open_body(ulna_onnx_node *node, ulna_onnx_closure *closure,
                                    bool is_rankless) {
    ulna_onnx_scope body = ulna_onnx_inner_scope(node->scope);
    ulna_network *network =
        ulna_graph_ok(node->network) ? ulna_network_create_body(node->network) : NULL;
    body.network = network ? network : node->network;
    body.closure = closure;
    body.is_rankless = is_rankless || !network;
    ulna_set_origin(body.network, &node->origin);
    return body;
}

bool ulna_onnx_retry_body(ulna_onnx_scope *body, bool *is_rankless) {
    *is_rankless = true;
    return !body->is_rankless && body->network->family->error.status == ULNA_INVALID_MODEL &&
           ulna_onnx_undo(body, NULL);
}

void ulna_onnx_import_subgraph(ulna_onnx_scope *scope, ulna_proto graph,
                               const ulna_tensor *const *arguments, size_t argument_count,
                               const ulna_tensor **results, size_t result_count) {
    if (!ulna_graph_ok(scope->network)) {
        return;
    }
    ulna_onnx_declare(scope, graph);
    size_t count = 0;
    for (ulna_proto rest = graph, value; ulna_proto_next(&rest, GRAPH_INPUTS, &value);) {
        const ulna_bytes name = ulna_proto_child(value, VALUE_NAME).bytes;
        if (count < argument_count) {
            ulna_onnx_bind(scope, name, arguments[count++]);
        } else if (!name.size || !ulna_map_get(&scope->values, name)) {
            count++;
        }
    }
    if (count != argument_count || ulna_proto_count(graph, GRAPH_OUTPUTS) < result_count) {
        ulna_graph_fail(scope->network, ULNA_INVALID_MODEL,
                        "its subgraph must have %zu inputs and %zu outputs", argument_count,
                        result_count);
    }
    ulna_onnx_import_nodes(scope, graph, GRAPH_NODES);
    ulna_proto value;
    for (size_t i = 0; i < result_count && ulna_proto_next(&graph, GRAPH_OUTPUTS, &value); i++) {
        results[i] = ulna_onnx_find_output(scope, value);
    }
}

const ulna_tensor **ulna_onnx_with_closure(ulna_onnx_node *node, const ulna_tensor *const *own,
                                           size_t count, const ulna_onnx_closure *closure) {
    const size_t total = count + closure->tensors.count;
    const ulna_tensor **inputs = ULNA_ONNX_NEW(node, const ulna_tensor *, total);
    for (size_t i = 0; inputs && i < total; i++) {
        inputs[i] = i < count ? own[i] : closure->tensors.items[i - count];
    }
    return ulna_graph_ok(node->network) ? inputs : NULL;
}
