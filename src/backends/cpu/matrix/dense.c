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
                                const cpu_geometry *geometry, const cpu_source *source,
                                cpu_dense *dense, cpu_plan *plan, ulna_error *error) {
    if (!ulna_cpu_plan_patches(model, step, geometry, source, &dense->patches)) {
        return ulna_out_of_memory(error);
    }
    const cpu_patches *patches = &dense->patches;
    const size_t pixels = cpu_output_pixels(geometry);
    const size_t strides = geometry->y.stride * geometry->x.stride;
    const size_t taps = geometry->y.taps * geometry->x.taps;
    // A block should be larger than the rows that it shares with the next, which both copy.
    const size_t shared =
        (cpu_window_span(&geometry->y) - !patches->is_planar) * patches->width / strides;
    dense->panels = ulna_cpu_dense_panels(model, geometry);
    dense->block_pixels = ulna_cpu_block_rows(model, &dense->panels, pixels,
                                              geometry->channels * ulna_min_size(strides, taps),
                                              patches->is_copied ? 2 * shared : 0);
    for (size_t first = 0; (patches->is_copied || !patches->is_pointwise) && first < pixels;
         first += dense->block_pixels) {
        const size_t count = ulna_min_size(dense->block_pixels, pixels - first);
        const size_t copied = ulna_cpu_patches_scratch(patches, first, count);
        plan->thread_scratch = ulna_max_size(plan->thread_scratch, copied);
        step->extra_work += copied / sizeof(float);
    }
    plan->phases[0] = (cpu_phase){
        ulna_divide_up(pixels, dense->block_pixels) * geometry->groups * dense->panels.count,
        ulna_size_mul(ulna_cpu_product_cycles(model, &dense->panels, pixels), geometry->groups)};
    return ULNA_OK;
}

// Some tasks of one block of pixels.
typedef struct block_run {
    size_t first_pixel, pixels;
    size_t first_task, end_task; // within the block
    cpu_product product;
} block_run;

static void run_block(const cpu_model *model, const cpu_dense *dense, const block_run *block,
                      const cpu_output *output) {
    const cpu_geometry *g = &dense->patches.geometry;
    const cpu_panels *panels = &dense->panels;
    for (size_t task = block->first_task; task < block->end_task;) {
        const size_t group = task / panels->count;
        const size_t panel = task % panels->count;
        const size_t taken = ulna_min_size(panels->count - panel, block->end_task - task);
        const size_t column = group * panels->columns;
        const size_t offset = (block->first_pixel * output->pitch) + column;
        cpu_product product = block->product;
        product.a.data += group * (g->channels / g->groups);
        product.b += group * panels->floats;
        product.out =
            (cpu_block){output->data + offset, block->pixels, panels->columns, output->pitch};
        product.finish = cpu_finish_at(&output->finish, offset, column);
        ulna_cpu_multiply(model, &product, panel, panel + taken);
        task += taken;
    }
}

// The memo is twice the block that was gathered last, plus 1 unless that was the thread's first,
// in which it met the weights.
void ulna_cpu_run_dense(const cpu_dense *dense, const cpu_tasks *tasks, const cpu_input *input,
                        const float *weights, const cpu_output *output) {
    const cpu_model *model = tasks->model;
    const cpu_geometry *g = &dense->patches.geometry;
    const size_t pixels = cpu_output_pixels(g);
    const size_t block_tasks = g->groups * dense->panels.count;
    const bool weights_fit =
        g->groups * dense->panels.floats * sizeof(float) <= model->cache_size / 2;
    const ulna_bytes read = cpu_streamed_bytes(input, g);
    const ulna_bytes written = {output->finish.addend ? output->finish.addend : output->data,
                                output->pitch == g->outputs ? pixels * g->outputs * sizeof(float)
                                                            : 0};
    for (size_t index = tasks->first / block_tasks; index * block_tasks < tasks->end; index++) {
        const size_t start = index * block_tasks;
        block_run block = {.first_pixel = index * dense->block_pixels,
                           .first_task = ulna_max_size(start, tasks->first) - start,
                           .end_task = ulna_min_size(block_tasks, tasks->end - start)};
        block.pixels = ulna_min_size(dense->block_pixels, pixels - block.first_pixel);
        ulna_bytes next = ulna_cpu_next_share(model, read, written, index,
                                              ulna_divide_up(pixels, dense->block_pixels));
        if (*tasks->memo / 2 != index) {
            ulna_cpu_gather_patches(model, &dense->patches, input, block.first_pixel, block.pixels,
                                    tasks->thread_scratch);
            *tasks->memo = (2 * index) + (*tasks->memo != SIZE_MAX);
        }
        block.product =
            (cpu_product){ulna_cpu_patch_rows(&dense->patches, input, block.first_pixel,
                                              block.pixels, tasks->thread_scratch),
                          &dense->panels, weights, .upcoming = next.size ? &next : tasks->upcoming,
                          .b_is_cached = weights_fit && *tasks->memo % 2};
        run_block(model, dense, &block, output);
    }
}

typedef struct dense_step {
    cpu_unit unit;
    cpu_dense dense;
} dense_step;

static ulna_status supports_conv(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    (void)model;
    ULNA_TRY(ulna_cpu_supports_sourced(layer, ULNA_OP_CONV, reason));
    const cpu_unit unit = ulna_cpu_read_unit(layer, 0);
    ULNA_TRY(ulna_cpu_supports_window(unit.layers[0], reason));
    const bool is_grouped = ulna_cpu_geometry(unit.layers[0]).groups > 1;
    return is_grouped && unit.source.layer_count ? ULNA_UNSUPPORTED : ULNA_OK;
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
    cpu_plan_pitch(&self->unit, step);
    ulna_cpu_plan_output(&self->unit, true, step, plan);
    const cpu_geometry geometry = ulna_cpu_geometry(self->unit.layers[0]);
    return ulna_cpu_plan_dense(model, step, &geometry, &self->unit.source, &self->dense, plan,
                               error);
}

static void run(const cpu_tasks *tasks) {
    const dense_step *self = tasks->state;
    cpu_output output;
    if (ulna_cpu_open_output(&self->unit, tasks, &output)) {
        const cpu_input input = ulna_cpu_unit_input(&self->unit, tasks->packed);
        ulna_cpu_run_dense(&self->dense, tasks, &input,
                           ulna_cpu_packed_weights(&self->unit, tasks->packed), &output);
    }
}

const cpu_kind ulna_cpu_conv = {
    "conv", ULNA_OP_CONV, supports_conv, prepare, fits, plan_step, .run = run,
};

const cpu_kind ulna_cpu_fully_connected = {
    "fully_connected", ULNA_OP_MATMUL, supports_product, prepare, fits, plan_step, .run = run,
};
