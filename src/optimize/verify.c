// The first phase: apply the caller's input shapes, and check what the builder had to leave open.
#include "base/errors.h"
#include "graph/infer.h"
#include "graph/shapes.h"
#include "graph/values.h"
#include "optimize/states.h"

static void override_shape(ulna_optimizer *optimizer, const ulna_input_shape *given) {
    ulna_network *network = optimizer->network;
    const size_t index = ulna_model_find_input(optimizer->model, given->name ? given->name : "");
    if (index == SIZE_MAX) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                        "a shape is given for '%s', but the inputs are",
                        given->name ? given->name : "");
        for (size_t i = 0; i < network->inputs.count; i++) {
            ulna_error_append(optimizer->error, "%s '%s'", i ? "," : "",
                              ulna_network_input(network, i)->name);
        }
        return;
    }
    ulna_value *input = ulna_value_of(ulna_port_tensor(&network->inputs, index));
    ulna_shape narrowed = given->shape;
    if (ulna_check_shape(&narrowed, optimizer->error) != ULNA_OK) {
        return;
    }
    ulna_shape_refine(&narrowed, &input->tensor.shape);
    if (optimizer->saved.is_specialized && !(ulna_shapes_agree(&narrowed, &input->tensor.shape) &&
                                             ulna_shape_equal(&narrowed, &given->shape))) {
        ulna_graph_fail(
            network, ULNA_INVALID_ARGUMENT,
            "the model was compiled for input '%s' as %s, so it cannot take %s; compile "
            "it again with that shape",
            given->name, ulna_shape_text(&input->tensor.shape).text,
            ulna_shape_text(&given->shape).text);
        return;
    }
    const ulna_shape usual = input->tensor.typical_shape;
    if (input->tensor.shape.rank != given->shape.rank) {
        input->tensor.dim_names = NULL;
    }
    input->tensor.shape = input->tensor.typical_shape = ulna_unknown_shape(ULNA_UNKNOWN);
    ulna_declare_shape(network, &input->tensor, &given->shape);
    if (usual.rank == given->shape.rank) {
        ulna_shape_refine(&input->tensor.typical_shape, &usual);
    }
}

// One of several errors: each goes to `on_message`, and joins the message as far as it fits.
static void tell_error(ulna_optimizer *optimizer, const ulna_error *error) {
    if (ulna_optimizer_ok(optimizer)) {
        *optimizer->error = *error;
    } else {
        ulna_error_append(optimizer->error, "\n%s", error->message);
    }
    ulna_tell(optimizer, ULNA_SEVERITY_ERROR, error->message);
}

void ulna_check_shapes(ulna_optimizer *optimizer, const ulna_network *network) {
    const ulna_network_options *options = &network->family->options;
    for (const ulna_node *node = network->first; node; node = node->next) {
        for (size_t i = 0; i < node->layer.output_count; i++) {
            const ulna_value *value = ulna_value_of(node->layer.outputs[i]);
            const ulna_shape *declared =
                value->declared || !options->require_shapes ? value->declared : value->hinted;
            ulna_error fault;
            ulna_status status =
                ulna_check_declared(&value->tensor, declared, options->allow_expanded_dims, &fault);
            if (options->require_shapes && !declared && !node->is_implied) {
                status =
                    ULNA_FAIL(&fault, ULNA_INVALID_MODEL,
                              "output %zu has no declared shape, which require_shapes asks for", i);
            }
            if (status != ULNA_OK) {
                ulna_error_in_layer(&fault, status, &node->layer);
                tell_error(optimizer, &fault);
            }
        }
        for (const ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
            ulna_check_shapes(optimizer, body);
        }
    }
}

static void check_ids(ulna_optimizer *optimizer, const ulna_list *ports, const char *side) {
    ulna_map seen = {.arena = &optimizer->scratch};
    for (size_t i = 0; i < ports->count && ulna_optimizer_ok(optimizer); i++) {
        const ulna_port *port = ports->items[i];
        const ulna_bytes key = {&port->id, sizeof port->id};
        const ulna_port *other = ulna_map_get(&seen, key);
        if (other) {
            ulna_graph_fail(optimizer->network, ULNA_INVALID_MODEL,
                            "%s '%s' and '%s' both have id %d", side, other->name, port->name,
                            port->id);
        }
        ulna_graph_remember(optimizer->network, &seen, key, port);
    }
}

static void apply_decoder_options(ulna_optimizer *optimizer) {
    const ulna_model_options *options = &optimizer->options;
    if (options->states && !optimizer->first) {
        ulna_turn_ports_into_states(optimizer);
    }
    if (options->state_type && !optimizer->first && ulna_optimizer_ok(optimizer)) {
        ulna_narrow_states(optimizer);
    }
    if (options->last_token && ulna_optimizer_ok(optimizer)) {
        ulna_keep_last_token(optimizer);
    }
    if ((options->states || options->last_token) && ulna_optimizer_ok(optimizer)) {
        ulna_infer_network(optimizer->network, optimizer->error);
    }
}

void ulna_verify(ulna_optimizer *optimizer) {
    ulna_network *network = optimizer->network;
    const ulna_model_options *options = &optimizer->options;
    if (!network->outputs.count && !network->states.count && !network->family->may_lack_outputs) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL, "the network has no outputs");
    }
    check_ids(optimizer, &network->inputs, "inputs");
    check_ids(optimizer, &network->outputs, "outputs");
    for (size_t i = 0; i < options->input_shape_count && ulna_optimizer_ok(optimizer); i++) {
        override_shape(optimizer, &options->input_shapes[i]);
    }
    if (options->input_shape_count && ulna_optimizer_ok(optimizer)) {
        ulna_error_within(optimizer->error, ulna_infer_network(network, optimizer->error),
                          "the model cannot take the given input shapes");
    }
    if (ulna_optimizer_ok(optimizer)) {
        ulna_check_shapes(optimizer, network);
    }
    if (ulna_optimizer_ok(optimizer)) {
        apply_decoder_options(optimizer);
    }
}
