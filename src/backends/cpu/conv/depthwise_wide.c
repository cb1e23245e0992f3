// Depthwise convolution of int16 inputs with 8-bit weights, and its transpose in 8 or 16 bits. A
// task is a row of the output: each tap adds its products to that row's sums, which are then stored
// by wide accumulation.
//
//     packed: the wide columns   int16 [tap][channel, padded to whole vectors]
#include "backends/cpu/gemm/wide.h"
#include "backends/cpu/registry.h"

#include <string.h>

#define MOST_LANES 16
#define SUMS_AT_ONCE 4096 // which take a third of the level-1 cache

static size_t padded_channels(const cpu_geometry *g) {
    return ulna_round_up(g->channels, MOST_LANES);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(cpu_supports_if(layer->inputs[0]->type == ULNA_INT16 ||
                             layer->op == ULNA_OP_CONV_TRANSPOSE));
    ULNA_TRY(ulna_cpu_supports_wide(0, layer, &linear, reason));
    return cpu_supports_if(
        linear.geometry.groups > 1 && cpu_is_depthwise(&linear.geometry) &&
        linear.depth <= (cpu_is_8_bits(linear.x) ? CPU_MOST_BYTE_DEPTH : CPU_MOST_WORD_DEPTH));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const cpu_linear linear = ulna_cpu_linear(layer);
    return ulna_cpu_wide_columns_size(linear.geometry.outputs) +
           (linear.depth * padded_channels(&linear.geometry) * sizeof(int16_t));
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const size_t channels = linear.geometry.outputs;
    const size_t stride = padded_channels(&linear.geometry);
    int16_t *weights = (int16_t *)((char *)job->packed + ulna_cpu_wide_columns_size(channels));
    for (size_t c = 0; c < channels; c++) {
        const cpu_filter filter = ulna_cpu_filter(&linear, c);
        for (size_t tap = 0; tap < linear.depth; tap++) {
            weights[(tap * stride) + c] = (int16_t)cpu_filter_weight(&filter, tap);
        }
    }
    return ulna_cpu_pack_wide_columns(job, &linear);
}

static size_t pixels_at_once(const cpu_geometry *g) {
    return ulna_max_size(SUMS_AT_ONCE / padded_channels(g), MOST_LANES);
}

static ulna_status plan_step(cpu_plan *plan) {
    cpu_geometry *g = ulna_cpu_reserve_state(plan, sizeof *g);
    ULNA_NEED_MEMORY(g, plan->error);
    *g = ulna_cpu_geometry(plan->layer);
    plan->phases[0] =
        (cpu_phase){g->batch * g->y.output,
                    ulna_size_mul(cpu_output_pixels(g) * g->channels, g->y.taps * g->x.taps) / 8};
    plan->thread_scratch = pixels_at_once(g) * padded_channels(g) * sizeof(int32_t);
    return ULNA_OK;
}

// The pairs of an input and an output that one tap joins along an axis.
typedef struct links {
    size_t count;
    size_t input, input_stride;
    size_t output, output_stride;
} links;

// A convolution reads input i * stride + shift for output i, and its transpose the other way round.
// Only the outputs from `first` up to `end` count.
static links links_of(const cpu_conv_axis *axis, bool is_transposed, size_t tap, size_t first,
                      size_t end) {
    const int64_t stride = (int64_t)axis->stride;
    const int64_t shift = (int64_t)(tap * axis->dilation) - (int64_t)axis->pad;
    const int64_t inputs[2] = {0, (int64_t)axis->input};
    const int64_t outputs[2] = {(int64_t)first, (int64_t)end};
    const int64_t *dense = is_transposed ? inputs : outputs;
    const int64_t *spread = is_transposed ? outputs : inputs;
    int64_t bounds[2];
    for (size_t i = 0; i < 2; i++) {
        const int64_t reach = ulna_max_int(spread[i] - shift, 0);
        bounds[i] =
            ulna_clamp_int(stride == 1 ? reach : (reach + stride - 1) / stride, dense[0], dense[1]);
    }
    const size_t count = (size_t)(bounds[1] - bounds[0]);
    const size_t strided = (size_t)((bounds[0] * stride) + shift);
    return is_transposed ? (links){count, (size_t)bounds[0], 1, strided, axis->stride}
                         : (links){count, strided, axis->stride, (size_t)bounds[0], 1};
}

// The sums of that many pixels of a row, from `first` on.
static void sum_pixels(const cpu_tasks *tasks, size_t row, size_t first, size_t pixels) {
    const cpu_geometry *g = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const bool is_transposed = tasks->layer->op == ULNA_OP_CONV_TRANSPOSE;
    const size_t stride = padded_channels(g);
    const size_t pixel_size = g->channels * ulna_type_bits(x->type) / 8;
    const size_t image = row / g->y.output;
    const size_t y = row % g->y.output;
    const int16_t *weights =
        (const int16_t *)((const char *)tasks->packed + ulna_cpu_wide_columns_size(g->channels));
    int32_t *sums = memset(tasks->thread_scratch, 0, pixels * stride * sizeof *sums);
    for (size_t across = 0; across < g->x.taps; across++) {
        const links along = links_of(&g->x, is_transposed, across, first, first + pixels);
        for (size_t down = 0; along.count && down < g->y.taps; down++) {
            const links source = links_of(&g->y, is_transposed, down, y, y + 1);
            if (!source.count) {
                continue;
            }
            const size_t pixel = (((image * g->y.input) + source.input) * g->x.input) + along.input;
            tasks->model->kernels.add_tap_products(
                &(cpu_tap_products){.input = (const char *)x->data + (pixel * pixel_size),
                                    .input_stride = along.input_stride * g->channels,
                                    .has_bytes = cpu_is_8_bits(x),
                                    .encoding = cpu_rounding_of(x),
                                    .weights = weights + (((down * g->x.taps) + across) * stride),
                                    .sums = {sums + ((along.output - first) * stride), along.count,
                                             g->channels, along.output_stride * stride}});
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_geometry *g = tasks->state;
    const cpu_output output = ulna_cpu_open_output(tasks);
    const size_t most = pixels_at_once(g);
    for (size_t row = tasks->first; row < tasks->end; row++) {
        for (size_t first = 0; first < g->x.output; first += most) {
            const cpu_block sums = {tasks->thread_scratch, ulna_min_size(most, g->x.output - first),
                                    g->channels, padded_channels(g)};
            const cpu_wide_sums job = ulna_cpu_wide_sums(tasks, g->channels, &output, &sums,
                                                         (row * g->x.output) + first, 0);
            sum_pixels(tasks, row, first, sums.rows);
            tasks->model->kernels.store_wide_sums(&job);
            ulna_cpu_run_epilogue(&output, &job.out, 0);
        }
    }
}

const cpu_implementation ulna_cpu_depthwise_wide = {
    .name = "depthwise_wide",
    .ops = {ULNA_OP_CONV, ULNA_OP_CONV_TRANSPOSE},
    .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
