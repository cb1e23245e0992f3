// Adding a layer: the one door through which every importer, pass and backend builds.
#include "base/errors.h"
#include "graph/context.h"
#include "graph/fields.h"
#include "graph/infer.h"
#include "graph/origins.h"
#include "graph/values.h"

#include <inttypes.h>
#include <ulna/ops/custom.h>

static uint32_t most_inputs(const ulna_op_def *def) {
    return def->max_inputs ? def->max_inputs : def->min_inputs;
}

static bool check_arity(const ulna_op_def *def, const ulna_layer_spec *spec, ulna_error *error) {
    const bool is_variadic = def->max_inputs == ULNA_MANY;
    const size_t required =
        is_variadic && spec->input_count > def->min_inputs ? spec->input_count : def->min_inputs;
    const size_t min_outputs = def->min_outputs || def->max_outputs ? def->min_outputs : 1;
    const size_t max_outputs = def->max_outputs ? def->max_outputs : min_outputs;
    const bool may_skip = def->flags & ULNA_GIVEN_OUTPUTS;
    for (size_t i = 0; i < required && !may_skip; i++) {
        if ((i >= spec->input_count || !spec->inputs[i]) &&
            !ulna_has_bit(def->optional_inputs, i)) {
            ulna_error_set(error, ULNA_INVALID_MODEL, "input %zu is missing", i);
            return false;
        }
    }
    if (spec->input_count > most_inputs(def)) {
        ulna_error_set(error, ULNA_INVALID_MODEL, "it takes at most %u inputs, not %zu",
                       most_inputs(def), spec->input_count);
    } else if (spec->output_count < min_outputs || spec->output_count > max_outputs) {
        ulna_error_set(error, ULNA_INVALID_MODEL, "it cannot have %zu outputs", spec->output_count);
    } else if ((def->flags & ULNA_GIVEN_OUTPUTS) && spec->output_count && !spec->output_infos) {
        ulna_error_set(error, ULNA_INVALID_ARGUMENT, "its outputs' types and shapes must be given");
    }
    return error->status == ULNA_OK;
}

// Gives `spec` a checked descriptor and a full list of inputs, both in the network's arena.
static bool settle(ulna_network *network, const ulna_op_def *def, ulna_layer_spec *spec) {
    ulna_error *error = &network->family->error;
    if (!check_arity(def, spec, error)) {
        return false;
    }
    const size_t count = def->max_inputs == ULNA_MANY ? spec->input_count : most_inputs(def);
    const ulna_tensor **inputs = ULNA_GRAPH_NEW(network, const ulna_tensor *, count);
    void *desc = ULNA_GRAPH_NEW(network, char, def->desc_size);
    if (!inputs || !desc ||
        ulna_read_struct(desc, def->desc_size, spec->desc, spec->desc_size, error) ||
        ulna_settle_desc(def, desc, ulna_graph_arena(network), error)) {
        return false;
    }
    for (size_t i = 0; i < spec->input_count; i++) {
        inputs[i] = spec->inputs[i] ? ulna_graph_local(network, spec->inputs[i]) : NULL;
    }
    spec->desc = desc;
    spec->desc_size = def->desc_size;
    spec->inputs = inputs;
    spec->input_count = count;
    return ulna_graph_ok(network);
}

ulna_network *ulna_node_body(const ulna_node *node, size_t index) {
    ulna_network **body = ulna_desc_field(node->def, node->layer.desc, ULNA_FIELD_BODY, index);
    return body ? *body : NULL;
}

static bool attach_bodies(ulna_network *network, const ulna_op_def *def, const void *desc) {
    ulna_network **field = NULL;
    for (size_t i = 0; (field = ulna_desc_field(def, desc, ULNA_FIELD_BODY, i)); i++) {
        ulna_network *body = *field;
        if (!body || body->family != network->family || body->depth <= network->depth ||
            body->is_attached) {
            ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                            "each body must come from ulna_network_create_body() on this network, "
                            "and serve one layer");
            return false;
        }
        ulna_network **following = ulna_desc_field(def, desc, ULNA_FIELD_BODY, i + 1);
        body->next = following ? *following : NULL;
        body->is_attached = true;
    }
    return true;
}

static void link_node(ulna_network *network, ulna_node *node) {
    node->network = network;
    node->next = network->cursor;
    node->previous = node->next ? node->next->previous : network->last;
    *(node->previous ? &node->previous->next : &network->first) = node;
    *(node->next ? &node->next->previous : &network->last) = node;
    node->layer.index = network->node_count++;
    network->family->layer_count++;
    const ulna_tensor **inputs = (const ulna_tensor **)node->layer.inputs;
    for (size_t i = 0; i < node->layer.input_count; i++) {
        ulna_use_link(&node->uses[i], node, &inputs[i], inputs[i]);
    }
}

static void name_node(ulna_network *network, ulna_node *node) {
    ulna_layer *layer = &node->layer;
    const char *kind = ulna_graph_ops(network)->layer_kind(layer);
    layer->name = network->next_name;
    if (!layer->name || !*layer->name) {
        const size_t number = network->origins && network->origins->count
                                  ? network->family->serial++
                                  : network->node_count;
        layer->name = ulna_graph_check(
            network, ulna_arena_format(ulna_graph_arena(network), "%s_%zu", kind, number));
    }
    const ulna_origin own = {kind, layer->name, network->node_count};
    ulna_node_set_origins(node, network->origins ? network->origins
                                                 : ulna_origins_create(network, &own, 1));
    node->backend_hint = network->cursor ? network->cursor->backend_hint : NULL;
}

static void add_node(ulna_network *network, const ulna_op_def *def, const ulna_layer_spec *spec,
                     const ulna_tensor **outputs) {
    const uint64_t limit = ulna_runtime_limits(network->family->runtime)->max_layers;
    if (network->family->layer_count >= limit) {
        ulna_graph_fail(network, ULNA_LIMIT_EXCEEDED,
                        "the network is past the limit of %" PRIu64 " layers (max_layers)", limit);
    }
    ulna_node *node = ULNA_GRAPH_NEW(network, ulna_node, 1);
    ulna_use *uses = ULNA_GRAPH_NEW(network, ulna_use, spec->input_count);
    if (!ulna_graph_ok(network) || !attach_bodies(network, def, spec->desc)) {
        return;
    }
    *node = (ulna_node){.layer = {.op = spec->op,
                                  .name = "",
                                  .desc = spec->desc,
                                  .input_count = spec->input_count,
                                  .inputs = spec->inputs,
                                  .output_count = spec->output_count,
                                  .outputs = outputs},
                        .def = def,
                        .uses = uses};
    for (size_t i = 0; i < spec->output_count && ulna_graph_ok(network); i++) {
        const bool is_given = def->flags & ULNA_GIVEN_OUTPUTS;
        ulna_value *value =
            ulna_graph_new_value(network, NULL, is_given ? &spec->output_infos[i] : NULL);
        if (value) {
            outputs[i] = &value->tensor;
            value->tensor.producer = &node->layer;
            value->is_encoded = is_given;
        }
        if (value && is_given) {
            ulna_declare_shape(network, outputs[i], &value->tensor.shape);
        }
    }
    name_node(network, node);
    if (ulna_graph_ok(network)) {
        link_node(network, node);
        ulna_infer_node(node, &network->family->error);
    }
}

// Moves axis 1 to the end, or back.
static const ulna_tensor *move_channels(ulna_network *network, const ulna_tensor *tensor,
                                        int32_t rank, bool to_end) {
    int64_t order[ULNA_MAX_RANK] = {0};
    rank = tensor && tensor->shape.rank >= 0 ? tensor->shape.rank : rank;
    if (rank < 0) {
        ulna_graph_lack_rank(network);
    }
    if (rank < 3) {
        return tensor;
    }
    for (int32_t axis = 1; axis < rank; axis++) {
        order[axis] = to_end ? axis + 1 : axis - 1;
    }
    if (to_end) {
        order[rank - 1] = 1;
    } else {
        order[1] = rank - 1;
    }
    const ulna_tensor *inputs[] = {tensor, ulna_add_integers(network, order, (size_t)rank)};
    return ulna_add_op(network, ULNA_OP_TRANSPOSE, NULL, NULL, 0, inputs, 2);
}

static void add_channels_first(ulna_network *network, const ulna_op_def *def,
                               const ulna_layer_spec *spec, const ulna_tensor **outputs) {
    const ulna_tensor **inputs = (const ulna_tensor **)spec->inputs;
    int32_t rank = ULNA_UNKNOWN;
    for (size_t i = 0; i < spec->input_count && rank < 0; i++) {
        rank = inputs[i] && ulna_has_bit(def->layout_inputs, i) ? inputs[i]->shape.rank : rank;
    }
    for (size_t i = 0; i < spec->input_count; i++) {
        if (inputs[i] && ulna_has_bit(def->layout_inputs, i)) {
            inputs[i] = move_channels(network, inputs[i], rank, true);
        }
    }
    ulna_add_layer(network, spec, outputs);
    for (size_t i = 0; i < spec->output_count && ulna_graph_ok(network); i++) {
        const ulna_tensor *inner = outputs[i];
        outputs[i] = move_channels(network, inner, rank, false);
        if (outputs[i] && outputs[i] != inner) {
            ulna_value_of(outputs[i])->unwrapped = ulna_value_of(inner);
        }
    }
}

static ulna_node *newest(const ulna_network *network) {
    return network->cursor ? network->cursor->previous : network->last;
}

static void mark_implied(const ulna_network *network, const ulna_node *before,
                         const ulna_tensor *const *outputs) {
    for (ulna_node *node = newest(network); node != before; node = node->previous) {
        node->is_implied = true;
    }
    for (; *outputs; outputs++) {
        if ((*outputs)->producer) {
            ulna_node_of((*outputs)->producer)->is_implied = false;
        }
    }
}

static void add_settled(ulna_network *network, const ulna_op_def *def, const ulna_layer_spec *spec,
                        const ulna_tensor **outputs) {
    const ulna_node *before = newest(network);
    ulna_layout *layout = ulna_desc_field(def, spec->desc, ULNA_FIELD_LAYOUT, 0);
    if (layout && *layout == ULNA_CHANNELS_FIRST && def->layout_inputs) {
        *layout = ULNA_CHANNELS_LAST;
        add_channels_first(network, def, spec, outputs);
    } else if (def->expand) {
        def->expand(network, spec, outputs);
    } else {
        add_node(network, def, spec, outputs);
    }
    if (ulna_graph_ok(network)) {
        mark_implied(network, before, outputs);
    }
}

// A PreCompiled layer's blob is ours from the call on, whatever else goes wrong.
static ulna_blob *take_blob(ulna_network *network, const ulna_layer_spec *spec) {
    ulna_precompiled_desc desc;
    if (spec->op != ULNA_OP_PRECOMPILED ||
        ulna_read_struct(&desc, sizeof desc, spec->desc, spec->desc_size, NULL) || !desc.destroy) {
        return NULL;
    }
    if (!network) {
        desc.destroy(desc.user, desc.blob);
        return NULL;
    }
    ulna_family *family = network->family;
    ulna_blob *blob =
        ulna_blob_wrap(family->arena.allocator, desc.blob, desc.size, desc.destroy, desc.user);
    if (!ulna_graph_append(network, &family->blobs, blob)) {
        ulna_blob_release(blob);
        return NULL;
    }
    return blob;
}

// Returns the outputs, with NULL after the last. They are of no use if the network has failed.
static const ulna_tensor **add_named(ulna_network *network, const ulna_op_def *def,
                                     const ulna_layer_spec *spec) {
    const char *outer_name = network->next_name;
    if (spec->name && *spec->name) {
        network->next_name = ulna_graph_name(network, spec->name);
    }
    const ulna_tensor **made = NULL;
    ulna_layer_spec own = *spec;
    own.name = NULL;
    if (ulna_graph_ok(network) && settle(network, def, &own)) {
        made = ULNA_GRAPH_NEW(network, const ulna_tensor *, spec->output_count + 1);
    } else {
        ulna_error_within(&network->family->error, network->family->error.status, "layer '%s' (%s)",
                          network->next_name ? network->next_name : "",
                          ulna_graph_ops(network)->name(spec->op));
    }
    if (made) {
        add_settled(network, def, &own, made);
    }
    if (made && made[0] && network->next_name != outer_name && !*made[0]->name) {
        ulna_value_of(made[0])->tensor.name = network->next_name;
    }
    network->next_name = outer_name;
    return made;
}

const ulna_tensor *ulna_add_layer(ulna_network *network, const ulna_layer_spec *spec,
                                  const ulna_tensor **outputs) {
    ulna_blob *blob = take_blob(network, spec);
    const ulna_op_def *def = network ? ulna_graph_ops(network)->lookup(spec->op) : NULL;
    if (!def) {
        ulna_graph_fail(network, ULNA_UNSUPPORTED, "operator %d is unknown to Ulna %s", spec->op,
                        ulna_version());
    }
    const ulna_tensor **made = def && ulna_graph_ok(network) ? add_named(network, def, spec) : NULL;
    const bool added = made && ulna_graph_ok(network);
    if (added && blob) {
        newest(network)->blob = blob;
    }
    for (size_t i = 0; outputs && i < spec->output_count; i++) {
        outputs[i] = added ? made[i] : NULL;
    }
    return added ? made[0] : NULL;
}

void ulna_hint_backend(ulna_network *network, const ulna_layer *layer, const char *backend) {
    if (!layer || ulna_node_of(layer)->network != network) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT, "a hint needs a layer of this network");
    } else if (ulna_graph_ok(network)) {
        const ulna_value *inner =
            layer->output_count ? ulna_value_of(layer->outputs[0])->unwrapped : NULL;
        ulna_node_of(inner ? inner->tensor.producer : layer)->backend_hint =
            ulna_graph_text(network, backend);
    }
}
