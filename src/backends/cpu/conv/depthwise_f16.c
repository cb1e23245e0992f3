// Float16 depthwise convolution. A task is a row of the output. For each tile along it, it lists
// the pixels that the tile reads, so padding and dilation cost the kernel nothing.
//
//     packed: [channel] zeros, for padding   the weights of a cpu_half_tile
#include "backends/cpu/fusion/output.h"
#include "backends/cpu/gemm/linear.h"
#include "backends/cpu/registry.h"

#include <string.h>

typedef struct depthwise_step {
    cpu_geometry geometry;
    size_t spacing; // in a tile's list of pixels: the stride if windows overlap, else their taps
} depthwise_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    cpu_linear linear;
    ULNA_TRY(cpu_supports_if(cpu_runs_in_float16(model, layer)));
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    return cpu_supports_if(cpu_is_depthwise(&linear.geometry) &&
                           linear.geometry.channels >= CPU_HALF_LANES);
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const cpu_linear linear = ulna_cpu_linear(layer);
    return (2 + linear.depth) * linear.geometry.channels * sizeof(cpu_half);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    cpu_half *packed = job->packed;
    const size_t channels = linear.geometry.channels;
    if (linear.bias) {
        memcpy(packed + channels, linear.bias->data, channels * sizeof *packed);
    }
    const cpu_half *weights = linear.weights->data;
    for (size_t c = 0; c < channels; c++) {
        for (size_t tap = 0; tap < linear.depth; tap++) {
            packed[((2 + tap) * channels) + c] = *weights++;
        }
    }
    return ULNA_OK;
}

static ulna_status plan_step(cpu_plan *plan) {
    depthwise_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = ulna_cpu_geometry(plan->layer);
    *self = (depthwise_step){g, g.x.dilation == 1 ? ulna_min_size(g.x.stride, g.x.taps) : g.x.taps};
    const size_t vectors = cpu_output_pixels(&g) * g.channels / CPU_HALF_LANES;
    plan->phases[0] =
        (cpu_phase){g.batch * g.y.output, ulna_size_mul(vectors, g.y.taps * g.x.taps)};
    plan->thread_scratch =
        g.y.taps * cpu_half_tile_span(g.x.taps, self->spacing) * sizeof(cpu_half *);
    return ULNA_OK;
}

// Positions in the padding wrap around, or lie past the input's end.
static void list_pixels(const cpu_tasks *tasks, const cpu_half *image, size_t top, size_t left) {
    const depthwise_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const size_t span = cpu_half_tile_span(g->x.taps, self->spacing);
    const cpu_half **pixels = (const cpu_half **)tasks->thread_scratch;
    for (size_t i = 0, window = left, tap = 0; i < span; i++) {
        const size_t x = window + (tap * g->x.dilation);
        for (size_t row = 0; row < g->y.taps; row++) {
            const size_t y = top + (row * g->y.dilation);
            pixels[(row * span) + i] = y < g->y.input && x < g->x.input
                                           ? image + (((y * g->x.input) + x) * g->channels)
                                           : tasks->packed;
        }
        tap = tap + 1 < self->spacing ? tap + 1 : 0;
        window += tap ? 0 : g->x.stride;
    }
}

static void run(const cpu_tasks *tasks) {
    const depthwise_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_output output = ulna_cpu_open_output(tasks);
    cpu_half_tile tile = {.pixels = (const cpu_half **)tasks->thread_scratch,
                          .rows = g->y.taps,
                          .taps = g->x.taps,
                          .spacing = self->spacing,
                          .weights = (const cpu_half *)tasks->packed + g->channels,
                          .low = output.store.low,
                          .high = output.store.high};
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const cpu_half *image = (const cpu_half *)tasks->layer->inputs[0]->data +
                                (row / g->y.output * cpu_image_elements(g));
        const size_t top = (row % g->y.output * g->y.stride) - g->y.pad;
        for (size_t x = 0; x < g->x.output; x += CPU_HALF_TILE) {
            list_pixels(tasks, image, top, (x * g->x.stride) - g->x.pad);
            tile.out =
                cpu_output_block(&output, (row * g->x.output) + x,
                                 ulna_min_size(CPU_HALF_TILE, g->x.output - x), 0, g->channels);
            tasks->model->kernels.depthwise_f16(&tile);
        }
        const cpu_block stored =
            cpu_output_block(&output, row * g->x.output, g->x.output, 0, g->channels);
        ulna_cpu_run_epilogue(&output, &stored, 0);
    }
}

const cpu_implementation ulna_cpu_depthwise_f16 = {
    .name = "depthwise_f16",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_CLAMPS | CPU_STORE_STRIDES,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
