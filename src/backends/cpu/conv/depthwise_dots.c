// 8-bit depthwise convolution by dot products, on x86 with VNNI and on Arm.
//
//     packed: the slabs of a cpu_quad_window
#include "backends/cpu/conv/patches.h"
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/registry.h"

enum {
    COPY_BYTES = 18 << 10, // of a patch, which with its quads and weights fills 32 KiB
    PATCH_COLUMNS = 30,    // 28 outputs of a 3x3 window
    ROUNDING_CYCLES = 4,   // to stage and to round, for a vector of sums
};

typedef struct dots_step {
    cpu_patches patches;
    cpu_quad_window window;
} dots_step;

// A window of one row would fill a quarter of each quad, and few channels only part of a slab.
static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    ULNA_TRY(cpu_supports_if(model->kernels.depthwise_dots.run));
    ULNA_TRY(ulna_cpu_depthwise_q8.supports(model, layer, reason));
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return cpu_supports_if(g.outputs == g.channels && g.channels >= CPU_LEAST_SLAB &&
                           g.y.taps > 1 && g.x.stride <= 2 && g.y.taps <= CPU_QUAD_MOST_TAPS &&
                           g.x.taps <= CPU_QUAD_MOST_TAPS);
}

static cpu_quad_window window_of(const cpu_model *model, const cpu_linear *linear) {
    const cpu_geometry *g = &linear->geometry;
    const ulna_quantization *quantization = &linear->weights->quantization;
    const bool fits_int8 = linear->weights->type == ULNA_INT8 && !quantization->zero_points &&
                           quantization->zero_point == 0;
    const size_t int8_parts = model->kernels.depthwise_dots.in_pairs ? 2 : 1;
    return (cpu_quad_window){.columns = g->x.taps,
                             .levels = ulna_divide_up(g->y.taps, 4),
                             .parts = fits_int8 ? int8_parts : CPU_QUAD_MOST_PARTS,
                             .variants = g->y.stride == 1 && g->y.taps % 4 ? 2 : 1};
}

static size_t slab_size(const cpu_model *model, const cpu_quad_window *window) {
    return cpu_quad_dots_at(window, window->variants) * model->kernels.depthwise_dots.bytes;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    const cpu_quad_window window = window_of(model, &linear);
    return ulna_divide_up(linear.geometry.outputs, model->kernels.depthwise_dots.bytes) *
           slab_size(model, &window);
}

// The channel has lane `index` of the 16 bytes at `group`, in a slab's first four vectors. Returns
// how many parts its weights have.
static uint32_t pack_channel(const cpu_model *model, const cpu_linear *linear, size_t channel,
                             int8_t *group, size_t index) {
    const cpu_quad_kernel *kernel = &model->kernels.depthwise_dots;
    const size_t bytes = kernel->bytes;
    const int32_t zero_point = cpu_rounding_of(linear->x).zero_point - kernel->sign;
    const int32_t least = kernel->in_pairs ? -INT8_MAX : INT8_MIN;
    const cpu_quad_window window = window_of(model, linear);
    const cpu_filter filter = ulna_cpu_filter(linear, channel);
    uint32_t bias = (uint32_t)ulna_cpu_integer_bias(linear, channel);
    uint32_t parts = 0;
    for (size_t tap = 0; tap < linear->depth; tap++) {
        int32_t left = cpu_filter_weight(&filter, tap);
        bias -= (uint32_t)(left * zero_point);
        for (uint32_t part = 0; left; part++) {
            const int32_t taken = left > INT8_MAX ? INT8_MAX : (left < least ? least : left);
            for (size_t variant = 0; variant < window.variants; variant++) {
                const size_t row = (tap / window.columns) + variant;
                const size_t dot = (((part * window.levels) + (row / 4)) * window.columns) +
                                   (tap % window.columns);
                const size_t place = kernel->in_pairs ? (row % 4 / 2 * 8) + (index * 2) + (row % 2)
                                                      : (index * 4) + (row % 4);
                group[((cpu_quad_dots_at(&window, variant) + (4 * dot)) * bytes) + place] =
                    (int8_t)taken;
            }
            left -= taken;
            parts = part < parts ? parts : part + 1;
        }
    }
    int8_t *lane = group + (index * 4);
    *(uint32_t *)(lane + (CPU_QUAD_BIASES * bytes)) = bias;
    *(float *)(lane + (CPU_QUAD_FACTORS * bytes)) = ulna_cpu_sum_scale(linear, channel);
    return parts;
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_quad_window window = window_of(job->model, &linear);
    const size_t bytes = job->model->kernels.depthwise_dots.bytes;
    int8_t *slab = job->packed;
    for (size_t first = 0; first < linear.geometry.outputs; first += bytes) {
        const size_t channels = ulna_min_size(bytes, linear.geometry.outputs - first);
        const size_t width = cpu_slab_width(channels);
        uint32_t *most = (uint32_t *)(slab + (CPU_QUAD_PARTS * bytes));
        for (size_t i = 0; i < bytes; i++) {
            int8_t *group = slab + (i % 16 / 4 * bytes) + (i / 16 * 16);
            const size_t channel = first + ulna_min_size(i & (width - 1), channels - 1);
            const uint32_t parts = pack_channel(job->model, &linear, channel, group, i % 4);
            *most = parts > *most ? parts : *most;
        }
        slab += slab_size(job->model, &window);
    }
    return ULNA_OK;
}

static ulna_status plan_step(cpu_plan *plan) {
    dots_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    const cpu_geometry *g = &linear.geometry;
    const size_t bytes = plan->model->kernels.depthwise_dots.bytes;
    cpu_patches *patches = &self->patches;
    self->window = window_of(plan->model, &linear);
    patches->geometry = *g;
    patches->x = ulna_cpu_divide_axis(&g->x, PATCH_COLUMNS, CPU_PATCH_TILE);
    const size_t row_size = (patches->x.cells + 1) * bytes;
    patches->y = ulna_cpu_divide_axis(&g->y, COPY_BYTES / row_size, self->window.variants);
    const size_t vectors = cpu_output_pixels(g) * ulna_divide_up(g->outputs, bytes / 4);
    const size_t dots = self->window.levels * self->window.columns;
    plan->phases[0] = ulna_cpu_share_patches(plan->model, patches, self->window.variants,
                                             vectors * (ROUNDING_CYCLES + (dots / 2)));
    plan->thread_scratch =
        (self->window.levels * 4 * CPU_QUAD_ROW_PIXELS * bytes) + (patches->y.cells * row_size);
    return ULNA_OK;
}

static void convolve(const cpu_tasks *tasks, const cpu_patch *patch) {
    const dots_step *self = tasks->state;
    tasks->model->kernels.depthwise_dots.run(patch, &self->window);
}

static void run(const cpu_tasks *tasks) {
    const dots_step *self = tasks->state;
    ulna_cpu_run_patches(tasks, &self->patches, convolve);
}

const cpu_implementation ulna_cpu_depthwise_dots = {
    .name = "depthwise_q8_dots",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_STRIDES,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
