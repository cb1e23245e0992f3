// Keeping caches in float16: the layers that update one move narrow data, and all who read it get
// float32 as before.
#include "graph/signatures.h"
#include "graph/values.h"
#include "ops/updates.h"
#include "optimize/states.h"

#include <string.h>
#include <ulna/ops.h>

static bool is_cache(const ulna_boundary *state) {
    const ulna_tensor *tensor = state->port.tensor;
    if (tensor->type != ULNA_FLOAT32 || !state->next || state->next == tensor) {
        return false;
    }
    while (tensor && tensor != state->next) {
        const ulna_node *node = ulna_updater_of(tensor);
        tensor = node ? node->layer.outputs[0] : NULL;
    }
    return tensor;
}

static void narrow_updates(ulna_network *network, ulna_node *node) {
    ulna_graph_insert_before(network, node);
    for (size_t i = 0; i < node->layer.input_count; i++) {
        const ulna_tensor *input = node->layer.inputs[i];
        if (input && input->type == ULNA_FLOAT32) {
            ulna_use_move(&node->uses[i], ulna_add_cast(network, NULL, input, ULNA_FLOAT16));
        }
    }
}

static void narrow_state(ulna_network *network, ulna_boundary *state) {
    ulna_value *value = ulna_value_of(state->port.tensor);
    while (&value->tensor != state->next) {
        ulna_node *node = (ulna_node *)ulna_updater_of(&value->tensor);
        value->tensor.type = ULNA_FLOAT16;
        narrow_updates(network, node);
        value = ulna_value_of(node->layer.outputs[0]);
    }
    value->tensor.type = ULNA_FLOAT16;
    ulna_graph_insert_before(network, ulna_node_of(value->tensor.producer));
    network->cursor = network->cursor->next;
    const ulna_tensor *wide = ulna_add_convert(network, NULL, &value->tensor, ULNA_FLOAT32, NULL);
    for (ulna_use *use = value->uses, *next = NULL; wide && use; use = next) {
        next = use->next;
        const bool stays = use->node ? &use->node->layer == wide->producer ||
                                           (use->node->def->flags & ULNA_READS_SHAPES)
                                     : use == &state->use;
        if (!stays) {
            ulna_use_move(use, wide);
        }
    }
    if (state->initial) {
        ulna_use_move(&state->initial_use,
                      ulna_add_cast(network, NULL, state->initial, ULNA_FLOAT16));
    }
    ulna_graph_insert_before(network, NULL);
}

static ulna_bytes name_of(const ulna_boundary *state) {
    return (ulna_bytes){state->port.name, strlen(state->port.name)};
}

// The states that some signature treats as no cache, by name.
static ulna_map find_wide_states(ulna_optimizer *optimizer) {
    ulna_map wide = {.arena = &optimizer->scratch};
    const ulna_network *network = NULL;
    for (size_t i = 0; (network = ulna_next_signature(optimizer->network, &i));) {
        for (size_t j = 0; j < network->states.count; j++) {
            const ulna_boundary *state = ulna_boundary_at(&network->states, j);
            if (!is_cache(state)) {
                ulna_graph_remember(optimizer->network, &wide, name_of(state), state);
            }
        }
    }
    return wide;
}

void ulna_narrow_states(ulna_optimizer *optimizer) {
    ulna_network *first = optimizer->network;
    if (optimizer->options.state_type != ULNA_FLOAT16) {
        ulna_graph_fail(first, ULNA_INVALID_ARGUMENT, "state_type must be float16, if it is given");
    }
    const ulna_map wide = find_wide_states(optimizer);
    bool has_narrow_state = false;
    ulna_network *network = NULL;
    for (size_t i = 0; ulna_graph_ok(first) && (network = ulna_next_signature(first, &i));) {
        for (size_t j = 0; j < network->states.count && ulna_graph_ok(network); j++) {
            ulna_boundary *state = ulna_boundary_at(&network->states, j);
            if (is_cache(state) && !ulna_map_get(&wide, name_of(state))) {
                narrow_state(network, state);
            }
            has_narrow_state |= state->port.tensor->type == ULNA_FLOAT16;
        }
    }
    if (!has_narrow_state && ulna_graph_ok(first)) {
        ulna_warn(optimizer, "state_type has no effect: outside its branches, the model neither "
                             "appends to a float32 state nor replaces a part of one");
    }
}
