#include "support/device.h"

#include "os/allocator.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TENSORS = 16 };

test_device device;

static ulna_status allocate(void *session, size_t size, void **buffer, void **host_address,
                            ulna_error *error) {
    (void)session;
    *buffer = *host_address = ulna_default_allocator.allocate(NULL, (size + 63) / 64 * 64, 64);
    return *buffer ? ULNA_OK : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "the device is full");
}

static void release(void *session, void *buffer) {
    (void)session;
    ulna_default_allocator.release(NULL, buffer);
}

static void invert(unsigned char *to, const unsigned char *from, size_t size) {
    for (size_t i = 0; i < size; i++) {
        to[i] = (unsigned char)~from[i];
    }
}

static unsigned char *address(const ulna_storage *storage) {
    return (unsigned char *)storage->buffer + storage->offset;
}

static ulna_status upload(void *session, const ulna_storage *to, const void *data, size_t size,
                          ulna_error *error) {
    (void)session;
    (void)error;
    device.transfers++;
    invert(address(to), data, size);
    return ULNA_OK;
}

static ulna_status download(void *session, const ulna_storage *from, void *data, size_t size,
                            ulna_error *error) {
    (void)session;
    (void)error;
    device.transfers++;
    invert(data, address(from), size);
    return ULNA_OK;
}

const ulna_memory_kind *const device_memory =
    &(ulna_memory_kind){"device", false, false, allocate, release, upload, download};
const ulna_memory_kind *const shared_memory =
    &(ulna_memory_kind){"shared", true, false, allocate, release};

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *facts,
                              void **model, ulna_error *error) {
    int64_t *level = device.is_absent ? NULL : malloc(sizeof *level);
    if (!level) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "it is not plugged in");
    }
    device.host = runtime;
    *facts = device.facts;
    *level = values[0].value.integer;
    *model = level;
    return ULNA_OK;
}

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    device.level = *(const int64_t *)model;
    const bool can = device.supports ? device.supports(layer) : layer->op != ULNA_OP_FUSED;
    return can ? ULNA_OK : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "not today");
}

static ulna_status rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                           ulna_error *error) {
    (void)model;
    (void)error;
    if (device.rewrite) {
        device.rewrite(device.host, subgraph, views);
    } else {
        device.host->keep_rest(views);
    }
    return ULNA_OK;
}

// The constants inside a Fused layer, one after another; `bytes` may be NULL.
static size_t pack(const ulna_subgraph *body, char *bytes) {
    size_t size = 0;
    for (size_t i = 0; body && i < body->layer_count; i++) {
        for (size_t j = 0; j < body->layers[i]->input_count; j++) {
            const ulna_tensor *input = body->layers[i]->inputs[j];
            const size_t length = input && input->is_constant ? ulna_tensor_bytes(input) : 0;
            if (length && bytes) {
                memcpy(bytes + size, input->data, length);
            }
            size += (length + 7) / 8 * 8;
        }
    }
    return size;
}

static ulna_status prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    (void)model;
    if (device.prepares && !device.prepares(layer)) {
        return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "its compiler gave up");
    }
    char *bytes = device.host->reserve_prepared(prepared, pack(layer->body, NULL));
    if (!bytes) {
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    pack(layer->body, bytes);
    device.prepared++;
    (void)snprintf(prepared->kernel, sizeof prepared->kernel, "test_%s", ulna_op_name(layer->op));
    return ULNA_OK;
}

static ulna_status adopt(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                         ulna_error *error) {
    (void)model;
    (void)layer;
    (void)prepared;
    (void)error;
    device.adopted++;
    return ULNA_OK;
}

static void release_handle(void *model, void *handle) {
    (void)model;
    (void)handle;
    device.released++;
}

// Host copies of the tensors that a step has touched so far.
typedef struct bench {
    const ulna_tensor *originals[64];
    ulna_tensor copies[64];
    size_t count;
    const char *packed; // the next constant of a Fused layer; NULL outside one
} bench;

static const ulna_tensor *on_host(bench *work, const ulna_tensor *tensor) {
    for (size_t i = 0; tensor && !tensor->is_constant && i < work->count; i++) {
        if (work->originals[i] == tensor) {
            return &work->copies[i];
        }
    }
    if (!tensor) {
        return NULL;
    }
    assert_true(work->count < 64);
    const size_t size = ulna_tensor_bytes(tensor);
    ulna_tensor *copy = &work->copies[work->count];
    work->originals[work->count++] = tensor;
    *copy = *tensor;
    copy->data = calloc(1, size + 1);
    if (tensor->is_constant && work->packed) {
        memcpy(copy->data, work->packed, size);
        work->packed += (size + 7) / 8 * 8;
    } else if (tensor->storage.kind == device_memory) {
        invert(copy->data, address(&tensor->storage), size);
    } else if (tensor->data) {
        memcpy(copy->data, tensor->data, size);
    }
    return copy;
}

static ulna_status compute(bench *work, const ulna_layer *layer, ulna_error *error) {
    const ulna_tensor *tensors[MOST_TENSORS];
    ulna_layer copy = *layer;
    copy.inputs = tensors;
    copy.outputs = tensors + layer->input_count;
    for (size_t i = 0; i < layer->input_count + layer->output_count; i++) {
        tensors[i] = on_host(work, i < layer->input_count ? layer->inputs[i]
                                                          : layer->outputs[i - layer->input_count]);
    }
    return device.host->evaluate(device.host, &copy, error);
}

static ulna_status run_step(const ulna_step *step, ulna_error *error) {
    const ulna_layer *layer = step->layer;
    bench *work = calloc(1, sizeof *work);
    work->packed = layer->body ? step->prepared->bytes.data : NULL;
    ulna_status status = layer->body ? ULNA_OK : compute(work, layer, error);
    for (size_t i = 0; layer->body && i < layer->body->layer_count && status == ULNA_OK; i++) {
        status = compute(work, layer->body->layers[i], error);
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        const ulna_tensor *output = layer->outputs[i];
        assert_true(output->storage.kind || !device.facts.no_host_outputs);
        if (output->storage.kind == device_memory) {
            invert(address(&output->storage), on_host(work, output)->data,
                   ulna_tensor_bytes(output));
        } else {
            memcpy(output->data, on_host(work, output)->data, ulna_tensor_bytes(output));
        }
    }
    while (work->count) {
        free(work->copies[--work->count].data);
    }
    free(work);
    return status;
}

static ulna_status run(void *session, ulna_run *steps, ulna_error *error) {
    (void)session;
    device.runs++;
    if (!steps->steps[0]->layer->inputs[0]->producer) {
        device.first_input = steps->steps[0]->layer->inputs[0]->data;
    }
    device.last_output = steps->steps[steps->step_count - 1]->layer->outputs[0]->data;
    for (steps->failed_step = 0; steps->failed_step < steps->step_count; steps->failed_step++) {
        if (device.fails_to_run) {
            return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "it caught fire");
        }
        ULNA_TRY(run_step(steps->steps[steps->failed_step], error));
    }
    return ULNA_OK;
}

// Any layer can run in place, since it reads its inputs before it writes.
static ulna_status plan(void *session, ulna_step *step, ulna_error *error) {
    (void)session;
    (void)error;
    step->in_place_inputs = UINT64_MAX;
    return ULNA_OK;
}

void add_device(fixture *f) {
    static const ulna_option_spec options[] = {
        {{"level", ULNA_OPTION_INTEGER, {.integer = 1}}, "A number", NULL, 0, 9}};
    static const ulna_backend table = {ULNA_BACKEND_VERSION,
                                       .name = "device",
                                       .option_count = 1,
                                       .options = options,
                                       .open_model = open_model,
                                       .close_model = free,
                                       .supports = supports,
                                       .rewrite = rewrite,
                                       .prepare = prepare,
                                       .adopt = adopt,
                                       .release = release_handle,
                                       .plan = plan,
                                       .run = run};
    device = (test_device){0};
    expect_ok(f, ulna_runtime_add_backend(f->runtime, &table, &f->error));
    f->options.backends = "device,ref";
}

void isolate_device(const ulna_memory_kind *const *kind) {
    device.facts.memory_kinds = kind;
    device.facts.memory_kind_count = 1;
    device.facts.no_host_inputs = device.facts.no_host_outputs = true;
}

const ulna_placement *placement_of(const fixture *f, const char *name) {
    const ulna_report *report = ulna_model_report(f->model);
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_layer *layer = report->placements[i]->layer;
        for (size_t j = 0; layer->op != ULNA_OP_COPY && j < layer->origin_count; j++) {
            if (strcmp(layer->origins[j].name, name) == 0) {
                return report->placements[i];
            }
        }
    }
    fail_msg("no layer comes from '%s'", name);
    abort();
}

const char *placed_kinds(const fixture *f) {
    static char text[1024];
    const ulna_report *report = ulna_model_report(f->model);
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = 0; i < report->placement_count && length < sizeof text; i++) {
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? " " : "",
                                   ulna_layer_kind(report->placements[i]->layer));
    }
    return text;
}
