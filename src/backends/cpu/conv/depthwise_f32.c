// Float32 convolutions with one output for each input channel. With a multiplier they run as
// groups. A task is a row of the output. Before that, an input that the layer quantises is rounded
// to the real values that its bytes would stand for, or computed weights are packed into scratch.
//
//     packed: the columns   the weights of a cpu_depthwise_band
#include "backends/cpu/conv/depthwise_f32.h"

#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/dynamic_input.h"
#include "backends/cpu/registry.h"
#include "semantics/dynamic.h"

#include <string.h>

#define BAND_ROWS 8 // whose inputs, for one vector of channels, stay in the level-1 cache
// Pixels a multiple of 1 KiB apart share four of that cache's sets, so no rows would stay there.
// One row at a time at least reads each pixel in order.
#define ALIASING_CHANNELS 256

enum { PACK, CONVOLVE = CPU_DYNAMIC_PHASES };

typedef struct depthwise_step {
    cpu_geometry geometry;
    cpu_dynamic_input rounded; // with no parts, if the input is read as it is
} depthwise_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    if (cpu_is_float32(layer, 3) && ulna_cpu_supports_computed(layer, reason) == ULNA_OK &&
        ulna_shape_count(&layer->inputs[1]->shape) > 0) {
        linear = ulna_cpu_linear(layer);
    } else {
        ULNA_TRY(
            ulna_cpu_supports_linear_with(CPU_VOLUMES | CPU_DYNAMIC_INPUT, layer, &linear, reason));
    }
    const cpu_geometry *g = &linear.geometry;
    const bool is_long_filter = g->channels == 1 && g->x.taps > 7; // a GEMM is ten times as fast
    return cpu_supports_if(cpu_is_float32_linear(&linear) && cpu_is_depthwise(g) &&
                           !is_long_filter &&
                           cpu_window_slices(g) * g->y.taps <= CPU_DEPTHWISE_MAX_ROWS);
}

static size_t weights_start(const cpu_geometry *g) {
    return cpu_columns_size(cpu_float_columns(g->channels));
}

static size_t layout_size(const cpu_model *model, const cpu_geometry *g) {
    return weights_start(g) +
           (ulna_round_up(g->channels, model->kernels.lanes) * cpu_window_taps(g) * sizeof(float));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_geometry g = ulna_cpu_geometry(layer);
    return layout_size(model, &g);
}

static void pack_weights(const cpu_kernels *kernels, const cpu_geometry *g, const float *weights,
                         void *packed) {
    const size_t lanes = ulna_min_size(kernels->lanes, g->channels);
    const size_t taps = cpu_window_taps(g);
    float *to = (float *)((char *)packed + weights_start(g));
    for (size_t next = 0; next < g->channels; next += lanes) {
        const size_t channel = ulna_min_size(next, g->channels - lanes);
        kernels->copy(&(cpu_copy){.to = (char *)(to + (next * taps)),
                                  .from = (const char *)(weights + (channel * taps)),
                                  .to_strides = {(ptrdiff_t)kernels->lanes, 1},
                                  .from_strides = {1, (ptrdiff_t)taps},
                                  .rows = taps,
                                  .columns = lanes,
                                  .size = sizeof(float)});
    }
}

// Whichever of the weights and the bias is constant. The other is left as zeros.
static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    if (linear.weights->is_constant) {
        const float *weights = NULL;
        ULNA_TRY(ulna_cpu_as_floats(job, linear.weights, &weights));
        pack_weights(&job->model->kernels, &linear.geometry, weights, job->packed);
    }
    return ulna_cpu_widen(job, linear.bias && linear.bias->is_constant ? linear.bias : NULL,
                          job->packed);
}

static void pack_computed(const cpu_tasks *tasks, const cpu_geometry *g) {
    const ulna_tensor *weights = tasks->layer->inputs[1];
    const ulna_tensor *bias = ulna_optional_input(tasks->layer, 2);
    memcpy(tasks->shared_scratch, tasks->packed, layout_size(tasks->model, g));
    if (!weights->is_constant) {
        pack_weights(&tasks->model->kernels, g, weights->data, tasks->shared_scratch);
    }
    if (bias && !bias->is_constant) {
        memcpy(tasks->shared_scratch, bias->data, ulna_tensor_bytes(bias));
    }
}

// As many as the kernel's table holds. A dilated window has rows of its own for each output row.
static size_t rows_at_once(const cpu_geometry *g) {
    const cpu_conv_axis *y = &g->y;
    const size_t most = ((CPU_DEPTHWISE_MAX_ROWS - y->taps) / y->stride) + 1;
    return y->dilation == 1 && g->channels % ALIASING_CHANNELS ? ulna_min_size(most, BAND_ROWS) : 1;
}

// One row of the output. The rows of all the window's slices count as its taps.
static void aim_at_volume(cpu_depthwise_band *band, const cpu_window_rows *rows, size_t row) {
    const cpu_geometry *g = rows->geometry;
    const size_t row_floats = g->x.input * g->channels;
    band->y.taps *= g->z.taps;
    for (size_t i = 0; i < band->y.taps; i++) {
        const size_t image = cpu_input_image(g, rows->image, i / g->y.taps);
        const size_t y = (row * g->y.stride) + (i % g->y.taps * g->y.dilation) - g->y.pad;
        const bool is_inside = image != CPU_PADDING_SLICE && y < g->y.input && row_floats;
        band->inputs[i] =
            is_inside ? rows->input.data + (((image * g->y.input) + y) * row_floats) : NULL;
    }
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
    band->rows = geometry->is_volume ? 1 : ulna_min_size(rows_at_once(geometry), rows->end - first);
    band->out =
        (float *)rows->output->data + ((first - rows->first) * band->x.output * band->channels);
    if (geometry->is_volume) {
        aim_at_volume(band, rows, first);
        return;
    }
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
        ulna_cpu_run_epilogue(
            rows->output,
            &(cpu_block){band.out, band.rows * band.x.output, band.channels, band.channels}, 0);
    }
}

// A cycle for each tap of each vector.
uint64_t ulna_cpu_depthwise_cycles(const cpu_model *model, const cpu_geometry *geometry) {
    const size_t vectors = ulna_divide_up(geometry->channels, model->kernels.lanes);
    return ulna_size_mul(cpu_output_pixels(geometry) * vectors, cpu_window_taps(geometry));
}

static ulna_status plan_step(cpu_plan *plan) {
    depthwise_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_geometry g = self->geometry = ulna_cpu_geometry(plan->layer);
    if (ulna_dynamic_scope_of(plan->layer)) {
        self->rounded = ulna_cpu_plan_dynamic_input(plan, &g, ULNA_FLOAT32);
    } else if (!cpu_has_constant_weights(plan->layer)) {
        plan->phases[PACK].tasks = 1;
        plan->shared_scratch = layout_size(plan->model, &g);
    }
    plan->phases[CONVOLVE] =
        (cpu_phase){g.batch * g.y.output, ulna_cpu_depthwise_cycles(plan->model, &g)};
    return ULNA_OK;
}

static void convolve(const cpu_tasks *tasks, const float *images, const void *packed) {
    const cpu_geometry *g = &((const depthwise_step *)tasks->state)->geometry;
    const cpu_output whole = ulna_cpu_open_output(tasks);
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t image = task / g->y.output;
        const size_t first = task % g->y.output;
        const size_t count = ulna_min_size(g->y.output - first, tasks->end - task);
        const cpu_output output = cpu_output_from(&whole, task * g->x.output);
        const cpu_image input = {images + (g->is_volume ? 0 : image * cpu_image_elements(g)),
                                 g->y.input};
        ulna_cpu_depthwise_rows(tasks->model,
                                &(cpu_window_rows){g, input, first, first + count, &output, image},
                                packed);
        task += count;
    }
}

static void run(const cpu_tasks *tasks) {
    const depthwise_step *self = tasks->state;
    const bool rounds = self->rounded.parts;
    if (tasks->phase == CONVOLVE) {
        convolve(tasks,
                 rounds ? cpu_dynamic_values(tasks, &self->rounded) : tasks->layer->inputs[0]->data,
                 cpu_has_constant_weights(tasks->layer) ? tasks->packed : tasks->shared_scratch);
    } else if (rounds) {
        ulna_cpu_run_dynamic_input(tasks, &self->rounded);
    } else {
        pack_computed(tasks, &self->geometry);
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
