// Operators that call subgraphs. A body cannot reach outside itself, so the current value of every
// variable goes in, and comes back out, ahead of the operator's own operands.
#include "formats/tflite/reader.h"
#include "graph/shapes.h"

// How an argument gets into a body.
typedef enum route {
    BOUND,    // directly: a constant, or the handle of a variable
    CHANGING, // as an input, of which a loop's body gives the next value
    PASSED,   // as an input
} route;

typedef struct call {
    ulna_tflite_op *op;
    size_t first, count; // the operator's inputs that are arguments
    route *routes;
    bool *loses_rank;
    ulna_list threaded;          // the variables that go through it
    const ulna_tensor **outside; // the value of each of the reader's variables before the call
    size_t outside_count;
    const ulna_tensor **inputs; // of the layer; a condition may take the first place
    size_t input_count;
    const ulna_tensor **outputs;
} call;

static bool open_call(call *site, ulna_tflite_op *op, size_t first, bool threads_variables) {
    ulna_tflite_reader *reader = op->scope->reader;
    const size_t known = reader->variables.count;
    *site = (call){op, first, op->input_count - first, .outside_count = known};
    site->routes = ULNA_TFLITE_NEW(reader, route, site->count);
    site->loses_rank = ULNA_TFLITE_NEW(reader, bool, site->count);
    site->outside = ULNA_TFLITE_NEW(reader, const ulna_tensor *, known);
    site->inputs = ULNA_TFLITE_NEW(reader, const ulna_tensor *, known + op->input_count);
    site->outputs = ULNA_TFLITE_NEW(reader, const ulna_tensor *, known + op->output_count);
    ulna_flat_spend(&reader->file, known * sizeof(void *));
    for (size_t i = 0; i < first && ulna_tflite_ok(reader); i++) {
        site->inputs[site->input_count++] = op->inputs[i];
    }
    for (size_t i = 0; i < known && ulna_tflite_ok(reader); i++) {
        ulna_tflite_variable *variable = reader->variables.items[i];
        if (threads_variables && ulna_tflite_value(variable, op->network, NULL)) {
            ulna_graph_append_in(reader->root, &reader->arena, &site->threaded, variable);
            site->inputs[site->input_count++] = variable->current;
        }
        site->outside[i] = variable->current;
    }
    for (size_t i = 0; i < site->count && ulna_tflite_ok(reader); i++) {
        const ulna_tensor *argument = op->inputs[first + i];
        if (!argument && !ulna_tflite_input_variable(op, first + i)) {
            REJECT(op, "its input %zu is missing", first + i);
        }
        site->routes[i] = !argument || argument->is_constant ? BOUND : PASSED;
    }
    return ulna_tflite_ok(reader);
}

// Lists the layer's remaining inputs, once each argument has its route.
static void pass_arguments(call *site) {
    for (route taken = CHANGING; taken <= PASSED; taken++) {
        for (size_t i = 0; i < site->count; i++) {
            if (site->routes[i] == taken) {
                site->inputs[site->input_count++] = site->op->inputs[site->first + i];
            }
        }
    }
}

// Sizes are left open, since the network's inputs may be resized and a loop's values may grow.
static const ulna_tensor *add_parameter(ulna_network *body, const ulna_tensor *argument,
                                        const char *name, bool loses_rank) {
    ulna_tensor_info info = info_of(argument);
    info.shape = ulna_unknown_shape(loses_rank ? ULNA_UNKNOWN : info.shape.rank);
    const ulna_tensor *input =
        ulna_add_input(body, ULNA_AUTO_ID, ulna_graph_name(body, name), &info);
    ulna_hint_shape(body, input, &argument->typical_shape);
    return input;
}

static void bind_argument(const call *site, ulna_tflite_scope *scope, size_t position) {
    const int64_t index = ulna_flat_int_at(scope->inputs, position);
    const ulna_tensor *argument = site->op->inputs[site->first + position];
    ulna_tflite_binding *slot = ulna_tflite_slot(scope, index);
    if (!slot) {
        return;
    }
    *slot = (ulna_tflite_binding){argument};
    if (!argument) {
        slot->variable = ulna_tflite_input_variable(site->op, site->first + position);
    } else if (site->routes[position] != BOUND) {
        const char *name = ulna_tflite_describe(scope, index).name;
        const ulna_tensor *input =
            add_parameter(scope->network, argument, name, site->loses_rank[position]);
        if (site->routes[position] == CHANGING || !argument->is_constant) {
            slot->tensor = input;
        }
    }
}

// Reads the subgraph in that field of the options as far as its outputs, which the caller adds
// before it calls leave_body().
static bool enter_body(const call *site, size_t field, size_t output_count,
                       ulna_tflite_scope *scope) {
    ulna_tflite_op *op = site->op;
    ulna_tflite_reader *reader = op->scope->reader;
    if (!ulna_tflite_open_scope(scope, reader, ulna_network_create_body(op->network),
                                ulna_flat_int(op->options, field, 0))) {
        return false;
    }
    if (scope->inputs.count != site->count || scope->outputs.count != output_count) {
        REJECT(op, "its subgraph takes %zu tensors and gives %zu, not %zu and %zu",
               scope->inputs.count, scope->outputs.count, site->count, output_count);
        return false;
    }
    for (size_t i = 0; i < site->outside_count; i++) {
        ((ulna_tflite_variable *)reader->variables.items[i])->current = NULL;
    }
    for (size_t i = 0; i < site->threaded.count; i++) {
        ulna_tflite_variable *variable = site->threaded.items[i];
        variable->current =
            add_parameter(scope->network, site->inputs[site->first + i], variable->name, false);
    }
    for (route taken = BOUND; taken <= PASSED; taken++) {
        for (size_t i = 0; i < site->count; i++) {
            if (site->routes[i] == taken) {
                bind_argument(site, scope, i);
            }
        }
    }
    ulna_tflite_read_operators(scope);
    return ulna_tflite_ok(reader);
}

static void leave_body(const call *site) {
    const ulna_list *variables = &site->op->scope->reader->variables;
    for (size_t i = 0; i < site->outside_count; i++) {
        ((ulna_tflite_variable *)variables->items[i])->current = site->outside[i];
    }
}

static void give_variables(const call *site, ulna_network *body) {
    for (size_t i = 0; i < site->threaded.count; i++) {
        const ulna_tflite_variable *variable = site->threaded.items[i];
        ulna_add_output(body, ULNA_AUTO_ID, NULL, variable->current);
    }
}

static void take_variables(const call *site) {
    for (size_t i = 0; i < site->threaded.count && ulna_graph_ok(site->op->network); i++) {
        ((ulna_tflite_variable *)site->threaded.items[i])->current = site->outputs[i];
    }
}

static void give_output(ulna_tflite_scope *scope, size_t position, const ulna_tensor_info *like) {
    const ulna_tensor *y =
        ulna_tflite_resolve(scope, ulna_flat_int_at(scope->outputs, position)).tensor;
    if (!y) {
        ulna_graph_fail(scope->network, ULNA_UNSUPPORTED,
                        "its subgraph gives the handle of a variable");
    }
    ulna_add_output(scope->network, ULNA_AUTO_ID, NULL,
                    like ? ulna_tflite_conform(scope->network, y, like) : y);
}

// A body whose outputs are the operator's.
static ulna_network *read_function(const call *site, size_t field) {
    ulna_tflite_scope scope = {0};
    if (enter_body(site, field, site->op->output_count, &scope)) {
        give_variables(site, scope.network);
        for (size_t i = 0; i < scope.outputs.count; i++) {
            give_output(&scope, i, &site->op->declared[i]);
        }
    }
    leave_body(site);
    return scope.network;
}

static void map_if(ulna_tflite_op *op) {
    enum { THEN, ELSE };
    call site;
    if (!open_call(&site, op, 1, true)) {
        return;
    }
    pass_arguments(&site);
    ulna_if_desc desc = {read_function(&site, THEN)};
    desc.else_body = read_function(&site, ELSE);
    const size_t threaded = site.threaded.count;
    if (threaded + op->output_count > 0) {
        ulna_add_if(op->network, NULL, site.inputs, site.input_count, &desc, site.outputs,
                    threaded + op->output_count);
    }
    take_variables(&site);
    for (size_t i = 0; i < op->output_count; i++) {
        op->outputs[i] = site.outputs[threaded + i];
    }
}

// A backend that knows the composite finds all its operands among the layer's inputs.
static void map_composite(ulna_tflite_op *op) {
    enum { NAME, DECOMPOSITION };
    call site;
    if (!open_call(&site, op, 0, false)) {
        return;
    }
    for (size_t i = 0; i < site.count; i++) {
        site.routes[i] = op->inputs[i] ? PASSED : BOUND;
    }
    pass_arguments(&site);
    const ulna_fused_desc desc = {ulna_flat_text(op->options, NAME),
                                  read_function(&site, DECOMPOSITION)};
    ulna_add_fused(op->network, NULL, site.inputs, site.input_count, &desc, op->outputs,
                   op->output_count);
}

// ---- Loops

enum { LOOP_CONDITION, LOOP_BODY };

// Finds the values that the body does more with than hand on.
static bool route_loop(call *site) {
    ulna_tflite_op *op = site->op;
    ulna_tflite_scope body;
    if (!ulna_tflite_open_scope(&body, op->scope->reader, op->network,
                                ulna_flat_int(op->options, LOOP_BODY, 0))) {
        return false;
    }
    if (op->output_count != site->count || body.inputs.count != site->count ||
        body.outputs.count != site->count) {
        REJECT(op, "it and its body must take and give the same number of tensors");
        return false;
    }
    for (size_t i = 0; i < site->count; i++) {
        const int64_t next = ulna_flat_int_at(body.outputs, i);
        if (op->inputs[i] && next != ulna_flat_int_at(body.inputs, i)) {
            site->routes[i] = CHANGING;
            site->loses_rank[i] =
                ulna_tflite_describe(&body, next).info.shape.rank != op->inputs[i]->shape.rank;
        }
    }
    return true;
}

static ulna_while_desc read_loop(const call *site) {
    ulna_tflite_scope condition = {0};
    ulna_tflite_scope body = {0};
    if (enter_body(site, LOOP_CONDITION, 1, &condition)) {
        give_output(&condition, 0, NULL);
        for (size_t i = 0; i < site->threaded.count; i++) {
            const ulna_tflite_variable *variable = site->threaded.items[i];
            if (variable->current != ulna_network_input(condition.network, i)->tensor) {
                REFUSE(site->op, "its condition changes '%s'", variable->name);
            }
        }
    }
    if (enter_body(site, LOOP_BODY, site->count, &body)) {
        give_variables(site, body.network);
        for (size_t i = 0; i < site->count; i++) {
            if (site->routes[i] == CHANGING) {
                const ulna_tensor_info info = info_of(site->op->inputs[i]);
                give_output(&body, i, &info);
            }
        }
    }
    leave_body(site);
    return (ulna_while_desc){condition.network, body.network};
}

static void map_while(ulna_tflite_op *op) {
    call site;
    if (!open_call(&site, op, 0, true) || !route_loop(&site)) {
        return;
    }
    pass_arguments(&site);
    const ulna_while_desc desc = read_loop(&site);
    if (!ulna_tflite_ok(op->scope->reader)) {
        return;
    }
    ulna_add_while(op->network, NULL, site.inputs, site.input_count, &desc, site.outputs,
                   desc.body->outputs.count);
    take_variables(&site);
    for (size_t i = 0, changed = site.threaded.count; i < site.count; i++) {
        if (site.routes[i] == CHANGING) {
            op->outputs[i] = site.outputs[changed++];
        } else if (op->inputs[i]) {
            op->outputs[i] = ulna_add_identity(op->network, NULL, op->inputs[i]);
        } else {
            ulna_tflite_output_handle(op, i, ulna_tflite_input_variable(op, i));
        }
    }
}

const ulna_tflite_mapping ulna_tflite_control[] = {
    {"IF", map_if, 1},
    {"WHILE", map_while},
    {"STABLEHLO_COMPOSITE", map_composite, 0, 1},
    {0},
};
