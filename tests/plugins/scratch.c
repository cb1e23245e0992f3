// Takes "Reverse", whose inputs are scratch memory and bytes. It works in the scratch memory.
#include <string.h>
#include <ulna/backend.h>

static ulna_status supports(void *context, const ulna_layer *layer, ulna_error *reason) {
    const ulna_host *host = context;
    return layer->op == ULNA_OP_STAND_IN && strcmp(host->layer_kind(layer), "Reverse") == 0
               ? ULNA_OK
               : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "not Reverse");
}

static ulna_status plan(void *context, ulna_step *step, ulna_error *error) {
    const ulna_host *host = context;
    const ulna_tensor *const *inputs = step->layer->inputs;
    if (ulna_tensor_count(inputs[0]) < ulna_tensor_count(inputs[1])) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "too little scratch memory");
    }
    return host->size_output(step, 0, &inputs[1]->shape, error);
}

static ulna_status run(void *context, ulna_run *work, ulna_error *error) {
    (void)context;
    (void)error;
    for (size_t step = 0; step < work->step_count; step++) {
        const ulna_layer *layer = work->steps[step]->layer;
        const size_t count = ulna_tensor_count(layer->inputs[1]);
        uint8_t *scratch = layer->inputs[0]->data;
        for (size_t i = 0; i < count; i++) {
            scratch[i] = ((const uint8_t *)layer->inputs[1]->data)[count - 1 - i];
        }
        memcpy(layer->outputs[0]->data, scratch, count);
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend table = {ULNA_BACKEND_VERSION, .name = "scratch",
                                       .supports = supports, .plan = plan, .run = run};
    return &table;
}
