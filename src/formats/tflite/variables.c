// Variable tensors, scratch tensors and resource variables, which become the network's states.
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"
#include "graph/shapes.h"

#include <string.h>

typedef struct ulna_tflite_shared {
    const char *name;
    const char *flag_name; // of the state that tells whether it has been set, if there is one
    int64_t initializer;   // 1 + the subgraph that gives it its first value, or 0
} ulna_tflite_shared;

// The name itself if no other variable has it, else with a number.
static const char *claim_name(ulna_tflite_reader *reader, const char *name) {
    ulna_map *names = &reader->sharing->names;
    const char *own = ulna_arena_text(names->arena, *name ? name : "state");
    while (own && ulna_map_get(names, (ulna_bytes){own, strlen(own)})) {
        own = ulna_arena_format(names->arena, "%s#%zu", own, names->count);
    }
    ulna_graph_check(reader->root, (void *)own);
    if (own) {
        ulna_graph_remember(reader->root, names, (ulna_bytes){own, strlen(own)}, own);
    }
    return own;
}

// `key` tells it from every other variable of the file.
static ulna_tflite_variable *new_variable(ulna_tflite_reader *reader, const char *name,
                                          ulna_bytes key) {
    ulna_tflite_shared *shared = NULL;
    if (reader->sharing) {
        shared = ulna_graph_check(
            reader->root, ulna_map_record(&reader->sharing->variables, key, sizeof *shared));
    }
    if (shared && !shared->name) {
        shared->name = claim_name(reader, name);
    }
    ulna_tflite_variable *variable = ULNA_TFLITE_NEW(reader, ulna_tflite_variable, 1);
    if (variable) {
        *variable = (ulna_tflite_variable){shared && shared->name ? shared->name : name, shared};
        ulna_graph_append_in(reader->root, &reader->arena, &reader->variables, variable);
    }
    return variable;
}

void ulna_tflite_declare_variables(ulna_tflite_reader *reader, size_t subgraph) {
    ulna_tflite_scope scope;
    if (!ulna_tflite_open_scope(&scope, reader, reader->root, (int64_t)subgraph)) {
        return;
    }
    const bool *is_scratch = ulna_tflite_find_scratch(&scope);
    for (size_t i = 0; i < scope.tensors.count && ulna_tflite_ok(reader); i++) {
        const ulna_flat_table table = ulna_flat_table_at(scope.tensors, i);
        if (!is_scratch[i] && !ulna_flat_byte(table, TENSOR_IS_VARIABLE, 0)) {
            continue;
        }
        ulna_tflite_tensor tensor = ulna_tflite_describe(&scope, (int64_t)i);
        const size_t place[] = {0, subgraph, i}; // the key of a resource has no zero byte
        ulna_tflite_variable *variable =
            tensor.obstacle ? NULL
                            : new_variable(reader, tensor.name, (ulna_bytes){place, sizeof place});
        if (variable) {
            tensor.info.shape = tensor.stored_shape;
            variable->initial = ulna_tflite_constant(&scope, &tensor);
            variable->state = variable->current =
                ulna_add_state(reader->root, variable->name, &tensor.info, variable->initial);
            scope.bindings[i] = (ulna_tflite_binding){variable->state, variable};
            reader->persistent[subgraph] = scope.bindings;
        }
    }
}

// A state starts from a constant, so a first value that layers compute is chosen by a second state.
static const ulna_tensor *start_from_computed(ulna_tflite_variable *variable,
                                              ulna_network *network) {
    const ulna_tensor_info info = info_of(variable->initial);
    if (!ulna_shape_is_known(&info.shape)) {
        ulna_graph_fail(network, ULNA_UNSUPPORTED,
                        "the first value of the variable '%s' has no fixed shape", variable->name);
    }
    const ulna_tensor_info flag = {ULNA_BOOL};
    const ulna_tensor *has_run =
        ulna_add_state(network, variable->shared ? variable->shared->flag_name : NULL, &flag, NULL);
    ulna_update_state(network, has_run, ulna_add_constant(network, NULL, &flag, "\1", 1));
    variable->state = ulna_add_state(network, variable->name, &info, NULL);
    variable->current = ulna_add_select(network, NULL, has_run, variable->state, variable->initial);
    return variable->current;
}

const ulna_tensor *ulna_tflite_value(ulna_tflite_variable *variable, ulna_network *network,
                                     const ulna_tensor_info *expected) {
    const ulna_tensor *initial = variable->initial;
    if (variable->current || network->depth > 0 || !(initial || expected)) {
        return variable->current;
    }
    if (initial && !initial->is_constant) {
        return start_from_computed(variable, network);
    }
    ulna_tensor_info info = initial ? info_of(initial) : *expected;
    // A variable may change size from run to run, except where its reader says that it does not.
    if (initial && expected && expected->shape.rank == info.shape.rank) {
        ulna_shape_widen(&info.shape, &expected->shape);
    } else if (initial) {
        info.shape = ulna_unknown_shape(info.shape.rank);
    }
    variable->state = variable->current = ulna_add_state(network, variable->name, &info, initial);
    return variable->current;
}

void ulna_tflite_assign(ulna_tflite_variable *variable, ulna_network *network,
                        const ulna_tensor *value) {
    if (variable->current) {
        const ulna_tensor_info info = info_of(variable->current);
        value = ulna_tflite_conform(network, value, &info);
    } else if (network->depth > 0) {
        ulna_graph_fail(network, ULNA_UNSUPPORTED,
                        "the variable '%s' gets its first value within a branch or loop",
                        variable->name);
    }
    if (ulna_graph_ok(network)) {
        variable->current = value;
    }
}

void ulna_tflite_update_variable(ulna_tflite_op *op, size_t index, const ulna_tensor *value) {
    ulna_tflite_variable *variable = ulna_tflite_input_variable(op, index);
    if (variable && value) {
        ulna_tflite_assign(variable, op->network, value);
    }
}

// Another signature may read what this one only initialises or writes.
static void keep_for_others(ulna_tflite_variable *variable, ulna_network *network) {
    const ulna_tensor *written = variable->current;
    variable->current = NULL;
    if (variable->initial) {
        ulna_tflite_value(variable, network, NULL);
    } else if (written) {
        ulna_tensor_info info = info_of(written);
        ulna_shape start =
            written->typical_shape.rank < 0 ? (ulna_shape){0} : written->typical_shape;
        for (int32_t axis = 0; axis < start.rank; axis++) {
            start.dims[axis] = start.dims[axis] < 0 ? 0 : start.dims[axis];
        }
        info.shape = ulna_unknown_shape(info.shape.rank);
        variable->state = variable->current = ulna_add_state(network, variable->name, &info, NULL);
        ulna_hint_shape(network, variable->state, &start);
    }
    if (written) {
        ulna_tflite_assign(variable, network, written);
    }
}

void ulna_tflite_keep_variables(ulna_tflite_reader *reader) {
    for (size_t i = 0; i < reader->variables.count && ulna_tflite_ok(reader); i++) {
        ulna_tflite_variable *variable = reader->variables.items[i];
        if (variable->shared && !variable->state) {
            keep_for_others(variable, reader->root);
        }
        if (variable->state && variable->current != variable->state) {
            ulna_update_state(reader->root, variable->state, variable->current);
        }
    }
}

// ---- Operators

static void map_handle(ulna_tflite_op *op) {
    enum { CONTAINER, SHARED_NAME };
    ulna_tflite_reader *reader = op->scope->reader;
    const char *container = ulna_flat_text(op->options, CONTAINER);
    const char *name = ulna_flat_text(op->options, SHARED_NAME);
    const char *text =
        ulna_arena_format(&reader->arena, "%zu:%s%s", strlen(container), container, name);
    if (!ulna_graph_check(reader->root, (void *)text)) {
        return;
    }
    const ulna_bytes key = {text, strlen(text)};
    ulna_tflite_variable *variable = ulna_map_get(&reader->handles, key);
    if (!variable) {
        variable = new_variable(reader, name, key);
        ulna_graph_append_in(reader->root, &reader->arena, &reader->resources, variable);
        ulna_graph_remember(reader->root, &reader->handles, key, variable);
    }
    ulna_tflite_output_handle(op, 0, variable);
}

static ulna_tflite_variable *handle_of(ulna_tflite_op *op) {
    ulna_tflite_variable *variable = ulna_tflite_input_variable(op, 0);
    if (!variable) {
        REFUSE(op, "its first input does not come from VAR_HANDLE");
    }
    return variable;
}

static void map_read(ulna_tflite_op *op) {
    ulna_tflite_variable *variable = handle_of(op);
    if (!variable) {
        return;
    }
    const ulna_tensor *value = ulna_tflite_value(variable, op->network, &op->declared[0]);
    if (!value) {
        REFUSE(op, "the variable '%s' has no value yet", variable->name);
    }
    op->outputs[0] = ulna_add_identity(op->network, NULL, value);
}

static void map_assign(ulna_tflite_op *op) {
    if (!op->inputs[1]) {
        REJECT(op, "it has no value to assign");
    } else if (handle_of(op)) {
        ulna_tflite_update_variable(op, 0, op->inputs[1]);
    }
}

// LiteRT runs each such subgraph once, so a second one would set a shared variable back.
static void note_initializer(ulna_tflite_op *op, const ulna_tflite_variable *variable) {
    ulna_tflite_shared *shared = variable->shared;
    const int64_t initializer = 1 + (int64_t)ulna_flat_int(op->options, 0, 0);
    if (shared->initializer && shared->initializer != initializer) {
        ulna_graph_fail(op->network, ULNA_UNSUPPORTED,
                        "another signature initialises the variable '%s' with another subgraph",
                        variable->name);
        return;
    }
    shared->initializer = initializer;
    if (!shared->flag_name && !variable->current->is_constant) {
        shared->flag_name = claim_name(op->scope->reader, "");
    }
}

// The subgraph's layers join the network, where they fold to the variables' first values.
static void map_call_once(ulna_tflite_op *op) {
    ulna_tflite_reader *reader = op->scope->reader;
    ulna_flat_spend(&reader->file, reader->resources.count * sizeof(void *));
    bool is_first = op->network == reader->root && !reader->is_initializing;
    for (size_t i = 0; is_first && i < reader->resources.count; i++) {
        is_first = !((const ulna_tflite_variable *)reader->resources.items[i])->current;
    }
    ulna_tflite_scope scope;
    if (!is_first) {
        REFUSE(op, "CALL_ONCE must come before any use of a variable");
    } else if (ulna_tflite_open_scope(&scope, reader, op->network,
                                      ulna_flat_int(op->options, 0, 0))) {
        reader->is_initializing = true;
        ulna_tflite_read_operators(&scope);
        reader->is_initializing = false;
    }
    for (size_t i = 0; i < reader->resources.count && ulna_tflite_ok(reader); i++) {
        ulna_tflite_variable *variable = reader->resources.items[i];
        if (variable->current && variable->shared) {
            note_initializer(op, variable);
        }
        variable->initial = variable->current ? variable->current : variable->initial;
        variable->state = variable->current = NULL;
    }
}

const ulna_tflite_mapping ulna_tflite_variables[] = {
    {"VAR_HANDLE", map_handle, 0, 1},
    {"READ_VARIABLE", map_read, 0, 1},
    {"ASSIGN_VARIABLE", map_assign},
    {"CALL_ONCE", map_call_once},
    {0},
};
