// Convolutions of any window and any groups, and products with constant weights.
#include "backends/cpu/matrix/dense.h"

#include "backends/cpu/matrix/kinds.h"

#include <ulna/ops/matrix.h>

cpu_panels ulna_cpu_dense_panels(const cpu_model *model, const cpu_geometry *g) {
    const size_t depth = g->y.taps * g->x.taps * (g->channels / g->groups);
    return ulna_cpu_panels(model, depth, g->outputs / g->groups);
}

static size_t count_weights(const cpu_model *model, const ulna_layer *head) {
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    return ulna_size_mul(ulna_cpu_dense_panels(model, &geometry).floats, geometry.groups);
}

static ulna_status pack_weights(const cpu_model *model, const ulna_layer *head,
                                const float *weights, float *to, ulna_error *error) {
    (void)error;
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    const cpu_panels panels = ulna_cpu_dense_panels(model, &geometry);
    cpu_matrix matrix = {weights, panels.depth, panels.columns, 1, panels.depth};
    if (head->op == ULNA_OP_MATMUL && !((const ulna_matmul_desc *)head->desc)->transpose_b) {
        matrix = (cpu_matrix){weights, panels.depth, panels.columns, panels.columns, 1};
    }
    for (size_t group = 0; group < geometry.groups; group++) {
        ulna_cpu_pack_panels(model, &matrix, 0, panels.count, to + (group * panels.floats));
        matrix.data += panels.depth * panels.columns;
    }
    return ULNA_OK;
}

const cpu_packer ulna_cpu_dense_packer = {"gemm_f32", count_weights, pack_weights};

ulna_status ulna_cpu_plan_dense(const cpu_model *model, ulna_step *step,
                                const cpu_geometry *geometry, cpu_dense *dense, cpu_plan *plan,
                                ulna_error *error) {
    if (!ulna_cpu_plan_patches(model, step, geometry, &dense->patches)) {
        return ulna_out_of_memory(error);
    }
    const cpu_patches *patches = &dense->patches;
    const size_t pixels = cpu_output_pixels(geometry);
    const size_t strides = geometry->y.stride * geometry->x.stride;
    const size_t taps = geometry->y.taps * geometry->x.taps;
    // A block should be larger than the rows that it shares with the next, which both copy.
    const size_t shared = (cpu_window_span(&geometry->y) - 1) * patches->width / strides;
    dense->panels = ulna_cpu_dense_panels(model, geometry);
    dense->block_pixels = ulna_cpu_block_rows(model, &dense->panels, pixels,
                                              geometry->channels * ulna_min_size(strides, taps),
                                              patches->is_padded ? 2 * shared : 0);
    for (size_t first = 0; !patches->is_pointwise && first < pixels; first += dense->block_pixels) {
        const size_t count = ulna_min_size(dense->block_pixels, pixels - first);
        plan->thread_scratch =
            ulna_max_size(plan->thread_scratch, ulna_cpu_patches_scratch(patches, first, count));
    }
    plan->phases[0] = (cpu_phase){
        ulna_divide_up(pixels, dense->block_pixels) * geometry->groups * dense->panels.count,
        ulna_size_mul(ulna_cpu_product_cycles(model, &dense->panels, pixels), geometry->groups)};
    return ULNA_OK;
}

void ulna_cpu_run_dense(const cpu_dense *dense, const cpu_tasks *tasks, const float *input,
                        const float *weights, const cpu_output *output) {
    const cpu_geometry *g = &dense->patches.geometry;
    const cpu_panels *panels = &dense->panels;
    const size_t block_tasks = g->groups * panels->count;
    cpu_rows rows = {0};
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t first = task / block_tasks * dense->block_pixels;
        const size_t count = ulna_min_size(dense->block_pixels, cpu_output_pixels(g) - first);
        if (task == tasks->first || task % block_tasks == 0) {
            rows = ulna_cpu_gather_patches(&dense->patches, input, first, count,
                                           tasks->thread_scratch);
        }
        const size_t group = task % block_tasks / panels->count;
        const size_t column = group * panels->columns;
        const size_t offset = (first * g->outputs) + column;
        cpu_product product = {rows,
                               panels,
                               weights + (group * panels->floats),
                               {output->data + offset, count, panels->columns, g->outputs},
                               cpu_finish_at(&output->finish, offset, column)};
        product.a.data += group * (g->channels / g->groups);
        const size_t panel = task % panels->count;
        const size_t taken = ulna_min_size(panels->count - panel, tasks->end - task);
        ulna_cpu_multiply(tasks->model, &product, panel, panel + taken);
        task += taken;
    }
}

typedef struct dense_step {
    cpu_unit unit;
    cpu_dense dense;
} dense_step;

static ulna_status supports_conv(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    (void)model;
    ULNA_TRY(ulna_cpu_supports_unit(layer, ULNA_OP_CONV, reason));
    return ulna_cpu_supports_window(cpu_head(layer), reason);
}

static ulna_status supports_product(const cpu_model *model, const ulna_layer *layer,
                                    ulna_error *reason) {
    (void)model;
    (void)reason;
    ULNA_TRY(ulna_cpu_supports_unit(layer, ULNA_OP_MATMUL, NULL));
    const ulna_layer *head = cpu_head(layer);
    const ulna_matmul_desc *desc = head->desc;
    const cpu_geometry geometry = ulna_cpu_geometry(head);
    const bool is_one_matrix =
        ulna_tensor_count(head->inputs[1]) == geometry.channels * geometry.outputs;
    return is_one_matrix && !desc->transpose_a && !desc->quantize_a ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    return ulna_cpu_prepare_unit(model, layer, &ulna_cpu_dense_packer, prepared, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return ulna_cpu_unit_fits(model, layer, &ulna_cpu_dense_packer, packed);
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    dense_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->unit = ulna_cpu_read_unit(step->layer, 0);
    ulna_cpu_plan_output(&self->unit, true, step, plan);
    const cpu_geometry geometry = ulna_cpu_geometry(self->unit.layers[0]);
    return ulna_cpu_plan_dense(model, step, &geometry, &self->dense, plan, error);
}

static void run(const cpu_tasks *tasks) {
    const dense_step *self = tasks->state;
    cpu_output output;
    if (ulna_cpu_open_output(&self->unit, tasks, &output)) {
        ulna_cpu_run_dense(&self->dense, tasks, self->unit.layers[0]->inputs[0]->data,
                           ulna_cpu_packed_weights(&self->unit, tasks->packed), &output);
    }
}

const cpu_kind ulna_cpu_conv = {
    "conv", ULNA_OP_CONV, supports_conv, prepare, fits, plan_step, .run = run,
};

const cpu_kind ulna_cpu_fully_connected = {
    "fully_connected", ULNA_OP_MATMUL, supports_product, prepare, fits, plan_step, .run = run,
};
