// Float32 transposed convolution. A GEMM gives what each input pixel adds through each tap, as
// [pixel][group][tap][output of the group], in the shared scratch. Then col2im sums each row of the
// output from those.
//
//     packed: the columns   the panels
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#include <string.h>

enum { MULTIPLY, COL2IM };

typedef struct transpose_step {
    cpu_geometry geometry;
    cpu_gemm gemm;
} transpose_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    return cpu_supports_if(cpu_is_float32_linear(&linear));
}

static cpu_packing packing_of(const cpu_geometry *g, const float *by_tap) {
    const size_t columns = g->y.taps * g->x.taps * (g->outputs / g->groups);
    const cpu_weights weights =
        cpu_plain_weights(ULNA_FLOAT32, by_tap, g->channels / g->groups, columns, false);
    return (cpu_packing){
        .problem = {.input = ULNA_FLOAT32, .weights = weights}, .groups = g->groups, .slices = 1};
}

static size_t panels_start(const cpu_geometry *g) {
    return cpu_columns_size(cpu_float_columns(g->outputs));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_geometry g = ulna_cpu_geometry(layer);
    const cpu_packing packing = packing_of(&g, NULL);
    return ulna_size_add(panels_start(&g), ulna_cpu_plain_panels(model, &packing).size);
}

// The layer has its weights as [group][output][tap][channel].
static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_geometry *g = &linear.geometry;
    const size_t taps = g->y.taps * g->x.taps;
    const size_t depth = g->channels / g->groups;
    const float *weights = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
    float *by_tap = ulna_cpu_temporary(job, ulna_tensor_count(linear.weights) * sizeof *by_tap);
    ULNA_NEED_MEMORY(by_tap, job->error);
    for (size_t output = 0; output < g->outputs; output++) {
        for (size_t tap = 0; tap < taps; tap++, weights += depth) {
            const size_t column = (((output / linear.columns * taps) + tap) * linear.columns) +
                                  (output % linear.columns);
            memcpy(by_tap + (column * depth), weights, depth * sizeof *by_tap);
        }
    }
    const cpu_packing packing = packing_of(g, by_tap);
    const cpu_panels panels = ulna_cpu_plain_panels(job->model, &packing);
    ULNA_TRY(ulna_cpu_pack_panels(job, &panels, &packing.problem.weights,
                                  (char *)job->packed + panels_start(g)));
    return ulna_cpu_pack_columns(job, &linear, cpu_float_columns(g->outputs), job->packed);
}

static ulna_status plan_step(cpu_plan *plan) {
    transpose_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(plan->layer);
    const cpu_packing packing = packing_of(&g, NULL);
    const size_t pixels = g.batch * g.y.input * g.x.input;
    const size_t columns = g.y.taps * g.x.taps * g.outputs;
    self->gemm.panels = ulna_cpu_plain_panels(plan->model, &packing);
    self->gemm.panels.data = (const uint8_t *)plan->packed + panels_start(&g);
    self->gemm.geometry = cpu_product_geometry(pixels, g.channels, columns, g.groups);
    plan->shared_scratch = ulna_size_mul(pixels, columns * sizeof(float));
    plan->phases[COL2IM] = (cpu_phase){g.batch * g.y.output, ulna_size_mul(pixels, columns) / 4};
    return pixels ? ulna_cpu_plan_gemm(plan, &self->gemm, MULTIPLY) : ULNA_OK;
}

static void add_to(const cpu_tasks *tasks, const cpu_block *block, const float *from,
                   size_t stride) {
    tasks->model->kernels.binary(
        ULNA_ADD, &(cpu_pairs){{block->data, 1, block->stride}, {from, 1, stride}, *block});
}

// Adds what one row of the input gives through one row of taps. `products` stands at the first.
static void add_taps(const cpu_tasks *tasks, const float *products, float *out) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const cpu_conv_axis *x = &g->x;
    const size_t columns = g->outputs / g->groups;
    const size_t taps = g->y.taps * x->taps;
    for (size_t tap = 0; tap < x->taps && tap * x->dilation < x->output + x->pad; tap++) {
        const size_t shift = tap * x->dilation;
        const size_t first = shift < x->pad ? ulna_divide_up(x->pad - shift, x->stride) : 0;
        const size_t end =
            ulna_min_size(ulna_divide_up(x->output + x->pad - shift, x->stride), x->input);
        for (size_t group = 0; first < end && group < g->groups; group++) {
            const size_t pixel = (first * x->stride) + shift - x->pad;
            const cpu_block block = {out + (pixel * g->outputs) + (group * columns), end - first,
                                     columns, x->stride * g->outputs};
            const size_t from = ((((first * g->groups) + group) * taps) + tap) * columns;
            add_to(tasks, &block, products + from, taps * g->outputs);
        }
    }
}

// Whether each output has exactly one product, and those of a row of taps lie side by side.
static bool is_tiled(const cpu_geometry *g) {
    const cpu_conv_axis *const axes[] = {&g->y, &g->x};
    bool tiles = g->groups == 1;
    for (size_t i = 0; i < 2; i++) {
        tiles &= axes[i]->taps == axes[i]->stride && axes[i]->dilation == 1 && !axes[i]->pad &&
                 axes[i]->output == axes[i]->input * axes[i]->stride;
    }
    return tiles;
}

static void copy_row(const cpu_tasks *tasks, size_t row, const float *products, float *out) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const size_t run = g->x.taps * g->outputs;
    const size_t first = ((row / g->y.taps * g->x.input * g->y.taps) + (row % g->y.taps)) * run;
    tasks->model->kernels.copy(&(cpu_copy){.to = (char *)out,
                                           .from = (const char *)(products + first),
                                           .to_strides = {(ptrdiff_t)run, 1},
                                           .from_strides = {(ptrdiff_t)(g->y.taps * run), 1},
                                           .rows = g->x.input,
                                           .columns = run,
                                           .size = sizeof(float)});
}

static void sum_row(const cpu_tasks *tasks, size_t row, const float *products, float *out) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const size_t position = (row % g->y.output) + g->y.pad;
    memset(out, 0, g->x.output * g->outputs * sizeof(float));
    for (size_t tap = 0; tap < g->y.taps && tap * g->y.dilation <= position; tap++) {
        const size_t start = position - (tap * g->y.dilation);
        if (start % g->y.stride == 0 && start / g->y.stride < g->y.input && g->x.input) {
            const size_t pixel =
                ((row / g->y.output * g->y.input) + (start / g->y.stride)) * g->x.input;
            const size_t taps = ((pixel * g->groups * g->y.taps) + tap) * g->x.taps;
            add_taps(tasks, products + (taps * (g->outputs / g->groups)), out);
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const transpose_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    if (tasks->phase == MULTIPLY) {
        const cpu_gemm_run operands = {
            .input = cpu_tensor_input(tasks->layer->inputs[0]),
            .output =
                cpu_plain_output(ULNA_FLOAT32, tasks->shared_scratch, self->gemm.geometry.outputs)};
        ulna_cpu_run_gemm(tasks, &self->gemm, &operands);
        return;
    }
    const cpu_output output = ulna_cpu_open_output(tasks);
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const cpu_block block =
            cpu_output_block(&output, row * g->x.output, g->x.output, 0, g->outputs);
        (is_tiled(g) ? copy_row : sum_row)(tasks, row, tasks->shared_scratch, block.data);
        add_to(tasks, &block, tasks->packed, 0); // the bias
        ulna_cpu_finish(&output, &block, 0);
    }
}

const cpu_implementation ulna_cpu_transposed_f32 = {
    .name = "conv_transpose_f32",
    .ops = {ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_EPILOGUE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
