// Transposed convolution. A product gives what each input pixel adds through each tap, as
// [pixel][group][tap][output of the group]; then each row of the output gathers its share.
#include "backends/cpu/matrix/dense.h"
#include "backends/cpu/matrix/kinds.h"

#include <string.h>

enum { MULTIPLY, GATHER };

typedef struct transpose_step {
    cpu_unit unit;
    cpu_geometry geometry;
    cpu_dense dense;
    size_t products_offset; // in the shared scratch, in bytes
} transpose_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    ULNA_TRY(ulna_cpu_supports_unit(layer, ULNA_OP_CONV_TRANSPOSE, reason));
    return ulna_cpu_supports_window(cpu_head(layer), reason);
}

static cpu_panels panels_of(const cpu_model *model, const cpu_geometry *g) {
    return ulna_cpu_panels(model, g->channels / g->groups,
                           g->y.taps * g->x.taps * (g->outputs / g->groups));
}

static size_t count_weights(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    return ulna_size_mul(panels_of(model, &geometry).floats, geometry.groups);
}

static ulna_status pack_weights(const cpu_model *model, const ulna_layer *head,
                                const float *weights, float *to, ulna_error *error) {
    const cpu_geometry g = ulna_cpu_geometry(head);
    const cpu_panels panels = panels_of(model, &g);
    const size_t taps = g.y.taps * g.x.taps;
    const size_t depth = panels.depth;
    float *by_tap = ulna_allocate(&model->host->allocator, panels.columns * depth * sizeof(float));
    if (!by_tap) {
        return ulna_out_of_memory(error);
    }
    for (size_t group = 0; group < g.groups; group++) {
        for (size_t i = 0; i < panels.columns; i++, weights += depth) {
            const size_t column = (i % taps * (g.outputs / g.groups)) + (i / taps);
            memcpy(by_tap + (column * depth), weights, depth * sizeof(float));
        }
        const cpu_matrix matrix = {by_tap, depth, panels.columns, 1, depth};
        ulna_cpu_pack_panels(model, &matrix, 0, panels.count, to + (group * panels.floats));
    }
    ulna_release(&model->host->allocator, by_tap);
    return ULNA_OK;
}

static const cpu_packer packer = {"conv_transpose_f32", count_weights, pack_weights};

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    return ulna_cpu_prepare_unit(model, layer, &packer, prepared, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return ulna_cpu_unit_fits(model, layer, &packer, packed);
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    transpose_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->unit = ulna_cpu_read_unit(step->layer, 0);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(self->unit.layers[0]);
    const size_t pixels = g.batch * g.y.input * g.x.input;
    const size_t columns = g.y.taps * g.x.taps * g.outputs;
    const size_t floats = ulna_size_mul(pixels, columns);
    ulna_cpu_plan_output(&self->unit, false, step, plan);
    self->products_offset = plan->shared_scratch;
    plan->shared_scratch =
        ulna_size_add(plan->shared_scratch, ulna_size_mul(floats, sizeof(float)));
    plan->phases[GATHER] = (cpu_phase){g.batch * g.y.output, floats / 4};
    if (!pixels) {
        return ULNA_OK;
    }
    const cpu_geometry product = cpu_product_geometry(pixels, g.channels, columns, g.groups);
    return ulna_cpu_plan_dense(model, step, &product, NULL, &self->dense, plan, error);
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
            tasks->model->kernels.matrix.add(&block, products + from, taps * g->outputs);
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
    const cpu_matrix runs = {products + first, g->x.input, run, g->y.taps * run, 1};
    tasks->model->kernels.matrix.pack(&runs, out, run);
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

static void gather_row(const cpu_tasks *tasks, size_t row, const float *products,
                       const cpu_output *output) {
    const cpu_geometry *g = &((const transpose_step *)tasks->state)->geometry;
    const size_t offset = row * g->x.output * g->outputs;
    const cpu_block block = {output->data + offset, g->x.output, g->outputs, g->outputs};
    (is_tiled(g) ? copy_row : sum_row)(tasks, row, products, block.data);
    const cpu_finish finish = cpu_finish_at(&output->finish, offset, 0);
    tasks->model->kernels.matrix.finish(&block, &finish);
}

static void run(const cpu_tasks *tasks) {
    const transpose_step *self = tasks->state;
    char *scratch = tasks->shared_scratch;
    float *products = scratch ? (float *)(scratch + self->products_offset) : NULL;
    cpu_output output;
    if (tasks->phase == MULTIPLY) {
        output =
            (cpu_output){products, cpu_plain_finish(NULL), self->dense.patches.geometry.outputs};
        const cpu_input input = ulna_cpu_unit_input(&self->unit, tasks->packed);
        ulna_cpu_run_dense(&self->dense, tasks, &input,
                           ulna_cpu_packed_weights(&self->unit, tasks->packed), &output);
    } else if (ulna_cpu_open_output(&self->unit, tasks, &output)) {
        for (size_t row = tasks->first; row < tasks->end; row++) {
            gather_row(tasks, row, products, &output);
        }
    }
}

const cpu_kind ulna_cpu_conv_transpose = {
    "conv_transpose", ULNA_OP_CONV_TRANSPOSE, supports, prepare, fits, plan_step, .run = run,
};
