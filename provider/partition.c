// Making a partition, and fitting it to the node that ONNX Runtime puts in its group's place.
#include "provider/partition.h"

#include <stdlib.h>
#include <string.h>

static void *copy_of(const void *data, size_t size) {
    void *copy = malloc(size);
    return copy ? memcpy(copy, data, size) : NULL;
}

void partition_free(partition *self) {
    while (self) {
        partition *next = self->next;
        runner_free(self->idle);
        ulna_model_free(self->model);
        for (size_t i = 0; i < self->input_count; i++) {
            free(self->inputs[i].name);
        }
        for (size_t i = 0; i < self->output_count; i++) {
            free(self->outputs[i].name);
        }
        for (size_t i = 0; i < self->weight_count; i++) {
            free((void *)self->weights[i].data);
        }
        free(self->inputs);
        free(self->outputs);
        free(self->is_fed);
        free(self->weights);
        free(self->written.data);
        mutex_destroy(&self->lock);
        free(self);
        self = next;
    }
}

// ---- Ports

static ulna_status name_port(port *self, const graph_value *value, ulna_error *error) {
    self->name = copy_of(value->name, strlen(value->name) + 1);
    return self->name ? ULNA_OK : OUT_OF_MEMORY(error);
}

static bool is_port(const group *nodes, const graph_value *value) {
    return group_has_input(nodes, value) && !value->is_constant;
}

static ulna_status add_ports(partition *self, const group *nodes, ulna_error *error) {
    const graph *whole = nodes->graph;
    size_t input_count = 0;
    for (size_t i = 0; i < whole->value_count; i++) {
        input_count += is_port(nodes, &whole->values[i]);
    }
    self->inputs = calloc(input_count + 1, sizeof *self->inputs);
    self->is_fed = calloc(input_count + 1, sizeof *self->is_fed);
    self->outputs = calloc(ulna_model_output_count(self->model), sizeof *self->outputs);
    if (!self->inputs || !self->is_fed || !self->outputs) {
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < whole->value_count; i++) {
        const graph_value *value = &whole->values[i];
        if (is_port(nodes, value)) {
            self->is_fed[self->input_count] = !value->has_default;
            port *input = &self->inputs[self->input_count++];
            ULNA_TRY(name_port(input, value, error));
            input->has_default = value->has_default;
            self->default_count += value->has_default;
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

static ulna_status connect_list(partition *self, const OrtNode *fused, ort_node_list which,
                                ulna_error *error) {
    const ort_api *api = self->provider->api;
    ort_values given;
    ulna_status status = ort_node_values(api, fused, which, &given, error);
    if (status == ULNA_OK) {
        status = which == NODE_INPUTS
                     ? find_positions(api, &given, self->inputs, self->input_count, error)
                     : find_positions(api, &given, self->outputs, self->output_count, error);
    }
    free(given.items);
    return status;
}

ulna_status partition_connect(partition *self, const OrtNode *fused, bool *is_its_node,
                              ulna_error *error) {
    // No two nodes of a graph have an output of the same name.
    *is_its_node = connect_list(self, fused, NODE_OUTPUTS, error) == ULNA_OK;
    return *is_its_node ? connect_list(self, fused, NODE_INPUTS, error) : ULNA_OK;
}

// ---- Defaults

static ulna_status copy_weights(partition *self, const encoder *from, span which,
                                ulna_error *error) {
    for (size_t i = which.start; i < which.end; i++) {
        const ulna_bytes bytes = from->weights[i];
        self->weights[i] = (ulna_bytes){copy_of(bytes.data, bytes.size), bytes.size};
        if (!self->weights[i].data) {
            return OUT_OF_MEMORY(error);
        }
    }
    return ULNA_OK;
}

// Its bytes become the partition's copy, if there are any.
static ulna_status read_default(partition *self, port *input, const graph_value *value,
                                ulna_error *error) {
    const ort_api *api = self->provider->api;
    const OrtValue *initial = NULL;
    ORT_TRY(api, ValueInfo_GetInitializerValue(value->handle, &initial), error);
    ULNA_TRY(ort_read_tensor(api, initial, &input->initial, error));
    if (input->initial.bytes.size) {
        input->initial.bytes = self->weights[value->initializer.weights.start];
    }
    input->has_default_shape = value->has_sure_size && ulna_shape_is_known(&value->tensor.shape);
    return ULNA_OK;
}

static ulna_status keep_source(partition *self, const group *nodes, ulna_error *error) {
    const graph *whole = nodes->graph;
    group_write(nodes, &self->written);
    self->weights = calloc(whole->encoder.weight_count + 1, sizeof *self->weights);
    if (!self->weights || self->written.has_failed) {
        return OUT_OF_MEMORY(error);
    }
    self->weight_count = whole->encoder.weight_count;
    for (size_t i = 0; i < nodes->count; i++) {
        ULNA_TRY(copy_weights(self, &whole->encoder, nodes->nodes[i]->encoded.weights, error));
    }
    for (size_t i = 0, index = 0; i < whole->value_count; i++) {
        const graph_value *value = &whole->values[i];
        if (group_has_input(nodes, value)) {
            ULNA_TRY(copy_weights(self, &whole->encoder, value->initializer.weights, error));
        }
        if (is_port(nodes, value) && value->has_default) {
            ULNA_TRY(read_default(self, &self->inputs[index], value, error));
        }
        index += is_port(nodes, value);
    }
    return ULNA_OK;
}

ulna_status partition_feed(partition *self, const bool *is_fed, ulna_error *error) {
    const char **names = calloc(self->input_count + 1, sizeof *names);
    if (!names) {
        return OUT_OF_MEMORY(error);
    }
    size_t count = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        if (is_fed[i] && self->inputs[i].has_default) {
            names[count++] = self->inputs[i].name;
        }
    }
    const provider *owner = self->provider;
    ulna_network *network = NULL;
    ulna_model *model = NULL;
    ulna_status status =
        read_written(owner->runtime, &self->written, self->weights, names, count, &network, error);
    if (status == ULNA_OK) {
        status = ulna_optimize(network, &owner->settings.model, &model, error);
    }
    ulna_network_free(network);
    free(names);
    ULNA_TRY(status);
    provider_log_warnings(owner, model);
    ulna_model_free(self->model);
    runner_free(self->idle);
    self->model = model;
    self->idle = NULL;
    self->generation++;
    memcpy(self->is_fed, is_fed, self->input_count * sizeof *is_fed);
    return ULNA_OK;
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
    ulna_status status = add_ports(self, nodes, error);
    if (status == ULNA_OK && self->default_count) {
        status = keep_source(self, nodes, error);
    }
    if (status != ULNA_OK) {
        partition_free(self);
        return status;
    }
    *made = self;
    return ULNA_OK;
}
