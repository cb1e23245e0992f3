// 8-bit transposed convolution. Outputs at one phase of the stride meet the same few taps, so it is
// a plain convolution of stride 1 with a set of columns for each phase, whose results are then
// dealt out to their pixels.
//
//     packed: float [column] factors   the panels, with a bias in place of each sum
#include "backends/cpu/integer/blocks.h"
#include "backends/cpu/integer/kinds.h"

#include <string.h>

enum { MAX_STRIDE = 32 };

typedef struct transposed_step {
    cpu_geometry geometry; // of the layer itself
    cpu_blocks blocks;
    cpu_panel_shape shape;
    cpu_packed_panels panels;
    size_t results_size;
} transposed_step;

// Phases that meet no tap get weights of zeros, which must not dwarf the real ones.
static bool is_plain_axis(const cpu_conv_axis *axis) {
    return axis->dilation == 1 && axis->stride <= ulna_min_size(MAX_STRIDE, 4 * axis->taps);
}

static bool read_layer(const ulna_layer *layer, cpu_linear *linear) {
    const cpu_geometry *g = &linear->geometry;
    return ulna_cpu_read_transposed(layer, linear) && ulna_cpu_is_all_bytes(linear) &&
           ulna_cpu_has_one_zero_point(linear) && g->groups == 1 && is_plain_axis(&g->y) &&
           is_plain_axis(&g->x);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    cpu_linear linear;
    return read_layer(layer, &linear) && ulna_cpu_rounds_in_int32(&linear) ? ULNA_OK
                                                                           : ULNA_UNSUPPORTED;
}

// Its output q has, for each phase p, the layer's output q * stride + p - pad.
static cpu_conv_axis plain_axis(const cpu_conv_axis *axis) {
    const size_t taps = ulna_divide_up(axis->taps, axis->stride);
    return (cpu_conv_axis){
        axis->input, ulna_divide_up(axis->output + axis->pad, axis->stride), taps, 1, 1, taps - 1};
}

// The plain convolution. It has the layer's tensors still.
static cpu_linear plain_linear(cpu_linear linear) {
    cpu_geometry *g = &linear.geometry;
    linear.columns = g->outputs = g->y.stride * g->x.stride * g->outputs;
    g->y = plain_axis(&g->y);
    g->x = plain_axis(&g->x);
    linear.depth = g->y.taps * g->x.taps * g->channels;
    return linear;
}

static size_t header_size(const cpu_linear *plain) {
    return ulna_round_up(plain->columns, CPU_MAX_PANEL_COLUMNS) * sizeof(float);
}

// The layer's tap that a plain one stands for at some phase. It may be past the last.
static size_t tap_of(const cpu_conv_axis *axis, size_t phase, size_t plain_tap) {
    return phase + ((plain_axis(axis).pad - plain_tap) * axis->stride);
}

static void deal_weights(const cpu_linear *linear, const cpu_linear *plain, uint8_t *to) {
    const cpu_geometry *g = &linear->geometry;
    const size_t across = plain->geometry.x.taps;
    for (size_t column = 0; column < plain->columns; column++) {
        const size_t phase = column / g->outputs;
        const uint8_t *filter =
            (const uint8_t *)linear->weights->data + (column % g->outputs * linear->depth);
        for (size_t tap = 0; tap < plain->geometry.y.taps * across; tap++, to += g->channels) {
            const size_t y = tap_of(&g->y, phase / g->x.stride, tap / across);
            const size_t x = tap_of(&g->x, phase % g->x.stride, tap % across);
            if (y < g->y.taps && x < g->x.taps) {
                memcpy(to, filter + (((y * g->x.taps) + x) * g->channels), g->channels);
            } else {
                memset(to, cpu_zero_point(linear->weights), g->channels);
            }
        }
    }
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    cpu_linear linear;
    read_layer(layer, &linear);
    cpu_linear plain = plain_linear(linear);
    const ulna_tensor dealt = {
        .type = linear.weights->type,
        .quantization = {1, cpu_zero_point(linear.weights)},
        .data = ulna_allocate(&model->host->allocator, ulna_size_mul(plain.columns, plain.depth))};
    if (!dealt.data) {
        return ulna_out_of_memory(error);
    }
    deal_weights(&linear, &plain, dealt.data);
    plain.weights = &dealt;
    const cpu_panel_job job = ulna_cpu_linear_job(model, &plain, header_size(&plain));
    uint8_t *header = NULL;
    const ulna_status status = ulna_cpu_pack_integers(&job, prepared, &header, error);
    ulna_release(&model->host->allocator, dealt.data);
    ULNA_TRY(status);

    const cpu_packed_panels panels =
        ulna_cpu_find_panels(model, &job.shape, header + job.header_size);
    ulna_cpu_pack_biases(&job, &linear, &panels, (float *)header);
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    cpu_linear linear;
    if (!read_layer(layer, &linear)) {
        return false;
    }
    const cpu_linear plain = plain_linear(linear);
    const cpu_panel_shape shape = cpu_linear_shape(&plain);
    return ulna_cpu_panels_fit(model, &shape, 1, packed, header_size(&plain));
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    transposed_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    cpu_linear linear;
    read_layer(step->layer, &linear);
    const cpu_linear plain = plain_linear(linear);
    self->geometry = linear.geometry;
    self->shape = cpu_linear_shape(&plain);
    self->panels = ulna_cpu_find_panels(model, &self->shape,
                                        (const uint8_t *)plan->packed + header_size(&plain));
    const cpu_block_needs needs = {1, cpu_panel_columns(model)};
    plan->phases[0] = ulna_cpu_plan_blocks(model, &plain, needs, &self->blocks);
    self->results_size = ulna_round_up(self->blocks.block_rows * plain.columns, ULNA_CACHE_LINE);
    plan->thread_scratch =
        self->blocks.gathered_size + self->results_size +
        ulna_cpu_staged_size(model, self->panels.form, plain.depth, self->blocks.block_rows);
    return ULNA_OK;
}

// The phases of one plain output along a row lie side by side in the layer's output too.
static void deal_results(const cpu_tasks *tasks, const cpu_row_block *block,
                         const uint8_t *results) {
    const transposed_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_geometry *plain = &self->blocks.geometry;
    const int64_t run = (int64_t)(g->x.stride * g->outputs);
    const int64_t row_size = (int64_t)(g->x.output * g->outputs);
    const int64_t first_column = (int64_t)block->first_column;
    size_t across = block->first_row % plain->x.output;
    size_t down = block->first_row / plain->x.output % plain->y.output;
    size_t image = block->first_row / plain->x.output / plain->y.output;
    for (size_t i = 0; i < block->row_count; i++, results += plain->outputs) {
        const int64_t left = ((int64_t)across * run) - (int64_t)(g->x.pad * g->outputs);
        for (int64_t phase = 0; phase < (int64_t)g->y.stride; phase++) {
            const size_t y = (down * g->y.stride) + (size_t)phase - g->y.pad;
            const int64_t start = phase * run; // the first column of this phase
            const int64_t first = ulna_max_int(ulna_max_int(0, -left), first_column - start);
            const int64_t end = ulna_min_int(ulna_min_int(run, row_size - left),
                                             first_column + (int64_t)block->columns - start);
            if (y < g->y.output && first < end) {
                const int64_t place =
                    ((int64_t)((image * g->y.output) + y) * row_size) + left + first;
                memcpy((uint8_t *)tasks->layer->outputs[0]->data + place, results + start + first,
                       (size_t)(end - first));
            }
        }
        across = across + 1 < plain->x.output ? across + 1 : 0;
        down = across ? down : (down + 1) % plain->y.output;
        image += !across && !down;
    }
}

static void run(const cpu_tasks *tasks) {
    const transposed_step *self = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    uint8_t *results = (uint8_t *)tasks->thread_scratch + self->blocks.gathered_size;
    for (size_t task = tasks->first; task < tasks->end;) {
        const cpu_row_block block = ulna_cpu_next_block(tasks, &self->blocks, x->data, &task);
        cpu_int_product product = ulna_cpu_block_product(tasks->model, &self->shape, &self->panels,
                                                         &block, cpu_rounding_of(x));
        product.bias = self->panels.sums + block.first_column;
        product.factors = (const float *)tasks->packed + block.first_column;
        product.rounding = cpu_rounding_of(tasks->layer->outputs[0]);
        product.output = results + block.first_column;
        product.output_stride = self->shape.columns;
        product.staged = results + self->results_size;
        tasks->model->kernels.integer.product.multiply(&product);
        deal_results(tasks, &block, results);
    }
}

const cpu_kind ulna_cpu_int_conv_transpose = {
    "conv_transpose_q8", ULNA_OP_CONV_TRANSPOSE, supports, prepare, fits, plan_step, .run = run,
};
