// The sampling of a deformable convolution. Each task is one pixel of the output.
#include "semantics/deform.h"
#include "backends/cpu/registry.h"

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(cpu_is_float32(layer, 3));
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *y = plan->layer->outputs[0];
    const size_t count = ulna_tensor_count(y);
    plan->phases[0] = (cpu_phase){count / (size_t)y->shape.dims[3], count};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    ulna_sample_deformed(layer->desc, layer->inputs, layer->outputs[0], tasks->first, tasks->end);
}

const cpu_implementation ulna_cpu_deform_sample = {
    .name = "deform_sample",
    .ops = {ULNA_OP_DEFORM_SAMPLE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
