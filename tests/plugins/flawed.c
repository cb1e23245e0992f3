// A backend for float32 unary layers and gathers with one flaw of choice, for `ulna conform` to
// find.
#include <string.h>
#include <ulna/backend.h>

typedef struct context {
    const ulna_host *host;
    char flaw[16];
    size_t first_count; // of the first output that a session wrote
} context;

static const ulna_option_spec options[] = {
    {{"flaw", ULNA_OPTION_TEXT, {.text = "none"}},
     "what it gets wrong",
     "none|gain|stale_size|unchecked"},
};

static ulna_status copy_context(const context *from, void **to, ulna_error *error) {
    *to = from->host->allocator.allocate(from->host->allocator.user, sizeof *from, 8);
    if (!*to) {
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    *(context *)*to = *from;
    return ULNA_OK;
}

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    context opened = {runtime};
    (void)device;
    (void)snprintf(opened.flaw, sizeof opened.flaw, "%s", values[0].value.text);
    return copy_context(&opened, model, error);
}

static ulna_status open_session(void *model, void **session, ulna_error *error) {
    return copy_context(model, session, error);
}

static void close_context(void *opened) {
    const ulna_allocator *allocator = &((context *)opened)->host->allocator;
    allocator->release(allocator->user, opened);
}

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const bool is_known = layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_GATHER;
    return is_known && layer->outputs[0]->type == ULNA_FLOAT32
               ? ULNA_OK
               : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has only two float32 operators");
}

static ulna_status run(void *session, ulna_run *work, ulna_error *error) {
    context *self = session;
    for (size_t step = 0; step < work->step_count; step++) {
        const ulna_layer *layer = work->steps[step]->layer;
        const ulna_status status = self->host->evaluate(self->host, layer, error);
        if (status != ULNA_OK && strcmp(self->flaw, "unchecked") != 0) {
            return status;
        }
        float *y = layer->outputs[0]->data;
        const size_t count = ulna_tensor_count(layer->outputs[0]);
        self->first_count = self->first_count ? self->first_count : count;
        for (size_t i = 0; i < count; i++) {
            y[i] *= strcmp(self->flaw, "gain") == 0 ? 1.001F : 1;
            y[i] = strcmp(self->flaw, "stale_size") == 0 && i >= self->first_count ? 0 : y[i];
        }
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend backend = {
        ULNA_BACKEND_VERSION,
        .name = "flawed",
        .option_count = 1,
        .options = options,
        .open_model = open_model,
        .close_model = close_context,
        .open_session = open_session,
        .close_session = close_context,
        .supports = supports,
        .run = run,
    };
    return &backend;
}
