// Float16 convolutions, and products with constant weights, over the blocks of integer/blocks.h.
//
//     packed: for each group, the panels of a cpu_half_product
#include "backends/cpu/float16/epilogue.h"
#include "backends/cpu/float16/kinds.h"
#include "backends/cpu/integer/blocks.h"

typedef struct product_step {
    cpu_blocks blocks;
    cpu_epilogue epilogue;
} product_step;

static bool read_layer(const cpu_model *model, const ulna_layer *layer, cpu_linear *linear) {
    return ulna_cpu_read_halves(model, layer, cpu_head(layer)->op, linear);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    cpu_linear linear;
    return read_layer(model, layer, &linear) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t group_halves(size_t depth, size_t columns) {
    return ulna_size_mul(1 + depth, ulna_round_up(columns, CPU_HALF_PANEL));
}

static size_t packed_size(const cpu_linear *linear) {
    return ulna_size_mul(group_halves(linear->depth, linear->columns),
                         linear->geometry.groups * sizeof(cpu_half));
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_linear linear;
    ulna_cpu_read_linear(cpu_head(layer), &linear);
    cpu_half *packed = ulna_cpu_reserve_packed(model, prepared, packed_size(&linear));
    if (!packed) {
        return ulna_out_of_memory(error);
    }
    const size_t depth = linear.depth;
    const size_t depth_stride = linear.is_depth_major ? linear.geometry.outputs : 1;
    for (size_t output = 0; output < linear.geometry.outputs; output++) {
        const size_t column = output % linear.columns;
        const size_t lane = column % CPU_HALF_PANEL;
        const cpu_half *from =
            (const cpu_half *)linear.weights->data + (output * (linear.is_depth_major ? 1 : depth));
        cpu_half *to = packed + (output / linear.columns * group_halves(depth, linear.columns)) +
                       ((column - lane) * (1 + depth)) + lane;
        *to = linear.bias ? ((const cpu_half *)linear.bias->data)[output] : 0;
        for (size_t k = 0; k < depth; k++) {
            to[(1 + k) * CPU_HALF_PANEL] = from[k * depth_stride];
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
    product_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    cpu_linear linear;
    ulna_cpu_read_linear(cpu_head(step->layer), &linear);
    const cpu_block_needs needs = {sizeof(cpu_half), CPU_HALF_PANEL};
    plan->phases[0] = ulna_cpu_plan_blocks(model, &linear, needs, &self->blocks);
    plan->thread_scratch = self->blocks.gathered_size;
    self->epilogue = ulna_cpu_plan_epilogue(model, step->layer, plan);
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const product_step *self = tasks->state;
    if (tasks->phase == CPU_EPILOGUE_PHASE) {
        ulna_cpu_run_epilogue_phase(tasks, &self->epilogue);
        return;
    }
    const cpu_blocks *blocks = &self->blocks;
    const uint8_t *input = cpu_head(tasks->layer)->inputs[0]->data;
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_row_block block = ulna_cpu_next_block(tasks, blocks, input, &task);
        const cpu_half *group = (const cpu_half *)tasks->packed +
                                (block.group * group_halves(blocks->depth, blocks->columns));
        const cpu_half_product product = {
            (const cpu_half *)block.rows, block.row_stride / sizeof(cpu_half), blocks->depth,
            group + (block.first_column * (1 + blocks->depth)),
            ulna_cpu_sums_block(tasks, &self->epilogue, block.first_row, block.row_count,
                                (block.group * blocks->columns) + block.first_column,
                                block.columns)};
        tasks->model->kernels.float16.multiply(&product);
        ulna_cpu_finish_block(tasks, &self->epilogue, product.out);
    }
}

const cpu_kind ulna_cpu_half_conv = {
    "conv_f16", ULNA_OP_CONV, supports, prepare, fits, plan_step, .run = run,
};
const cpu_kind ulna_cpu_half_matmul = {
    "matmul_f16", ULNA_OP_MATMUL, supports, prepare, fits, plan_step, .run = run,
};
