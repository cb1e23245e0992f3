// 8-bit depthwise convolution, computed in float32.
//
//     packed: the weights of a cpu_patch
#include "backends/cpu/conv/patches.h"
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/registry.h"

enum {
    MAX_TAPS = 240, // whose sums, with the low part of a bias, stay below 2^24
    MAX_STRIDE = 8,
    PATCH_BYTES = 12 << 10, // of cells: under half the level-1 cache
    PATCH_COLUMNS = 18,     // at most, in cells: two tiles of eight outputs of a 3x3 window
};

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    const cpu_geometry *g = &linear.geometry;
    return cpu_supports_if(g->groups > 1 && g->groups == g->channels && linear.depth <= MAX_TAPS &&
                           g->y.stride <= MAX_STRIDE && g->x.stride <= MAX_STRIDE &&
                           ulna_cpu_requantizes_in_int32(&linear));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    return ulna_round_up(linear.geometry.outputs, model->kernels.lanes) *
           (CPU_PATCH_EXTRAS + linear.depth) * sizeof(float);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const size_t lanes = job->model->kernels.lanes;
    const int32_t zero_point = cpu_zero_point(linear.x);
    for (size_t c = 0; c < linear.geometry.outputs; c++) {
        const size_t place = c & (lanes - 1);
        float *lane =
            (float *)job->packed + ((c - place) * (CPU_PATCH_EXTRAS + linear.depth)) + place;
        const cpu_filter filter = ulna_cpu_filter(&linear, c);
        int64_t bias = ulna_cpu_integer_bias(&linear, c);
        for (size_t tap = 0; tap < linear.depth; tap++) {
            const int32_t weight = cpu_filter_weight(&filter, tap);
            lane[(CPU_PATCH_EXTRAS + tap) * lanes] = (float)weight;
            bias -= weight * zero_point;
        }
        // Adding the high part last rounds once, as converting the whole sum would.
        const float high = (float)bias;
        lane[0] = (float)(bias - (int64_t)high);
        lane[lanes] = high;
        lane[2 * lanes] = ulna_cpu_sum_scale(&linear, c);
    }
    return ULNA_OK;
}

static ulna_status plan_step(cpu_plan *plan) {
    cpu_patches *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->geometry = ulna_cpu_geometry(plan->layer);
    const cpu_geometry *g = &self->geometry;
    const size_t lanes = plan->model->kernels.lanes;
    self->x = ulna_cpu_divide_axis(&g->x, PATCH_COLUMNS, CPU_PATCH_TILE);
    const size_t row_size = self->x.cells * lanes * sizeof(float);
    self->y = ulna_cpu_divide_axis(&g->y, PATCH_BYTES / row_size, 1);
    const size_t vectors = cpu_output_pixels(g) * ulna_divide_up(g->outputs, lanes);
    plan->phases[0] =
        ulna_cpu_share_patches(plan->model, self, 1, vectors * (8 + (g->y.taps * g->x.taps / 2)));
    plan->thread_scratch = self->y.cells * row_size;
    return ULNA_OK;
}

static void convolve(const cpu_tasks *tasks, const cpu_patch *patch) {
    tasks->model->kernels.depthwise_q8(patch);
}

static void run(const cpu_tasks *tasks) {
    ulna_cpu_run_patches(tasks, tasks->state, convolve);
}

const cpu_implementation ulna_cpu_depthwise_q8 = {
    .name = "depthwise_q8",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_STRIDES,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
