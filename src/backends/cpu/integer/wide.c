// Convolutions and products whose sums cannot be rounded on the tile: those with int16 inputs,
// outputs of other types than 8 bits, or extreme biases. The depth is cut into parts whose sums fit
// int32, and those are added in doubles, which is exact.
//
//     packed: double [output] bias   float [output] factors   float [output] addends   the weights
#include "backends/cpu/integer/blocks.h"
#include "backends/cpu/integer/clamp.h"
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/panels.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 128 }; // columns whose sums are in hand

typedef struct wide_step {
    cpu_linear linear;
    cpu_blocks blocks;
    cpu_panel_shape shape;
    cpu_packed_panels panels;
    ulna_range bounds; // of the stored outputs
} wide_step;

static size_t element_size(const cpu_linear *linear) {
    return ulna_type_bits(linear->x->type) / 8;
}

// So many products of a weight up to 255 and an input stay below 2^31.
static size_t part_count(const cpu_linear *linear) {
    return ulna_divide_up(linear->depth, element_size(linear) == 2 ? 256 : 32768);
}

// Its weights are int16 [tap][channel], not panels.
static bool is_depthwise(const cpu_linear *linear) {
    const cpu_geometry *g = &linear->geometry;
    return element_size(linear) == 2 && g->groups > 1 && g->groups == g->channels &&
           g->outputs == g->channels && part_count(linear) == 1;
}

static bool has_usable_types(const cpu_linear *linear) {
    const ulna_tensor *x = linear->x;
    const ulna_tensor *y = linear->y;
    if (!ulna_cpu_has_byte_weights(linear) ||
        ulna_is_quantized(x) != ulna_is_quantized(linear->weights)) {
        return false;
    }
    const bool is_integer_bias = !linear->bias || ulna_cpu_has_integer_bias(linear);
    if (y->type == ULNA_INT32) {
        return cpu_is_8_bits(x) && x->quantization.count <= 1 && is_integer_bias &&
               ulna_is_quantized(x) == cpu_has_one_scale(y) && cpu_zero_point(y) == 0;
    }
    return cpu_has_one_scale(x) &&
           (cpu_is_8_bits(x) || (x->type == ULNA_INT16 && !cpu_zero_point(x))) &&
           (y->type == ULNA_FLOAT32 ? is_integer_bias || linear->bias->type == ULNA_FLOAT32
                                    : is_integer_bias && cpu_has_one_scale(y) &&
                                          (cpu_is_8_bits(y) || y->type == ULNA_INT16));
}

// A Fused layer has a clamp after the sums, which keeps their encoding.
static bool read_layer(const ulna_layer *layer, cpu_linear *linear) {
    if (!ulna_cpu_read_linear(cpu_head(layer), linear) || !has_usable_types(linear)) {
        return false;
    }
    if (layer->op != ULNA_OP_FUSED) {
        return true;
    }
    const ulna_layer *last = layer->body->layers[layer->body->layer_count - 1];
    const bool is_clamp = layer->body->layer_count == 2 && layer->output_count == 1 &&
                          ulna_cpu_only_clamps(last, linear->y);
    linear->y = layer->outputs[0];
    return is_clamp && layer->body->outputs[0] == last->outputs[0];
}

// An int32 output is the sum itself.
static bool is_in_range(const cpu_linear *linear, size_t output) {
    const double bias = fabs((double)ulna_cpu_linear_bias(linear, output));
    const float factor = ulna_is_quantized(linear->x) ? ulna_cpu_linear_factor(linear, output) : 1;
    return linear->y->type == ULNA_INT32
               ? factor == 1 && bias + (255.0 * 255 * (double)linear->depth) <= INT32_MAX
               : isfinite(factor) && bias < 0x1p52;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    if (!read_layer(layer, &linear)) {
        return ULNA_UNSUPPORTED;
    }
    for (size_t i = 0; i < linear.geometry.outputs; i++) {
        if (!is_in_range(&linear, i)) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the bias or scale of output %zu is extreme",
                             i);
        }
    }
    return ULNA_OK;
}

static cpu_panel_shape shape_of(const cpu_linear *linear) {
    const size_t parts = part_count(linear);
    return (cpu_panel_shape){linear->geometry.groups * parts, ulna_divide_up(linear->depth, parts),
                             linear->columns};
}

static size_t header_size(const cpu_linear *linear) {
    return ulna_round_up(linear->geometry.outputs * (sizeof(double) + (2 * sizeof(float))),
                         ULNA_CACHE_LINE);
}

static size_t depthwise_size(const cpu_linear *linear) {
    return header_size(linear) + (ulna_tensor_count(linear->weights) * sizeof(int16_t));
}

// The job that finishes some outputs, but for its sums and where they go.
static cpu_sums sums_job(const cpu_tasks *tasks, size_t output, size_t count) {
    const wide_step *self = tasks->state;
    const cpu_linear *linear = &self->linear;
    const void *packed = tasks->packed;
    const size_t outputs = linear->geometry.outputs;
    const float *factors = (const float *)((const double *)packed + outputs) + output;
    return (cpu_sums){NULL,
                      (const double *)packed + output,
                      factors,
                      factors + outputs,
                      count,
                      linear->y->type,
                      cpu_zero_point(linear->y),
                      (int32_t)self->bounds.min,
                      (int32_t)self->bounds.max};
}

static void load(const cpu_panel_job *job, size_t matrix, size_t column, size_t columns,
                 int16_t *lines) {
    const cpu_linear *linear = job->source;
    const size_t parts = part_count(linear);
    const size_t first = ulna_min_size(matrix % parts * job->shape.depth, linear->depth);
    const size_t line_count = ulna_round_up(job->shape.depth, CPU_ORDER_WINDOW);
    memset(lines, 0, line_count * cpu_panel_columns(job->model) * sizeof *lines);
    ulna_cpu_load_linear(job->model, linear, (matrix / parts * linear->columns) + column, columns,
                         first, ulna_min_size(job->shape.depth, linear->depth - first), lines);
}

// It leaves each output's share of the input's zero point in the bias.
static ulna_status pack_panels(const cpu_model *model, cpu_linear *linear, ulna_prepared *prepared,
                               uint8_t **header, ulna_error *error) {
    const bool is_words = element_size(linear) == 2;
    const cpu_panel_job job = {shape_of(linear),
                               is_words ? CPU_WORDS : CPU_BYTES,
                               cpu_output_pixels(&linear->geometry),
                               header_size(linear),
                               load,
                               model,
                               linear};
    ULNA_TRY(ulna_cpu_pack_integers(&job, prepared, header, error));
    const cpu_packed_panels panels =
        ulna_cpu_find_panels(model, &job.shape, *header + job.header_size);
    const double zero_point =
        ulna_cpu_row_reading(model, panels.form, cpu_rounding_of(linear->x)).zero_point;
    for (size_t i = 0; i < job.shape.matrices * linear->columns; i++) {
        const size_t group = i / linear->columns / part_count(linear);
        ((double *)*header)[(group * linear->columns) + (i % linear->columns)] -=
            zero_point * panels.sums[i];
    }
    return ULNA_OK;
}

static ulna_status pack_depthwise(const cpu_model *model, const cpu_linear *linear,
                                  ulna_prepared *prepared, uint8_t **header, ulna_error *error) {
    *header = ulna_cpu_reserve_packed(model, prepared, depthwise_size(linear));
    if (!*header) {
        return ulna_out_of_memory(error);
    }
    int16_t *weights = (int16_t *)(*header + header_size(linear));
    for (size_t c = 0; c < linear->geometry.outputs; c++) {
        const cpu_filter filter = ulna_cpu_linear_filter(linear, c);
        for (size_t tap = 0; tap < linear->depth; tap++) {
            weights[(tap * linear->geometry.outputs) + c] =
                (int16_t)cpu_filter_weight(&filter, tap);
        }
    }
    ulna_cpu_name_kernel(model, prepared, "depthwise_q16");
    return ULNA_OK;
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_linear linear;
    read_layer(layer, &linear);
    uint8_t *header = NULL;
    ULNA_TRY(is_depthwise(&linear) ? pack_depthwise(model, &linear, prepared, &header, error)
                                   : pack_panels(model, &linear, prepared, &header, error));
    const size_t outputs = linear.geometry.outputs;
    double *totals = (double *)header;
    float *factors = (float *)(totals + outputs);
    for (size_t i = 0; i < outputs; i++) {
        totals[i] += (double)ulna_cpu_linear_bias(&linear, i);
        factors[i] = ulna_cpu_linear_factor(&linear, i);
    }
    if (linear.bias && linear.bias->type == ULNA_FLOAT32) {
        memcpy(factors + outputs, linear.bias->data, outputs * sizeof *factors);
    }
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_linear linear;
    if (!read_layer(layer, &linear)) {
        return false;
    }
    const cpu_panel_shape shape = shape_of(&linear);
    return is_depthwise(&linear) ? packed.size == depthwise_size(&linear)
                                 : ulna_cpu_panels_fit(model, &shape, element_size(&linear), packed,
                                                       header_size(&linear));
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    wide_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    const cpu_linear *linear = &self->linear;
    const cpu_geometry *g = &linear->geometry;
    read_layer(step->layer, &self->linear);
    self->bounds = step->layer->op == ULNA_OP_FUSED
                       ? ulna_cpu_clamp_bounds(step->layer->body->layers[1])
                       : ulna_type_range(linear->y->type);
    if (is_depthwise(linear)) {
        plan->phases[0] =
            (cpu_phase){g->batch * g->y.output, ulna_tensor_count(linear->y) * linear->depth / 4};
        plan->thread_scratch = g->channels * sizeof(int32_t);
        return ULNA_OK;
    }
    self->shape = shape_of(linear);
    self->panels = ulna_cpu_find_panels(model, &self->shape,
                                        (const uint8_t *)plan->packed + header_size(linear));
    const cpu_block_needs needs = {element_size(linear), cpu_panel_columns(model),
                                   part_count(linear)};
    plan->phases[0] = ulna_cpu_plan_blocks(model, linear, needs, &self->blocks);
    plan->thread_scratch =
        self->blocks.gathered_size +
        (self->blocks.block_rows * CHUNK * (sizeof(int32_t) + sizeof(double))) +
        ulna_cpu_staged_size(model, self->panels.form, self->shape.depth, self->blocks.block_rows);
    return ULNA_OK;
}

static uint8_t *output_at(const cpu_linear *linear, size_t pixel, size_t output) {
    const size_t index = (pixel * linear->geometry.outputs) + output;
    return (uint8_t *)linear->y->data + (index * ulna_type_bits(linear->y->type) / 8);
}

// Up to CHUNK columns of a block.
static void multiply_chunk(const cpu_tasks *tasks, const cpu_row_block *block, size_t column,
                           size_t columns) {
    const wide_step *self = tasks->state;
    const cpu_linear *linear = &self->linear;
    const size_t parts = part_count(linear);
    const size_t output = (block->group * linear->columns) + column;
    const cpu_sums whole = sums_job(tasks, output, columns);
    int32_t *sums = (int32_t *)((uint8_t *)tasks->thread_scratch + self->blocks.gathered_size);
    double *totals = (double *)(sums + (self->blocks.block_rows * CHUNK));
    for (size_t part = 0; part < parts; part++) {
        cpu_int_product product =
            ulna_cpu_panel_product(tasks->model, &self->shape, &self->panels,
                                   (block->group * parts) + part, column, columns);
        product.rows = block->rows + (part * self->shape.depth * element_size(linear));
        product.row_count = block->row_count;
        product.row_stride = block->row_stride;
        product.flip =
            ulna_cpu_row_reading(tasks->model, product.form, cpu_rounding_of(linear->x)).flip;
        product.output = (uint8_t *)sums;
        product.output_stride = CHUNK * sizeof *sums;
        product.staged = (uint8_t *)(totals + (self->blocks.block_rows * CHUNK));
        tasks->model->kernels.integer.product.multiply(&product);
        for (size_t row = 0; row < block->row_count; row++) {
            cpu_sums job = whole;
            job.sums = sums + (row * CHUNK);
            job.totals = part ? totals + (row * CHUNK) : whole.totals;
            job.output = output_at(linear, block->first_row + row, output);
            if (part == parts - 1) {
                tasks->model->kernels.integer.finish_sums(&job);
            }
            for (size_t i = 0; part < parts - 1 && i < columns; i++) {
                totals[(row * CHUNK) + i] = job.totals[i] + job.sums[i];
            }
        }
    }
}

static void convolve_depthwise_row(const cpu_tasks *tasks, size_t row) {
    const cpu_linear *linear = &((const wide_step *)tasks->state)->linear;
    const cpu_geometry *g = &linear->geometry;
    const cpu_integer_kernels *kernels = &tasks->model->kernels.integer;
    const int16_t *weights =
        (const int16_t *)((const uint8_t *)tasks->packed + header_size(linear));
    const int16_t *image = (const int16_t *)linear->x->data +
                           (row / g->y.output * g->y.input * g->x.input * g->channels);
    const size_t top = (row % g->y.output * g->y.stride) - g->y.pad;
    cpu_sums job = sums_job(tasks, 0, g->channels);
    job.sums = tasks->thread_scratch;
    for (size_t x = 0; x < g->x.output; x++) {
        memset(tasks->thread_scratch, 0, g->channels * sizeof *job.sums);
        for (size_t down = 0; down < g->y.taps; down++) {
            const size_t at_y = top + (down * g->y.dilation);
            for (size_t across = 0; at_y < g->y.input && across < g->x.taps; across++) {
                const size_t at_x = (x * g->x.stride) + (across * g->x.dilation) - g->x.pad;
                if (at_x < g->x.input) {
                    kernels->multiply_words(image + (((at_y * g->x.input) + at_x) * g->channels),
                                            weights + (((down * g->x.taps) + across) * g->channels),
                                            tasks->thread_scratch, g->channels);
                }
            }
        }
        job.output = output_at(linear, (row * g->x.output) + x, 0);
        kernels->finish_sums(&job);
    }
}

static void run(const cpu_tasks *tasks) {
    const wide_step *self = tasks->state;
    for (size_t task = tasks->first; task < tasks->end;) {
        if (is_depthwise(&self->linear)) {
            convolve_depthwise_row(tasks, task++);
            continue;
        }
        const cpu_row_block block =
            ulna_cpu_next_block(tasks, &self->blocks, self->linear.x->data, &task);
        for (size_t done = 0; done < block.columns; done += CHUNK) {
            multiply_chunk(tasks, &block, block.first_column + done,
                           ulna_min_size(CHUNK, block.columns - done));
        }
    }
}

const cpu_kind ulna_cpu_wide_conv = {"conv_wide_sums", ULNA_OP_CONV, supports, prepare, fits,
                                     plan_step,        .run = run};
const cpu_kind ulna_cpu_wide_matmul = {"matmul_wide_sums", ULNA_OP_MATMUL, supports, prepare, fits,
                                       plan_step,          .run = run};
