// One custom operator, as a plug-in: "example:SwapHalves" swaps the halves of a tensor's last axis.
//   cc -shared -fPIC swap_halves.c -o swap_halves.so
//   ulna run model.onnx --plugin ./swap_halves.so --backends swap_halves,cpu,ref
#include <string.h>
#include <ulna/backend.h>
#include <ulna/ops/custom.h>

// An operator that Ulna does not know arrives as a StandIn with its name.
static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    const ulna_host *host = model;
    if (layer->op != ULNA_OP_STAND_IN ||
        strcmp(host->layer_kind(layer), "example:SwapHalves") != 0 || layer->input_count != 1 ||
        layer->output_count != 1 || !layer->inputs[0] || layer->inputs[0]->type != ULNA_FLOAT32 ||
        layer->outputs[0]->type != ULNA_FLOAT32) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has only example:SwapHalves, for float32");
    }
    return ULNA_OK;
}

// Called for each new input shape.
static ulna_status plan(void *session, ulna_step *step, ulna_error *error) {
    const ulna_host *host = session;
    const ulna_shape *shape = &step->layer->inputs[0]->shape;
    if (shape->rank == 0 || shape->dims[shape->rank - 1] % 2) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the last axis must have an even size");
    }
    return host->size_output(step, 0, shape, error);
}

static ulna_status run(void *session, ulna_run *work, ulna_error *error) {
    (void)session;
    (void)error;
    for (size_t step = 0; step < work->step_count; step++) {
        const ulna_tensor *x = work->steps[step]->layer->inputs[0];
        float *y = work->steps[step]->layer->outputs[0]->data;
        const size_t half = (size_t)x->shape.dims[x->shape.rank - 1] / 2;
        for (size_t i = 0; i < ulna_tensor_count(x); i++) {
            y[i] = ((const float *)x->data)[i / half % 2 ? i - half : i + half];
        }
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend backend = {ULNA_BACKEND_VERSION, .name = "swap_halves",
                                         .supports = supports, .plan = plan, .run = run};
    return &backend;
}
