// Reads a subgraph's operators in order: finds their inputs, maps them, and binds their outputs.
#include "base/errors.h"
#include "base/sizes.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"
#include "graph/shapes.h"

#include <string.h>

bool ulna_tflite_open_scope(ulna_tflite_scope *scope, ulna_tflite_reader *reader,
                            ulna_network *network, int64_t subgraph) {
    if ((uint64_t)subgraph >= reader->subgraphs.count) {
        ulna_graph_fail(reader->root, ULNA_INVALID_MODEL, "there is no subgraph %lld",
                        (long long)subgraph);
        return false;
    }
    const ulna_flat_table table = ulna_flat_table_at(reader->subgraphs, (size_t)subgraph);
    ulna_tflite_check_fields(reader, table, "SubGraph", SUBGRAPH_FIELDS);
    *scope = (ulna_tflite_scope){reader,
                                 network,
                                 ulna_flat_tables(table, SUBGRAPH_TENSORS),
                                 ulna_flat_ints(table, SUBGRAPH_INPUTS),
                                 ulna_flat_ints(table, SUBGRAPH_OUTPUTS),
                                 ulna_flat_tables(table, SUBGRAPH_OPERATORS)};
    scope->bindings = ULNA_TFLITE_NEW(reader, ulna_tflite_binding, scope->tensors.count);
    if (scope->bindings && reader->persistent[subgraph]) {
        memcpy(scope->bindings, reader->persistent[subgraph],
               scope->tensors.count * sizeof *scope->bindings);
    }
    return ulna_tflite_ok(reader);
}

// ---- Bindings

ulna_tflite_binding *ulna_tflite_slot(ulna_tflite_scope *scope, int64_t index) {
    if ((uint64_t)index >= scope->tensors.count) {
        ulna_graph_fail(scope->network, ULNA_INVALID_MODEL, "there is no tensor %lld",
                        (long long)index);
    }
    return ulna_tflite_ok(scope->reader) ? &scope->bindings[index] : NULL;
}

ulna_tflite_binding ulna_tflite_resolve(ulna_tflite_scope *scope, int64_t index) {
    ulna_tflite_binding *slot = ulna_tflite_slot(scope, index);
    if (!slot) {
        return (ulna_tflite_binding){0};
    }
    if (slot->tensor && slot->variable) {
        const ulna_tensor *value = ulna_tflite_value(slot->variable, scope->network, NULL);
        if (!value) {
            ulna_graph_fail(scope->network, ULNA_UNSUPPORTED,
                            "the variable '%s' cannot be used here", slot->variable->name);
        }
        return (ulna_tflite_binding){value, slot->variable};
    }
    if (!slot->tensor && !slot->variable) {
        const ulna_tflite_tensor tensor = ulna_tflite_describe(scope, index);
        *slot = (ulna_tflite_binding){ulna_tflite_constant(scope, &tensor), NULL, tensor.obstacle};
        if (!slot->tensor) {
            ulna_graph_fail(scope->network, ULNA_INVALID_MODEL,
                            "the tensor '%s' has no data, and nothing before has written it",
                            tensor.name);
        }
    }
    return *slot;
}

static ulna_tflite_binding *slot_of(ulna_tflite_op *op, size_t field, size_t position) {
    const ulna_flat_vector list = field == OPERATOR_INPUTS ? op->input_indices : op->output_indices;
    const int64_t index = position < list.count ? ulna_flat_int_at(list, position) : -1;
    return index == -1 ? NULL : ulna_tflite_slot(op->scope, index);
}

ulna_tflite_variable *ulna_tflite_input_variable(ulna_tflite_op *op, size_t index) {
    const ulna_tflite_binding *slot = slot_of(op, OPERATOR_INPUTS, index);
    return slot ? slot->variable : NULL;
}

void ulna_tflite_output_handle(ulna_tflite_op *op, size_t index, ulna_tflite_variable *variable) {
    ulna_tflite_binding *slot = slot_of(op, OPERATOR_OUTPUTS, index);
    if (slot) {
        *slot = (ulna_tflite_binding){.variable = variable};
    }
}

// ---- One operator

typedef struct operation {
    ulna_tflite_op op;
    ulna_flat_table code;               // its OperatorCode
    const char *name;                   // such as "CONV_2D"
    const ulna_tflite_mapping *mapping; // NULL if there is none
    ulna_tflite_tensor *results;        // one for each output
    ulna_tensor_info *declared;
    char reason[ULNA_MESSAGE_SIZE]; // why it must be a StandIn
} operation;

static void identify(operation *current) {
    ulna_tflite_reader *reader = current->op.scope->reader;
    const ulna_flat_table table = ulna_flat_table_at(
        reader->codes, (uint32_t)ulna_flat_int(current->op.table, OPERATOR_CODE, 0));
    // Old files have only the one-byte code, which stops at 127 in new ones.
    const int32_t code = (int32_t)ulna_max_int(ulna_flat_byte(table, CODE_OLD_BUILTIN, 0),
                                               ulna_flat_int(table, CODE_BUILTIN, 0));
    const bool is_custom = code == BUILTIN_CUSTOM;
    const char *name = is_custom ? ulna_flat_text(table, CODE_CUSTOM) : NULL;
    name = name && *name ? name : ulna_tflite_builtin_name(code);
    name = name ? name : ulna_arena_format(&reader->arena, "BUILTIN_%d", (int)code);
    current->name = ulna_graph_check(reader->root, (void *)name) ? name : "";
    current->code = table;
    current->mapping = ulna_tflite_find_mapping(current->name, is_custom);
}

bool ulna_tflite_is_foreign(ulna_tflite_scope *scope, ulna_flat_table table) {
    operation current = {{.scope = scope, .table = table}};
    identify(&current);
    return !current.mapping;
}

static void read_custom_options(ulna_tflite_op *op) {
    const uint64_t offset = ulna_flat_ulong(op->table, OPERATOR_LARGE_OPTIONS_OFFSET);
    const uint64_t size = ulna_flat_ulong(op->table, OPERATOR_LARGE_OPTIONS_SIZE);
    op->custom_options = offset > 1 ? ulna_flat_span(op->table.file, offset, size)
                                    : ulna_flat_bytes(op->table, OPERATOR_CUSTOM_OPTIONS);
    ulna_flat_spend(op->table.file, op->custom_options.size);
}

static void note_obstacle(operation *current, const char *tensor, const char *obstacle) {
    if (obstacle && current->mapping) {
        (void)snprintf(current->reason, sizeof current->reason, "the tensor '%s' %s", tensor,
                       obstacle);
        current->mapping = NULL;
    }
}

static bool read_operands(operation *current) {
    ulna_tflite_op *op = &current->op;
    ulna_tflite_reader *reader = op->scope->reader;
    op->input_indices = ulna_flat_ints(op->table, OPERATOR_INPUTS);
    op->output_indices = ulna_flat_ints(op->table, OPERATOR_OUTPUTS);
    op->input_count = op->input_indices.count;
    op->output_count = op->output_indices.count;
    const size_t output_slots = ulna_max_size(op->output_count, 1);
    if (!ulna_flat_spend(&reader->file, ulna_size_mul(output_slots, sizeof *current->results))) {
        return false;
    }
    op->inputs = ULNA_TFLITE_NEW(reader, const ulna_tensor *,
                                 ulna_max_size(op->input_count, ULNA_TFLITE_INPUT_SLOTS));
    op->outputs = ULNA_TFLITE_NEW(reader, const ulna_tensor *, output_slots);
    op->declared = current->declared = ULNA_TFLITE_NEW(reader, ulna_tensor_info, output_slots);
    current->results = ULNA_TFLITE_NEW(reader, ulna_tflite_tensor, output_slots);
    for (size_t i = 0; i < op->input_count && ulna_tflite_ok(reader); i++) {
        const int64_t index = ulna_flat_int_at(op->input_indices, i);
        const ulna_tflite_binding input =
            index == -1 ? (ulna_tflite_binding){0} : ulna_tflite_resolve(op->scope, index);
        op->inputs[i] = input.tensor;
        note_obstacle(current, input.tensor ? input.tensor->name : "", input.obstacle);
    }
    for (size_t i = 0; i < op->output_count && ulna_tflite_ok(reader); i++) {
        const int64_t index = ulna_flat_int_at(op->output_indices, i);
        if (ulna_tflite_slot(op->scope, index)) {
            const ulna_tflite_tensor result = ulna_tflite_describe(op->scope, index);
            current->results[i] = result;
            current->declared[i] = result.info;
            note_obstacle(current, result.name, result.is_resource ? NULL : result.obstacle);
        }
    }
    return ulna_tflite_ok(reader);
}

// LiteRT gives these results the type of their operands, whatever the file says.
static void settle_type(operation *current) {
    const ulna_tflite_op *op = &current->op;
    const char *name = current->name;
    const bool follows = !strcmp(name, "ADD") || !strcmp(name, "SUB") || !strcmp(name, "DIV");
    if (follows && op->inputs[1]->type != current->declared->type) {
        ulna_tflite_retype(op->scope, current->results, op->inputs[1]->type);
        *current->declared = current->results->info;
    }
}

static void map(operation *current) {
    ulna_tflite_op *op = &current->op;
    const ulna_tflite_mapping *mapping = current->mapping;
    ulna_tflite_read_options(op, current->name, current->code);
    for (size_t i = 0; i < mapping->inputs; i++) {
        if (!op->inputs[i]) {
            REJECT(op, "its input %zu is missing", i);
            return;
        }
    }
    if (op->output_count < mapping->outputs) {
        REJECT(op, "it has %zu outputs, not %d", op->output_count, mapping->outputs);
        return;
    }
    op->variant = mapping->variant;
    settle_type(current);
    ulna_tflite_settle_scales(op, current->name, current->declared);
    if (ulna_graph_ok(op->network)) {
        mapping->map(op);
    }
    for (size_t i = 0; i < op->output_count && ulna_graph_ok(op->network); i++) {
        if (!op->outputs[i] && !current->results[i].is_resource) {
            REJECT(op, "it cannot have %zu outputs", op->output_count);
        }
        const ulna_tensor *y = ulna_tflite_encode(op->network, op->outputs[i], &op->declared[i]);
        op->outputs[i] = relabel(op, y, &current->results[i].info.quantization);
    }
}

// Older files store a tensor of unknown rank like a scalar.
static bool has_rank(const ulna_tflite_tensor *tensor) {
    return tensor->stored_shape.rank > 0 || ulna_flat_byte(tensor->table, TENSOR_HAS_RANK, 0);
}

static void stand_in(operation *current) {
    ulna_tflite_op *op = &current->op;
    ulna_tflite_reader *reader = op->scope->reader;
    const ulna_stand_in_desc desc = {current->name, *current->reason ? current->reason : NULL,
                                     op->custom_options};
    for (size_t i = 0; i < op->output_count; i++) {
        if (!has_rank(&current->results[i])) {
            current->declared[i].shape = ulna_unknown_shape(ULNA_UNKNOWN);
        }
    }
    if (op->output_count == 0) {
        current->declared[0] = (ulna_tensor_info){ULNA_UINT8, {1, {0}}};
    }
    ulna_add_stand_in(op->network, NULL, op->inputs, op->input_count, &desc, op->declared,
                      op->outputs, ulna_max_size(op->output_count, 1));
    if (op->output_count == 0 && op->network == reader->root) {
        ulna_graph_append_in(reader->root, &reader->arena, &reader->effects, op->outputs[0]);
    } else if (op->output_count == 0) {
        REFUSE(op, "%s is not supported here. %s", current->name, current->reason);
    }
}

static void map_or_stand_in(operation *current, const ulna_origin *origin) {
    ulna_network *network = current->op.network;
    ulna_set_origin(network, origin);
    if (current->mapping) {
        ulna_node *last = network->last;
        ulna_error error;
        map(current);
        if (ulna_network_status(network, &error) != ULNA_UNSUPPORTED ||
            !ulna_graph_roll_back(network, last)) {
            return;
        }
        memcpy(current->reason, error.message, sizeof current->reason);
        ulna_set_origin(network, origin);
        // The mapping may have changed them.
        if (!read_operands(current)) {
            return;
        }
    }
    stand_in(current);
}

static void bind_outputs(operation *current) {
    ulna_tflite_op *op = &current->op;
    for (size_t i = 0; i < op->output_count && ulna_tflite_ok(op->scope->reader); i++) {
        const ulna_tflite_tensor *result = &current->results[i];
        const ulna_tensor *y = op->outputs[i];
        ulna_tflite_binding *slot = slot_of(op, OPERATOR_OUTPUTS, i);
        if (!slot || !y) {
            continue;
        }
        ulna_name_tensor(op->network, y, result->name);
        if (has_rank(result) || y->shape.rank == 0) {
            ulna_hint_shape(op->network, y, &result->stored_shape);
        }
        if (slot->tensor && slot->variable) {
            ulna_tflite_assign(slot->variable, op->network, y);
        } else {
            *slot = (ulna_tflite_binding){y, NULL, result->obstacle};
        }
    }
}

void ulna_tflite_read_operators(ulna_tflite_scope *scope) {
    for (size_t i = 0; i < scope->operators.count && ulna_tflite_ok(scope->reader); i++) {
        operation current = {{.network = scope->network,
                              .scope = scope,
                              .table = ulna_flat_table_at(scope->operators, i)}};
        identify(&current);
        read_custom_options(&current.op);
        if (read_operands(&current)) {
            const char *output = current.op.output_count ? current.results[0].name : "";
            map_or_stand_in(&current, &(ulna_origin){current.name, output, i});
            bind_outputs(&current);
        }
        ulna_error *error = &scope->network->family->error;
        ulna_error_within(error, error->status, "operator %zu (%s)", i, current.name);
    }
    ulna_set_origin(scope->network, NULL);
}
