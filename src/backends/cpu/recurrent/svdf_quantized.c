// SVDF in integers. A task is a row: a GEMM gives its filters' responses, which a kernel takes
// through their memories.
//
//     packed: int64 [unit] biases   int16 [filter][memory] time weights   the panels
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/ops/real_values.h"
#include "backends/cpu/recurrent/sequence.h"
#include "backends/cpu/registry.h"
#include "semantics/svdf.h"

#include <string.h>

// A thread's scratch has the row, with slack, and then these.
typedef struct svdf_step {
    cpu_panels panels;
    ulna_svdf_factors factors;
    size_t responses_start, steps_start, microkernel_start;
} svdf_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    ULNA_TRY(cpu_supports_if(ulna_svdf_is_integer(layer->inputs, layer->outputs[0])));
    ULNA_TRY(ulna_cpu_need_weights(layer, CPU_SVDF_WEIGHTS, reason));
    if (ulna_row_length(layer->inputs[ULNA_SVDF_FEATURE_WEIGHTS]) > CPU_MOST_BYTE_DEPTH) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it sums over %d products", CPU_MOST_BYTE_DEPTH);
    }
    return ULNA_OK;
}

static cpu_packing packing_of(const ulna_layer *layer) {
    const ulna_tensor *given = layer->inputs[ULNA_SVDF_FEATURE_WEIGHTS];
    cpu_weights weights = cpu_plain_weights(given->type, given->data, ulna_row_length(given),
                                            (size_t)given->shape.dims[0], false);
    weights.quantization = &given->quantization;
    return (cpu_packing){
        .problem = {.input = ULNA_UINT8, .rows = 1, .weights = weights}, .groups = 1, .slices = 1};
}

static size_t units_of(const ulna_layer *layer) {
    return (size_t)(layer->inputs[ULNA_SVDF_TIME_WEIGHTS]->shape.dims[0] /
                    ((const ulna_svdf_desc *)layer->desc)->rank);
}

static size_t panels_start(const ulna_layer *layer) {
    return ulna_round_up((units_of(layer) * sizeof(int64_t)) +
                             ulna_tensor_bytes(layer->inputs[ULNA_SVDF_TIME_WEIGHTS]),
                         ULNA_CACHE_LINE);
}

static ulna_status prepare(cpu_preparation *job) {
    const ulna_layer *layer = job->layer;
    const ulna_tensor *time_weights = layer->inputs[ULNA_SVDF_TIME_WEIGHTS];
    const cpu_packing packing = packing_of(layer);
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(job, &packing, panels_start(layer), &microkernel));
    ulna_cpu_name_kernel(job, "svdf_%s", microkernel->name);
    int64_t *biases = job->packed;
    for (size_t unit = 0; unit < units_of(layer); unit++) {
        biases[unit] = ulna_svdf_bias(layer->inputs, unit);
    }
    memcpy(biases + units_of(layer), time_weights->data, ulna_tensor_bytes(time_weights));
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_packing packing = packing_of(layer);
    return ulna_cpu_panels_fit(model, &packing, packed, panels_start(layer));
}

static ulna_status plan(cpu_plan *plan) {
    svdf_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const ulna_layer *layer = plan->layer;
    const cpu_packing packing = packing_of(layer);
    self->panels = ulna_cpu_open_panels(plan->model, &packing,
                                        (const char *)plan->packed + panels_start(layer));
    self->factors = ulna_svdf_factors_of(layer->inputs, layer->outputs[0]);
    const size_t line = ulna_round_up(self->panels.columns * sizeof(float), ULNA_CACHE_LINE);
    self->responses_start = ulna_round_up(self->panels.depth, CPU_ROW_SLACK);
    self->steps_start = self->responses_start + line;
    self->microkernel_start = self->steps_start + line;
    plan->thread_scratch = self->microkernel_start + ulna_cpu_microkernel_scratch(&self->panels, 1);
    const size_t batch = (size_t)layer->outputs[0]->shape.dims[0];
    plan->phases[0] = (cpu_phase){batch, ulna_cpu_gemm_cycles(&self->panels, batch) +
                                             ulna_tensor_count(layer->outputs[1])};
    return ULNA_OK;
}

static void filter_row(const cpu_tasks *tasks, size_t row) {
    const svdf_step *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const ulna_tensor *x = layer->inputs[ULNA_SVDF_X];
    const ulna_tensor *y = layer->outputs[0];
    const size_t features = self->panels.depth;
    const size_t filters = self->panels.columns;
    const size_t units = ulna_row_length(y);
    const size_t state_size = ulna_row_length(layer->outputs[1]);
    char *scratch = tasks->thread_scratch;
    int32_t *responses = (int32_t *)(scratch + self->responses_start);
    float *steps = (float *)(scratch + self->steps_start);
    const cpu_output output = cpu_plain_output(ULNA_INT32, responses, filters);
    memcpy(scratch, (const uint8_t *)x->data + (row * features), features);
    ulna_cpu_multiply(tasks->model, &(cpu_gemm_block){.a = cpu_plain_rows(scratch, 0, features),
                                                      .rows = 1,
                                                      .encoding = cpu_rounding_of(x),
                                                      .panels = &self->panels,
                                                      .end_panel = self->panels.count,
                                                      .output = &output,
                                                      .scratch = scratch + self->microkernel_start,
                                                      .weights_are_cached = true});
    const cpu_svdf_row job = {.responses = responses,
                              .before = (const int16_t *)layer->inputs[ULNA_SVDF_STATE]->data +
                                        (row * state_size),
                              .after = (int16_t *)layer->outputs[1]->data + (row * state_size),
                              .time_weights = (const int64_t *)tasks->packed + units,
                              .bias = tasks->packed,
                              .y = steps,
                              .units = units,
                              .rank = filters / units,
                              .memory = state_size / filters};
    tasks->model->kernels.svdf_q16(&job, self->factors.response, self->factors.output);
    cpu_quantize(&tasks->model->kernels, steps, 1, y, (uint8_t *)y->data + (row * units), units);
}

static void run(const cpu_tasks *tasks) {
    for (size_t row = tasks->first; row < tasks->end; row++) {
        filter_row(tasks, row);
    }
}

const cpu_implementation ulna_cpu_svdf_quantized = {
    .name = "svdf_quantized",
    .ops = {ULNA_OP_SVDF},
    .packed_inputs = CPU_SVDF_WEIGHTS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan,
    .run = run,
};
