// Giving each layer to the first backend that takes it, and keeping the others' reasons.
#include "base/errors.h"
#include "graph/infer.h"
#include "graph/subgraph.h"
#include "ops/attention/heads.h"
#include "optimize/placement/placement.h"
#include "semantics/dynamic.h"

#include <string.h>
#include <strings.h>
#include <ulna/ops/attention.h>
#include <ulna/ops/custom.h>
#include <ulna/ops/recurrent.h>

ulna_assignment *ulna_need_assignment(ulna_optimizer *optimizer, ulna_node *node) {
    if (!ulna_assignment_of(node)) {
        ulna_assignment *assignment = ULNA_GRAPH_NEW(optimizer->network, ulna_assignment, 1);
        if (ulna_graph_append(optimizer->network, &optimizer->model->assignments, assignment)) {
            node->annotation = assignment;
        }
    }
    return ulna_assignment_of(node);
}

bool ulna_is_hinted(const ulna_node *node, const ulna_provider *provider) {
    return node->backend_hint && strcmp(node->backend_hint, provider->table->name) == 0;
}

static bool is_named(const ulna_layer *layer, const char *what) {
    bool named = strcmp(layer->name, what) == 0 || strcasecmp(ulna_op_name(layer->op), what) == 0 ||
                 strcasecmp(ulna_layer_kind(layer), what) == 0;
    for (size_t i = 0; !named && i < layer->origin_count; i++) {
        named = strcmp(layer->origins[i].name, what) == 0 ||
                strcasecmp(layer->origins[i].op, what) == 0;
    }
    return named;
}

static bool is_excluded(ulna_optimizer *optimizer, const ulna_provider *provider,
                        const ulna_layer *layer) {
    bool excluded = false;
    for (size_t i = 0; i < optimizer->options.exclusion_count; i++) {
        ulna_exclusion *exclusion = &optimizer->exclusions[i];
        if (exclusion->backend == provider->registered && is_named(layer, exclusion->what)) {
            exclusion->has_matched = excluded = true;
        }
    }
    return excluded;
}

static bool is_static(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    bool known = true;
    for (size_t i = 0; known && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        known = !input ||
                (ulna_has_bit(node->def->parameter_inputs, i) ? input->is_constant
                                                              : ulna_shape_is_known(&input->shape));
    }
    for (size_t i = 0; known && i < layer->output_count; i++) {
        known = ulna_shape_is_known(&layer->outputs[i]->shape);
    }
    return known;
}

// The layer's `quantize_rows`, if that is in effect; else NULL. Each layer has its own descriptor.
static bool *optional_rounding(const ulna_layer *layer) {
    void *desc = (void *)layer->desc;
    bool *flag = NULL;
    const ulna_dynamic_scope scope = ulna_dynamic_scope_of(layer);
    if (scope != ULNA_NOT_DYNAMIC && scope != ULNA_WHOLE_INPUT) {
        flag = layer->op == ULNA_OP_CONV ? &((ulna_conv_desc *)desc)->quantize_rows
                                         : &((ulna_matmul_desc *)desc)->quantize_rows;
    } else if (layer->op == ULNA_OP_RNN) {
        flag = &((ulna_rnn_desc *)desc)->quantize_rows;
    } else if (layer->op == ULNA_OP_GRU) {
        flag = &((ulna_gru_desc *)desc)->quantize_rows;
    } else if (layer->op == ULNA_OP_LSTM) {
        flag = &((ulna_lstm_desc *)desc)->quantize_rows;
    } else if (layer->op == ULNA_OP_SVDF) {
        flag = &((ulna_svdf_desc *)desc)->quantize_rows;
    }
    return flag && *flag ? flag : NULL;
}

// The minor version of the backend interface that has all that the layer uses.
static uint32_t minor_version_of(const ulna_layer *layer) {
    uint32_t minor = ulna_op_lookup(layer->op)->since_minor;
    if (layer->op == ULNA_OP_ATTENTION) {
        minor = ulna_attention_minor(layer->desc);
    }
    if (optional_rounding(layer) || (layer->op == ULNA_OP_CONV && ulna_dynamic_scope_of(layer))) {
        minor = 1;
    }
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        const uint32_t inner = minor_version_of(layer->body->layers[i]);
        minor = inner > minor ? inner : minor;
    }
    return minor;
}

static const char *host_objection(ulna_optimizer *optimizer, const ulna_provider *provider,
                                  const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (is_excluded(optimizer, provider, layer)) {
        return "it was excluded";
    }
    if (provider->table->minor < minor_version_of(layer)) {
        return "the layer uses an operator or attribute that is newer than this backend";
    }
    if (provider->device.static_shapes && !is_static(node)) {
        return "it needs static shapes; fix the inputs' shapes when optimising";
    }
    if (layer->op == ULNA_OP_PRECOMPILED &&
        strcmp(((const ulna_precompiled_desc *)layer->desc)->backend, provider->table->name) != 0) {
        return "it was compiled for another backend";
    }
    return NULL;
}

bool ulna_is_supported(ulna_optimizer *optimizer, const ulna_provider *provider,
                       const ulna_node *node, ulna_error *reason) {
    const char *objection = host_objection(optimizer, provider, node);
    if (objection) {
        ulna_error_set(reason, ULNA_UNSUPPORTED, "%s", objection);
        return false;
    }
    const ulna_status status =
        provider->table->supports(provider->context, &node->layer, ulna_blank_error(reason));
    if (status == ULNA_OUT_OF_MEMORY) {
        ulna_graph_check(optimizer->network, NULL);
    }
    return status == ULNA_OK;
}

bool ulna_is_supported_elsewhere(ulna_optimizer *optimizer, const ulna_node *node,
                                 uint32_t without) {
    const ulna_model *model = optimizer->model;
    ulna_error reason;
    for (size_t i = 0; i < model->provider_count; i++) {
        if (!ulna_has_bit(without, i) &&
            ulna_is_supported(optimizer, model->providers[i], node, &reason)) {
            return true;
        }
    }
    return false;
}

static void note_refusal(ulna_optimizer *optimizer, ulna_assignment *assignment,
                         const ulna_provider *provider, const char *reason) {
    const ulna_refusal refusal = {provider->table->name,
                                  ulna_graph_text(optimizer->network, reason)};
    assignment->banned |= (uint32_t)ULNA_BIT(provider->index);
    ulna_graph_append(optimizer->network, &assignment->refusals,
                      ulna_graph_copy(optimizer->network, &refusal, sizeof refusal));
}

void ulna_ban(ulna_optimizer *optimizer, ulna_node *node, const ulna_provider *provider,
              const char *reason) {
    ulna_assignment *assignment = ulna_need_assignment(optimizer, node);
    if (assignment) {
        ulna_unprepare(assignment);
        note_refusal(optimizer, assignment, provider, reason);
        assignment->provider = NULL;
        assignment->is_placed = assignment->is_rewritten = false;
    }
}

// Arithmetic on shapes: what planning can always work out.
static bool is_early(const ulna_node *node) {
    if (node->def->flags & ULNA_READS_SHAPES) {
        return true;
    }
    bool early = node->def->flags & ULNA_PURE;
    bool reads_early = false;
    for (size_t i = 0; early && i < node->layer.input_count; i++) {
        const ulna_tensor *input = node->layer.inputs[i];
        if (input && !input->is_constant) {
            const ulna_assignment *source =
                input->producer ? ulna_assignment_of(ulna_node_of(input->producer)) : NULL;
            early = reads_early = source && source->is_early;
        }
    }
    for (size_t i = 0; early && i < node->layer.output_count; i++) {
        const int64_t count = ulna_shape_count(&node->layer.outputs[i]->shape);
        early = count >= 0 && count <= ULNA_SMALL_TENSOR;
    }
    return early && reads_early;
}

// If the backend takes the layer so, it stays without its `quantize_rows`.
static bool is_supported_in_floats(ulna_optimizer *optimizer, const ulna_provider *provider,
                                   ulna_node *node, ulna_error *reason) {
    bool *rounds = optional_rounding(&node->layer);
    if (!rounds) {
        return false;
    }
    *rounds = false;
    const bool is_supported = ulna_is_supported(optimizer, provider, node, reason);
    *rounds = !is_supported;
    return is_supported;
}

static void offer(ulna_optimizer *optimizer, ulna_node *node, const ulna_provider *provider) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    ulna_error reason;
    if (assignment->is_placed || ulna_has_bit(assignment->banned, provider->index)) {
        return;
    }
    if (ulna_is_supported(optimizer, provider, node, &reason) ||
        is_supported_in_floats(optimizer, provider, node, &reason)) {
        assignment->provider = provider;
        assignment->is_placed = true;
    } else {
        note_refusal(optimizer, assignment, provider, reason.message);
    }
}

// A recurrent layer's `quantize_rows` is for 8-bit weights. With others, no backend is to round.
static void drop_idle_rounding(const ulna_layer *layer) {
    bool *rounds = ulna_dynamic_scope_of(layer) ? NULL : optional_rounding(layer);
    bool has_bytes = false;
    bool has_nibbles = false;
    for (size_t i = 0; rounds && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const size_t bits = input && ulna_is_quantized(input) ? ulna_type_bits(input->type) : 0;
        has_bytes |= bits == 8;
        has_nibbles |= bits == 4;
    }
    if (rounds && (!has_bytes || has_nibbles)) {
        *rounds = false;
    }
}

static void place(ulna_optimizer *optimizer, ulna_node *node) {
    drop_idle_rounding(&node->layer);
    const ulna_model *model = optimizer->model;
    ulna_assignment *assignment = ulna_assignment_of(node);
    assignment->is_early = is_early(node);
    assignment->is_placed = assignment->is_early || (node->def->flags & ULNA_ENGINE_OP);
    for (size_t i = 0; i < model->provider_count; i++) {
        if (ulna_is_hinted(node, model->providers[i])) {
            offer(optimizer, node, model->providers[i]);
        }
    }
    for (size_t i = 0; i < model->provider_count; i++) {
        offer(optimizer, node, model->providers[i]);
    }
    assignment->is_placed |= (node->def->flags & ULNA_VIEW) != 0;
}

static void explain(const ulna_node *node, ulna_error *reasons) {
    const ulna_list *refusals = &ulna_assignment_of(node)->refusals;
    reasons->message[0] = '\0';
    if (node->layer.op == ULNA_OP_STAND_IN) {
        const char *why = ((const ulna_stand_in_desc *)node->layer.desc)->reason;
        ulna_error_append(reasons, "%s", *why ? why : "Ulna does not have this operator");
        return;
    }
    for (size_t i = 0; i < refusals->count; i++) {
        const ulna_refusal *refusal = refusals->items[i];
        ulna_error_append(reasons, "%s%s: %s", i ? "; " : "", refusal->backend, refusal->reason);
    }
}

// Returns the first of the layers that take its place.
static ulna_node *inline_fused(ulna_node *node) {
    ulna_network *network = node->network;
    const ulna_node *before = node->previous;
    ulna_inline(node, ulna_node_body(node, 0), 0);
    return before && before->network ? before->next : network->first;
}

typedef struct listener {
    ulna_refusal_handler *refuse;
    void *user;
    bool has_heard_of_stand_in;
} listener;

// A StandIn may leave shapes and types unknown, and a later layer be refused only for that.
static void report(listener *to, const ulna_node *node) {
    const bool is_stand_in = node->layer.op == ULNA_OP_STAND_IN;
    if (to->has_heard_of_stand_in && (is_stand_in ? node->is_consequence : !is_static(node))) {
        return;
    }
    to->has_heard_of_stand_in |= is_stand_in;
    ulna_error reasons;
    explain(node, &reasons);
    to->refuse(to->user, &node->layer, reasons.message);
}

static void assign(ulna_optimizer *optimizer, ulna_network *network, listener *to) {
    for (ulna_node *node = network->first; node && ulna_optimizer_ok(optimizer);) {
        const ulna_assignment *assignment = ulna_need_assignment(optimizer, node);
        if (assignment && !assignment->is_placed) {
            place(optimizer, node);
        }
        if (assignment && !assignment->is_placed && node->layer.op == ULNA_OP_FUSED) {
            node = inline_fused(node);
            continue;
        }
        if (assignment && !assignment->is_placed && ulna_optimizer_ok(optimizer)) {
            report(to, node);
        }
        for (ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            assign(optimizer, body, to);
        }
        node = node->next;
    }
}

void ulna_assign(ulna_optimizer *optimizer, ulna_network *network, ulna_refusal_handler *refuse,
                 void *user) {
    assign(optimizer, network, &(listener){refuse, user});
}
