// A backend for float32 Relu that is wrong on purpose in one layer, for `ulna compare` to find.
#include <string.h>
#include <ulna/backend.h>
#include <ulna/ops/elementwise.h>

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_unary_desc *desc = layer->desc;
    if (layer->op != ULNA_OP_UNARY || desc->function != ULNA_RELU ||
        layer->inputs[0]->type != ULNA_FLOAT32 || layer->outputs[0]->type != ULNA_FLOAT32) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it only has float32 Relu");
    }
    return ULNA_OK;
}

static ulna_status run(void *session, ulna_run *work, ulna_error *error) {
    (void)session;
    (void)error;
    for (size_t step = 0; step < work->step_count; step++) {
        const ulna_layer *layer = work->steps[step]->layer;
        const float *x = layer->inputs[0]->data;
        float *y = layer->outputs[0]->data;
        const float gain = strcmp(layer->name, "faulty") == 0 ? 1.01F : 1;
        for (size_t i = 0; i < ulna_tensor_count(layer->outputs[0]); i++) {
            y[i] = x[i] < 0 ? 0 : x[i] * gain;
        }
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend backend = {
        ULNA_BACKEND_VERSION,
        .name = "planted",
        .description = "Relu, 1% too large in a layer named 'faulty'",
        .supports = supports,
        .run = run,
    };
    return &backend;
}
