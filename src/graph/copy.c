// Copying layers by building them again, so that a copy is verified like any other layer.
#include "graph/fields.h"
#include "graph/infer.h"
#include "graph/origins.h"
#include "graph/signatures.h"
#include "graph/subgraph.h"
#include "graph/values.h"

#include <ulna/ops/custom.h>

typedef struct copier {
    ulna_network *to;
    ulna_arena arena;
    ulna_map copies; // from a tensor's index to what stands for it
} copier;

static void begin(copier *copy, ulna_network *to) {
    *copy = (copier){
        .to = to, .arena.allocator = ulna_graph_arena(to)->allocator, .copies.arena = &copy->arena};
}

static ulna_bytes key_of(const ulna_tensor *tensor) {
    return (ulna_bytes){&tensor->index, sizeof tensor->index};
}

static void remember(copier *copy, const ulna_tensor *tensor, const ulna_tensor *stand_in) {
    if (stand_in) {
        ulna_graph_remember(copy->to, &copy->copies, key_of(tensor), stand_in);
    }
}

static const ulna_tensor *look_up(copier *copy, const ulna_tensor *tensor) {
    const ulna_tensor *found = tensor ? ulna_map_get(&copy->copies, key_of(tensor)) : NULL;
    if (tensor && !found && tensor->is_constant) {
        found = ulna_graph_adopt_constant(copy->to, tensor);
        remember(copy, tensor, found);
    } else if (tensor && !found) {
        ulna_graph_fail(copy->to, ULNA_INVALID_MODEL, "nothing makes tensor '%s'", tensor->name);
    }
    return found;
}

static void copy_network(ulna_network *to, const ulna_network *from);

// The descriptor with bodies of its own.
static const void *copy_bodies(ulna_network *network, ulna_arena *arena, const ulna_node *node,
                               const void *desc) {
    void *own = ulna_graph_check(network, ulna_arena_copy(arena, desc, node->def->desc_size));
    ulna_network **body = NULL;
    for (size_t i = 0; own && (body = ulna_desc_field(node->def, own, ULNA_FIELD_BODY, i)); i++) {
        const ulna_network *original = *body;
        *body = ulna_network_create_body(network);
        if (*body) {
            copy_network(*body, original);
        }
    }
    if (own && node->layer.op == ULNA_OP_PRECOMPILED) {
        ((ulna_precompiled_desc *)own)->destroy = NULL; // the blob is shared instead
    }
    return own;
}

// Gives the outputs of `copy` any encodings that were chosen for those of `layer`.
static void copy_encodings(const ulna_layer *layer, ulna_node *copy) {
    bool is_relabelled = false;
    for (size_t i = 0; i < layer->output_count; i++) {
        const ulna_tensor *old = layer->outputs[i];
        ulna_value *value = ulna_value_of(copy->layer.outputs[i]);
        value->is_encoded = ulna_value_of(old)->is_encoded;
        if (value->is_encoded && !ulna_same_encoding(old, &value->tensor)) {
            is_relabelled = ulna_graph_set_encoding(value, old->type, &old->quantization);
        }
    }
    if (is_relabelled && ulna_graph_ok(copy->network)) {
        ulna_infer_node(copy, &copy->network->family->error);
    }
}

static ulna_node *add_like(ulna_network *network, ulna_arena *arena, const ulna_node *node,
                           const void *desc, const ulna_tensor *const *inputs) {
    const ulna_layer *layer = &node->layer;
    ulna_tensor_info *infos = NULL;
    if (node->def->flags & ULNA_GIVEN_OUTPUTS) {
        infos = ulna_graph_check(network, ULNA_NEW(arena, ulna_tensor_info, layer->output_count));
        for (size_t i = 0; infos && i < layer->output_count; i++) {
            infos[i] = ulna_info_of(layer->outputs[i]);
        }
    }
    const ulna_layer_spec spec = {.op = layer->op,
                                  .desc =
                                      copy_bodies(network, arena, node, desc ? desc : layer->desc),
                                  .desc_size = node->def->desc_size,
                                  .inputs = inputs,
                                  .input_count = layer->input_count,
                                  .output_count = layer->output_count,
                                  .output_infos = infos};
    ulna_add_layer(network, &spec, NULL);
    if (!ulna_graph_ok(network)) {
        return NULL;
    }
    ulna_node *added = network->cursor ? network->cursor->previous : network->last;
    added->layer.keeps_denormals = layer->keeps_denormals;
    if (!infos) {
        copy_encodings(layer, added);
    }
    if (node->blob && ulna_graph_append(network, &network->family->blobs, node->blob)) {
        added->blob = ulna_blob_retain(node->blob);
    }
    if (node->backend_hint) {
        ulna_hint_backend(network, &added->layer, node->backend_hint);
    }
    return ulna_graph_ok(network) ? added : NULL;
}

const ulna_tensor *ulna_graph_add_like(ulna_network *network, const ulna_node *node,
                                       const void *desc, const ulna_tensor *const *inputs,
                                       const ulna_tensor **outputs) {
    const char *outer_name = network->next_name;
    network->next_name = node->layer.name;
    ulna_node *added = add_like(network, ulna_graph_arena(network), node, desc, inputs);
    network->next_name = outer_name;
    for (size_t i = 0; outputs && i < node->layer.output_count; i++) {
        outputs[i] = added ? added->layer.outputs[i] : NULL;
    }
    return added && added->layer.output_count ? added->layer.outputs[0] : NULL;
}

static void copy_declarations(ulna_network *network, const ulna_tensor *from,
                              const ulna_tensor *to) {
    const ulna_value *value = ulna_value_of(from);
    if (!to) {
        return;
    }
    if (*from->name) {
        ulna_name_tensor(network, to, from->name);
    }
    if (value->declared && to->producer) {
        ulna_declare_shape(network, to, value->declared);
    }
    if (value->hinted) {
        ulna_hint_shape(network, to, value->hinted);
    }
    ulna_name_dims(network, to, from->dim_names);
}

static void copy_layer(copier *copy, const ulna_node *node) {
    ulna_network *to = copy->to;
    const ulna_layer *layer = &node->layer;
    const ulna_tensor **inputs =
        ulna_graph_check(to, ULNA_NEW(&copy->arena, const ulna_tensor *, layer->input_count));
    for (size_t i = 0; inputs && i < layer->input_count; i++) {
        inputs[i] = look_up(copy, layer->inputs[i]);
    }
    if (!ulna_graph_ok(to)) {
        return;
    }
    const bool is_related = node->network->family == to->family;
    struct ulna_origins *outer_origins = to->origins;
    const char *outer_name = to->next_name;
    to->origins =
        is_related ? node->origins : ulna_origins_create(to, layer->origins, layer->origin_count);
    to->next_name = is_related ? layer->name : ulna_graph_name(to, layer->name);
    ulna_node *added = add_like(to, &copy->arena, node, NULL, inputs);
    to->origins = outer_origins;
    to->next_name = outer_name;
    for (size_t i = 0; added && i < layer->output_count; i++) {
        copy_declarations(to, layer->outputs[i], added->layer.outputs[i]);
        remember(copy, layer->outputs[i], added->layer.outputs[i]);
    }
    if (added) {
        added->is_implied = node->is_implied;
        added->is_incidental = node->is_incidental;
        added->is_consequence = node->is_consequence;
    }
    if (added && is_related) {
        added->annotation = node->annotation;
    }
}

static ulna_tensor_info declared_info(const ulna_tensor *tensor) {
    return (ulna_tensor_info){tensor->type, *ulna_value_of(tensor)->declared, tensor->quantization};
}

// A state's initial value is made by layers that come after the state itself.
static void link_states(copier *copy, const ulna_network *from) {
    for (size_t i = 0; i < from->states.count && ulna_graph_ok(copy->to); i++) {
        const ulna_boundary *old = from->states.items[i];
        ulna_boundary *state = copy->to->states.items[i];
        ulna_use_link(&state->initial_use, NULL, &state->initial, look_up(copy, old->initial));
        ulna_use_link(&state->use, NULL, &state->next, look_up(copy, old->next));
    }
}

static void copy_network(ulna_network *to, const ulna_network *from) {
    copier copy;
    begin(&copy, to);
    for (size_t i = 0; i < from->inputs.count + from->states.count; i++) {
        const bool is_input = i < from->inputs.count;
        const ulna_port *port =
            is_input ? from->inputs.items[i] : from->states.items[i - from->inputs.count];
        const ulna_tensor_info info = declared_info(port->tensor);
        const ulna_tensor *source = is_input ? ulna_add_input(to, port->id, port->name, &info)
                                             : ulna_add_state(to, port->name, &info, NULL);
        copy_declarations(to, port->tensor, source);
        remember(&copy, port->tensor, source);
    }
    for (const ulna_node *node = from->first; node && ulna_graph_ok(to); node = node->next) {
        copy_layer(&copy, node);
    }
    for (size_t i = 0; i < from->outputs.count; i++) {
        const ulna_port *port = from->outputs.items[i];
        ulna_add_output(to, port->id, port->name, look_up(&copy, port->tensor));
    }
    link_states(&copy, from);
    ulna_arena_free(&copy.arena);
}

// Adds a copy of each layer at the cursor of `to`, reading `inputs` in place of the subgraph's,
// and writes the tensors that stand for its outputs. Copies keep their names, origins and
// annotations.
static void copy_subgraph(ulna_network *to, const ulna_subgraph *from,
                          const ulna_tensor *const *inputs, const ulna_tensor **outputs) {
    copier copy;
    begin(&copy, to);
    for (size_t i = 0; i < from->input_count; i++) {
        remember(&copy, from->inputs[i], inputs[i]);
    }
    for (size_t i = 0; i < from->layer_count && ulna_graph_ok(to); i++) {
        copy_layer(&copy, ulna_node_of(from->layers[i]));
    }
    for (size_t i = 0; i < from->output_count; i++) {
        outputs[i] = ulna_graph_ok(to) ? look_up(&copy, from->outputs[i]) : NULL;
    }
    ulna_arena_free(&copy.arena);
}

ulna_network *ulna_outline(ulna_network *parent, const ulna_subgraph *subgraph) {
    ulna_network *body = ulna_network_create_body(parent);
    const ulna_tensor **ends =
        ULNA_GRAPH_NEW(parent, const ulna_tensor *, subgraph->input_count + subgraph->output_count);
    if (!body || !ends) {
        return NULL;
    }
    for (size_t i = 0; i < subgraph->input_count; i++) {
        const ulna_tensor *outer = subgraph->inputs[i];
        const ulna_tensor_info info = ulna_info_of(outer);
        ends[i] = ulna_add_input(body, ULNA_AUTO_ID, outer->name, &info);
    }
    const ulna_tensor **outputs = ends + subgraph->input_count;
    copy_subgraph(body, subgraph, ends, outputs);
    for (size_t i = 0; i < subgraph->output_count; i++) {
        ulna_add_output(body, ULNA_AUTO_ID, NULL, outputs[i]);
    }
    return ulna_graph_ok(parent) ? body : NULL;
}

void ulna_inline(ulna_node *node, ulna_network *body, size_t first_input) {
    ulna_network *network = node->network;
    const ulna_layer *layer = &node->layer;
    const ulna_subgraph *whole = ulna_whole_subgraph(body);
    const ulna_tensor **outputs = ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->output_count);
    if (!whole || !outputs) {
        return;
    }
    ulna_node *outer_cursor = network->cursor;
    network->cursor = node;
    copy_subgraph(network, whole, layer->inputs + first_input, outputs);
    network->cursor = outer_cursor;
    for (size_t i = 0; i < layer->output_count && outputs[i]; i++) {
        if (outputs[i]->producer && *layer->outputs[i]->name) {
            ulna_value_of(outputs[i])->tensor.name = layer->outputs[i]->name;
        }
        ulna_graph_move_readers(layer->outputs[i], outputs[i]);
    }
    ulna_graph_erase_unread(node);
}

static void copy_signatures(ulna_network *clone, const ulna_network *from) {
    for (size_t i = 0; i < ulna_signature_count(from) && ulna_graph_ok(clone); i++) {
        const ulna_signature *original = ulna_signature_at(from, i);
        if (!original->network) {
            ulna_add_failed_signature(clone, original->name, original->status, original->reason);
            continue;
        }
        ulna_signature *copy = ulna_add_signature(clone, original->name);
        if (copy && i > 0) {
            copy_network(copy->network, original->network);
            ulna_settle_signature(clone, copy);
        }
    }
}

ulna_status ulna_clone(const ulna_network *from, ulna_network **clone, ulna_error *error) {
    const ulna_family *family = from->family;
    ULNA_TRY(ulna_network_create_like(family, NULL, clone, error));
    for (size_t i = 0; i < family->metadata.count; i++) {
        const ulna_metadata *entry = family->metadata.items[i];
        ulna_add_metadata(*clone, entry->key, entry->value.data, entry->value.size);
    }
    copy_network(*clone, from);
    copy_signatures(*clone, from);
    const ulna_status status = ulna_network_status(*clone, error);
    if (status != ULNA_OK) {
        ulna_network_free(*clone);
        *clone = NULL;
    }
    return status;
}
