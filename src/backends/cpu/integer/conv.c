// 8-bit convolutions and fully connected layers, as matrix products that round on the tile.
//
//     packed: cpu_tail   float [output] factors   the panels, with a bias in place of each sum
#include "backends/cpu/integer/blocks.h"
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/panels.h"
#include "backends/cpu/integer/tail.h"

typedef struct conv_step {
    cpu_blocks blocks;
    cpu_panel_shape shape;
    cpu_packed_panels panels;
    cpu_tail_plan tail;
    cpu_rounding encoding; // of the input
} conv_step;

static bool read_layer(const ulna_layer *layer, cpu_linear *linear) {
    return ulna_cpu_read_linear(cpu_head(layer), linear) && ulna_cpu_is_all_bytes(linear) &&
           ulna_cpu_has_tail(layer, cpu_head(layer)->op, true);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    cpu_linear linear;
    return read_layer(layer, &linear) && ulna_cpu_rounds_in_int32(&linear) ? ULNA_OK
                                                                           : ULNA_UNSUPPORTED;
}

static size_t header_size(const cpu_linear *linear) {
    const size_t factors = linear->geometry.outputs + CPU_MAX_PANEL_COLUMNS;
    return sizeof(cpu_tail) + ulna_round_up(factors * sizeof(float), ULNA_CACHE_LINE);
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_linear linear;
    ulna_cpu_read_linear(cpu_head(layer), &linear);
    const cpu_panel_job job = ulna_cpu_linear_job(model, &linear, header_size(&linear));
    uint8_t *header = NULL;
    ULNA_TRY(ulna_cpu_pack_integers(&job, prepared, &header, error));
    const cpu_packed_panels panels =
        ulna_cpu_find_panels(model, &job.shape, header + job.header_size);
    ulna_cpu_pack_biases(&job, &linear, &panels, (float *)(header + sizeof(cpu_tail)));
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    ulna_cpu_name_kernel(model, prepared, "product_q8_%s", ulna_cpu_form_name(panels.form));
    return ulna_cpu_pack_tail(model, layer, (cpu_tail *)header, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_linear linear;
    if (!read_layer(layer, &linear)) {
        return false;
    }
    const cpu_panel_shape shape = cpu_linear_shape(&linear);
    return ulna_cpu_panels_fit(model, &shape, 1, packed, header_size(&linear));
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    conv_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    cpu_linear linear;
    ulna_cpu_read_linear(cpu_head(step->layer), &linear);
    self->shape = cpu_linear_shape(&linear);
    self->panels = ulna_cpu_find_panels(model, &self->shape,
                                        (const uint8_t *)plan->packed + header_size(&linear));
    self->encoding = cpu_rounding_of(linear.x);
    plan->phases[0] = ulna_cpu_plan_blocks(
        model, &linear, (cpu_block_needs){1, cpu_panel_columns(model)}, &self->blocks);
    plan->thread_scratch =
        self->blocks.gathered_size +
        ulna_cpu_staged_size(model, self->panels.form, linear.depth, self->blocks.block_rows);
    ulna_cpu_plan_tail(step->layer, plan, &self->tail);
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const conv_step *self = tasks->state;
    if (tasks->phase == CPU_TAIL_PHASE) {
        ulna_cpu_run_tail_phase(tasks, &self->tail);
        return;
    }
    const cpu_tail *tail = tasks->packed;
    const size_t outputs = self->blocks.geometry.outputs;
    const uint8_t *input = cpu_head(tasks->layer)->inputs[0]->data;
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_row_block block = ulna_cpu_next_block(tasks, &self->blocks, input, &task);
        const size_t output = (block.group * self->shape.columns) + block.first_column;
        cpu_int_product product = ulna_cpu_block_product(tasks->model, &self->shape, &self->panels,
                                                         &block, self->encoding);
        product.bias = self->panels.sums + output;
        product.factors = (const float *)(tail + 1) + output;
        product.rounding = tail->rounding;
        product.output = cpu_tail_input(tasks, &self->tail) + (block.first_row * outputs) + output;
        product.output_stride = outputs;
        product.staged = (uint8_t *)tasks->thread_scratch + self->blocks.gathered_size;
        tasks->model->kernels.integer.product.multiply(&product);
        ulna_cpu_run_tail(tasks, &self->tail,
                          (cpu_byte_rows){block.row_count, block.columns, product.output, outputs});
    }
}

const cpu_kind ulna_cpu_int_conv = {"conv_q8", ULNA_OP_CONV, supports,  prepare,
                                    fits,      plan_step,    .run = run};
const cpu_kind ulna_cpu_int_matmul = {"matmul_q8", ULNA_OP_MATMUL, supports,  prepare,
                                      fits,        plan_step,      .run = run};
