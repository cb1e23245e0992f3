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
enum { PIECES = 8, MAX_DEPTH = 32768 };

// The shared scratch.
typedef struct quantized_input {
    float ranges[PIECES][2];
    uint8_t values[]; // then, for each column, an int32 bias and a factor
} quantized_input;

typedef struct dynamic_step {
    cpu_blocks blocks;
    cpu_panel_shape shape;
    cpu_packed_panels panels;
    size_t values_size;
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

static size_t padded(size_t columns) {
    return ulna_round_up(columns, CPU_MAX_PANEL_COLUMNS);
}

static size_t header_size(const cpu_linear *linear) {
    return 2 * padded(linear->columns) * sizeof(float);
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
        memcpy(scales + padded(linear.columns), linear.bias->data, linear.columns * sizeof *scales);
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
    self->values_size = ulna_round_up(self->blocks.input_size, ULNA_CACHE_LINE);
    plan->shared_scratch = sizeof(quantized_input) + self->values_size + header_size(&linear);
    plan->thread_scratch =
        ulna_cpu_staged_size(model, self->panels.form, linear.depth, self->blocks.block_rows);
    return ULNA_OK;
}

static ulna_quantization quantization_of(const quantized_input *input) {
    float low = 0;
    float high = 0;
    for (size_t i = 0; i < PIECES; i++) {
        low = input->ranges[i][0] < low ? input->ranges[i][0] : low;
        high = input->ranges[i][1] > high ? input->ranges[i][1] : high;
    }
    return ulna_dynamic_quantization(low, high);
}

static cpu_rounding encoding_of(const ulna_quantization *input) {
    return (cpu_rounding){(uint8_t)input->zero_point, 0, UINT8_MAX};
}

static int32_t *biases_in(const cpu_tasks *tasks) {
    quantized_input *input = tasks->shared_scratch;
    return (int32_t *)(input->values + ((const dynamic_step *)tasks->state)->values_size);
}

static void scale_columns(const cpu_tasks *tasks, const ulna_quantization *input, size_t piece) {
    const dynamic_step *self = tasks->state;
    const size_t columns = padded(self->shape.columns);
    const int32_t zero_point =
        ulna_cpu_row_reading(tasks->model, self->panels.form, encoding_of(input)).zero_point;
    int32_t *biases = biases_in(tasks);
    float *factors = (float *)(biases + columns);
    for (size_t i = piece * columns / PIECES; i < (piece + 1) * columns / PIECES; i++) {
        biases[i] = (int32_t)(-(int64_t)zero_point * self->panels.sums[i]);
        factors[i] = ulna_product_factor(input->scale, ((const float *)tasks->packed)[i], 1);
    }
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
                      encoding_of(&quantization), input->values + first, count);
    scale_columns(tasks, &quantization, piece);
}

static void multiply_block(const cpu_tasks *tasks, const cpu_row_block *block) {
    const dynamic_step *self = tasks->state;
    const ulna_quantization input = quantization_of(tasks->shared_scratch);
    const size_t columns = self->shape.columns;
    const size_t column = block->first_column;
    float *output = (float *)tasks->layer->outputs[0]->data + (block->first_row * columns) + column;
    cpu_int_product product = ulna_cpu_block_product(tasks->model, &self->shape, &self->panels,
                                                     block, encoding_of(&input));
    product.bias = biases_in(tasks) + column;
    product.factors = (const float *)product.bias + padded(columns);
    product.addends = (const float *)tasks->packed + padded(columns) + column;
    product.output = (uint8_t *)output;
    product.output_stride = columns * sizeof *output;
    product.staged = tasks->thread_scratch;
    tasks->model->kernels.integer.product.multiply(&product);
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
        multiply_block(tasks, &block);
    }
}

const cpu_kind ulna_cpu_dynamic_matmul = {
    "matmul_dynamic_q8", ULNA_OP_MATMUL, supports, prepare, fits, plan_step, .run = run,
};
