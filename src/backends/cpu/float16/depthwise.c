// Float16 depthwise convolution. A task is a row of the output. For each tile along it, it lists
// the pixels that the tile reads, so padding and dilation cost the kernel nothing.
//
//     packed: [channel] zeros, for padding   the weights of a cpu_half_tile
#include "backends/cpu/float16/epilogue.h"
#include "backends/cpu/float16/kinds.h"

#include <string.h>

typedef struct depthwise_step {
    cpu_geometry geometry;
    cpu_epilogue epilogue;
    size_t step; // in a tile's list of pixels: the stride if windows overlap, else their taps
} depthwise_step;

static bool read_layer(const cpu_model *model, const ulna_layer *layer, cpu_linear *linear) {
    const cpu_geometry *g = &linear->geometry;
    return ulna_cpu_read_halves(model, layer, ULNA_OP_CONV, linear) && g->groups == g->channels &&
           g->outputs == g->channels && g->channels >= CPU_HALF_LANES;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    cpu_linear linear;
    return read_layer(model, layer, &linear) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t packed_size(const cpu_linear *linear) {
    return (2 + linear->depth) * linear->geometry.channels * sizeof(cpu_half);
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_linear linear;
    ulna_cpu_read_linear(cpu_head(layer), &linear);
    cpu_half *packed = ulna_cpu_reserve_packed(model, prepared, packed_size(&linear));
    if (!packed) {
        return ulna_out_of_memory(error);
    }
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
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_linear linear;
    return read_layer(model, layer, &linear) && packed.size == packed_size(&linear);
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    depthwise_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    const cpu_geometry g = ulna_cpu_geometry(cpu_head(step->layer));
    *self = (depthwise_step){g, ulna_cpu_plan_epilogue(model, step->layer, plan),
                             g.x.dilation == 1 ? ulna_min_size(g.x.stride, g.x.taps) : g.x.taps};
    const size_t vectors = cpu_output_pixels(&g) * g.channels / CPU_HALF_LANES;
    plan->phases[0] =
        (cpu_phase){g.batch * g.y.output, ulna_size_mul(vectors, g.y.taps * g.x.taps)};
    plan->thread_scratch = g.y.taps * cpu_half_tile_span(g.x.taps, self->step) * sizeof(cpu_half *);
    return ULNA_OK;
}

// Positions in the padding wrap around, or lie past the input's end.
static void list_pixels(const cpu_tasks *tasks, const cpu_half *image, size_t top, size_t left) {
    const depthwise_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const size_t span = cpu_half_tile_span(g->x.taps, self->step);
    const cpu_half **pixels = (const cpu_half **)tasks->thread_scratch;
    for (size_t i = 0, window = left, tap = 0; i < span; i++) {
        const size_t x = window + (tap * g->x.dilation);
        for (size_t row = 0; row < g->y.taps; row++) {
            const size_t y = top + (row * g->y.dilation);
            pixels[(row * span) + i] = y < g->y.input && x < g->x.input
                                           ? image + (((y * g->x.input) + x) * g->channels)
                                           : tasks->packed;
        }
        tap = tap + 1 < self->step ? tap + 1 : 0;
        window += tap ? 0 : g->x.stride;
    }
}

static void convolve_row(const cpu_tasks *tasks, size_t row) {
    const depthwise_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_half *image = (const cpu_half *)cpu_head(tasks->layer)->inputs[0]->data +
                            (row / g->y.output * g->y.input * g->x.input * g->channels);
    const size_t top = (row % g->y.output * g->y.stride) - g->y.pad;
    const cpu_half_block out =
        ulna_cpu_sums_block(tasks, &self->epilogue, row * g->x.output, g->x.output, 0, g->channels);
    cpu_half_tile tile = {
        (const cpu_half **)tasks->thread_scratch,      g->y.taps, g->x.taps, self->step,
        (const cpu_half *)tasks->packed + g->channels, out};
    for (size_t x = 0; x < g->x.output; x += CPU_HALF_TILE) {
        list_pixels(tasks, image, top, (x * g->x.stride) - g->x.pad);
        tile.out.data = out.data + (x * out.stride);
        tile.out.rows = ulna_min_size(CPU_HALF_TILE, g->x.output - x);
        tasks->model->kernels.float16.depthwise(&tile);
    }
    ulna_cpu_finish_block(tasks, &self->epilogue, out);
}

static void run(const cpu_tasks *tasks) {
    if (tasks->phase == CPU_EPILOGUE_PHASE) {
        ulna_cpu_run_epilogue_phase(tasks, &((const depthwise_step *)tasks->state)->epilogue);
        return;
    }
    for (size_t row = tasks->first; row < tasks->end; row++) {
        convolve_row(tasks, row);
    }
}

const cpu_kind ulna_cpu_half_depthwise = {
    "depthwise_f16", ULNA_OP_CONV, supports, prepare, fits, plan_step, .run = run,
};
