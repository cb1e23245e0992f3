#include "graph/infer.h"

#include "graph/context.h"
#include "graph/shapes.h"
#include "graph/subgraph.h"
#include "graph/values.h"

ulna_status ulna_check_declared(const ulna_tensor *tensor, const ulna_shape *declared,
                                bool allow_expanded_dims, ulna_error *error) {
    if (!declared || ulna_shapes_agree(&tensor->shape, declared) ||
        (allow_expanded_dims && ulna_shapes_agree_squeezed(&tensor->shape, declared))) {
        return ULNA_OK;
    }
    return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                     "tensor '%s' is declared as %s, but comes out as %s", tensor->name,
                     ulna_shape_text(declared).text, ulna_shape_text(&tensor->shape).text);
}

ulna_status ulna_apply_declared_shape(ulna_value *value, ulna_error *error) {
    ulna_tensor *tensor = &value->tensor;
    ULNA_TRY(ulna_check_declared(tensor, value->declared, true, error));
    if (value->declared && ulna_shapes_agree(&tensor->shape, value->declared)) {
        ulna_shape_refine(&tensor->shape, value->declared);
        ulna_shape_refine(&tensor->typical_shape, value->declared);
    }
    ULNA_TRY(ulna_check_shape(&tensor->shape, error));
    return ulna_check_scale_count(&tensor->shape, &tensor->quantization, error);
}

void ulna_apply_hinted_shape(ulna_value *value) {
    ulna_shape typical = value->tensor.typical_shape;
    if (value->hinted && ulna_shapes_agree(&typical, value->hinted)) {
        ulna_shape_refine(&typical, value->hinted);
    }
    if (ulna_check_shape(&typical, NULL) == ULNA_OK) {
        value->tensor.typical_shape = typical;
    }
}

// Outputs start as the contract of a shape rule says.
static ulna_status apply_rule(const ulna_op_def *def, const ulna_op_call *call) {
    const ulna_tensor *first = call->input_count ? call->inputs[0] : NULL;
    for (size_t i = 0; i < call->output_count; i++) {
        ulna_tensor *output = call->outputs[i];
        output->shape = ulna_unknown_shape(ULNA_UNKNOWN);
        output->type = first ? first->type : ULNA_FLOAT32;
        output->quantization = first ? first->quantization : (ulna_quantization){0};
    }
    ULNA_TRY(def->infer(call));
    for (size_t i = 0; i < call->output_count; i++) {
        ULNA_TRY(ulna_check_shape(&call->outputs[i]->shape, call->error));
    }
    return ULNA_OK;
}

ulna_status ulna_infer_shapes(const ulna_op_def *def, const ulna_op_call *call) {
    // Only operators with a handful of outputs let the caller choose their encodings.
    enum { MOST_CHOSEN = 8 };
    struct {
        ulna_type type;
        ulna_quantization quantization;
    } kept[MOST_CHOSEN];
    const size_t count = call->output_count < MOST_CHOSEN ? call->output_count : MOST_CHOSEN;
    for (size_t i = 0; i < count; i++) {
        kept[i].type = call->outputs[i]->type;
        kept[i].quantization = call->outputs[i]->quantization;
    }
    const ulna_status status = apply_rule(def, call);
    for (size_t i = 0; i < count; i++) {
        if (kept[i].type) {
            call->outputs[i]->type = kept[i].type;
            call->outputs[i]->quantization = kept[i].quantization;
        }
    }
    ULNA_TRY(status);
    for (size_t i = 0; i < call->output_count; i++) {
        const ulna_tensor *output = call->outputs[i];
        ULNA_TRY(ulna_check_scale_count(&output->shape, &output->quantization, call->error));
    }
    return ULNA_OK;
}

// Copies of tensors with their typical shapes, in the family's scratch.
static ulna_tensor **typical_copies(ulna_arena *scratch, const ulna_tensor *const *tensors,
                                    size_t count) {
    ulna_tensor **copies = ULNA_NEW(scratch, ulna_tensor *, count);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = tensors[i] ? ulna_arena_copy(scratch, tensors[i], sizeof *tensors[i]) : NULL;
        if (tensors[i] && !copies[i]) {
            return NULL;
        }
        if (copies[i]) {
            copies[i]->shape = tensors[i]->typical_shape;
        }
    }
    return copies;
}

static ulna_status infer_typical(const ulna_node *node, ulna_error *error) {
    const ulna_layer *layer = &node->layer;
    ulna_arena *scratch = &node->network->family->scratch;
    ulna_arena_reset(scratch);
    ulna_op_call call = ulna_layer_call(layer, NULL);
    call.inputs =
        (const ulna_tensor *const *)typical_copies(scratch, layer->inputs, layer->input_count);
    call.outputs = typical_copies(scratch, layer->outputs, layer->output_count);
    ULNA_NEED_MEMORY(call.inputs && call.outputs, error);
    const bool inferred = apply_rule(node->def, &call) == ULNA_OK;
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_value *output = ulna_value_of(layer->outputs[i]);
        const ulna_shape *typical =
            layer->body ? &layer->body->outputs[i]->typical_shape : &call.outputs[i]->shape;
        if (inferred && ulna_shapes_agree(&output->tensor.shape, typical)) {
            ulna_shape_refine(&output->tensor.typical_shape, typical);
        }
        ulna_apply_hinted_shape(output);
    }
    return ULNA_OK;
}

// Tells a body's inputs, from `first` on, what is known of the tensors that they will get.
static ulna_status infer_body(ulna_network *body, const ulna_tensor *const *given, size_t first,
                              bool heed_declared, ulna_error *error) {
    for (size_t i = 0; i < body->inputs.count; i++) {
        ulna_value *input = ulna_value_of(ulna_port_tensor(&body->inputs, i));
        ulna_tensor *tensor = &input->tensor;
        tensor->shape = tensor->typical_shape = *input->declared;
        if (!heed_declared ||
            (i >= first && ulna_shapes_agree(&given[i]->shape, input->declared))) {
            tensor->shape = given[i]->shape;
            tensor->typical_shape = given[i]->typical_shape;
        }
        if (heed_declared) {
            ULNA_TRY(ulna_apply_declared_shape(input, error));
        }
    }
    return ulna_infer_network(body, error);
}

static ulna_status infer_bodies(ulna_node *node, ulna_error *error) {
    ulna_layer *layer = &node->layer;
    const size_t skipped = layer->op == ULNA_OP_IF ? 1 : 0;
    const size_t changing = layer->op == ULNA_OP_WHILE ? layer->output_count : 0;
    for (ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
        if (body->inputs.count + skipped != layer->input_count) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "a body takes %zu inputs, but gets %zu",
                             body->inputs.count, layer->input_count - skipped);
        }
        const ulna_tensor *const *given = layer->inputs + skipped;
        if (layer->op == ULNA_OP_FUSED) {
            ULNA_TRY(infer_body(body, given, 0, false, error));
            layer->body = ulna_whole_subgraph(body);
            return layer->body ? ULNA_OK : ulna_out_of_memory(error);
        }
        // A branch that these shapes would break may be one that they never take. Trying it
        // anew each time would double the work at each level of nesting.
        body->is_loose = body->is_loose || infer_body(body, given, changing, true, NULL) != ULNA_OK;
        if (body->is_loose) {
            ULNA_TRY(infer_body(body, given, SIZE_MAX, true, error));
        }
    }
    return ULNA_OK;
}

static ulna_status infer_outputs(ulna_node *node, ulna_error *error) {
    const ulna_op_call call = ulna_layer_call(&node->layer, error);
    const bool is_given = node->def->flags & ULNA_GIVEN_OUTPUTS;
    ULNA_TRY(infer_bodies(node, error));
    for (size_t i = 0; i < call.output_count; i++) {
        ulna_tensor *output = call.outputs[i];
        output->data = NULL;
        output->is_constant = false;
        output->type = ulna_value_of(output)->is_encoded ? output->type : (ulna_type)0;
    }
    ULNA_TRY(is_given ? node->def->infer(&call) : ulna_infer_shapes(node->def, &call));
    bool is_known = true;
    for (size_t i = 0; i < call.output_count; i++) {
        call.outputs[i]->typical_shape = call.outputs[i]->shape;
        ULNA_TRY(ulna_apply_declared_shape(ulna_value_of(call.outputs[i]), error));
        is_known = is_known && ulna_shape_is_known(&call.outputs[i]->shape);
    }
    if (!is_known) {
        return infer_typical(node, error);
    }
    return ulna_graph_ops(node->network)->evaluate_early(node, error);
}

ulna_status ulna_infer_node(ulna_node *node, ulna_error *error) {
    return ulna_graph_ops(node->network)
        ->error_in_layer(error, infer_outputs(node, error), &node->layer);
}

ulna_status ulna_infer_network(ulna_network *network, ulna_error *error) {
    for (ulna_node *node = network->first; node; node = node->next) {
        ULNA_TRY(ulna_infer_node(node, error));
    }
    return ULNA_OK;
}
