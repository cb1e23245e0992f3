// 8-bit depthwise convolution: packs its weights, and cuts it into patches that fit the level-1
// cache. With a dilation of d, every d-th output and input make an undilated convolution.
//
//     packed: the weights of a cpu_patch
#include "backends/cpu/fusion/output.h"
#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/registry.h"

enum {
    MAX_TAPS = 240, // whose sums, with the low part of a bias, stay below 2^24
    MAX_STRIDE = 8,
    PATCH_BYTES = 12 << 10, // of cells: under half the level-1 cache
    PATCH_COLUMNS = 18,     // at most, in cells: two tiles of eight outputs of a 3x3 window
    TASK_CHANNELS = 64,     // a cache line of a pixel
};

typedef struct patch_grid {
    size_t outputs;         // of a patch
    size_t phases, patches; // of the dilation, and in each phase
} patch_grid;

typedef struct depthwise_step {
    cpu_geometry geometry;
    patch_grid y, x;
    size_t channel_tasks;
} depthwise_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    cpu_linear linear;
    ULNA_TRY(ulna_cpu_supports_linear(layer, &linear, reason));
    const cpu_geometry *g = &linear.geometry;
    return cpu_supports_if(g->groups > 1 && g->groups == g->channels && linear.depth <= MAX_TAPS &&
                           g->y.stride <= MAX_STRIDE && g->x.stride <= MAX_STRIDE &&
                           ulna_cpu_requantizes_in_int32(&linear));
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    const cpu_linear linear = ulna_cpu_linear(layer);
    return ulna_round_up(linear.geometry.outputs, model->kernels.lanes) *
           (CPU_PATCH_EXTRAS + linear.depth) * sizeof(float);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_linear linear = ulna_cpu_linear(job->layer);
    const size_t lanes = job->model->kernels.lanes;
    const int32_t zero_point = cpu_zero_point(linear.x);
    for (size_t c = 0; c < linear.geometry.outputs; c++) {
        const size_t place = c & (lanes - 1);
        float *lane =
            (float *)job->packed + ((c - place) * (CPU_PATCH_EXTRAS + linear.depth)) + place;
        const cpu_filter filter = ulna_cpu_filter(&linear, c);
        int64_t bias = ulna_cpu_integer_bias(&linear, c);
        for (size_t tap = 0; tap < linear.depth; tap++) {
            const int32_t weight = cpu_filter_weight(&filter, tap);
            lane[(CPU_PATCH_EXTRAS + tap) * lanes] = (float)weight;
            bias -= weight * zero_point;
        }
        // Adding the high part last rounds once, as converting the whole sum would.
        const float high = (float)bias;
        lane[0] = (float)(bias - (int64_t)high);
        lane[lanes] = high;
        lane[2 * lanes] = ulna_cpu_sum_scale(&linear, c);
    }
    return ULNA_OK;
}

static size_t cells_for(const cpu_conv_axis *axis, size_t outputs) {
    return ((outputs - 1) * axis->stride) + axis->taps;
}

// Patches of equal size, each with about `cells` at most.
static patch_grid divide_axis(const cpu_conv_axis *axis, size_t cells, size_t multiple) {
    const size_t outputs = ulna_divide_up(axis->output, axis->dilation);
    const size_t fitting = cells > axis->taps ? ((cells - axis->taps) / axis->stride) + 1 : 1;
    const size_t count = ulna_divide_up(outputs, ulna_round_up(fitting, multiple));
    const size_t each = ulna_round_up(ulna_divide_up(outputs, count), multiple);
    return (patch_grid){each, ulna_min_size(axis->dilation, axis->output),
                        ulna_divide_up(outputs, each)};
}

static ulna_status plan_step(cpu_plan *plan) {
    depthwise_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->geometry = ulna_cpu_geometry(plan->layer);
    const cpu_geometry *g = &self->geometry;
    const size_t lanes = plan->model->kernels.lanes;
    self->x = divide_axis(&g->x, PATCH_COLUMNS, CPU_PATCH_TILE);
    const size_t row_size = cells_for(&g->x, self->x.outputs) * lanes * sizeof(float);
    self->y = divide_axis(&g->y, PATCH_BYTES / row_size, 1);
    self->channel_tasks = ulna_divide_up(g->outputs, TASK_CHANNELS);
    const size_t patches =
        g->batch * self->y.phases * self->y.patches * self->x.phases * self->x.patches;
    const size_t vectors = cpu_output_pixels(g) * ulna_divide_up(g->outputs, lanes);
    plan->phases[0] =
        (cpu_phase){patches * self->channel_tasks, vectors * (8 + (g->y.taps * g->x.taps / 2))};
    plan->thread_scratch = cells_for(&g->y, self->y.outputs) * row_size;
    return ULNA_OK;
}

// Takes this axis's part off `*index`. `steps` are the bytes from one input and one output to the
// next, and the patch's pointers move to its first of each.
static cpu_patch_axis place_patch(const cpu_conv_axis *axis, const patch_grid *grid, size_t *index,
                                  const size_t steps[2], cpu_patch *patch) {
    const size_t place = *index % (grid->phases * grid->patches);
    *index /= grid->phases * grid->patches;
    const size_t dilation = axis->dilation;
    const size_t output =
        (place % grid->phases) + (place / grid->phases * grid->outputs * dilation);
    cpu_patch_axis placed = {0, axis->taps,          axis->stride,       0,
                             0, steps[0] * dilation, steps[1] * dilation};
    if (output >= axis->output) {
        return placed;
    }
    placed.outputs = ulna_min_size(grid->outputs, ulna_divide_up(axis->output - output, dilation));
    const size_t cells = cells_for(axis, placed.outputs);
    const size_t start = output * axis->stride; // counted from the start of the padding
    placed.before =
        ulna_min_size(cells, ulna_divide_up(axis->pad > start ? axis->pad - start : 0, dilation));
    const size_t input = start + (placed.before * dilation) - axis->pad;
    if (input < axis->input) {
        placed.inputs =
            ulna_min_size(cells - placed.before, ulna_divide_up(axis->input - input, dilation));
        patch->input += input * steps[0];
    }
    patch->output += output * steps[1];
    return placed;
}

static void run(const cpu_tasks *tasks) {
    const depthwise_step *self = tasks->state;
    const cpu_geometry *g = &self->geometry;
    const cpu_output output = ulna_cpu_open_output(tasks);
    const ulna_tensor *x = tasks->layer->inputs[0];
    const size_t pixels[2] = {g->channels, output.pitch};
    const size_t rows[2] = {g->x.input * g->channels, g->x.output * output.pitch};
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t share = task % self->channel_tasks;
        const size_t shares = ulna_min_size(self->channel_tasks - share, tasks->end - task);
        cpu_patch patch = {.input = x->data,
                           .output = output.data,
                           .weights = tasks->packed,
                           .first_channel = share * TASK_CHANNELS,
                           .end_channel =
                               ulna_min_size((share + shares) * TASK_CHANNELS, g->outputs),
                           .multiplier = g->outputs / g->channels,
                           .encoding = cpu_rounding_of(x),
                           .rounding = output.store.rounding,
                           .cells = tasks->thread_scratch};
        size_t index = task / self->channel_tasks;
        task += shares;
        patch.x = place_patch(&g->x, &self->x, &index, pixels, &patch);
        const size_t left = (size_t)(patch.input - (const uint8_t *)x->data);
        patch.y = place_patch(&g->y, &self->y, &index, rows, &patch);
        if (!patch.x.outputs || !patch.y.outputs) {
            continue;
        }
        patch.input += index * g->y.input * rows[0];
        patch.output += index * g->y.output * rows[1];
        // The patches of a band fetch the rows of the next between them.
        patch.prefetch =
            (uintptr_t)patch.input - left + (patch.y.inputs * patch.y.input_step) +
            ((left + (patch.first_channel * patch.x.inputs)) * patch.y.outputs * patch.y.stride);
        tasks->model->kernels.depthwise_q8(&patch);
        for (size_t y = 0; output.op_count && y < patch.y.outputs; y++) {
            const cpu_block row = {patch.output + (y * patch.y.output_step) + patch.first_channel,
                                   patch.x.outputs, patch.end_channel - patch.first_channel,
                                   patch.x.output_step};
            ulna_cpu_finish(&output, &row, patch.first_channel);
        }
    }
}

const cpu_implementation ulna_cpu_depthwise_q8 = {
    .name = "depthwise_q8",
    .ops = {ULNA_OP_CONV},
    .fusion = CPU_FUSES_EPILOGUE | CPU_STORE_STRIDES,
    .packed_inputs = CPU_WEIGHTS_AND_BIAS,
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
