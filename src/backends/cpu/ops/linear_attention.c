// Float32 linear attention. The columns of a head's state do not depend on each other, so a task
// takes a strip of them, which fits the nearest cache, through all the tokens.
#include "semantics/linear_attention.h"

#include "backends/cpu/registry.h"

#include <string.h>

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    bool can = cpu_is_float32(layer, ULNA_LINEAR_INPUTS);
    for (size_t i = 1; i < layer->output_count; i++) {
        can = can && layer->outputs[i]->type == ULNA_FLOAT32;
    }
    return cpu_supports_if(can);
}

static size_t strip_width(const cpu_model *model) {
    return CPU_STRIP_VECTORS * model->kernels.lanes;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_shape *state = &plan->layer->outputs[1]->shape;
    const size_t strips = ulna_divide_up((size_t)state->dims[3], strip_width(plan->model));
    const uint64_t tokens = (uint64_t)plan->layer->outputs[0]->shape.dims[1];
    plan->phases[0] =
        (cpu_phase){ulna_count_between(state, 0, 2) * strips,
                    ulna_work_mul(ulna_tensor_count(plan->layer->outputs[1]), tokens + 1) / 4};
    plan->thread_scratch =
        ulna_size_mul((size_t)state->dims[2], strip_width(plan->model) * sizeof(float));
    return ULNA_OK;
}

// Between the scratch and a matrix of `depth` by `width`.
typedef struct strip {
    const cpu_tasks *tasks;
    size_t depth, width, first, columns;
} strip;

static void load_strip(const strip *s, const float *matrix) {
    const size_t stride = strip_width(s->tasks->model);
    float *row = s->tasks->thread_scratch;
    for (size_t k = 0; k < s->depth; k++, row += stride) {
        memcpy(row, matrix + (k * s->width) + s->first, s->columns * sizeof(float));
        memset(row + s->columns, 0, (stride - s->columns) * sizeof(float));
    }
}

static void store_strip(const strip *s, float *matrix) {
    const float *row = s->tasks->thread_scratch;
    for (size_t k = 0; k < s->depth; k++, row += strip_width(s->tasks->model)) {
        memcpy(matrix + (k * s->width) + s->first, row, s->columns * sizeof(float));
    }
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const int64_t *dims = layer->outputs[1]->shape.dims;
    const size_t heads = (size_t)dims[1];
    const size_t tokens = (size_t)layer->outputs[0]->shape.dims[1];
    strip s = {tasks, (size_t)dims[2], (size_t)dims[3]};
    const size_t strips = ulna_divide_up(s.width, strip_width(tasks->model));
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t owner = task / strips;
        s.first = task % strips * strip_width(tasks->model);
        s.columns = ulna_min_size(strip_width(tasks->model), s.width - s.first);
        load_strip(&s,
                   ulna_linear_part(layer->inputs[ULNA_LINEAR_STATE], owner, s.depth * s.width));
        for (size_t token = 0; token < tokens; token++) {
            const size_t index = (((owner / heads * tokens) + token) * heads) + (owner % heads);
            const ulna_linear_head head =
                ulna_linear_head_at(layer->inputs, layer->outputs, layer->output_count, index);
            tasks->model->kernels.attend_linearly(&head, tasks->thread_scratch, s.first, s.columns);
            if (head.kept) {
                store_strip(&s, head.kept);
            }
        }
        store_strip(&s, ulna_linear_part(layer->outputs[1], owner, s.depth * s.width));
    }
}

const cpu_implementation ulna_cpu_linear_attention = {
    .name = "linear_attention",
    .ops = {ULNA_OP_LINEAR_ATTENTION},
    .supports = supports,
    .plan = plan,
    .run = run,
};
