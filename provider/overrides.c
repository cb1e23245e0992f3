// Makes a partition's model anew when an initialiser turns out not to have the file's value.
#include "provider/partition.h"

#include <stdlib.h>
#include <string.h>

// Replaces the model by one that has these inputs.
static ulna_status remake_model(partition *self, const bool *is_fed, ulna_error *error) {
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
    ulna_status status = read_written(owner->runtime, &self->source.written, self->source.weights,
                                      names, count, &network, error);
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
    memmove(self->is_fed, is_fed, self->input_count * sizeof *is_fed);
    return ULNA_OK;
}

// ---- Defaults that a run overrides

// ONNX Runtime does not say whose value it passes, so the bytes must tell.
ulna_status port_is_overridden(const ort_api *api, const port *input, OrtKernelContext *context,
                               bool *differs, ulna_error *error) {
    const ort_tensor *initial = &input->initial;
    const OrtValue *value = NULL;
    ort_tensor given = *initial;
    ORT_TRY(api, KernelContext_GetInput(context, input->position, &value), error);
    ULNA_TRY(input->has_default_shape ? ort_read_bytes(api, value, &given.bytes, error)
                                      : ort_read_tensor(api, value, &given, error));
    const size_t size = given.bytes.size;
    *differs = size != initial->bytes.size || !ulna_shape_equal(&given.shape, &initial->shape) ||
               (size && memcmp(given.bytes.data, initial->bytes.data, size) != 0);
    return ULNA_OK;
}

// Another run may have done it meanwhile.
ulna_status partition_feed_overridden(partition *self, OrtKernelContext *context,
                                      ulna_error *error) {
    bool *is_fed = calloc(self->input_count, sizeof *is_fed);
    ulna_status status = is_fed ? ULNA_OK : OUT_OF_MEMORY(error);
    bool has_grown = false;
    for (size_t i = 0; status == ULNA_OK && i < self->input_count; i++) {
        is_fed[i] = self->is_fed[i];
        if (!is_fed[i]) {
            status = port_is_overridden(self->provider->api, &self->inputs[i], context, &is_fed[i],
                                        error);
            has_grown |= is_fed[i];
        }
    }
    if (status == ULNA_OK && has_grown) {
        status = remake_model(self, is_fed, error);
    }
    free(is_fed);
    return status;
}

// ---- Constants that the program supplies

static ulna_status take_constant(partition *self, const port *constant, OrtKernelContext *context,
                                 ulna_error *error) {
    const ort_api *api = self->provider->api;
    const ort_tensor *kept = &constant->initial;
    const OrtValue *value = NULL;
    ort_tensor given;
    ORT_TRY(api, KernelContext_GetInput(context, constant->position, &value), error);
    ULNA_TRY(ort_read_tensor(api, value, &given, error));
    if (given.type != kept->type || !ulna_shape_equal(&given.shape, &kept->shape)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "the initialiser '%s' was supplied with another type or shape than the model's",
            constant->name);
    }
    const size_t size = kept->bytes.size;
    if (size && memcmp(given.bytes.data, kept->bytes.data, size) != 0) {
        memcpy((void *)kept->bytes.data, given.bytes.data, size);
        self->is_model_stale = true;
    }
    return ULNA_OK;
}

ulna_status partition_take_supplied(partition *self, OrtKernelContext *context, ulna_error *error) {
    for (size_t i = 0; i < self->supplied_count; i++) {
        ULNA_TRY(take_constant(self, &self->supplied[i], context, error));
    }
    if (self->is_model_stale) {
        ULNA_TRY(remake_model(self, self->is_fed, error));
        self->is_model_stale = false;
    }
    self->awaits_supplied = false;
    if (!self->default_count) {
        source_free(&self->source);
    }
    return ULNA_OK;
}
