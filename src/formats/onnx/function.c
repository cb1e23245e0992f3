// Functions that a model defines for itself. Each call is expanded in place.
#include "formats/onnx/importer.h"

#include <string.h>

static const char *join(ulna_onnx_importer *importer, const char *first, ulna_proto second) {
    const char *joined =
        ulna_graph_check(importer->root, ulna_arena_format(&importer->scratch, "%s:%s", first,
                                                           ulna_onnx_text(importer, second)));
    return joined ? joined : "";
}

const char *ulna_onnx_qualify(ulna_onnx_importer *importer, ulna_proto domain, ulna_proto name) {
    if (!domain.bytes.size || ulna_proto_equals(domain, "ai.onnx")) {
        return ulna_onnx_text(importer, name);
    }
    return join(importer, ulna_onnx_text(importer, domain), name);
}

static ulna_bytes key_of(ulna_onnx_importer *importer, const char *op, ulna_proto overload) {
    const char *key = join(importer, op, overload);
    return (ulna_bytes){key, strlen(key)};
}

void ulna_onnx_declare_functions(ulna_onnx_importer *importer, ulna_proto model) {
    for (ulna_proto function; ulna_proto_next(&model, MODEL_FUNCTIONS, &function);) {
        const char *op = ulna_onnx_qualify(importer, ulna_proto_child(function, FUNCTION_DOMAIN),
                                           ulna_proto_child(function, FUNCTION_NAME));
        const ulna_bytes key = key_of(importer, op, ulna_proto_child(function, FUNCTION_OVERLOAD));
        ulna_onnx_store(importer, &importer->functions, key, &function, sizeof function);
    }
}

static ulna_map read_arguments(const ulna_onnx_node *node, ulna_proto function) {
    ulna_onnx_importer *importer = node->scope->importer;
    ulna_map arguments = {.arena = &importer->scratch};
    for (ulna_proto each; ulna_proto_next(&function, FUNCTION_DEFAULTS, &each);) {
        const ulna_bytes name = ulna_proto_child(each, ATTRIBUTE_NAME).bytes;
        ulna_onnx_store(importer, &arguments, name, &each, sizeof each);
    }
    for (size_t i = 0; i < node->attribute_count; i++) {
        const ulna_onnx_attribute *given = &node->attributes[i];
        ulna_onnx_store(importer, &arguments, given->name.bytes, &given->message,
                        sizeof given->message);
    }
    return arguments;
}

bool ulna_onnx_call_function(ulna_onnx_node *node) {
    ulna_onnx_importer *importer = node->scope->importer;
    const ulna_proto overload = ulna_proto_child(node->message, NODE_OVERLOAD);
    const ulna_proto *function =
        ulna_map_get(&importer->functions, key_of(importer, node->origin.op, overload));
    if (!function || !ulna_onnx_spend(importer, function->bytes.size)) {
        return false;
    }
    ulna_onnx_scope scope = ulna_onnx_inner_scope(node->scope);
    scope.parent = NULL;
    const ulna_map arguments = read_arguments(node, *function);
    scope.arguments = &arguments;
    if (ulna_proto_count(*function, FUNCTION_OPSETS)) {
        scope.opsets = ulna_onnx_read_opsets(importer, *function, FUNCTION_OPSETS);
    }
    size_t count = 0;
    for (ulna_proto rest = *function, name; ulna_proto_next(&rest, FUNCTION_INPUTS, &name);
         count++) {
        ulna_onnx_bind(&scope, name.bytes, count < node->input_count ? node->inputs[count] : NULL);
    }
    if (node->input_count > count) {
        REJECT(node, "it has %zu inputs, but its function takes %zu", node->input_count, count);
    }
    ulna_onnx_import_nodes(&scope, *function, FUNCTION_NODES);
    ulna_proto rest = *function;
    ulna_proto name;
    for (size_t i = 0; i < node->output_count && ulna_proto_next(&rest, FUNCTION_OUTPUTS, &name);
         i++) {
        node->outputs[i] = ulna_onnx_lookup(&scope, name);
    }
    return true;
}
