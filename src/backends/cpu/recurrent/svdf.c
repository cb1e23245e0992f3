// SVDF with float32 activations. A task multiplies some rows by the feature weights, and takes the
// filters' responses through their memories.
#include "backends/cpu/recurrent/product.h"
#include "backends/cpu/recurrent/sequence.h"
#include "backends/cpu/registry.h"

#define TASK_ROWS 24

enum { TIME_WEIGHTS, BIAS }; // its vectors

// After the product's, a thread's scratch has the responses.
typedef struct svdf_step {
    cpu_recurrent_weights weights;
    size_t batch, task_rows;
    size_t product_bytes;
} svdf_step;

static cpu_recurrent_tensors tensors_of(const ulna_layer *layer) {
    const ulna_tensor *const *inputs = layer->inputs;
    return (cpu_recurrent_tensors){
        .matrices = {{1,
                      {inputs[ULNA_SVDF_FEATURE_WEIGHTS]},
                      .rows = cpu_typical_batch(inputs[0])}},
        .vectors =
            {[TIME_WEIGHTS] = inputs[ULNA_SVDF_TIME_WEIGHTS], [BIAS] = inputs[ULNA_SVDF_BIAS]},
        .quantizes_rows = ((const ulna_svdf_desc *)layer->desc)->quantize_rows};
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    ULNA_TRY(cpu_supports_if(cpu_is_float32(layer, 2)));
    ULNA_TRY(ulna_cpu_need_weights(layer, CPU_SVDF_WEIGHTS, reason));
    const cpu_recurrent_tensors tensors = tensors_of(layer);
    return ulna_cpu_supports_recurrent(&tensors, reason);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_recurrent_tensors tensors = tensors_of(job->layer);
    return ulna_cpu_pack_recurrent(job, &tensors, "svdf");
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_recurrent_tensors tensors = tensors_of(layer);
    return ulna_cpu_recurrent_fits(model, &tensors, packed);
}

static ulna_status plan(cpu_plan *plan) {
    svdf_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_recurrent_tensors tensors = tensors_of(plan->layer);
    self->weights = ulna_cpu_open_recurrent(plan, &tensors);
    self->batch = (size_t)plan->layer->inputs[ULNA_SVDF_X]->shape.dims[0];
    self->task_rows = ulna_min_size(TASK_ROWS, ulna_divide_up(self->batch, plan->model->threads));
    self->product_bytes = ulna_cpu_row_product_scratch(&self->weights, self->task_rows);
    const cpu_recurrent_matrix *matrix = &self->weights.matrices[0];
    plan->phases[0] = (cpu_phase){ulna_divide_up(self->batch, self->task_rows),
                                  ulna_cpu_row_product_cycles(plan->model, matrix, self->batch, 1) +
                                      (ulna_tensor_count(plan->layer->outputs[1]) / 4)};
    plan->thread_scratch =
        self->product_bytes + (self->task_rows * matrix->panels.columns * sizeof(float));
    return ULNA_OK;
}

static void filter_rows(const cpu_tasks *tasks, size_t first, size_t rows) {
    const svdf_step *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const cpu_recurrent_matrix *matrix = &self->weights.matrices[0];
    const size_t features = matrix->panels.depth;
    const size_t filters = matrix->panels.columns;
    float *responses = (float *)((char *)tasks->thread_scratch + self->product_bytes);
    float *x = (float *)layer->inputs[ULNA_SVDF_X]->data + (first * features);
    ulna_cpu_multiply_rows(tasks, &(cpu_row_product){.matrix = matrix,
                                                     .rows = {x, rows, features, features},
                                                     .sums = responses,
                                                     .stride = filters,
                                                     .may_fork = self->batch == 1});
    const size_t state_size = ulna_row_length(layer->outputs[1]);
    const size_t units = ulna_row_length(layer->outputs[0]);
    for (size_t row = first; row < first + rows; row++, responses += filters) {
        tasks->model->kernels.svdf(&(cpu_svdf_row){
            .responses = responses,
            .before = (const float *)layer->inputs[ULNA_SVDF_STATE]->data + (row * state_size),
            .after = (float *)layer->outputs[1]->data + (row * state_size),
            .time_weights = self->weights.vectors[TIME_WEIGHTS],
            .bias = self->weights.vectors[BIAS],
            .y = (float *)layer->outputs[0]->data + (row * units),
            .units = units,
            .rank = filters / units,
            .memory = state_size / filters});
    }
}

static void run(const cpu_tasks *tasks) {
    const svdf_step *self = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task * self->task_rows;
        filter_rows(tasks, first, ulna_min_size(self->task_rows, self->batch - first));
    }
}

const cpu_implementation ulna_cpu_svdf = {
    .name = "svdf",
    .ops = {ULNA_OP_SVDF},
    .packed_inputs = CPU_SVDF_WEIGHTS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan,
    .run = run,
};
