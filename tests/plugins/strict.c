// A backend that takes quantised layers in one type of byte only, and perhaps only static shapes.
// It runs them by the host's reference kernels, and fails a run that breaks its rules.
#include <string.h>
#include <ulna/backend.h>

typedef struct context {
    const ulna_host *host;
    ulna_type computed, constant;
    bool only_convolutions, symmetric_weights;
    int64_t error;
} context;

enum { BYTES, ONLY_CONVOLUTIONS, SYMMETRIC_WEIGHTS, STATIC_SHAPES, ERROR };

static const ulna_option_spec options[] = {
    [BYTES] = {{"bytes", ULNA_OPTION_TEXT, {.text = "int8"}},
               "its type; mixed is uint8 with int8 constants",
               "int8|uint8|mixed"},
    [ONLY_CONVOLUTIONS] = {{"only_convolutions", ULNA_OPTION_FLAG}, "it has no other layer"},
    [SYMMETRIC_WEIGHTS] = {{"symmetric_weights", ULNA_OPTION_FLAG}, "their zero point is 0"},
    [STATIC_SHAPES] = {{"static_shapes", ULNA_OPTION_FLAG}, "it needs them"},
    [ERROR] = {{"error", ULNA_OPTION_INTEGER}, "steps by which each first element is wrong"},
};

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    const ulna_host *host = runtime;
    const char *bytes = values[BYTES].value.text;
    context *self = *model = host->allocator.allocate(host->allocator.user, sizeof *self, 8);
    if (!self) {
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    *self = (context){host,
                      strcmp(bytes, "int8") == 0 ? ULNA_INT8 : ULNA_UINT8,
                      strcmp(bytes, "uint8") == 0 ? ULNA_UINT8 : ULNA_INT8,
                      values[ONLY_CONVOLUTIONS].value.flag,
                      values[SYMMETRIC_WEIGHTS].value.flag,
                      values[ERROR].value.integer};
    device->static_shapes = values[STATIC_SHAPES].value.flag;
    return ULNA_OK;
}

static void close_model(void *model) {
    const ulna_allocator *allocator = &((context *)model)->host->allocator;
    allocator->release(allocator->user, model);
}

static bool is_byte(const ulna_tensor *tensor) {
    return tensor && ulna_type_bits(tensor->type) == 8 && ulna_is_quantized(tensor);
}

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    const context *self = model;
    if (self->only_convolutions && layer->op != ULNA_OP_CONV) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has only convolutions");
    }
    if (!layer->output_count || !is_byte(layer->outputs[0]) || layer->op == ULNA_OP_STAND_IN ||
        layer->op == ULNA_OP_UNIQUE || layer->body) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has only layers of bytes");
    }
    for (size_t i = 0; i < layer->input_count + layer->output_count; i++) {
        const ulna_tensor *tensor =
            i < layer->input_count ? layer->inputs[i] : layer->outputs[i - layer->input_count];
        if (is_byte(tensor) &&
            tensor->type != (tensor->is_constant ? self->constant : self->computed)) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "wrong type");
        }
    }
    if (self->symmetric_weights && layer->op == ULNA_OP_CONV &&
        layer->inputs[1]->quantization.zero_point) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "asymmetric weights");
    }
    return ULNA_OK;
}

static ulna_status run(void *model, ulna_run *work, ulna_error *error) {
    const context *self = model;
    for (size_t i = 0; i < work->step_count; i++) {
        const ulna_layer *layer = work->steps[i]->layer;
        ULNA_TRY(supports(model, layer, error));
        ULNA_TRY(self->host->evaluate(self->host, layer, error));
        uint8_t *first = layer->outputs[0]->data;
        *first += (uint8_t)(*first & 64 ? -self->error : self->error); // away from any wrapping
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend backend = {
        ULNA_BACKEND_VERSION,
        .name = "strict",
        .description = "Layers of one type of byte",
        .option_count = sizeof options / sizeof *options,
        .options = options,
        .open_model = open_model,
        .close_model = close_model,
        .supports = supports,
        .run = run,
    };
    return &backend;
}
