// Making a partition, and fitting it to the node that ONNX Runtime puts in its group's place.
#include "provider/partition.h"

#include <stdlib.h>
#include <string.h>

static void free_ports(port *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free(ports[i].name);
    }
    free(ports);
}

void partition_free(partition *self) {
    while (self) {
        partition *next = self->next;
        runner_free(self->idle);
        ulna_model_free(self->model);
        free_ports(self->inputs, self->input_count);
        free_ports(self->outputs, self->output_count);
        free_ports(self->supplied, self->supplied_count);
        free(self->is_fed);
        source_free(&self->source);
        mutex_destroy(&self->lock);
        free(self);
        self = next;
    }
}

// ---- Ports

static ulna_status name_port(port *self, const graph_value *value, ulna_error *error) {
    const size_t size = strlen(value->name) + 1;
    self->name = malloc(size);
    if (!self->name) {
        return OUT_OF_MEMORY(error);
    }
    memcpy(self->name, value->name, size);
    return ULNA_OK;
}

// An initialiser's port also gets the file's value, whose bytes are the source's.
static ulna_status set_up_input(partition *self, port *input, const group *nodes,
                                const graph_value *value, ulna_error *error) {
    ULNA_TRY(name_port(input, value, error));
    if (!value->has_default && !value->is_supplied) {
        return ULNA_OK;
    }
    if (!self->source.weights) {
        ULNA_TRY(source_keep(&self->source, nodes, error));
    }
    const ort_api *api = self->provider->api;
    const OrtValue *initial = NULL;
    ORT_TRY(api, ValueInfo_GetInitializerValue(value->handle, &initial), error);
    ULNA_TRY(ort_read_tensor(api, initial, &input->initial, error));
    if (input->initial.bytes.size) {
        input->initial.bytes = self->source.weights[value->initializer.weights.start];
    }
    input->has_default = value->has_default;
    input->has_default_shape = value->has_sure_size && ulna_shape_is_known(&value->tensor.shape);
    return ULNA_OK;
}

static ulna_status allocate_ports(partition *self, const group *nodes, ulna_error *error) {
    size_t input_count = 0;
    size_t supplied_count = 0;
    for (size_t i = 0; i < nodes->graph->value_count; i++) {
        const graph_value *value = &nodes->graph->values[i];
        if (group_has_input(nodes, value)) {
            input_count += !value->is_constant;
            supplied_count += value->is_supplied;
        }
    }
    self->inputs = calloc(input_count + 1, sizeof *self->inputs);
    self->is_fed = calloc(input_count + 1, sizeof *self->is_fed);
    self->supplied = calloc(supplied_count + 1, sizeof *self->supplied);
    self->outputs = calloc(ulna_model_output_count(self->model), sizeof *self->outputs);
    return self->inputs && self->is_fed && self->supplied && self->outputs ? ULNA_OK
                                                                           : OUT_OF_MEMORY(error);
}

static ulna_status add_ports(partition *self, const group *nodes, ulna_error *error) {
    ULNA_TRY(allocate_ports(self, nodes, error));
    for (size_t i = 0; i < nodes->graph->value_count; i++) {
        const graph_value *value = &nodes->graph->values[i];
        const bool is_input = group_has_input(nodes, value);
        if (is_input && !value->is_constant) {
            self->is_fed[self->input_count] = !value->has_default;
            self->default_count += value->has_default;
            ULNA_TRY(set_up_input(self, &self->inputs[self->input_count++], nodes, value, error));
        } else if (is_input && value->is_supplied) {
            self->awaits_supplied = true;
            ULNA_TRY(
                set_up_input(self, &self->supplied[self->supplied_count++], nodes, value, error));
        } else if (group_has_output(nodes, value)) {
            ULNA_TRY(name_port(&self->outputs[self->output_count++], value, error));
        }
    }
    return ULNA_OK;
}

static ulna_status find_positions(const ort_api *api, const ort_values *given, port *ports,
                                  size_t count, ulna_error *error) {
    for (port *each = ports; each < ports + count; each++) {
        const char *name = NULL;
        for (each->position = 0; each->position < given->count; each->position++) {
            ORT_TRY(api, GetValueInfoName(given->items[each->position], &name), error);
            if (strcmp(name, each->name) == 0) {
                break;
            }
        }
        if (each->position == given->count) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "ONNX Runtime's fused node lacks the value '%s'", each->name);
        }
    }
    return ULNA_OK;
}

static ulna_status connect_ports(const ort_api *api, const OrtNode *fused, ort_node_list which,
                                 port *ports, size_t count, ulna_error *error) {
    ort_values given;
    ulna_status status = ort_node_values(api, fused, which, &given, error);
    if (status == ULNA_OK) {
        status = find_positions(api, &given, ports, count, error);
    }
    free(given.items);
    return status;
}

ulna_status partition_connect(partition *self, const OrtNode *fused, bool *is_its_node,
                              ulna_error *error) {
    const ort_api *api = self->provider->api;
    // No two nodes of a graph have an output of the same name.
    *is_its_node = connect_ports(api, fused, NODE_OUTPUTS, self->outputs, self->output_count,
                                 error) == ULNA_OK;
    if (!*is_its_node) {
        return ULNA_OK;
    }
    ULNA_TRY(connect_ports(api, fused, NODE_INPUTS, self->inputs, self->input_count, error));
    return connect_ports(api, fused, NODE_INPUTS, self->supplied, self->supplied_count, error);
}

// ---- ONNX Runtime's calls. The partition is all the state that there is.

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
                               void **state) {
    (void)context;
    *state = info;
    return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)info;
    partition *self = state;
    ulna_error error;
    return ort_status(self->provider->api, partition_run(self, context, &error), &error);
}

static void release_state(OrtNodeComputeInfo *info, void *state) {
    (void)info;
    (void)state;
}

ulna_status partition_create(const group *nodes, ulna_model *model, partition **made,
                             ulna_error *error) {
    partition *self = malloc(sizeof *self);
    if (!self) {
        ulna_model_free(model);
        return OUT_OF_MEMORY(error);
    }
    *self = (partition){.compute = {ORT_OLDEST_VERSION, create_state, compute, release_state},
                        .provider = nodes->graph->provider,
                        .lock = MUTEX_INITIALIZER,
                        .model = model};
    const ulna_status status = add_ports(self, nodes, error);
    if (status != ULNA_OK) {
        partition_free(self);
        return status;
    }
    *made = self;
    return ULNA_OK;
}
