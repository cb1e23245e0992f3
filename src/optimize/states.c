// Turning pairs of an output and an input into states.
#include "optimize/states.h"

#include "graph/infer.h"
#include "graph/shapes.h"
#include "graph/signatures.h"
#include "graph/values.h"
#include "ops/elements.h"
#include "ops/updates.h"

#include <string.h>

static ulna_map ports_by_name(ulna_optimizer *optimizer, const ulna_list *ports) {
    ulna_map map = {.arena = &optimizer->scratch};
    for (size_t i = 0; i < ports->count; i++) {
        const ulna_port *port = ports->items[i];
        ulna_graph_remember(optimizer->network, &map, (ulna_bytes){port->name, strlen(port->name)},
                            port);
    }
    return map;
}

// Where Optimum merges two decoders, the branch that reuses a cache gives an empty constant for it,
// which its callers know to ignore.
static void pass_through_branches(const ulna_tensor *state, const ulna_tensor *next) {
    const ulna_node *node = ulna_node_of(next->producer);
    const size_t output = ulna_branch_output(node, next);
    const ulna_use *use = ulna_sole_data_use(state);
    if (output == SIZE_MAX || !use || use->node != node || use == node->uses) {
        return;
    }
    for (const ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
        ulna_boundary *port = ulna_boundary_at(&body->outputs, output);
        if (port->port.tensor->is_constant && !ulna_tensor_count(port->port.tensor)) {
            ulna_use_move(&port->use,
                          ulna_port_tensor(&body->inputs, (size_t)(use - node->uses) - 1));
        }
    }
}

// The open axis along which runs make it longer, by its layers or else by its name; or -1.
static int32_t growing_axis(const ulna_tensor *state, const ulna_tensor *next) {
    int32_t found = ulna_follow_updates(state, next).axis;
    for (int32_t axis = 0; found < 0 && state->dim_names && axis < state->shape.rank; axis++) {
        const char *name = state->dim_names[axis];
        found = name && strstr(name, "past") ? axis : found;
    }
    return found >= 0 && found < state->shape.rank && state->shape.dims[found] < 0 ? found : -1;
}

// A cache starts empty, and any other state as zeros. A size that nothing tells is 1, until the
// first run's inputs say otherwise.
static void set_first_shape(ulna_network *network, ulna_boundary *state) {
    const ulna_tensor *tensor = state->port.tensor;
    ulna_tensor_info info = {tensor->type, tensor->typical_shape, tensor->quantization};
    for (int32_t axis = 0; axis < info.shape.rank; axis++) {
        info.shape.dims[axis] = info.shape.dims[axis] < 0 ? 1 : info.shape.dims[axis];
    }
    const int32_t axis = growing_axis(tensor, state->next);
    if (axis >= 0) {
        info.shape.dims[axis] = 0;
        ulna_graph_init_state(network, state, ulna_graph_new_constant(network, NULL, &info));
    } else if (!ulna_shape_is_known(&tensor->typical_shape)) {
        ulna_hint_shape(network, tensor, &info.shape);
    }
}

static void pair(ulna_network *network, ulna_boundary *output, ulna_boundary *input) {
    ulna_value *value = ulna_value_of(input->port.tensor);
    if (value->state || !output->use.slot) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                        "output '%s' or input '%s' is in two pairs of states", output->port.name,
                        input->port.name);
        return;
    }
    if (value->tensor.shape.rank < 0) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                        "input '%s' cannot be a state until its shape is given", input->port.name);
        return;
    }
    const ulna_tensor *next = output->port.tensor;
    ulna_use_unlink(&output->use);
    output->use.slot = NULL;
    value->state = input;
    ulna_update_state(network, &value->tensor, next);
    if (ulna_graph_ok(network)) {
        pass_through_branches(&value->tensor, next);
        set_first_shape(network, input);
    }
}

static void pair_usual_names(ulna_optimizer *optimizer, ulna_network *network) {
    const ulna_map inputs = ports_by_name(optimizer, &network->inputs);
    for (size_t i = 0; i < network->outputs.count && ulna_graph_ok(network); i++) {
        ulna_boundary *output = ulna_boundary_at(&network->outputs, i);
        ulna_boundary *input = ulna_usual_input_for(optimizer, &inputs, output->port.name);
        if (input) {
            pair(network, output, input);
        }
    }
}

// A .ulna file may have the state already. `found` collects the pairs that signatures have, and the
// first signature, which comes last, fails for any that none has.
static void pair_given_names(ulna_optimizer *optimizer, ulna_network *network, ulna_map *found) {
    const ulna_map inputs = ports_by_name(optimizer, &network->inputs);
    const ulna_map outputs = ports_by_name(optimizer, &network->outputs);
    const ulna_map states = ports_by_name(optimizer, &network->states);
    for (const char *item = optimizer->options.states; *item && ulna_graph_ok(network);) {
        const int length = (int)strcspn(item, ",");
        const ulna_bytes both_names = {item, (size_t)length};
        const ulna_bytes output_name = {item, strcspn(item, "=,")};
        if (item[output_name.size] != '=') {
            ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                            "states must be \"auto\" or pairs of OUTPUT=INPUT, not '%.*s'", length,
                            item);
            return;
        }
        const ulna_bytes input_name = {item + output_name.size + 1,
                                       (size_t)length - output_name.size - 1};
        ulna_boundary *output = ulna_map_get(&outputs, output_name);
        ulna_boundary *input = ulna_map_get(&inputs, input_name);
        if (output && input) {
            pair(network, output, input);
        }
        if (output ? input : ulna_map_get(&states, input_name)) {
            ulna_graph_remember(network, found, both_names, item);
        } else if (network == optimizer->network && !ulna_map_get(found, both_names)) {
            const ulna_bytes missing = output ? input_name : output_name;
            ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                            "states has '%.*s', but the model has no %s '%.*s'", length, item,
                            output ? "input" : "output", (int)missing.size,
                            (const char *)missing.data);
        }
        item += length + (item[length] == ',');
    }
}

// Takes the paired ports out of their lists, which keep their order.
static void move_ports(ulna_network *network) {
    size_t kept = 0;
    for (size_t i = 0; i < network->inputs.count; i++) {
        ulna_boundary *input = ulna_boundary_at(&network->inputs, i);
        if (ulna_value_of(input->port.tensor)->state) {
            input->port.id = (int32_t)network->states.count;
            ulna_graph_append(network, &network->states, input);
        } else {
            network->inputs.items[kept++] = input;
        }
    }
    network->inputs.count = kept;
    kept = 0;
    for (size_t i = 0; i < network->outputs.count; i++) {
        ulna_boundary *output = ulna_boundary_at(&network->outputs, i);
        if (output->use.slot) {
            network->outputs.items[kept++] = output;
        }
    }
    network->outputs.count = kept;
}

// Returns whether the signature has any state then.
static bool pair_in(ulna_optimizer *optimizer, ulna_network *network, ulna_map *found) {
    if (!strcmp(optimizer->options.states, "auto")) {
        pair_usual_names(optimizer, network);
    } else {
        pair_given_names(optimizer, network, found);
    }
    move_ports(network);
    return network->states.count;
}

void ulna_turn_ports_into_states(ulna_optimizer *optimizer) {
    ulna_network *first = optimizer->network;
    ulna_map found = {.arena = &optimizer->scratch};
    bool has_state = false;
    ulna_network *other = NULL;
    for (size_t i = 1; (other = ulna_next_signature(first, &i));) {
        has_state |= pair_in(optimizer, other, &found);
    }
    if (!pair_in(optimizer, first, &found) && !has_state) {
        ulna_graph_fail(first, ULNA_INVALID_ARGUMENT,
                        "no output and input are named like a state's; give the pairs by name");
    }
}
