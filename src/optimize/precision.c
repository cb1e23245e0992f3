// Settling precision with the backends: float32 layers to float16 or matrix layers' weights to
// bfloat16 if that is asked for, narrow weights to float32 where a backend needs that, and
// attention's keys and values left in float16 where it can read those.
#include "graph/values.h"
#include "optimize/fold.h"
#include "optimize/placement/placement.h"
#include "semantics/dynamic.h"

#include <ulna/ops.h>

typedef struct reducer {
    ulna_optimizer *optimizer;
    ulna_network *network;
    size_t tensor_count;          // before any were added
    const ulna_tensor **narrowed; // by tensor, so that one conversion serves all readers
    const ulna_tensor **widened;  // likewise
} reducer;

// A layer that is already narrow gives its own output, so conversions back to back never arise.
static const ulna_tensor *narrow(reducer *reduce, const ulna_tensor *tensor, ulna_type type) {
    const ulna_node *widening = ulna_producer_if(tensor, ULNA_OP_CONVERT);
    if (widening && widening->layer.inputs[0]->type == type) {
        return widening->layer.inputs[0];
    }
    const ulna_tensor **cached =
        tensor->index < reduce->tensor_count ? &reduce->narrowed[tensor->index] : NULL;
    if (cached && *cached && (*cached)->reader_count) {
        return *cached;
    }
    const ulna_tensor *converted = ulna_add_convert(reduce->network, NULL, tensor, type, NULL);
    if (cached) {
        *cached = converted;
    }
    return converted;
}

// Backends are asked about constant weights, not about a conversion of them.
static void fold_inputs(reducer *reduce, const ulna_node *node, const ulna_node *original) {
    for (size_t i = 0; i < node->layer.input_count && ulna_graph_ok(reduce->network); i++) {
        ulna_node *convert = ulna_producer_if(node->layer.inputs[i], ULNA_OP_CONVERT);
        const ulna_tensor *source = original->layer.inputs[i];
        if (convert && source->is_constant && ulna_fold(reduce->optimizer, convert, true) &&
            source->index < reduce->tensor_count) {
            reduce->narrowed[source->index] = node->layer.inputs[i];
        }
    }
}

static bool is_data(const ulna_node *node, size_t index) {
    const ulna_tensor *input = node->layer.inputs[index];
    return input && input->type == ULNA_FLOAT32 &&
           !ulna_has_bit(node->def->parameter_inputs, index);
}

// Whether it is one of a few layers on the way from bytes to a Resize, as a camera's colours are.
// `cpu` does those for just the pixels that are sampled, but only in float32.
static bool is_before_resize(const ulna_layer *layer) {
    enum { REACH = 4 };
    const ulna_layer *first = layer;
    const ulna_layer *last = layer;
    for (size_t i = 0; i < REACH; i++) {
        first = first && first->op != ULNA_OP_CAST && first->input_count && first->inputs[0]
                    ? first->inputs[0]->producer
                    : first;
        last = last && last->op != ULNA_OP_RESIZE && last->output_count ? last->outputs[0]->reader
                                                                        : last;
    }
    return first && first->op == ULNA_OP_CAST && first->inputs[0]->type == ULNA_UINT8 && last &&
           last->op == ULNA_OP_RESIZE && layer->op != ULNA_OP_CONV;
}

// Conversions, casts and what computes on shapes keep their range.
static bool can_run_in_fp16(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const bool is_exempt = ulna_has_trait(layer, ULNA_CHANGES_TYPE | ULNA_SIZED_BY_RUN) ||
                           layer->op == ULNA_OP_BITCAST ||
                           ulna_dynamic_scope_of(layer) == ULNA_WHOLE_INPUT;
    bool has_data = false;
    for (size_t i = 0; i < layer->input_count; i++) {
        has_data = has_data || is_data(node, i);
    }
    return has_data && !is_exempt && ulna_has_trait(layer, ULNA_PURE) && !is_before_resize(layer);
}

static bool has_narrow_weights(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    return (layer->op == ULNA_OP_MATMUL || layer->op == ULNA_OP_CONV) && is_data(node, 0) &&
           ulna_is_half(layer->inputs[1]->type);
}

// The first backend that takes the layer in either precision decides.
static bool is_wanted(ulna_optimizer *optimizer, const ulna_node *wide, const ulna_node *reduced,
                      ulna_type type) {
    const ulna_model *model = optimizer->model;
    ulna_error reason;
    for (size_t i = 0;
         i < model->provider_count && !(wide->def->flags & (ULNA_VIEW | ULNA_READS_SHAPES)); i++) {
        const ulna_provider *provider = model->providers[i];
        const bool computes_in_fp16 = type == ULNA_FLOAT16 && !has_narrow_weights(reduced);
        if ((provider->device.fp16 || !computes_in_fp16) &&
            ulna_is_supported(optimizer, provider, reduced, &reason)) {
            return true;
        }
        if (ulna_is_supported(optimizer, provider, wide, &reason)) {
            return false;
        }
    }
    // A view or a Shape follows its input.
    return ulna_producer_if(wide->layer.inputs[0], ULNA_OP_CONVERT) &&
           wide->layer.inputs[0]->producer->inputs[0]->type == type;
}

// Adds the layer on narrow inputs, or returns NULL if its shape rule refuses those.
static ulna_node *add_narrow(reducer *reduce, const ulna_node *node, uint64_t mask,
                             ulna_type type) {
    ulna_network *network = reduce->network;
    const ulna_layer *layer = &node->layer;
    const ulna_tensor **inputs = ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->input_count);
    for (size_t i = 0; inputs && i < layer->input_count; i++) {
        const bool narrows = is_data(node, i) && (mask == UINT64_MAX || ulna_has_bit(mask, i));
        inputs[i] = narrows ? narrow(reduce, layer->inputs[i], type) : layer->inputs[i];
    }
    const ulna_node *before = node->previous;
    const ulna_layer_spec spec = {
        layer->op,          NULL, layer->desc, node->def->desc_size, inputs, layer->input_count,
        layer->output_count};
    if (ulna_add_layer(network, &spec, NULL)) {
        return node->previous;
    }
    ulna_forget_refusal(reduce->optimizer);
    if (ulna_graph_ok(network)) {
        ulna_graph_erase_unread(node->previous != before ? node->previous : NULL);
    }
    return NULL;
}

static void reduce_layer(reducer *reduce, ulna_node *node, uint64_t mask, ulna_type type) {
    ulna_network *network = reduce->network;
    ulna_graph_insert_before(network, node);
    ulna_node *reduced = add_narrow(reduce, node, mask, type);
    if (!reduced) {
        return;
    }
    fold_inputs(reduce, reduced, node);
    if (!ulna_graph_ok(network) || !is_wanted(reduce->optimizer, node, reduced, type)) {
        ulna_graph_erase_unread(reduced);
        return;
    }
    const size_t count = node->layer.output_count;
    const ulna_tensor **outputs = ULNA_GRAPH_NEW(network, const ulna_tensor *, count);
    for (size_t i = 0; outputs && i < count; i++) {
        const ulna_tensor *old = node->layer.outputs[i];
        outputs[i] = reduced->layer.outputs[i];
        ulna_value_of(outputs[i])->tensor.name = old->name;
        if (!ulna_same_encoding(old, outputs[i])) {
            outputs[i] = ulna_add_convert(network, NULL, outputs[i], old->type, &old->quantization);
        }
    }
    for (size_t i = 0; outputs && i < count; i++) {
        ulna_graph_replace(node->layer.outputs[i], outputs[i]);
    }
}

static bool has_constant_weights(const ulna_node *node) {
    return ulna_has_trait(&node->layer, ULNA_GEMM) && is_data(node, 0) && is_data(node, 1) &&
           node->layer.inputs[1]->is_constant;
}

// For a backend that takes a product or convolution only with float32 weights.
static void widen_unwanted_weights(reducer *reduce, ulna_node *node) {
    ulna_network *network = reduce->network;
    ulna_optimizer *optimizer = reduce->optimizer;
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *weights = layer->inputs[1];
    ulna_error reason;
    if (weights->index >= reduce->tensor_count ||
        ulna_is_supported(optimizer, optimizer->model->providers[0], node, &reason)) {
        return;
    }
    ulna_graph_insert_before(network, node);
    const ulna_tensor **cached = &reduce->widened[weights->index];
    const bool is_new = !*cached || !(*cached)->reader_count;
    const ulna_tensor *inputs[] = {
        layer->inputs[0],
        is_new ? ulna_add_convert(network, NULL, weights, ULNA_FLOAT32, NULL) : *cached,
        layer->inputs[2]};
    const ulna_tensor *y = ulna_graph_add_like(network, node, NULL, inputs, NULL);
    if (!y) {
        return;
    }
    ulna_node *wide = ulna_node_of(y->producer);
    if (is_new && weights->is_constant) {
        ulna_fold(optimizer, ulna_node_of(inputs[1]->producer), true);
    }
    *cached = wide->layer.inputs[1];
    if (!ulna_graph_ok(network) || is_wanted(optimizer, wide, node, weights->type)) {
        ulna_graph_erase_unread(wide);
    } else {
        ulna_graph_replace(layer->outputs[0], y);
    }
}

static const ulna_tensor *before_widening(const ulna_tensor *x) {
    const ulna_layer *source = x->producer;
    const bool is_widened = source && ulna_has_trait(source, ULNA_CHANGES_TYPE) &&
                            source->inputs[0]->type == ULNA_FLOAT16 && x->type == ULNA_FLOAT32;
    return is_widened ? source->inputs[0] : x;
}

// The first backend that takes the layer, or NULL.
static const ulna_provider *first_taker(ulna_optimizer *optimizer, const ulna_node *node) {
    const ulna_model *model = optimizer->model;
    ulna_error reason;
    for (size_t i = 0; i < model->provider_count; i++) {
        if (ulna_is_supported(optimizer, model->providers[i], node, &reason)) {
            return model->providers[i];
        }
    }
    return NULL;
}

// Widening a cache would be a pass over all of it for each token. Plug-ins are not asked, since
// they may go by the type of the queries alone.
static void read_narrow_cache(ulna_optimizer *optimizer, ulna_node *node) {
    enum { KEYS = 1, VALUES };
    const ulna_tensor *keys = node->layer.inputs[KEYS];
    const ulna_tensor *values = node->layer.inputs[VALUES];
    const ulna_provider *taker = first_taker(optimizer, node);
    if (!taker || !taker->registered->is_built_in || node->backend_hint) {
        return;
    }
    ulna_use_move(&node->uses[KEYS], before_widening(keys));
    ulna_use_move(&node->uses[VALUES], before_widening(values));
    if (first_taker(optimizer, node) != taker) {
        ulna_use_move(&node->uses[KEYS], keys);
        ulna_use_move(&node->uses[VALUES], values);
    }
}

// A float16 port was reached by a Cast, which has nothing to do after a float16 layer.
static void drop_round_trip(const ulna_layer *cast) {
    const ulna_node *widening = ulna_producer_if(cast->inputs[0], ULNA_OP_CONVERT);
    const ulna_tensor *y = cast->outputs[0];
    if (widening && y->type == ULNA_FLOAT16 && cast->inputs[0]->type == ULNA_FLOAT32 &&
        widening->layer.inputs[0]->type == ULNA_FLOAT16) {
        ulna_graph_replace(y, widening->layer.inputs[0]);
    }
}

static void reduce_network(ulna_optimizer *optimizer, ulna_network *network,
                           ulna_precision precision) {
    const size_t count = network->values.count;
    const ulna_tensor **conversions = ULNA_SCRATCH_NEW(optimizer, const ulna_tensor *, 2 * count);
    if (!conversions) {
        return;
    }
    reducer reduce = {optimizer, network, count, conversions, conversions + count};
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        for (ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            reduce_network(optimizer, body, precision);
        }
        if (precision == ULNA_PRECISION_FP16 && node->layer.op == ULNA_OP_CAST) {
            drop_round_trip(&node->layer);
        } else if (precision == ULNA_PRECISION_FP16 && can_run_in_fp16(node)) {
            reduce_layer(&reduce, node, UINT64_MAX, ULNA_FLOAT16);
        } else if (precision == ULNA_PRECISION_BF16 && has_constant_weights(node)) {
            reduce_layer(&reduce, node, ULNA_BIT(1), ULNA_BFLOAT16);
        }
        if (node->network && has_narrow_weights(node) && ulna_graph_ok(network)) {
            widen_unwanted_weights(&reduce, node);
        }
        if (node->network && node->layer.op == ULNA_OP_ATTENTION && ulna_graph_ok(network)) {
            read_narrow_cache(optimizer, node);
        } else if (node->network && node->layer.op == ULNA_OP_SHAPE) {
            ulna_use_move(&node->uses[0], before_widening(node->layer.inputs[0]));
        }
        ulna_graph_sweep(network);
    }
    ulna_graph_insert_before(network, NULL);
    for (ulna_node *node = network->first; node; node = node->next) {
        if (node->network) {
            ulna_graph_erase_unread(node);
        }
    }
}

void ulna_reduce_precision(ulna_optimizer *optimizer) {
    ulna_precision precision = optimizer->options.precision;
    const ulna_provider *first = optimizer->model->providers[0];
    if (precision != ULNA_PRECISION_FP32 && precision != ULNA_PRECISION_FP16 &&
        precision != ULNA_PRECISION_BF16) {
        ulna_graph_fail(optimizer->network, ULNA_INVALID_ARGUMENT,
                        "%d is not a precision; fp16 and bf16 cannot be combined", (int)precision);
        return;
    }
    if (precision == ULNA_PRECISION_FP16 && !first->device.fp16) {
        ulna_warn(optimizer, "backend '%s' has no float16 here, so the model stays in float32",
                  first->table->name);
        precision = ULNA_PRECISION_FP32;
    }
    if (precision != ULNA_PRECISION_FP32 || ulna_has_halves(optimizer->network)) {
        reduce_network(optimizer, optimizer->network, precision);
    }
}
