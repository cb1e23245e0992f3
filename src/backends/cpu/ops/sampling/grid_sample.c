// GridSample over one to three axes. A task finds the taps of some points, a lane for each, and
// then sums the pixels that they name.
#include "backends/cpu/registry.h"
#include "semantics/filters.h"

enum { X, GRID };
enum { MOST_AXES = 3, TASK_POINTS = 64 };

typedef struct sampling {
    cpu_grid_points points; // without its coordinates
    size_t taps, pixels, channels;
    size_t count, tasks; // for each image
} sampling;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const int32_t rank = layer->inputs[X]->shape.rank;
    if (rank < 0 || rank > MOST_AXES + 2) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it may sample over more than %d axes",
                         MOST_AXES);
    }
    return cpu_supports_if(cpu_is_float32(layer, 2));
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_shape *x = &plan->layer->inputs[X]->shape;
    const ulna_tensor *y = plan->layer->outputs[0];
    const int32_t last = x->rank - 1;
    sampling *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    *self = (sampling){{plan->layer->desc, .rank = (size_t)last - 1},
                       1,
                       ulna_count_between(x, 1, last),
                       ulna_row_length(y),
                       ulna_count_between(&y->shape, 1, last)};
    if (self->pixels > CPU_MOST_GRID_PIXELS) {
        return ULNA_FAIL(plan->error, ULNA_LIMIT_EXCEEDED, "its image has over 2^29 pixels");
    }
    for (int32_t axis = 1; axis < last; axis++) {
        self->points.lengths[axis - 1] = (int32_t)x->dims[last - axis];
        self->taps *= (size_t)ulna_grid_taps(plan->layer->desc);
    }
    self->tasks = ulna_divide_up(self->count, TASK_POINTS);
    plan->thread_scratch = self->taps * TASK_POINTS * (sizeof(int32_t) + sizeof(float));
    plan->phases[0] =
        (cpu_phase){(size_t)x->dims[0] * self->tasks,
                    (uint64_t)x->dims[0] * self->count * self->taps * (2 + (self->channels / 8))};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const sampling *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const cpu_sampling_kernels *kernels = &tasks->model->kernels.sampling;
    const cpu_taps taps = {tasks->thread_scratch,
                           (float *)tasks->thread_scratch + (self->taps * TASK_POINTS), self->taps,
                           TASK_POINTS};
    cpu_grid_points points = self->points;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t image = task / self->tasks;
        const size_t own = task % self->tasks * TASK_POINTS;
        const size_t first = (image * self->count) + own;
        points.coordinates = (const float *)layer->inputs[GRID]->data + (first * points.rank);
        points.count = ulna_min_size(TASK_POINTS, self->count - own);
        kernels->find_grid_taps(&points, &taps);
        kernels->resample(&(cpu_resampling){
            taps, (const float *)layer->inputs[X]->data + (image * self->pixels * self->channels),
            (float *)layer->outputs[0]->data + (first * self->channels), points.count,
            self->channels, 1});
    }
}

const cpu_implementation ulna_cpu_grid_sample = {
    .name = "grid_sample",
    .ops = {ULNA_OP_GRID_SAMPLE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
