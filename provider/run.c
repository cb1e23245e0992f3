// One run of a partition, in ONNX Runtime's memory.
#include "provider/partition.h"

#include <stdlib.h>
#include <string.h>

typedef struct runner_input {
    bool is_fed;
    bool is_scalar;
    ulna_bytes bytes; // in this run
} runner_input;

typedef struct runner_output {
    ulna_shape shape; // as far as the model knows it
    bool is_bound;    // in this run
} runner_output;

// A session, and what it needs to know of its model. There are as many as runs have overlapped.
struct runner {
    runner *next;
    size_t generation;
    ulna_session *session;
    runner_input *inputs;
    runner_output *outputs;
};

void runner_free(runner *self) {
    while (self) {
        runner *next = self->next;
        ulna_session_free(self->session);
        free(self->inputs);
        free(self->outputs);
        free(self);
        self = next;
    }
}

static ulna_status set_up(runner *own, const partition *self, ulna_error *error) {
    own->generation = self->generation;
    own->inputs = calloc(self->input_count + 1, sizeof *own->inputs);
    own->outputs = calloc(self->output_count + 1, sizeof *own->outputs);
    if (!own->inputs || !own->outputs) {
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0, index = 0; i < self->input_count; i++) {
        if (self->is_fed[i]) {
            const int32_t rank = ulna_model_input(self->model, index++)->tensor->shape.rank;
            own->inputs[i] = (runner_input){.is_fed = true, .is_scalar = rank == 0};
        }
    }
    for (size_t i = 0; i < self->output_count; i++) {
        own->outputs[i].shape = ulna_model_output(self->model, i)->tensor->shape;
    }
    return ulna_session_create(self->model, &own->session, error);
}

// The caller holds the lock.
static ulna_status find_runner(partition *self, runner **own, OrtKernelContext *context,
                               ulna_error *error) {
    *own = self->idle;
    if (*own) {
        self->idle = (*own)->next;
        (*own)->next = NULL;
        return ULNA_OK;
    }
    if (self->awaits_supplied) {
        ULNA_TRY(partition_take_supplied(self, context, error));
    }
    *own = calloc(1, sizeof **own);
    return *own ? set_up(*own, self, error) : OUT_OF_MEMORY(error);
}

// Even after a failure, `own` is to be given back.
static ulna_status take_runner(partition *self, runner **own, OrtKernelContext *context,
                               ulna_error *error) {
    mutex_lock(&self->lock);
    const ulna_status status = find_runner(self, own, context, error);
    mutex_unlock(&self->lock);
    return status;
}

static void give_back(partition *self, runner *own) {
    mutex_lock(&self->lock);
    const bool is_of_use = own && own->session && own->generation == self->generation;
    if (is_of_use) {
        own->next = self->idle;
        self->idle = own;
    }
    mutex_unlock(&self->lock);
    runner_free(is_of_use ? NULL : own);
}

// Swaps the runner for another if its model has, as a constant, something that this run overrides.
static ulna_status suit_overrides(partition *self, runner **own, OrtKernelContext *context,
                                  ulna_error *error) {
    bool differs = false;
    for (size_t i = 0; !differs && i < self->input_count; i++) {
        if (!(*own)->inputs[i].is_fed) {
            ULNA_TRY(port_is_overridden(self->provider->api, &self->inputs[i], context, &differs,
                                        error));
        }
    }
    if (!differs) {
        return ULNA_OK;
    }
    mutex_lock(&self->lock);
    const ulna_status status = partition_feed_overridden(self, context, error);
    mutex_unlock(&self->lock);
    ULNA_TRY(status);
    give_back(self, *own);
    return take_runner(self, own, context, error);
}

// ---- Inputs and outputs

static ulna_status bind_inputs(const partition *self, runner *own, OrtKernelContext *context,
                               ulna_error *error) {
    const ort_api *api = self->provider->api;
    for (size_t i = 0, index = 0; i < self->input_count; i++) {
        runner_input *input = &own->inputs[i];
        if (!input->is_fed) {
            continue;
        }
        const OrtValue *value = NULL;
        ort_tensor given;
        ORT_TRY(api, KernelContext_GetInput(context, self->inputs[i].position, &value), error);
        ULNA_TRY(ort_read_tensor(api, value, &given, error));
        // ONNX Runtime does not check the shape of a scalar, and programs pass lists of one.
        if (input->is_scalar && ulna_shape_count(&given.shape) == 1) {
            given.shape.rank = 0;
        }
        input->bytes = given.bytes;
        ULNA_TRY(ulna_session_bind_input(own->session, index++, given.bytes.data, given.bytes.size,
                                         &given.shape, error));
    }
    return ULNA_OK;
}

static ulna_status get_output(const partition *self, size_t index, const ulna_shape *shape,
                              OrtKernelContext *context, void **data, size_t *size,
                              ulna_error *error) {
    const ort_api *api = self->provider->api;
    OrtValue *value = NULL;
    ORT_TRY(api,
            KernelContext_GetOutput(context, self->outputs[index].position, shape->dims,
                                    (size_t)shape->rank, &value),
            error);
    ORT_TRY(api, GetTensorSizeInBytes(value, size), error);
    return ort_check(api, api->GetTensorMutableData(value, data), error);
}

// With I/O binding, a program may have a state's next value written over its last.
static bool overlaps_input(const partition *self, const runner *own, const void *data,
                           size_t size) {
    const uintptr_t start = (uintptr_t)data;
    for (size_t i = 0; i < self->input_count; i++) {
        const ulna_bytes input = own->inputs[i].bytes;
        if (start < (uintptr_t)input.data + input.size && (uintptr_t)input.data < start + size) {
            return true;
        }
    }
    return false;
}

// ONNX Runtime gives memory only for a shape, so the others wait until the run has told theirs.
static ulna_status bind_outputs(const partition *self, runner *own, OrtKernelContext *context,
                                ulna_error *error) {
    for (size_t i = 0; i < self->output_count; i++) {
        runner_output *output = &own->outputs[i];
        if (ulna_shape_is_known(&output->shape)) {
            void *data = NULL;
            size_t size = 0;
            ULNA_TRY(get_output(self, i, &output->shape, context, &data, &size, error));
            output->is_bound = size && !overlaps_input(self, own, data, size);
            ULNA_TRY(ulna_session_bind_output(own->session, i, output->is_bound ? data : NULL, size,
                                              error));
        }
    }
    return ULNA_OK;
}

static ulna_status copy_outputs(const partition *self, const runner *own, OrtKernelContext *context,
                                ulna_error *error) {
    for (size_t i = 0; i < self->output_count; i++) {
        if (!own->outputs[i].is_bound) {
            const ulna_tensor *result = ulna_session_output(own->session, i);
            void *data = NULL;
            size_t size = 0;
            ULNA_TRY(get_output(self, i, &result->shape, context, &data, &size, error));
            if (size) {
                memmove(data, result->data, size);
            }
        }
    }
    return ULNA_OK;
}

static ulna_status run(partition *self, runner **own, OrtKernelContext *context,
                       ulna_error *error) {
    ULNA_TRY(take_runner(self, own, context, error));
    if (self->default_count) {
        ULNA_TRY(suit_overrides(self, own, context, error));
    }
    ULNA_TRY(bind_inputs(self, *own, context, error));
    ULNA_TRY(bind_outputs(self, *own, context, error));
    ULNA_TRY(ulna_session_run((*own)->session, error));
    return copy_outputs(self, *own, context, error);
}

ulna_status partition_run(partition *self, OrtKernelContext *context, ulna_error *error) {
    runner *own = NULL;
    const ulna_status status = run(self, &own, context, error);
    give_back(self, own);
    return status;
}
