// Float32 max and average pooling over one or two axes, with a channel in each lane and a row of
// the output for each task.
#include "backends/cpu/ops/pool_axis.h"
#include "backends/cpu/registry.h"

enum { LEAST_CHANNELS = 4 };

typedef struct pooling {
    cpu_pool_axis y, x;
    size_t channels;
} pooling;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_pool_desc *desc = layer->desc;
    const int32_t rank = layer->inputs[0]->shape.rank;
    return cpu_supports_if(cpu_is_float32(layer, 1) && desc->function <= ULNA_POOL_AVERAGE &&
                           !desc->global && (rank == 3 || rank == 4));
}

static bool is_preferred(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const int64_t channels = ulna_last_dim(layer->inputs[0]);
    return channels < 0 || channels >= LEAST_CHANNELS;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_tensor *x = layer->inputs[0];
    pooling *p = ulna_cpu_reserve_state(plan, sizeof *p);
    ULNA_NEED_MEMORY(p, plan->error);
    const int rank = x->shape.rank;
    *p = (pooling){cpu_pool_axis_of(layer, rank - 4), cpu_pool_axis_of(layer, rank - 3),
                   ulna_row_length(x)};
    const size_t reads = ulna_size_mul(ulna_tensor_count(layer->outputs[0]),
                                       (size_t)ulna_int_mul(p->y.taps, p->x.taps));
    plan->phases[0] = (cpu_phase){(size_t)(x->shape.dims[0] * p->y.output), reads / 4};
    return ULNA_OK;
}

static void pool_row(const cpu_tasks *tasks, size_t row) {
    const pooling *p = tasks->state;
    const ulna_pool_desc *desc = tasks->layer->desc;
    const size_t batch = row / (size_t)p->y.output;
    const cpu_reach rows = cpu_reach_at(&p->y, (int64_t)(row % (size_t)p->y.output));
    const size_t row_stride = (size_t)p->x.input * p->channels;
    const float *x = (const float *)tasks->layer->inputs[0]->data +
                     (((batch * (size_t)p->y.input) + (size_t)rows.first) * row_stride);
    float *y = (float *)tasks->layer->outputs[0]->data + (row * (size_t)p->x.output * p->channels);
    for (int64_t column = 0; column < p->x.output;) {
        const cpu_reach columns = cpu_reach_at(&p->x, column);
        const int64_t taps = rows.count * columns.count;
        const int64_t counted =
            desc->count_padding ? rows.with_padding * columns.with_padding : taps;
        // An empty window is a sum, which gives 0.
        tasks->model->kernels.fold(
            &(cpu_fold){.folding = desc->function == ULNA_POOL_MAX && taps ? CPU_POOL_MAX : CPU_SUM,
                        .x = x + ((size_t)columns.first * p->channels),
                        .channels = p->channels,
                        .rows = (size_t)rows.count,
                        .row_stride = (size_t)p->y.dilation * row_stride,
                        .columns = (size_t)columns.count,
                        .column_stride = (size_t)p->x.dilation * p->channels,
                        .pixels = (size_t)columns.alike,
                        .pixel_stride = (size_t)p->x.stride * p->channels,
                        .scale = taps ? 1 / (float)counted : 1,
                        .y = y + ((size_t)column * p->channels)});
        column += columns.alike;
    }
}

static void run(const cpu_tasks *tasks) {
    for (size_t row = tasks->first; row < tasks->end; row++) {
        pool_row(tasks, row);
    }
}

const cpu_implementation ulna_cpu_pool = {
    .name = "pool",
    .ops = {ULNA_OP_POOL},
    .supports = supports,
    .is_preferred = is_preferred,
    .plan = plan,
    .run = run,
};
