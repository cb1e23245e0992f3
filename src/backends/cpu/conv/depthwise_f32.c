// Float32 convolutions with one output for each input channel. With a multiplier they run as
// groups. A task is a row of the output.
//
//     packed: the columns   the weights of a cpu_depthwise_band
#include "backends/cpu/conv/depthwise_f32.h"

#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/registry.h"

#define BAND_ROWS 8 // whose inputs, for one vector of channels, stay in the level-1 cache

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    const cpu_geometry *g = &linear.geometry;
    const bool is_long_filter = g->channels == 1 && g->x.taps > 7; // a GEMM is ten times as fast
    return cpu_supports_if(cpu_is_float32_linear(&linear) && cpu_is_depthwise(g) &&
                           !is_long_filter && g->y.taps <= CPU_DEPTHWISE_MAX_ROWS);
}

static size_t weights_start(const cpu_geometry *g) {
    return cpu_columns_size(cpu_float_columns(g->channels));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return weights_start(&g) +
           (ulna_round_up(g.channels, model->kernels.lanes) * g.y.taps * g.x.taps * sizeof(float));
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_kernels *kernels = &job->model->kernels;
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const size_t channels = linear.geometry.channels;
    const size_t lanes = ulna_min_size(kernels->lanes, channels);
    const float *weights = NULL;
    ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
    float *to = (float *)((char *)job->packed + weights_start(&linear.geometry));
    for (size_t next = 0; next < channels; next += lanes) {
        const size_t channel = ulna_min_size(next, channels - lanes);
        kernels->copy(&(cpu_copy){.to = (char *)(to + (next * linear.depth)),
                                  .from = (const char *)(weights + (channel * linear.depth)),
                                  .to_strides = {(ptrdiff_t)kernels->lanes, 1},
                                  .from_strides = {1, (ptrdiff_t)linear.depth},
                                  .rows = linear.depth,
                                  .columns = lanes,
                                  .size = sizeof(float)});
    }
    return ulna_cpu_pack_columns(job, &linear, cpu_float_columns(channels), job->packed);
}

// As many as the kernel's table holds. A dilated window has rows of its own for each output row.
static size_t rows_at_once(const cpu_conv_axis *y) {
    const size_t most = ((CPU_DEPTHWISE_MAX_ROWS - y->taps) / y->stride) + 1;
    return y->dilation == 1 ? ulna_min_size(most, BAND_ROWS) : 1;
}

// Points the band at as many of the rows, from `first` on, as it can take.
static void aim_band(cpu_depthwise_band *band, const cpu_window_rows *rows, size_t first) {
    const cpu_geometry *geometry = rows->geometry;
    const cpu_image input = rows->input;
    const cpu_conv_axis *y = &geometry->y;
    const size_t row_floats = geometry->x.input * geometry->channels;
    band->y = *y;
    band->x = geometry->x;
    band->channels = geometry->channels;
    band->rows = ulna_min_size(rows_at_once(y), rows->end - first);
    band->out =
        (float *)rows->output->data + ((first - rows->first) * band->x.output * band->channels);
    size_t lap = 0; // the row at the start of the ring
    for (size_t i = 0; i < ((band->rows - 1) * y->stride) + y->taps; i++) {
        const size_t from = (first * y->stride) + (i * y->dilation) - y->pad;
        const bool is_inside = from < y->input && row_floats;
        if (is_inside && from - lap >= input.held) {
            lap = from - (from % input.held);
        }
        band->inputs[i] = is_inside ? input.data + ((from - lap) * row_floats) : NULL;
    }
}

void ulna_cpu_max_pool_rows(const cpu_model *model, const cpu_window_rows *rows) {
    cpu_depthwise_band band;
    for (size_t row = rows->first; row < rows->end; row += band.rows) {
        aim_band(&band, rows, row);
        model->kernels.max_pool_rows(&band);
    }
}

void ulna_cpu_depthwise_rows(const cpu_model *model, const cpu_window_rows *rows,
                             const void *packed) {
    cpu_depthwise_band band;
    band.bias = packed;
    band.weights = (const float *)((const char *)packed + weights_start(rows->geometry));
    band.low = rows->output->store.low;
    band.high = rows->output->store.high;
    for (size_t row = rows->first; row < rows->end; row += band.rows) {
        aim_band(&band, rows, row);
        model->kernels.depthwise_f32(&band);
        ulna_cpu_finish(
            rows->output,
            &(cpu_block){band.out, band.rows * band.x.output, band.channels, band.channels}, 0);
    }
}

// A cycle for each tap of each vector.
uint64_t ulna_cpu_depthwise_cycles(const cpu_model *model, const cpu_geometry *geometry) {
    const size_t vectors = ulna_divide_up(geometry->channels, model->kernels.lanes);
    return ulna_size_mul(cpu_output_pixels(geometry) * vectors,
                         geometry->y.taps * geometry->x.taps);
}

static ulna_status plan_step(cpu_plan *plan) {
    cpu_geometry *g = ulna_cpu_reserve_state(plan, sizeof *g);
    ULNA_NEED_MEMORY(g, plan->error);
    *g = ulna_cpu_geometry(plan->layer);
    plan->phases[0] =
        (cpu_phase){g->batch * g->y.output, ulna_cpu_depthwise_cycles(plan->model, g)};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const cpu_geometry *g = tasks->state;
    const float *images = tasks->layer->inputs[0]->data;
    const cpu_output whole = ulna_cpu_open_output(tasks);
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t first = task % g->y.output;
        const size_t count = ulna_min_size(g->y.output - first, tasks->end - task);
        const cpu_output output = cpu_output_from(&whole, task * g->x.output);
        const cpu_image image = {images + (task / g->y.output * cpu_image_elements(g)), g->y.input};
        ulna_cpu_depthwise_rows(tasks->model,
                                &(cpu_window_rows){g, image, first, first + count, &output},
                                tasks->packed);
        task += count;
    }
}

const cpu_implementation ulna_cpu_depthwise_f32 = {
    .name = "depthwise_f32",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_CLAMPS,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
