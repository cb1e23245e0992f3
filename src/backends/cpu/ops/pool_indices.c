// Where each maximum of a float32 max pooling over one or two axes comes from, with a channel in
// each lane and a row of the output for each task.
#include "backends/cpu/ops/pool_axis.h"
#include "backends/cpu/registry.h"

typedef struct pooling {
    cpu_pool_axis y, x;
} pooling;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_tensor *x = layer->inputs[0];
    ULNA_TRY(cpu_supports_if(x->type == ULNA_FLOAT32));
    return x->shape.rank == 3 || x->shape.rank == 4
               ? ULNA_OK
               : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the window may have three axes");
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    pooling *p = ulna_cpu_reserve_state(plan, sizeof *p);
    ULNA_NEED_MEMORY(p, plan->error);
    *p = (pooling){cpu_pool_axis_of(layer, shape->rank - 4),
                   cpu_pool_axis_of(layer, shape->rank - 3)};
    if (p->y.input * p->x.input > INT32_MAX) {
        return ULNA_FAIL(plan->error, ULNA_LIMIT_EXCEEDED, "cpu numbers pixels in 32 bits");
    }
    const uint64_t taps = (uint64_t)ulna_int_mul(p->y.taps, p->x.taps);
    plan->phases[0] = (cpu_phase){(size_t)(shape->dims[0] * p->y.output),
                                  ulna_work_mul(ulna_tensor_count(layer->outputs[0]), taps) / 2};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const pooling *p = tasks->state;
    const size_t channels = ulna_row_length(tasks->layer->inputs[0]);
    const size_t image_size = (size_t)(p->y.input * p->x.input) * channels;
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const cpu_reach rows = cpu_reach_at(&p->y, (int64_t)row % p->y.output);
        const float *image =
            (const float *)tasks->layer->inputs[0]->data + (row / (size_t)p->y.output * image_size);
        int64_t *y =
            (int64_t *)tasks->layer->outputs[0]->data + (row * (size_t)p->x.output * channels);
        for (int64_t column = 0; column < p->x.output; column++, y += channels) {
            const cpu_reach columns = cpu_reach_at(&p->x, column);
            tasks->model->kernels.locate_maxima(
                &(cpu_window_search){.image = image,
                                     .channels = channels,
                                     .first = (size_t)((rows.first * p->x.input) + columns.first),
                                     .rows = (size_t)rows.count,
                                     .row_step = (size_t)(p->y.dilation * p->x.input),
                                     .columns = (size_t)columns.count,
                                     .column_step = (size_t)p->x.dilation,
                                     .pixels = y});
        }
    }
}

const cpu_implementation ulna_cpu_max_pool_indices = {
    .name = "max_pool_indices",
    .ops = {ULNA_OP_MAX_POOL_INDICES},
    .supports = supports,
    .plan = plan,
    .run = run,
};
