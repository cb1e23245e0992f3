// Depthwise convolution of int16 inputs with 8-bit weights, whose sums are stored by wide
// accumulation. A task is a row of the output.
//
//     packed: the wide columns   int16 [tap][channel]
#include "backends/cpu/gemm/wide.h"
#include "backends/cpu/registry.h"

#include <string.h>

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(cpu_supports_if(layer->inputs[0]->type == ULNA_INT16));
    ULNA_TRY(ulna_cpu_supports_wide(layer, &linear, reason));
    return cpu_supports_if(linear.geometry.groups > 1 && cpu_is_depthwise(&linear.geometry) &&
                           linear.depth <= CPU_MOST_WORD_DEPTH);
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const cpu_linear linear = ulna_cpu_linear(layer);
    return ulna_cpu_wide_columns_size(linear.geometry.outputs) +
           (ulna_tensor_count(linear.weights) * sizeof(int16_t));
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const size_t channels = linear.geometry.outputs;
    int16_t *weights = (int16_t *)((char *)job->packed + ulna_cpu_wide_columns_size(channels));
    for (size_t c = 0; c < channels; c++) {
        const cpu_filter filter = ulna_cpu_filter(&linear, c);
        for (size_t tap = 0; tap < linear.depth; tap++) {
            weights[(tap * channels) + c] = (int16_t)cpu_filter_weight(&filter, tap);
        }
    }
    return ulna_cpu_pack_wide_columns(job, &linear);
}

static ulna_status plan_step(cpu_plan *plan) {
    cpu_geometry *g = ulna_cpu_reserve_state(plan, sizeof *g);
    ULNA_NEED_MEMORY(g, plan->error);
    *g = ulna_cpu_geometry(plan->layer);
    plan->phases[0] =
        (cpu_phase){g->batch * g->y.output,
                    ulna_size_mul(cpu_output_pixels(g) * g->channels, g->y.taps * g->x.taps) / 4};
    plan->thread_scratch = g->channels * sizeof(int32_t);
    return ULNA_OK;
}

// Positions in the padding wrap around, or lie past the input's end.
static void sum_window(const cpu_tasks *tasks, const int16_t *image, size_t top, size_t left,
                       int32_t *sums) {
    const cpu_geometry *g = tasks->state;
    const int16_t *weights =
        (const int16_t *)((const char *)tasks->packed + ulna_cpu_wide_columns_size(g->channels));
    memset(sums, 0, g->channels * sizeof *sums);
    for (size_t down = 0, y = top; down < g->y.taps; down++, y += g->y.dilation) {
        for (size_t across = 0, x = left; y < g->y.input && across < g->x.taps;
             across++, x += g->x.dilation) {
            if (x < g->x.input) {
                tasks->model->kernels.add_products_q16(
                    image + (((y * g->x.input) + x) * g->channels),
                    weights + (((down * g->x.taps) + across) * g->channels), sums, g->channels);
            }
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_geometry *g = tasks->state;
    const cpu_output output = ulna_cpu_open_output(tasks);
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const int16_t *image = (const int16_t *)tasks->layer->inputs[0]->data +
                               (row / g->y.output * cpu_image_elements(g));
        const size_t top = (row % g->y.output * g->y.stride) - g->y.pad;
        cpu_wide_sums job = ulna_cpu_wide_sums(tasks, &output, row * g->x.output, 0, g->channels);
        job.sums = tasks->thread_scratch;
        for (size_t x = 0; x < g->x.output; x++, cpu_next_wide_row(&job, &output)) {
            sum_window(tasks, image, top, (x * g->x.stride) - g->x.pad, tasks->thread_scratch);
            tasks->model->kernels.store_wide_sums(&job);
        }
        const cpu_block stored =
            cpu_output_block(&output, row * g->x.output, g->x.output, 0, g->channels);
        ulna_cpu_finish(&output, &stored, 0);
    }
}

const cpu_implementation ulna_cpu_depthwise_q16 = {
    .name = "depthwise_q16",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_WHOLE_STORE,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
