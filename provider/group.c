// Finds a group's boundary, and writes and reads its model.
#include "provider/group.h"

#include <stdlib.h>
#include <string.h>

enum { IR_VERSION = 10 }; // the importer tells a model by this field, and ignores its value

ulna_status group_create(group *self, const graph *whole, ulna_error *error) {
    *self = (group){.graph = whole,
                    .nodes = calloc(whole->node_count + 1, sizeof *self->nodes),
                    .uses = calloc(whole->value_count + 1, sizeof *self->uses)};
    return self->nodes && self->uses ? ULNA_OK : OUT_OF_MEMORY(error);
}

void group_free(group *self) {
    free(self->nodes);
    free(self->uses);
}

void group_settle(group *self, size_t count) {
    const graph_value *values = self->graph->values;
    self->count = count;
    memset(self->uses, 0, self->graph->value_count * sizeof *self->uses);
    for (size_t i = 0; i < count; i++) {
        const graph_node *node = self->nodes[i];
        for (size_t j = 0; j < node->input_count; j++) {
            value_use *use = &self->uses[node->inputs[j] - values];
            use->reads++;
            use->captures += j >= node->input_count - node->capture_count;
        }
        for (size_t j = 0; j < node->output_count; j++) {
            self->uses[node->outputs[j] - values].is_made = true;
        }
    }
}

const value_use *group_use(const group *self, const graph_value *value) {
    return &self->uses[value - self->graph->values];
}

bool group_has_input(const group *self, const graph_value *value) {
    const value_use *use = group_use(self, value);
    return use->reads && !use->is_made;
}

bool group_has_output(const group *self, const graph_value *value) {
    const value_use *use = group_use(self, value);
    return use->is_made && (value->is_graph_output || use->reads < value->reader_count);
}

static void write_input(const group *self, const graph_value *value, writer *to) {
    if (value->is_constant || value->has_default) {
        write_span(to, &self->graph->encoder.messages, value->initializer.message);
    }
    if (!value->is_constant) {
        ort_tensor declared = value->tensor;
        for (int32_t axis = 0; !value->has_sure_size && axis < declared.shape.rank; axis++) {
            declared.shape.dims[axis] = ULNA_UNKNOWN;
        }
        encode_declaration(to, GRAPH_INPUT, value->name, &declared);
    }
}

void group_write(const group *self, writer *to) {
    const graph *whole = self->graph;
    write_integer(to, MODEL_IR_VERSION, IR_VERSION);
    const size_t start = begin_message(to, MODEL_GRAPH);
    for (size_t i = 0; i < self->count; i++) {
        write_span(to, &whole->encoder.messages, self->nodes[i]->encoded.message);
    }
    for (size_t i = 0; i < whole->value_count; i++) {
        const graph_value *value = &whole->values[i];
        if (group_has_input(self, value)) {
            write_input(self, value, to);
        } else if (self->uses[i].is_made) {
            const bool is_port = group_has_output(self, value) && value->tensor.type;
            encode_declaration(to, is_port ? GRAPH_OUTPUT : GRAPH_VALUE_INFO, value->name,
                               &value->tensor);
        }
    }
    end_message(to, start);
    write_span(to, &whole->encoder.messages, whole->opsets);
}

ulna_status read_written(ulna_runtime *runtime, const writer *model, const ulna_bytes *weights,
                         const char *const *fed, size_t fed_count, ulna_network **network,
                         ulna_error *error) {
    const ulna_read_options options = {.fed_initializers = fed,
                                       .fed_initializer_count = fed_count,
                                       .find_external_data = find_weight,
                                       .user = (void *)weights};
    if (model->has_failed) {
        return OUT_OF_MEMORY(error);
    }
    return ulna_network_read_memory(runtime, (ulna_bytes){model->data, model->size}, &options,
                                    network, error);
}
