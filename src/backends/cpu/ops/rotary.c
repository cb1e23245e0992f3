// Float32 rotary embedding. A task turns all the heads of one token.
#include "semantics/rotary.h"

#include "backends/cpu/registry.h"

#include <ulna/ops/attention.h>

enum { X, COSINES, SINES, POSITIONS };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(cpu_is_float32(layer, POSITIONS));
}

static size_t length_of(const ulna_tensor *x) {
    return (size_t)ulna_dim_from_end(&x->shape, 2);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[X];
    plan->phases[0] =
        (cpu_phase){(size_t)x->shape.dims[0] * length_of(x), ulna_tensor_count(x) / 2};
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
    return ULNA_OK;
}

static ulna_status begin(const ulna_layer *layer, void *state, ulna_error *error) {
    (void)state;
    return ulna_check_positions(layer->inputs[COSINES], layer->inputs[POSITIONS], error);
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *const *inputs = tasks->layer->inputs;
    const ulna_rotary_embedding_desc *desc = tasks->layer->desc;
    const bool is_packed = inputs[X]->shape.rank == 3;
    const size_t length = length_of(inputs[X]);
    const size_t width = ulna_row_length(inputs[X]);
    const size_t heads = (size_t)(is_packed ? desc->heads : inputs[X]->shape.dims[1]);
    const size_t depth = is_packed ? width / heads : width;
    const size_t head_stride = is_packed ? depth : length * depth;
    cpu_rotation job = {.x_stride = head_stride,
                        .y = {NULL, heads, depth, head_stride},
                        .pairs = ulna_row_length(inputs[COSINES]),
                        .interleaved = desc->interleaved};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t batch = task / length;
        const size_t token = task % length;
        const size_t start = (batch * heads * length * depth) + (token * width);
        const size_t row = ulna_rotary_row(inputs[COSINES], inputs[POSITIONS], batch, token);
        job.x = (const float *)inputs[X]->data + start;
        job.y.data = (float *)tasks->layer->outputs[0]->data + start;
        job.cosines = (const float *)inputs[COSINES]->data + (row * job.pairs);
        job.sines = (const float *)inputs[SINES]->data + (row * job.pairs);
        tasks->model->kernels.rotate(&job);
    }
}

const cpu_implementation ulna_cpu_rotary_embedding = {
    .name = "rotary_embedding",
    .ops = {ULNA_OP_ROTARY_EMBEDDING},
    .supports = supports,
    .plan = plan,
    .begin = begin,
    .run = run,
};
