// Transposed convolution in 8 or 16 bits. Outputs at one phase of the stride meet the same few
// taps, so it is a plain convolution of stride 1 with a set of columns for each phase, whose
// results are then dealt out to their pixels. Its columns are [group][phase][output of the group].
//
//     packed: the columns, as wide.h has them   the panels
#include "backends/cpu/gemm/wide.h"
#include "backends/cpu/registry.h"

#include <string.h>

enum { MAX_STRIDE = 32, MAX_DILATION = 64 };

// After the driver's, a thread's scratch has the results of a block.
typedef struct transposed_step {
    cpu_gemm gemm;         // first, for ulna_cpu_multiply_wide()
    cpu_geometry geometry; // of the layer itself
    size_t results_start;
    bool is_wide;
} transposed_step;

// Its output q has, for each phase p, the layer's output q * stride + p - pad. A dilation that is
// no multiple of the stride is spelled out with zeros.
static cpu_conv_axis plain_axis(const cpu_conv_axis *axis) {
    const size_t dilation = axis->dilation % axis->stride ? 1 : axis->dilation / axis->stride;
    const size_t reach = (cpu_window_span(axis) - 1) / axis->stride;
    return (cpu_conv_axis){.input = axis->input,
                           .output = ulna_divide_up(axis->output + axis->pad, axis->stride),
                           .taps = (reach / dilation) + 1,
                           .stride = 1,
                           .dilation = dilation,
                           .pad = reach};
}

// Where a phase meets no tap it gets weights of zeros, which must not dwarf the real ones.
static bool suits(const cpu_conv_axis *axis) {
    return axis->stride <= MAX_STRIDE && axis->dilation <= MAX_DILATION &&
           plain_axis(axis).taps * axis->stride <= 4 * axis->taps;
}

static ulna_status supports_window(const cpu_linear *linear, ulna_error *reason) {
    if (!suits(&linear->geometry.y) || !suits(&linear->geometry.x)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "its stride or dilation is too large for its window");
    }
    return ULNA_OK;
}

static ulna_status supports_q8(const cpu_model *model, const ulna_layer *layer,
                               ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    ULNA_TRY(cpu_supports_if(ulna_cpu_requantizes_in_int32(&linear)));
    return supports_window(&linear, reason);
}

static ulna_status supports_wide(const cpu_model *model, const ulna_layer *layer,
                                 ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_wide(0, layer, &linear, reason));
    ULNA_TRY(cpu_supports_if(ulna_is_quantized(linear.x) && ulna_is_quantized(linear.y)));
    return supports_window(&linear, reason);
}

// The plain convolution. It has the layer's tensors still.
static cpu_linear plain_linear(cpu_linear linear) {
    cpu_geometry *g = &linear.geometry;
    g->outputs *= g->y.stride * g->x.stride;
    g->y = plain_axis(&g->y);
    g->x = plain_axis(&g->x);
    linear.columns = g->outputs / g->groups;
    linear.depth = g->y.taps * g->x.taps * (g->channels / g->groups);
    return linear;
}

static size_t panels_start(const cpu_linear *plain) {
    return ulna_cpu_wide_columns_size(plain->geometry.outputs);
}

// ---- Packing

// The layer's tap that a plain one stands for at some phase; or one past the last.
static size_t tap_of(const cpu_conv_axis *axis, size_t phase, size_t plain_tap) {
    const cpu_conv_axis plain = plain_axis(axis);
    const size_t offset = phase + ((plain.pad - (plain_tap * plain.dilation)) * axis->stride);
    return offset % axis->dilation ? axis->taps : offset / axis->dilation;
}

static void deal_filter(const cpu_linear *linear, const cpu_linear *plain, size_t output,
                        size_t phase, uint8_t *to) {
    const cpu_geometry *g = &linear->geometry;
    const cpu_filter filter = ulna_cpu_filter(linear, output);
    const size_t channels = g->channels / g->groups;
    const size_t across = plain->geometry.x.taps;
    for (size_t tap = 0; tap < plain->geometry.y.taps * across; tap++, to += channels) {
        const size_t y = tap_of(&g->y, phase / g->x.stride, tap / across);
        const size_t x = tap_of(&g->x, phase % g->x.stride, tap % across);
        if (y < g->y.taps && x < g->x.taps) {
            memcpy(to, filter.stored + (((y * g->x.taps) + x) * channels), channels);
        } else {
            memset(to, filter.encoding.zero_point ^ filter.encoding.flip, channels);
        }
    }
}

// Makes the plain convolution's weights and bias, in temporaries.
static ulna_status deal_weights(cpu_preparation *job, const cpu_linear *linear,
                                const cpu_linear *plain, ulna_tensor *weights, ulna_tensor *bias) {
    const ulna_quantization *own = &linear->weights->quantization;
    const size_t count = plain->geometry.outputs;
    uint8_t *dealt = ulna_cpu_temporary(job, ulna_size_mul(count, plain->depth));
    float *scales = ulna_cpu_temporary(job, count * sizeof *scales);
    int32_t *zero_points = ulna_cpu_temporary(job, count * sizeof *zero_points);
    int64_t *biases = ulna_cpu_temporary(job, count * sizeof *biases);
    ULNA_NEED_MEMORY(dealt && scales && zero_points && biases, job->error);
    for (size_t i = 0; i < count; i++) {
        const size_t output = (i / plain->columns * linear->columns) + (i % linear->columns);
        deal_filter(linear, plain, output, i % plain->columns / linear->columns,
                    dealt + (i * plain->depth));
        scales[i] = ulna_scale_at(own, own->count > 1 ? output : 0);
        zero_points[i] = ulna_zero_point_at(own, own->count > 1 ? output : 0);
        biases[i] = ulna_cpu_integer_bias(linear, output);
    }
    *weights = (ulna_tensor){
        .type = linear->weights->type,
        .shape = ULNA_SHAPE((int64_t)count, (int64_t)plain->depth),
        .quantization = {.count = count, .scales = scales, .zero_points = zero_points},
        .data = dealt};
    *bias = (ulna_tensor){.type = ULNA_INT64, .shape = ULNA_SHAPE((int64_t)count), .data = biases};
    return ULNA_OK;
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    cpu_linear plain = plain_linear(linear);
    ulna_tensor weights;
    ulna_tensor bias;
    ULNA_TRY(deal_weights(job, &linear, &plain, &weights, &bias));
    plain.weights = &weights;
    plain.bias = &bias;
    const cpu_packing packing = ulna_cpu_wide_packing(&plain);
    const cpu_microkernel *microkernel = NULL;
    ULNA_TRY(ulna_cpu_prepare_panels(job, &packing, panels_start(&plain), &microkernel));
    return ulna_cpu_pack_wide_columns(job, &plain);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_linear plain = plain_linear(ulna_cpu_linear(layer));
    const cpu_packing packing = ulna_cpu_wide_packing(&plain);
    return ulna_cpu_panels_fit(model, &packing, packed, panels_start(&plain));
}

// ---- Running

// Zeros that are spelled out may make even an 8-bit depth need slices.
static ulna_status plan_with(cpu_plan *plan, bool is_wide) {
    transposed_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_linear linear = ulna_cpu_linear(plan->layer);
    const cpu_linear plain = plain_linear(linear);
    const cpu_packing packing = ulna_cpu_wide_packing(&plain);
    cpu_gemm *gemm = &self->gemm;
    self->geometry = linear.geometry;
    self->is_wide = is_wide || packing.slices > 1;
    gemm->panels = ulna_cpu_open_panels(plan->model, &packing,
                                        (const char *)plan->packed + panels_start(&plain));
    gemm->geometry = plain.geometry;
    ULNA_TRY(self->is_wide ? ulna_cpu_plan_wide(plan, gemm, 0) : ulna_cpu_plan_gemm(plan, gemm, 0));
    self->results_start = ulna_round_up(plan->thread_scratch, ULNA_CACHE_LINE);
    const size_t row_size = plain.geometry.outputs * ulna_type_bits(linear.y->type) / 8;
    plan->thread_scratch =
        ulna_size_add(self->results_start, ulna_size_mul(gemm->most_rows, row_size));
    return ULNA_OK;
}

static ulna_status plan_q8(cpu_plan *plan) {
    return plan_with(plan, false);
}

static ulna_status plan_wide(cpu_plan *plan) {
    return plan_with(plan, true);
}

typedef struct plain_pixel {
    size_t image, down, across;
} plain_pixel;

// A run is the columns that lie side by side in the layer's output too: those of one phase, or with
// one group those of a row of phases. Of each, only the columns that the block computed and that
// the padding does not cut are kept. `results` are those of the block's group.
static void deal_pixel(const cpu_geometry *g, const cpu_gemm_block *block, plain_pixel at,
                       const uint8_t *results) {
    const size_t size = block->output->element_size;
    const size_t phases = g->groups == 1 ? g->x.stride : 1;
    const int64_t run = (int64_t)(phases * g->outputs / g->groups);
    const int64_t row_size = (int64_t)(g->x.output * g->outputs);
    const int64_t channel = (int64_t)(block->first_column / (g->y.stride * g->x.stride));
    const int64_t first_column = (int64_t)(block->first_panel * block->panels->width);
    const int64_t end_column = (int64_t)(block->end_panel * block->panels->width);
    int64_t start = 0; // the first column of a run
    for (size_t down = 0; down < g->y.stride; down++) {
        const size_t y = (at.down * g->y.stride) + down - g->y.pad;
        for (size_t across = 0; across < g->x.stride; across += phases, start += run) {
            const int64_t x = (int64_t)((at.across * g->x.stride) + across) - (int64_t)g->x.pad;
            const int64_t left = (x * (int64_t)g->outputs) + channel;
            const int64_t first = ulna_max_int(ulna_max_int(0, -left), first_column - start);
            const int64_t end =
                ulna_min_int(ulna_min_int(run, row_size - left), end_column - start);
            if (y < g->y.output && first < end) {
                const int64_t place = ((int64_t)((at.image * g->y.output) + y) * row_size) + left;
                memcpy(block->output->data + ((size_t)(place + first) * size),
                       results + ((size_t)(start + first) * size), (size_t)(end - first) * size);
            }
        }
    }
}

// Functions of the output alone do not mind that its pixels are not in their places yet.
static void multiply(const cpu_tasks *tasks, const cpu_gemm_block *whole) {
    const transposed_step *self = tasks->state;
    const cpu_geometry *plain = &self->gemm.geometry;
    cpu_output results = *whole->output;
    results.data = (uint8_t *)tasks->thread_scratch + self->results_start;
    results.pitch = plain->outputs;
    cpu_gemm_block block = *whole;
    block.output = &results;
    block.first_row = 0;
    if (self->is_wide) {
        ulna_cpu_multiply_wide(tasks, &block);
    } else {
        ulna_cpu_multiply(tasks->model, &block);
    }
    const size_t row = whole->first_row / plain->x.output;
    plain_pixel at = {row / plain->y.output, row % plain->y.output,
                      whole->first_row % plain->x.output};
    for (size_t i = 0; i < block.rows; i++) {
        deal_pixel(&self->geometry, whole, at,
                   cpu_output_block(&results, i, 1, block.first_column, 0).data);
        at.across = at.across + 1 < plain->x.output ? at.across + 1 : 0;
        at.down = at.across ? at.down : (at.down + 1) % plain->y.output;
        at.image += !at.across && !at.down;
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_gemm *gemm = &((const transposed_step *)tasks->state)->gemm;
    cpu_gemm_run operands = {.input = cpu_tensor_input(tasks->layer->inputs[0]),
                             .output = ulna_cpu_open_output(tasks),
                             .multiply = multiply};
    cpu_bind_columns(cpu_integer_columns(gemm->geometry.outputs), tasks->packed,
                     &operands.output.store);
    ulna_cpu_run_gemm(tasks, gemm, &operands);
}

const cpu_implementation ulna_cpu_transposed_q8 = {
    .name = "conv_transpose_q8",
    .ops = {ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_FUNCTIONS,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports_q8,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_q8,
    .run = run,
};

const cpu_implementation ulna_cpu_transposed_wide = {
    .name = "conv_transpose_wide",
    .ops = {ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_FUNCTIONS | CPU_STORE_CLAMPS,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports_wide,
    .prepare = prepare,
    .fits = fits,
    .plan = plan_wide,
    .run = run,
};
