// The `ref` backend: each layer's reference kernel, one after another.
#include "ops/ops.h"

#include <ulna/backend.h>

typedef struct running {
    const ulna_host *host;
    ulna_step *step;
} running;

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    return ulna_op_lookup(layer->op)->run ? ULNA_OK
                                          : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has no kernel");
}

static ulna_status open_model(void *host, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    (void)values;
    (void)error;
    *device = (ulna_device){"plain C", .fp16 = true, .cheap_prepare = true};
    *model = host;
    return ULNA_OK;
}

static ulna_status plan(void *session, ulna_step *step, ulna_error *error) {
    (void)session;
    const ulna_op_call call = ulna_layer_call(step->layer, error);
    const ulna_op_def *def = ulna_op_lookup(step->layer->op);
    step->scratch_size = ulna_op_scratch_size(def, &call);
    step->in_place_inputs = def->in_place_inputs;
    return ULNA_OK;
}

static ulna_status size_output(const ulna_op_call *call, size_t index, const ulna_shape *shape) {
    const running *now = call->owner;
    return now->host->size_output(now->step, index, shape, call->error);
}

static ulna_status run(void *session, ulna_run *steps, ulna_error *error) {
    for (size_t i = 0; i < steps->step_count; i++) {
        running now = {session, steps->steps[i]};
        ulna_op_call call = ulna_layer_call(now.step->layer, error);
        call.scratch = now.step->scratch->data;
        call.size_output = size_output;
        call.owner = &now;
        call.max_work = now.host->max_layer_work;
        steps->failed_step = i;
        ULNA_TRY(ulna_op_run(ulna_op_lookup(now.step->layer->op), &call));
    }
    return ULNA_OK;
}

const ulna_backend ulna_ref_backend = {
    ULNA_BACKEND_VERSION,
    .name = "ref",
    .description = "The definition of every layer: plain, complete and slow",
    .open_model = open_model,
    .supports = supports,
    .plan = plan,
    .run = run,
};
