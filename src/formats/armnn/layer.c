// Reads one layer: finds its inputs, maps it, and holds its outputs to what the file declares.
#include "base/errors.h"
#include "base/sizes.h"
#include "formats/armnn/reader.h"
#include "graph/shapes.h"

#include <string.h>

// ---- Slots

// The layer that feeds an input slot, and which of its outputs does.
static ulna_armnn_layer *find_source(ulna_armnn_reader *reader, ulna_flat_table slot,
                                     size_t *output) {
    const uint64_t connection = ulna_flat_ulong(slot, SLOT_CONNECTION);
    const uint32_t index = (uint32_t)connection;
    *output = (size_t)(connection >> 32);
    const bool is_connected = ulna_flat_next_field(slot, SLOT_CONNECTION) == SLOT_CONNECTION;
    return is_connected ? ulna_map_get(&reader->by_index, (ulna_bytes){&index, sizeof index})
                        : NULL;
}

// The same bytes, under the scales of `info`.
static const ulna_tensor *reinterpret(ulna_armnn_op *op, const ulna_tensor *x,
                                      const ulna_tensor_info *info) {
    if (x && x->type != info->type) {
        return REJECT(op, "a tensor of %s is declared as %s", ulna_type_name(x->type),
                      ulna_type_name(info->type));
    }
    return relabel(op, x, &info->quantization);
}

static const ulna_tensor *read_input(ulna_armnn_reader *reader, ulna_armnn_op *op,
                                     ulna_flat_table slot, size_t index) {
    size_t output = 0;
    const ulna_armnn_layer *source = find_source(reader, slot, &output);
    if (!source) {
        return REJECT(op, "its input %zu is connected to no layer", index);
    }
    if (!source->outputs) {
        return REJECT(op, "its input %zu comes from layer %zu, which %s", index, source->position,
                      source->is_begun ? "depends on it" : "is a port that is no listed input");
    }
    if (output >= source->output_count) {
        return REJECT(op, "its input %zu is output %zu of layer %zu, which has %zu", index, output,
                      source->position, source->output_count);
    }
    const ulna_tensor *x = source->outputs[output];
    if (!ulna_flat_byte(slot, SLOT_IS_OVERRIDDEN, false)) {
        return x;
    }
    const ulna_tensor_info info = ulna_armnn_info(op, ulna_flat_child(slot, SLOT_OVERRIDE));
    x = ulna_shapes_agree(&x->shape, &info.shape) ? x : ulna_armnn_reshape(op, x, &info.shape);
    return reinterpret(op, x, &info);
}

// Each slot says which of the layer's it is.
static bool read_slots(ulna_armnn_reader *reader, const ulna_armnn_layer *layer,
                       ulna_armnn_op *op) {
    enum { SLOT_INFO = SLOT_INDEX + 1, OUTPUT_SLOT_FIELDS };
    const ulna_flat_vector output_slots = ulna_flat_tables(layer->base, BASE_OUTPUTS);
    op->input_count = layer->input_slots.count;
    op->output_count = output_slots.count;
    if (!ulna_flat_spend(&reader->file, ulna_size_mul(op->output_count, sizeof *op->declared))) {
        return false;
    }
    op->inputs =
        ULNA_ARMNN_NEW(reader, const ulna_tensor *, op->input_count + ULNA_ARMNN_INPUT_SLOTS);
    op->outputs = ULNA_ARMNN_NEW(reader, const ulna_tensor *, op->output_count);
    op->declared = ULNA_ARMNN_NEW(reader, ulna_tensor_info, op->output_count);
    for (size_t i = 0; i < op->input_count && ulna_armnn_ok(reader); i++) {
        const ulna_flat_table slot = ulna_flat_table_at(layer->input_slots, i);
        const size_t index = (uint32_t)ulna_flat_int(slot, SLOT_INDEX, 0);
        ulna_armnn_check_fields(op->network, slot, "InputSlot", SLOT_FIELDS);
        if (index >= op->input_count || op->inputs[index]) {
            REJECT(op, "its %zu inputs are misnumbered", op->input_count);
            return false;
        }
        op->inputs[index] = read_input(reader, op, slot, index);
    }
    for (size_t i = 0; i < op->output_count && ulna_armnn_ok(reader); i++) {
        const ulna_flat_table slot = ulna_flat_table_at(output_slots, i);
        const size_t index = (uint32_t)ulna_flat_int(slot, SLOT_INDEX, 0);
        ulna_armnn_check_fields(op->network, slot, "OutputSlot", OUTPUT_SLOT_FIELDS);
        if (index >= op->output_count || op->declared[index].type) {
            REJECT(op, "its %zu outputs are misnumbered", op->output_count);
            return false;
        }
        op->declared[index] = ulna_armnn_info(op, ulna_flat_child(slot, SLOT_INFO));
    }
    return op->outputs && ulna_armnn_ok(reader);
}

// ---- Mapping

// Arm NN has [1] for most scalars, and can be told to overlook other dimensions of size 1.
static const ulna_tensor *shape_as_declared(ulna_armnn_op *op, const ulna_tensor *y,
                                            const ulna_shape *declared) {
    if (!y || ulna_shapes_agree(&y->shape, declared)) {
        return y;
    }
    const bool is_open_scalar = y->shape.rank == 0 && ulna_shape_count(declared) == ULNA_UNKNOWN;
    if (!is_open_scalar && !ulna_shapes_agree_squeezed(&y->shape, declared)) {
        return REJECT(op, "it gives %s, but the file declares %s", ulna_shape_text(&y->shape).text,
                      ulna_shape_text(declared).text);
    }
    return ulna_armnn_reshape(op, y, declared);
}

static void map(ulna_armnn_op *op, const ulna_armnn_mapping *mapping) {
    if (op->input_count < mapping->least_inputs ||
        (op->input_count > mapping->most_inputs && mapping->most_inputs != MANY)) {
        REJECT(op, "it cannot have %zu inputs", op->input_count);
    } else if (mapping->outputs == MANY ? !op->output_count
                                        : op->output_count != mapping->outputs) {
        REJECT(op, "it cannot have %zu outputs", op->output_count);
    }
    ulna_armnn_check_fields(op->network, op->table, "table", mapping->fields);
    if (mapping->option_fields) {
        op->options = ulna_flat_child(op->table, LAYER_DESCRIPTOR);
        ulna_armnn_check_fields(op->network, op->options, "descriptor", mapping->option_fields);
    }
    op->variant = mapping->variant;
    if (ulna_graph_ok(op->network)) {
        mapping->map(op);
    }
    for (size_t i = 0; i < op->output_count; i++) {
        const ulna_tensor_info *declared = &op->declared[i];
        const ulna_tensor *y = mapping->copies_bytes
                                   ? reinterpret(op, op->outputs[i], declared)
                                   : ulna_armnn_encode(op, op->outputs[i], declared);
        op->outputs[i] = shape_as_declared(op, y, &declared->shape);
    }
}

static void map_or_stand_in(ulna_armnn_op *op, const ulna_armnn_mapping *mapping,
                            const ulna_origin *origin) {
    ulna_network *network = op->network;
    ulna_node *last = network->last;
    ulna_error error;
    if (mapping) {
        map(op, mapping);
    } else {
        REFUSE(op, "it is not in Arm NN 24.05's schema");
    }
    if (op->output_count && ulna_network_status(network, &error) == ULNA_UNSUPPORTED &&
        ulna_graph_roll_back(network, last)) {
        ulna_set_origin(network, origin);
        ulna_add_stand_in(network, NULL, op->inputs, op->input_count,
                          &(ulna_stand_in_desc){origin->op, error.message}, op->declared,
                          op->outputs, op->output_count);
    }
}

// The id is set apart, as the builder takes -1 for its own choice.
static void add_port(ulna_armnn_op *op, const ulna_armnn_layer *layer) {
    ulna_network *network = op->network;
    const bool is_input = layer->code == INPUT_LAYER;
    ulna_armnn_check_fields(network, layer->table, "table", 1);
    if (op->input_count != !is_input || op->output_count != is_input) {
        REJECT(op, "it has %zu inputs and %zu outputs", op->input_count, op->output_count);
    } else if (is_input) {
        op->outputs[0] = ulna_add_input(network, 0, layer->name, op->declared);
    } else {
        ulna_add_output(network, 0, layer->name, op->inputs[0]);
    }
    const ulna_list *ports = is_input ? &network->inputs : &network->outputs;
    if (ulna_graph_ok(network)) {
        ((ulna_port *)ports->items[ports->count - 1])->id = layer->binding_id;
    }
}

static void add_layer(ulna_armnn_reader *reader, ulna_armnn_layer *layer) {
    ulna_network *network = reader->network;
    const bool is_port = ulna_armnn_is_port(layer);
    const ulna_armnn_mapping *mapping = ulna_armnn_find_mapping(layer->code);
    char unknown[sizeof "Layer255"];
    (void)snprintf(unknown, sizeof unknown, "Layer%d", (uint8_t)layer->code);
    const char *port = layer->code == INPUT_LAYER ? "Input" : "Output";
    const char *other = mapping ? mapping->name : unknown;
    const ulna_origin origin = {is_port ? port : other, layer->name, layer->position};
    ulna_armnn_op op = {network, &reader->arena, reader->has_old_depthwise, .table = layer->table,
                        .options = {&reader->file}};
    ulna_set_origin(network, &origin);
    const bool has_slots = read_slots(reader, layer, &op);
    if (has_slots && is_port) {
        add_port(&op, layer);
    } else if (has_slots) {
        map_or_stand_in(&op, mapping, &origin);
        for (size_t i = 0; i < op.output_count; i++) {
            ulna_name_tensor(network, op.outputs[i], layer->name);
            ulna_hint_shape(network, op.outputs[i], &op.declared[i].shape);
        }
    }
    layer->outputs = op.outputs;
    layer->output_count = op.output_count;
    ulna_error *error = &network->family->error;
    ulna_error_within(error, error->status, "layer %zu (%s)", layer->position, origin.op);
}

// The file has layers in the order in which they were made, which need not be one in which they can
// run. A chain of them can be long, so this does not recurse.
void ulna_armnn_read_layer(ulna_armnn_reader *reader, ulna_armnn_layer *layer) {
    while (layer && !layer->outputs && ulna_armnn_ok(reader)) {
        layer->is_begun = true;
        if (layer->next_slot == layer->input_slots.count) {
            add_layer(reader, layer);
            layer = layer->waiter;
            continue;
        }
        size_t output = 0;
        ulna_armnn_layer *source = find_source(
            reader, ulna_flat_table_at(layer->input_slots, layer->next_slot++), &output);
        if (source && !source->is_begun && !ulna_armnn_is_port(source)) {
            source->waiter = layer;
            layer = source;
        }
    }
}
