// Float32 transposed convolution. A GEMM gives what each input pixel adds through each tap, as
// [pixel][group][tap][output of the group], in the shared scratch. Then col2im sums each row of the
// output from those. Computed weights are first packed into the scratch, behind the products.
// A depthwise layer needs no GEMM: col2im multiplies each row of the input as it adds it.
//
//     packed, if the weights and the bias are constant: the columns   the panels
//     or for a depthwise layer: the columns   the weights, as [tap][channel]
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#include <string.h>

enum { PACK, MULTIPLY, COL2IM };

typedef struct transpose_step {
    cpu_geometry geometry;
    cpu_gemm gemm;
    size_t computed_start; // of the panels in the shared scratch
    bool is_depthwise;
} transpose_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear_with(CPU_VOLUMES, layer, &linear, reason));
    return cpu_supports_if(cpu_is_float32_linear(&linear));
}

static ulna_status supports_computed(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason) {
    (void)model;
    ULNA_TRY(cpu_supports_if(cpu_is_float32(layer, 3)));
    return ulna_cpu_supports_computed(layer, reason);
}

static cpu_panels panels_of(const cpu_model *model, const cpu_geometry *g) {
    const size_t columns = cpu_window_taps(g) * (g->outputs / g->groups);
    const cpu_weights weights =
        cpu_plain_weights(ULNA_FLOAT32, NULL, g->channels / g->groups, columns, false);
    return ulna_cpu_plain_panels(
        model, &(cpu_packing){.problem = {.input = ULNA_FLOAT32, .weights = weights},
                              .groups = g->groups,
                              .slices = 1});
}

static size_t panels_start(const cpu_geometry *g) {
    return cpu_columns_size(cpu_float_columns(g->outputs));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return ulna_size_add(panels_start(&g), panels_of(model, &g).size);
}

static size_t gathered_size(const cpu_panels *panels) {
    return panels->width * panels->depth * sizeof(float);
}

// The layer has its weights as [group][output][tap][channel], so a panel's columns are gathered
// first. Panels are numbered through all the groups, and `to` is where the first goes.
static void pack_panel(const cpu_panels *panels, size_t taps, const float *weights, size_t index,
                       float *gathered, char *to) {
    const size_t group = index / panels->count;
    const size_t panel = index % panels->count;
    const size_t outputs = panels->columns / taps;
    const cpu_weights part = cpu_plain_weights(ULNA_FLOAT32, gathered, panels->depth,
                                               cpu_panel_columns(panels, panel), false);
    for (size_t i = 0, column = panel * panels->width; i < part.columns; i++, column++) {
        const size_t filter =
            (((group * outputs) + (column % outputs)) * taps) + (column / outputs);
        memcpy(gathered + (i * part.depth), weights + (filter * part.depth),
               part.depth * sizeof(float));
    }
    panels->microkernel->pack(&part, to + cpu_panel_start(panels, group, panel), NULL);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_geometry *g = &linear.geometry;
    const cpu_panels panels = panels_of(job->model, g);
    const float *weights = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
    float *gathered = ulna_cpu_temporary(job, gathered_size(&panels));
    ULNA_NEED_MEMORY(gathered, job->error);
    for (size_t i = 0; i < panels.groups * panels.count; i++) {
        pack_panel(&panels, cpu_window_taps(g), weights, i, gathered,
                   (char *)job->packed + panels_start(g));
    }
    return ulna_cpu_pack_columns(job, &linear, cpu_float_columns(g->outputs), job->packed);
}

static ulna_status plan_step(cpu_plan *plan) {
    transpose_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(plan->layer);
    const size_t pixels = g.batch / g.z.output * g.z.input * g.y.input * g.x.input;
    const size_t columns = cpu_window_taps(&g) * g.outputs;
    cpu_panels *panels = &self->gemm.panels;
    *panels = panels_of(plan->model, &g);
    self->gemm.geometry = cpu_product_geometry(pixels, g.channels, columns, g.groups);
    plan->shared_scratch = ulna_size_mul(pixels, columns * sizeof(float));
    plan->phases[COL2IM] = (cpu_phase){g.batch * g.y.output, ulna_size_mul(pixels, columns) / 4};
    ULNA_TRY(pixels ? ulna_cpu_plan_gemm(plan, &self->gemm, MULTIPLY) : ULNA_OK);
    if (cpu_has_constant_weights(plan->layer)) {
        panels->data = (const uint8_t *)plan->packed + panels_start(&g);
    } else if (panels->size) {
        self->computed_start = ulna_round_up(plan->shared_scratch, ULNA_CACHE_LINE);
        plan->shared_scratch = ulna_size_add(self->computed_start, panels->size);
        plan->thread_scratch = ulna_max_size(plan->thread_scratch, gathered_size(panels));
        plan->phases[PACK] = (cpu_phase){panels->groups * panels->count, panels->size / 4};
    }
    return ULNA_OK;
}

static void add_to(const cpu_tasks *tasks, const cpu_block *block, const float *from,
                   size_t stride) {
    tasks->model->kernels.binary(
        ULNA_ADD, &(cpu_pairs){{block->data, 1, block->stride}, {from, 1, stride}, *block});
}

// What one row of the input gives through one row of taps. Both are numbered through the slices.
static const float *products_of(const cpu_tasks *tasks, size_t row, size_t tap_row) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const size_t taps = (row * g->x.input * g->groups * cpu_window_taps(g)) + (tap_row * g->x.taps);
    return (const float *)tasks->shared_scratch + (taps * (g->outputs / g->groups));
}

// To a block of whole pixels, adds those of the input from `first` on, times one tap's weights.
static void add_weighted(const cpu_tasks *tasks, const cpu_block *block, size_t first, size_t tap) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const float *weights = (const float *)((const char *)tasks->packed + panels_start(g));
    const float *x = (const float *)tasks->layer->inputs[0]->data + (first * g->channels);
    const cpu_block products = {tasks->thread_scratch, block->rows, g->channels, g->channels};
    tasks->model->kernels.binary(
        ULNA_MUL, &(cpu_pairs){{x, 1, g->channels}, {weights + (tap * g->channels), 1}, products});
    add_to(tasks, block, products.data, g->channels);
}

// Adds what one row of the input gives through one row of taps.
static void add_taps(const cpu_tasks *tasks, size_t row, size_t tap_row, float *out) {
    const transpose_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_conv_axis *x = &g->x;
    const size_t columns = g->outputs / g->groups;
    const size_t taps = cpu_window_taps(g);
    for (size_t tap = 0; tap < x->taps && tap * x->dilation < x->output + x->pad; tap++) {
        const size_t shift = tap * x->dilation;
        const size_t first = shift < x->pad ? ulna_divide_up(x->pad - shift, x->stride) : 0;
        const size_t end =
            ulna_min_size(ulna_divide_up(x->output + x->pad - shift, x->stride), x->input);
        if (first >= end) {
            continue;
        }
        float *pixel = out + (((first * x->stride) + shift - x->pad) * g->outputs);
        cpu_block block = {pixel, end - first, g->outputs, x->stride * g->outputs};
        if (self->is_depthwise) {
            add_weighted(tasks, &block, (row * x->input) + first, (tap_row * x->taps) + tap);
            continue;
        }
        block.columns = columns;
        for (size_t group = 0; group < g->groups; group++) {
            const size_t from = ((((first * g->groups) + group) * taps) + tap) * columns;
            block.data = pixel + (group * columns);
            add_to(tasks, &block, products_of(tasks, row, tap_row) + from, taps * g->outputs);
        }
    }
}

// Whether each output has exactly one product, and those of a row of taps lie side by side.
static bool is_tiled(const cpu_geometry *g) {
    const cpu_conv_axis *const axes[] = {&g->z, &g->y, &g->x};
    bool tiles = g->groups == 1;
    for (size_t i = 0; i < ULNA_COUNT_OF(axes); i++) {
        tiles &= axes[i]->taps == axes[i]->stride && axes[i]->dilation == 1 && !axes[i]->pad &&
                 axes[i]->output == axes[i]->input * axes[i]->stride;
    }
    return tiles;
}

static void copy_row(const cpu_tasks *tasks, size_t row, float *out) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const size_t image = row / g->y.output;
    const size_t y = row % g->y.output;
    const float *from = products_of(tasks, (image / g->z.taps * g->y.input) + (y / g->y.taps),
                                    (image % g->z.taps * g->y.taps) + (y % g->y.taps));
    const size_t run = g->x.taps * g->outputs;
    tasks->model->kernels.copy(
        &(cpu_copy){.to = (char *)out,
                    .from = (const char *)from,
                    .to_strides = {(ptrdiff_t)run, 1},
                    .from_strides = {(ptrdiff_t)(cpu_window_taps(g) * g->outputs), 1},
                    .rows = g->x.input,
                    .columns = run,
                    .size = sizeof(float)});
}

// The input that reaches that output through that tap; or one past the last, if none does.
static size_t source_of(const cpu_conv_axis *axis, size_t output, size_t tap) {
    const size_t start = output + axis->pad - (tap * axis->dilation);
    const bool reaches = tap * axis->dilation <= output + axis->pad && start % axis->stride == 0;
    return reaches ? ulna_min_size(start / axis->stride, axis->input) : axis->input;
}

static void sum_row(const cpu_tasks *tasks, size_t row, float *out) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const size_t image = row / g->y.output;
    memset(out, 0, g->x.output * g->outputs * sizeof(float));
    for (size_t slice = 0; g->x.input && slice < g->z.taps; slice++) {
        const size_t z = source_of(&g->z, image % g->z.output, slice);
        const size_t first_row = ((image / g->z.output * g->z.input) + z) * g->y.input;
        for (size_t tap = 0; z < g->z.input && tap < g->y.taps; tap++) {
            const size_t y = source_of(&g->y, row % g->y.output, tap);
            if (y < g->y.input) {
                add_taps(tasks, first_row + y, (slice * g->y.taps) + tap, out);
            }
        }
    }
}

static void multiply(const cpu_tasks *tasks) {
    const transpose_step *self = tasks->state;
    cpu_panels panels = self->gemm.panels;
    panels.data =
        panels.data ? panels.data : (uint8_t *)tasks->shared_scratch + self->computed_start;
    const cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                                   .output = cpu_plain_output(ULNA_FLOAT32, tasks->shared_scratch,
                                                              self->gemm.geometry.outputs),
                                   .panels = &panels};
    ulna_cpu_run_gemm(tasks, &self->gemm, &operands);
}

static void col2im(const cpu_tasks *tasks) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const ulna_tensor *given = ulna_optional_input(tasks->layer, 2);
    const cpu_output output = ulna_cpu_open_output(tasks);
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const cpu_block block =
            cpu_output_block(&output, row * g->x.output, g->x.output, 0, g->outputs);
        (is_tiled(g) ? copy_row : sum_row)(tasks, row, block.data);
        if (given) {
            add_to(tasks, &block,
                   cpu_has_constant_weights(tasks->layer) ? tasks->packed : given->data, 0);
        }
        ulna_cpu_run_epilogue(&output, &block, 0);
    }
}

static void run(const cpu_tasks *tasks) {
    const transpose_step *self = tasks->state;
    if (tasks->phase != PACK) {
        (tasks->phase == MULTIPLY ? multiply : col2im)(tasks);
        return;
    }
    for (size_t i = tasks->first; i < tasks->end; i++) {
        pack_panel(&self->gemm.panels, cpu_window_taps(&self->geometry),
                   tasks->layer->inputs[1]->data, i, tasks->thread_scratch,
                   (char *)tasks->shared_scratch + self->computed_start);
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

const cpu_implementation ulna_cpu_transposed_computed = {
    .name = "conv_transpose_computed",
    .ops = {ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_EPILOGUE,
    .supports = supports_computed,
    .plan = plan_step,
    .run = run,
};

// ---- Depthwise

static ulna_status supports_depthwise(const cpu_model *model, const ulna_layer *layer,
                                      ulna_error *reason) {
    ULNA_TRY(supports(model, layer, reason));
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return cpu_supports_if(cpu_is_depthwise(&g) && g.groups > 1);
}

static size_t depthwise_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return panels_start(&g) + (ulna_tensor_count(layer->inputs[1]) * sizeof(float));
}

static ulna_status prepare_depthwise(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_geometry *g = &linear.geometry;
    const size_t taps = cpu_window_taps(g);
    const float *weights = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
    float *packed = (float *)((char *)job->packed + panels_start(g));
    for (size_t i = 0; i < taps * g->channels; i++) {
        packed[(i % taps * g->channels) + (i / taps)] = weights[i];
    }
    return ulna_cpu_pack_columns(job, &linear, cpu_float_columns(g->outputs), job->packed);
}

static ulna_status plan_depthwise(cpu_plan *plan) {
    transpose_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(plan->layer);
    const uint64_t products =
        ulna_work_mul(ulna_tensor_count(plan->layer->inputs[0]), cpu_window_taps(&g));
    self->is_depthwise = true;
    plan->thread_scratch = g.x.input * g.channels * sizeof(float);
    plan->phases[COL2IM] = (cpu_phase){g.batch * g.y.output, products / 4};
    return ULNA_OK;
}

const cpu_implementation ulna_cpu_transposed_depthwise = {
    .name = "conv_transpose_depthwise",
    .ops = {ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_EPILOGUE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports_depthwise,
    .packed_size = depthwise_size,
    .prepare = prepare_depthwise,
    .plan = plan_depthwise,
    .run = col2im,
};
