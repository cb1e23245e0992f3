// 8-bit transposed convolution. Outputs at one phase of the stride meet the same few taps, so it is
// a plain convolution of stride 1 with a set of columns for each phase, whose results are then
// dealt out to their pixels.
//
//     packed: the columns   the panels
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/registry.h"

#include <string.h>

enum { MAX_STRIDE = 32 };

// After the driver's, a thread's scratch has the results of a block.
typedef struct transposed_step {
    cpu_geometry geometry; // of the layer itself
    cpu_gemm gemm;
} transposed_step;

// Phases that meet no tap get weights of zeros, which must not dwarf the real ones.
static bool is_plain_axis(const cpu_conv_axis *axis) {
    return axis->dilation == 1 && axis->stride <= ulna_min_size(MAX_STRIDE, 4 * axis->taps);
}

static bool has_one_zero_point(const ulna_quantization *quantization) {
    bool same = true;
    for (size_t i = 1; i < quantization->count; i++) {
        same = same && ulna_zero_point_at(quantization, i) == ulna_zero_point_at(quantization, 0);
    }
    return same;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    const cpu_geometry *g = &linear.geometry;
    return cpu_supports_if(g->groups == 1 && is_plain_axis(&g->y) && is_plain_axis(&g->x) &&
                           ulna_cpu_requantizes_in_int32(&linear) &&
                           has_one_zero_point(&linear.weights->quantization));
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

// All its columns take the first zero point.
static cpu_packing packing_of(const cpu_linear *plain, const uint8_t *dealt) {
    cpu_packing packing = ulna_cpu_stored_packing(plain);
    packing.problem.weights.data = dealt;
    packing.problem.weights.scale_column_stride = 0;
    return packing;
}

static size_t panels_start(const cpu_linear *plain) {
    return cpu_columns_size(cpu_integer_columns(plain->columns));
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

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const cpu_linear plain = plain_linear(linear);
    uint8_t *dealt = ulna_cpu_temporary(job, ulna_size_mul(plain.columns, plain.depth));
    ULNA_NEED_MEMORY(dealt, job->error);
    deal_weights(&linear, &plain, dealt);
    const cpu_packing packing = packing_of(&plain, dealt);
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(job, &packing, panels_start(&plain), &microkernel));
    return ulna_cpu_pack_columns(job, &linear, cpu_integer_columns(plain.columns), job->packed);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_linear plain = plain_linear(ulna_cpu_linear(layer));
    const cpu_packing packing = packing_of(&plain, NULL);
    return ulna_cpu_panels_fit(model, &packing, packed, panels_start(&plain));
}

static ulna_status plan_step(cpu_plan *plan) {
    transposed_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    const cpu_linear plain = plain_linear(linear);
    const cpu_packing packing = packing_of(&plain, NULL);
    cpu_gemm *gemm = &self->gemm;
    self->geometry = linear.geometry;
    gemm->panels = ulna_cpu_open_panels(plan->model, &packing,
                                        (const char *)plan->packed + panels_start(&plain));
    gemm->geometry = plain.geometry;
    ULNA_TRY(ulna_cpu_plan_gemm(plan, gemm, 0));
    plan->thread_scratch =
        ulna_size_add(gemm->scratch_size, ulna_size_mul(gemm->most_rows, plain.columns));
    return ULNA_OK;
}

// The phases of one plain output along a row lie side by side in the layer's output too, as a run.
// Of each run, only the columns that the block computed and that the padding does not cut are kept.
static void deal_results(const cpu_tasks *tasks, const cpu_gemm_block *block,
                         const uint8_t *results) {
    const transposed_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_geometry *plain = &self->gemm.geometry;
    const int64_t run = (int64_t)(g->x.stride * g->outputs);
    const int64_t row_size = (int64_t)(g->x.output * g->outputs);
    const int64_t first_column = (int64_t)(block->first_panel * block->panels->width);
    const int64_t end_column = (int64_t)(block->end_panel * block->panels->width);
    size_t across = block->first_row % plain->x.output;
    size_t down = block->first_row / plain->x.output % plain->y.output;
    size_t image = block->first_row / plain->x.output / plain->y.output;
    for (size_t i = 0; i < block->rows; i++, results += plain->outputs) {
        const int64_t left = ((int64_t)across * run) - (int64_t)(g->x.pad * g->outputs);
        for (int64_t phase = 0; phase < (int64_t)g->y.stride; phase++) {
            const size_t y = (down * g->y.stride) + (size_t)phase - g->y.pad;
            const int64_t start = phase * run; // the first column of this phase
            const int64_t first = ulna_max_int(ulna_max_int(0, -left), first_column - start);
            const int64_t end =
                ulna_min_int(ulna_min_int(run, row_size - left), end_column - start);
            if (y < g->y.output && first < end) {
                const int64_t place =
                    ((int64_t)((image * g->y.output) + y) * row_size) + left + first;
                memcpy(block->output->data + place, results + start + first, (size_t)(end - first));
            }
        }
        across = across + 1 < plain->x.output ? across + 1 : 0;
        down = across ? down : (down + 1) % plain->y.output;
        image += !across && !down;
    }
}

// Functions of the output alone do not mind that its pixels are not in their places yet.
static void multiply(const cpu_tasks *tasks, const cpu_gemm_block *whole) {
    const transposed_step *self = tasks->state;
    cpu_output results = *whole->output;
    results.data = (uint8_t *)tasks->thread_scratch + self->gemm.scratch_size;
    results.pitch = whole->panels->columns;
    cpu_gemm_block block = *whole;
    block.output = &results;
    block.first_row = 0;
    ulna_cpu_multiply(tasks->model, &block);
    deal_results(tasks, whole, results.data);
}

static void run(const cpu_tasks *tasks) {
    const cpu_gemm *gemm = &((const transposed_step *)tasks->state)->gemm;
    cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                             .output = ulna_cpu_open_output(tasks),
                             .multiply = multiply};
    cpu_bind_columns(cpu_integer_columns(gemm->panels.columns), tasks->packed,
                     &operands.output.store);
    ulna_cpu_run_gemm(tasks, gemm, &operands);
}

const cpu_implementation ulna_cpu_transposed_q8 = {
    .name = "conv_transpose_q8",
    .ops = {ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_FUNCTIONS,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_step,
    .run = run,
};
