// MatMul with `quantize_a`: finds the input's range, quantises it into scratch, and multiplies it
// by 8-bit weights.
//
//     packed: float [output] weight scales   float [output] bias   the panels
#include "backends/cpu/integer/blocks.h"
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/panels.h"
#include "base/quantized.h"

#include <string.h>
#include <ulna/ops/matrix.h>

enum { MEASURE, QUANTIZE, MULTIPLY };
enum { PIECES = 8, CHUNK = 128, MAX_DEPTH = 32768 };

// The shared scratch.
typedef struct quantized_input {
    float ranges[PIECES][2];
    uint8_t values[];
} quantized_input;

typedef struct dynamic_step {
    cpu_blocks blocks;
    cpu_panel_shape shape;
    cpu_packed_panels panels;
} dynamic_step;

static bool read_layer(const ulna_layer *layer, cpu_linear *linear) {
    return layer->op == ULNA_OP_MATMUL && ((const ulna_matmul_desc *)layer->desc)->quantize_a &&
           ulna_cpu_read_linear(layer, linear) && ulna_cpu_has_byte_weights(linear) &&
           linear->y->type == ULNA_FLOAT32 && linear->depth <= MAX_DEPTH &&
           (!linear->bias || linear->bias->type == ULNA_FLOAT32);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    cpu_linear linear;
    return read_layer(layer, &linear) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t header_size(const cpu_linear *linear) {
    return ulna_round_up(2 * linear->columns * sizeof(float), ULNA_CACHE_LINE);
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_linear linear;
    ulna_cpu_read_linear(layer, &linear);
    const cpu_panel_job job = ulna_cpu_linear_job(model, &linear, header_size(&linear));
    uint8_t *header = NULL;
    ULNA_TRY(ulna_cpu_pack_integers(&job, prepared, &header, error));
    float *scales = (float *)header;
    for (size_t i = 0; i < linear.columns; i++) {
        scales[i] = ulna_cpu_weight_scale(&linear, i);
    }
    if (linear.bias) {
        memcpy(scales + linear.columns, linear.bias->data, linear.columns * sizeof *scales);
    }
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_linear linear;
    return read_layer(layer, &linear) &&
           ulna_cpu_panels_fit(model, &(cpu_panel_shape){1, linear.depth, linear.columns}, 1,
                               packed, header_size(&linear));
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    dynamic_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    cpu_linear linear;
    ulna_cpu_read_linear(step->layer, &linear);
    self->shape = (cpu_panel_shape){1, linear.depth, linear.columns};
    self->panels = ulna_cpu_find_panels(model, &self->shape,
                                        (const uint8_t *)plan->packed + header_size(&linear));
    const size_t count = ulna_tensor_count(linear.x);
    plan->phases[MEASURE] = (cpu_phase){PIECES, count / 4};
    plan->phases[QUANTIZE] = (cpu_phase){PIECES, count};
    plan->phases[MULTIPLY] = ulna_cpu_plan_blocks(
        model, &linear, (cpu_block_needs){1, cpu_panel_columns(model)}, &self->blocks);
    self->blocks.input_size += self->blocks.overrun; // so every block is read where it lies
    plan->shared_scratch = sizeof(quantized_input) + self->blocks.input_size;
    plan->thread_scratch =
        (self->blocks.block_rows * CHUNK * sizeof(int32_t)) +
        ulna_cpu_staged_size(model, self->panels.form, linear.depth, self->blocks.block_rows);
    return ULNA_OK;
}

static ulna_quantization quantization_of(const quantized_input *input) {
    float low = 0;
    float high = 0;
    for (size_t i = 0; i < PIECES; i++) {
        low = fminf(low, input->ranges[i][0]);
        high = fmaxf(high, input->ranges[i][1]);
    }
    return ulna_dynamic_quantization(low, high);
}

static void read_piece(const cpu_tasks *tasks, size_t piece) {
    const cpu_integer_kernels *kernels = &tasks->model->kernels.integer;
    const ulna_tensor *x = tasks->layer->inputs[0];
    quantized_input *input = tasks->shared_scratch;
    const size_t size =
        ulna_round_up(ulna_divide_up(ulna_tensor_count(x), PIECES), ULNA_CACHE_LINE);
    const size_t first = ulna_min_size(piece * size, ulna_tensor_count(x));
    const size_t count = ulna_min_size(size, ulna_tensor_count(x) - first);
    if (tasks->phase == MEASURE) {
        input->ranges[piece][0] = input->ranges[piece][1] = 0;
        kernels->find_range((const float *)x->data + first, count, input->ranges[piece]);
        return;
    }
    const ulna_quantization quantization = quantization_of(input);
    kernels->quantize((const float *)x->data + first, quantization.scale,
                      (cpu_rounding){(uint8_t)quantization.zero_point, 0, UINT8_MAX},
                      input->values + first, count);
}

static void multiply_chunk(const cpu_tasks *tasks, const cpu_row_block *block, size_t column,
                           size_t columns) {
    const dynamic_step *self = tasks->state;
    const ulna_quantization input = quantization_of(tasks->shared_scratch);
    const int64_t zero_point =
        ulna_cpu_row_zero_point(tasks->model, self->panels.form, (uint8_t)input.zero_point);
    const float *scales = (const float *)tasks->packed + column;
    int32_t bias[CHUNK] = {0};
    float factors[CHUNK];
    for (size_t i = 0; i < columns; i++) {
        bias[i] = (int32_t)(-zero_point * self->panels.sums[column + i]);
        factors[i] = ulna_product_factor(input.scale, scales[i], 1);
    }
    int32_t *sums = tasks->thread_scratch;
    cpu_int_product product =
        ulna_cpu_panel_product(tasks->model, &self->shape, &self->panels, 0, column, columns);
    product.rows = block->rows;
    product.row_count = block->row_count;
    product.row_stride = block->row_stride;
    product.flip = ulna_cpu_row_flip(tasks->model, product.form, 0);
    product.bias = bias;
    product.output = (uint8_t *)sums;
    product.output_stride = CHUNK * sizeof *sums;
    product.staged = (uint8_t *)(sums + (self->blocks.block_rows * CHUNK));
    tasks->model->kernels.integer.product.multiply(&product);
    for (size_t row = 0; row < block->row_count; row++) {
        float *output = (float *)tasks->layer->outputs[0]->data +
                        ((block->first_row + row) * self->shape.columns) + column;
        const cpu_sums job = {sums + (row * CHUNK),
                              NULL,
                              factors,
                              scales + self->shape.columns,
                              columns,
                              ULNA_FLOAT32,
                              .output = output};
        tasks->model->kernels.integer.finish_sums(&job);
    }
}

static void run(const cpu_tasks *tasks) {
    const dynamic_step *self = tasks->state;
    const quantized_input *input = tasks->shared_scratch;
    for (size_t task = tasks->first; task < tasks->end;) {
        if (tasks->phase != MULTIPLY) {
            read_piece(tasks, task++);
            continue;
        }
        const cpu_row_block block = ulna_cpu_next_block(tasks, &self->blocks, input->values, &task);
        for (size_t done = 0; done < block.columns; done += CHUNK) {
            multiply_chunk(tasks, &block, block.first_column + done,
                           ulna_min_size(CHUNK, block.columns - done));
        }
    }
}

const cpu_kind ulna_cpu_dynamic_matmul = {
    "matmul_dynamic_q8", ULNA_OP_MATMUL, supports, prepare, fits, plan_step, .run = run,
};
