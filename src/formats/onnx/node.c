// One node at a time: finds its inputs and its mapping, and binds its outputs. A node that Ulna
// cannot run becomes a StandIn, so that a model's gaps are all reported together.
#include "base/errors.h"
#include "base/sizes.h"
#include "formats/onnx/container.h"
#include "formats/onnx/importer.h"
#include "graph/context.h"
#include "graph/shapes.h"

#include <string.h>

#define NODE_COST 1024 // the least that reading a node takes from the budget

static ulna_bytes bytes_of(const char *text) {
    return (ulna_bytes){text, strlen(text)};
}

static ulna_bytes domain_key(ulna_proto domain) {
    return domain.bytes.size ? domain.bytes : bytes_of("ai.onnx");
}

const ulna_map *ulna_onnx_read_opsets(ulna_onnx_importer *importer, ulna_proto owner,
                                      uint32_t field) {
    ulna_map *opsets = ulna_graph_check(importer->root, ULNA_NEW(&importer->scratch, ulna_map, 1));
    if (!opsets) {
        return NULL;
    }
    opsets->arena = &importer->scratch;
    for (ulna_proto opset; ulna_proto_next(&owner, field, &opset);) {
        const int64_t version = ulna_proto_integer(opset, OPSET_VERSION, 0);
        const ulna_bytes domain = domain_key(ulna_proto_child(opset, OPSET_DOMAIN));
        ulna_onnx_store(importer, opsets, domain, &version, sizeof version);
    }
    return opsets;
}

bool ulna_onnx_undo(ulna_onnx_scope *scope, ulna_node *last) {
    const bool undone = !scope->importer->damaged && ulna_graph_roll_back(scope->network, last);
    scope->importer->is_located &= !undone;
    return undone;
}

static bool read_node(ulna_onnx_node *node) {
    ulna_onnx_importer *importer = node->scope->importer;
    const ulna_proto message = node->message;
    node->input_count = ulna_proto_count(message, NODE_INPUTS);
    node->output_count = ulna_proto_count(message, NODE_OUTPUTS);
    node->inputs = ULNA_ONNX_NEW(node, const ulna_tensor *, node->input_count + ULNA_ONNX_SLOTS);
    node->outputs = ULNA_ONNX_NEW(node, const ulna_tensor *, node->output_count + ULNA_ONNX_SLOTS);
    node->output_names = ULNA_ONNX_NEW(node, const char *, node->output_count);
    ulna_onnx_read_attributes(node);
    if (!node->inputs || !node->outputs || !node->output_names) {
        return false;
    }
    size_t index = 0;
    for (ulna_proto rest = message, name; ulna_proto_next(&rest, NODE_OUTPUTS, &name);) {
        node->output_names[index++] = ulna_onnx_text(importer, name);
    }
    if (!node->output_count) {
        REJECT(node, "it has no outputs");
    } else if (!node->origin.name[0]) {
        node->origin.name = node->output_names[0];
    }
    return ulna_graph_ok(node->network);
}

static void find_inputs(ulna_onnx_node *node) {
    size_t index = 0;
    for (ulna_proto rest = node->message, name; ulna_proto_next(&rest, NODE_INPUTS, &name);) {
        node->inputs[index++] = ulna_onnx_lookup(node->scope, name);
    }
    while (node->input_count && !node->inputs[node->input_count - 1]) {
        node->input_count--;
    }
}

static bool check_inputs(ulna_onnx_node *node, const ulna_onnx_mapping *mapping) {
    for (int i = 0; i < mapping->min_inputs; i++) {
        if (!node->inputs[i]) {
            REJECT(node, "input %d is missing", i);
        }
    }
    if (mapping->max_inputs != ULNA_ONNX_MANY && node->input_count > (size_t)mapping->max_inputs) {
        REFUSE(node, "it has %zu inputs, and Ulna knows of %d", node->input_count,
               mapping->max_inputs);
    }
    return ulna_graph_ok(node->network);
}

static bool check_containers(ulna_onnx_node *node, const ulna_onnx_mapping *mapping) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (ulna_onnx_container_of(node->inputs[i]) &&
            !ulna_has_bit(mapping->container_inputs, ulna_min_size(i, 31))) {
            REJECT(node, "input %zu is not a tensor", i);
        }
    }
    return ulna_graph_ok(node->network);
}

static void map_node(ulna_onnx_node *node) {
    const ulna_onnx_scope *scope = node->scope;
    const ulna_onnx_mapping *mapping =
        ulna_map_get(&scope->importer->mappings, bytes_of(node->origin.op));
    const int64_t *opset =
        ulna_map_get(scope->opsets, domain_key(ulna_proto_child(node->message, NODE_DOMAIN)));
    if (!mapping) {
        if (!ulna_onnx_call_function(node)) {
            node->is_unheard_of = true;
            REFUSE(node, "Ulna has no such operator");
        }
    } else if (check_containers(node, mapping)) {
        node->opset = opset ? *opset : ULNA_ONNX_NEWEST_OPSET; // as in ONNX Runtime
        node->variant = mapping->variant;
        if (!strchr(node->origin.op, ':')) {
            ulna_onnx_restate_legacy(node);
        }
        if (check_inputs(node, mapping)) {
            ulna_onnx_apply_mapping(node, mapping);
        }
        ulna_onnx_refuse_unused(node);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (ulna_onnx_wants(node, i) && !node->outputs[i]) {
            REFUSE(node, "output %zu is not supported", i);
        }
    }
}

// What the file says of an output; its shape is unknown if that is nothing, or nonsense.
static ulna_tensor_info declared_output(const ulna_onnx_node *node, size_t index) {
    const ulna_tensor_info *declared =
        ulna_map_get(&node->scope->declared, bytes_of(node->output_names[index]));
    ulna_tensor_info info = declared ? *declared : (ulna_tensor_info){0};
    if (!declared || ulna_check_shape(&info.shape, NULL) != ULNA_OK) {
        info.shape = ulna_unknown_shape(ULNA_UNKNOWN);
    }
    return info;
}

static bool reads_unranked(const ulna_onnx_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && node->inputs[i]->shape.rank < 0) {
            return true;
        }
    }
    return false;
}

// A layer can take no container, so those inputs are left out.
static void stand_in(ulna_onnx_node *node, const char *reason, bool is_consequence) {
    for (size_t i = 0; i < node->input_count; i++) {
        node->inputs[i] = ulna_onnx_container_of(node->inputs[i]) ? NULL : node->inputs[i];
    }
    ulna_tensor_info *infos = ULNA_ONNX_NEW(node, ulna_tensor_info, node->output_count);
    for (size_t i = 0; infos && i < node->output_count; i++) {
        infos[i] = declared_output(node, i);
        if (!infos[i].type) {
            infos[i].type = node->inputs[0] ? node->inputs[0]->type : ULNA_FLOAT32;
            node->scope->importer->is_guessing = true;
        }
    }
    const ulna_stand_in_desc desc = {node->origin.op, reason, node->message.bytes};
    ulna_set_origin(node->network, &node->origin);
    ulna_add_stand_in(node->network, NULL, node->inputs, node->input_count, &desc, infos,
                      node->outputs, node->output_count);
    if (ulna_graph_ok(node->network)) {
        node->network->last->is_consequence = is_consequence;
    }
    node->scope->importer->has_stand_in = true;
}

// A mapping may change the list of inputs, which a StandIn would need as the file has it.
static void map_keeping_inputs(ulna_onnx_node *node) {
    const ulna_tensor **inputs = node->inputs;
    const size_t count = node->input_count;
    node->inputs = ULNA_ONNX_NEW(node, const ulna_tensor *, count + ULNA_ONNX_SLOTS);
    if (node->inputs) {
        memcpy(node->inputs, inputs, count * sizeof *inputs);
        map_node(node);
    }
    node->inputs = inputs;
    node->input_count = count;
}

// Once a type has been guessed, the fault in a node that seems invalid may lie with the guess.
static void map_or_stand_in(ulna_onnx_node *node) {
    ulna_node *last = node->network->last;
    const ulna_error *error = &node->network->family->error;
    find_inputs(node);
    const bool has_inputs = error->status == ULNA_OK;
    if (has_inputs) {
        ulna_set_origin(node->network, &node->origin);
        map_keeping_inputs(node);
    }
    const bool is_doubtful =
        error->status == ULNA_INVALID_MODEL && has_inputs && node->scope->importer->is_guessing;
    if (error->status == ULNA_UNSUPPORTED || is_doubtful) {
        const char *reason = ulna_arena_format(
            node->scratch, "%s%s", error->message,
            is_doubtful ? " (the output type of an earlier unsupported operator is unknown)" : "");
        if (ulna_onnx_undo(node->scope, last) && ulna_graph_check(node->network, (void *)reason)) {
            const bool is_blind =
                has_inputs && node->scope->importer->has_stand_in && reads_unranked(node);
            stand_in(node, reason, is_doubtful || (is_blind && !node->is_unheard_of));
        }
    }
}

// A mapping may hand on a tensor that is older than its node, and that keeps its name.
static void bind_outputs(ulna_onnx_node *node, size_t first_new) {
    size_t i = 0;
    for (ulna_proto rest = node->message, name; ulna_proto_next(&rest, NODE_OUTPUTS, &name); i++) {
        const ulna_tensor *output = node->outputs[i];
        ulna_onnx_bind(node->scope, name.bytes, output);
        if (output && name.bytes.size && !ulna_onnx_container_of(output) &&
            ulna_value_of(output)->network == node->network && output->index >= first_new) {
            const ulna_shape hint = declared_output(node, i).shape;
            ulna_name_tensor(node->network, output, node->output_names[i]);
            if (hint.rank >= 0 && output->producer && ulna_shapes_agree(&hint, &output->shape)) {
                ulna_hint_shape(node->network, output, &hint);
            }
        }
    }
}

static void import_node(ulna_onnx_scope *scope, ulna_proto message, size_t index) {
    ulna_onnx_importer *importer = scope->importer;
    ulna_onnx_node node = {.network = scope->network,
                           .scratch = &importer->scratch,
                           .scope = scope,
                           .message = message};
    node.origin =
        (ulna_origin){ulna_onnx_qualify(importer, ulna_proto_child(message, NODE_DOMAIN),
                                        ulna_proto_child(message, NODE_OP_TYPE)),
                      ulna_onnx_text(importer, ulna_proto_child(message, NODE_NAME)), index};
    if (read_node(&node)) {
        const size_t first_new = scope->network->values.count;
        map_or_stand_in(&node);
        if (ulna_graph_ok(scope->network)) {
            bind_outputs(&node, first_new);
        }
    }
    if (!ulna_graph_ok(scope->network) && !importer->is_located) {
        ulna_error *error = &scope->network->family->error;
        ulna_error_within(error, error->status, "%s node '%s'", node.origin.op, node.origin.name);
        importer->is_located = true;
    }
}

void ulna_onnx_import_nodes(ulna_onnx_scope *scope, ulna_proto owner, uint32_t field) {
    ulna_onnx_importer *importer = scope->importer;
    const uint64_t limit = ulna_runtime_limits(scope->network->family->runtime)->max_nesting;
    if (importer->depth++ > limit) {
        ulna_graph_fail(scope->network, ULNA_LIMIT_EXCEEDED,
                        "functions and subgraphs are nested more than %llu deep (max_nesting)",
                        (unsigned long long)limit);
    }
    size_t count = 0;
    const ulna_onnx_listed_node *nodes = ulna_onnx_sort_nodes(scope, owner, field, &count);
    for (size_t i = 0; i < count && ulna_graph_ok(scope->network) && !importer->damaged; i++) {
        const ulna_proto message = nodes[i].message;
        if (importer->depth == 1 ||
            ulna_onnx_spend(importer, ulna_max_size(message.bytes.size, NODE_COST))) {
            import_node(scope, message, nodes[i].index);
        }
    }
    importer->depth--;
}

bool ulna_onnx_spend(ulna_onnx_importer *importer, size_t bytes) {
    if (bytes > importer->budget) {
        ulna_graph_fail(
            importer->root, ULNA_LIMIT_EXCEEDED,
            "the model's functions and subgraphs expand to too many nodes (max_layers)");
        return false;
    }
    importer->budget -= bytes;
    return true;
}
