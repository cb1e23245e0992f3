// A network's boundary: inputs, outputs and states.
#include "graph/infer.h"
#include "graph/shapes.h"
#include "graph/sort.h"
#include "graph/values.h"

#include <string.h>

static ulna_boundary *add_port(ulna_network *network, ulna_list *list, const char *role, int32_t id,
                               const char *name) {
    ulna_boundary *boundary = ULNA_GRAPH_NEW(network, ulna_boundary, 1);
    if (!boundary) {
        return NULL;
    }
    ulna_arena *arena = ulna_graph_arena(network);
    const ulna_port *last = ulna_list_at(list, list->count - 1);
    const uint32_t next = last ? (uint32_t)last->id + 1 : 0;
    boundary->port.id = id == ULNA_AUTO_ID ? (int32_t)next : id;
    const size_t number = id == ULNA_AUTO_ID ? next : list->count;
    boundary->port.name = name && *name ? ulna_arena_text(arena, name)
                                        : ulna_arena_format(arena, "%s_%zu", role, number);
    return ulna_graph_append(network, list, boundary->port.name ? boundary : NULL) ? boundary
                                                                                   : NULL;
}

// An input or a state: a tensor that no layer makes.
static ulna_boundary *add_source(ulna_network *network, ulna_list *list, const char *role,
                                 ulna_port port, const ulna_tensor_info *info) {
    if (!info) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT, "an input or state needs a type and shape");
    }
    ulna_value *value = ulna_graph_new_value(network, port.name, info);
    ulna_boundary *boundary = value ? add_port(network, list, role, port.id, port.name) : NULL;
    if (boundary) {
        boundary->port.tensor = &value->tensor;
        value->tensor.name = *value->tensor.name ? value->tensor.name : boundary->port.name;
        ulna_declare_shape(network, &value->tensor, &value->tensor.shape);
    }
    return ulna_graph_ok(network) ? boundary : NULL;
}

const ulna_tensor *ulna_add_input(ulna_network *network, int32_t id, const char *name,
                                  const ulna_tensor_info *info) {
    const ulna_boundary *input =
        network ? add_source(network, &network->inputs, "input", (ulna_port){name, id}, info)
                : NULL;
    return input ? input->port.tensor : NULL;
}

void ulna_add_output(ulna_network *network, int32_t id, const char *name,
                     const ulna_tensor *tensor) {
    tensor = ulna_graph_local(network, tensor);
    ulna_boundary *output =
        tensor ? add_port(network, &network->outputs, "output", id, name ? name : tensor->name)
               : NULL;
    if (output) {
        ulna_use_link(&output->use, NULL, &output->port.tensor, tensor);
    }
}

static bool fits(ulna_network *network, const ulna_tensor *wanted, const ulna_tensor *tensor,
                 const char *what) {
    if (!ulna_same_encoding(wanted, tensor) || !ulna_shapes_agree(&wanted->shape, &tensor->shape)) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "'%s' is %s%s, but %s is %s%s or is quantised differently", wanted->name,
                        ulna_type_name(wanted->type), ulna_shape_text(&wanted->shape).text, what,
                        ulna_type_name(tensor->type), ulna_shape_text(&tensor->shape).text);
    }
    return ulna_graph_ok(network);
}

void ulna_graph_init_state(ulna_network *network, ulna_boundary *state,
                           const ulna_tensor *initial) {
    initial = ulna_graph_local(network, initial);
    if (initial && fits(network, state->port.tensor, initial, "its initial value")) {
        ulna_use_link(&state->initial_use, NULL, &state->initial, initial);
    }
}

const ulna_tensor *ulna_add_state(ulna_network *network, const char *name,
                                  const ulna_tensor_info *info, const ulna_tensor *initial) {
    if (ulna_graph_ok(network) && network->depth) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "a body has no state of its own; pass the value in and out");
    }
    const ulna_port port = {name, ULNA_AUTO_ID};
    ulna_boundary *state =
        network ? add_source(network, &network->states, "state", port, info) : NULL;
    if (state) {
        ulna_value_of(state->port.tensor)->state = state;
    }
    if (state && initial) {
        ulna_graph_init_state(network, state, initial);
    }
    return state && ulna_graph_ok(network) ? state->port.tensor : NULL;
}

void ulna_update_state(ulna_network *network, const ulna_tensor *state, const ulna_tensor *next) {
    next = ulna_graph_local(network, next);
    const ulna_value *value = ulna_value_of(state);
    if (!value || !value->state || value->network != network) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                        "only a state of this network can be updated");
    } else if (next && fits(network, state, next, "its next value")) {
        ulna_use_unlink(&value->state->use);
        ulna_use_link(&value->state->use, NULL, &value->state->next, next);
    }
}

static ulna_boundary *remove_port(ulna_network *network, ulna_list *list, size_t index) {
    ulna_boundary *boundary = ulna_list_at(list, index);
    if (!boundary) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT, "there is no port %zu of %zu to remove",
                        index, list->count);
        return NULL;
    }
    list->count--;
    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof(void *));
    return boundary;
}

void ulna_remove_output(ulna_network *network, size_t index) {
    ulna_boundary *output =
        ulna_graph_ok(network) ? remove_port(network, &network->outputs, index) : NULL;
    if (output) {
        ulna_use_unlink(&output->use);
    }
}

void ulna_replace_input(ulna_network *network, size_t index, const ulna_tensor *tensor) {
    tensor = ulna_graph_local(network, tensor);
    const ulna_boundary *input = tensor ? remove_port(network, &network->inputs, index) : NULL;
    if (!input || !fits(network, input->port.tensor, tensor, "its replacement")) {
        return;
    }
    ulna_graph_replace(input->port.tensor, tensor);
    if (input->port.tensor == tensor || !ulna_graph_sort(network, NULL)) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL, "what replaces input '%s' depends on it",
                        input->port.name);
    }
    if (ulna_graph_ok(network)) {
        ulna_infer_network(network, &network->family->error);
    }
}

const ulna_port *ulna_network_input(const ulna_network *network, size_t index) {
    return ulna_list_at(&network->inputs, index);
}

const ulna_port *ulna_network_output(const ulna_network *network, size_t index) {
    return ulna_list_at(&network->outputs, index);
}
