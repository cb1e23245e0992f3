#include "backends/cpu/conv/patches.h"

#include "backends/cpu/fusion/output.h"
#include "backends/cpu/partition.h"

#define TASK_CHANNELS 64 // a cache line of a pixel

cpu_patch_grid ulna_cpu_divide_axis(const cpu_conv_axis *axis, size_t cells, size_t multiple) {
    const size_t outputs = ulna_divide_up(axis->output, axis->dilation);
    const size_t fitting = cells > axis->taps ? ((cells - axis->taps) / axis->stride) + 1 : 1;
    const size_t count = ulna_divide_up(outputs, ulna_round_up(fitting, multiple));
    const size_t each = ulna_round_up(ulna_divide_up(outputs, count), multiple);
    return (cpu_patch_grid){.outputs = each,
                            .phases = ulna_min_size(axis->dilation, axis->output),
                            .patches = ulna_divide_up(outputs, each),
                            .cells = ((each - 1) * axis->stride) + axis->taps};
}

static size_t count_tasks(const cpu_patches *patches) {
    const cpu_geometry *g = &patches->geometry;
    return g->batch * patches->y.phases * patches->y.patches * patches->x.phases *
           patches->x.patches * ulna_divide_up(g->outputs, TASK_CHANNELS);
}

cpu_phase ulna_cpu_share_patches(const cpu_model *model, cpu_patches *patches, size_t multiple,
                                 uint64_t cycles) {
    const cpu_conv_axis *y = &patches->geometry.y;
    const size_t tasks = count_tasks(patches);
    const size_t threads = ulna_cpu_threads_that_pay(model, cycles);
    if (tasks && tasks < threads) {
        const size_t rows = ulna_divide_up(patches->y.outputs, threads / tasks);
        patches->y = ulna_cpu_divide_axis(y, ((rows - 1) * y->stride) + y->taps, multiple);
    }
    return (cpu_phase){count_tasks(patches), cycles};
}

// Takes this axis's part off `*index`. `pitches` are the bytes from one input and one output to the
// next, and the patch's pointers move to its first of each.
static cpu_patch_axis place_patch(const cpu_conv_axis *axis, const cpu_patch_grid *grid,
                                  size_t *index, const size_t pitches[2], cpu_patch *patch) {
    const size_t place = *index % (grid->phases * grid->patches);
    *index /= grid->phases * grid->patches;
    const size_t dilation = axis->dilation;
    const size_t output =
        (place % grid->phases) + (place / grid->phases * grid->outputs * dilation);
    cpu_patch_axis placed = {.taps = axis->taps,
                             .stride = axis->stride,
                             .input_pitch = pitches[0] * dilation,
                             .output_pitch = pitches[1] * dilation};
    if (output >= axis->output) {
        return placed;
    }
    placed.outputs = ulna_min_size(grid->outputs, ulna_divide_up(axis->output - output, dilation));
    const size_t cells = cpu_patch_cells(&placed);
    const size_t start = output * axis->stride; // counted from the start of the padding
    placed.before =
        ulna_min_size(cells, ulna_divide_up(axis->pad > start ? axis->pad - start : 0, dilation));
    const size_t input = start + (placed.before * dilation) - axis->pad;
    if (input < axis->input) {
        placed.inputs =
            ulna_min_size(cells - placed.before, ulna_divide_up(axis->input - input, dilation));
        patch->input += input * pitches[0];
    }
    patch->output += output * pitches[1];
    return placed;
}

void ulna_cpu_run_patches(const cpu_tasks *tasks, const cpu_patches *patches,
                          void (*convolve)(const cpu_tasks *tasks, const cpu_patch *patch)) {
    const cpu_geometry *g = &patches->geometry;
    const size_t channel_tasks = ulna_divide_up(g->outputs, TASK_CHANNELS);
    const cpu_output output = ulna_cpu_open_output(tasks);
    const ulna_tensor *x = tasks->layer->inputs[0];
    const size_t pixels[2] = {g->channels, output.pitch};
    const size_t rows[2] = {g->x.input * g->channels, g->x.output * output.pitch};
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t share = task % channel_tasks;
        const size_t shares = ulna_min_size(channel_tasks - share, tasks->end - task);
        cpu_patch patch = {.input = x->data,
                           .output = output.data,
                           .weights = tasks->packed,
                           .first_channel = share * TASK_CHANNELS,
                           .end_channel =
                               ulna_min_size((share + shares) * TASK_CHANNELS, g->outputs),
                           .multiplier = g->outputs / g->channels,
                           .encoding = cpu_rounding_of(x),
                           .rounding = output.store.rounding,
                           .scratch = tasks->thread_scratch};
        size_t index = task / channel_tasks;
        task += shares;
        patch.x = place_patch(&g->x, &patches->x, &index, pixels, &patch);
        const size_t left = (size_t)(patch.input - (const uint8_t *)x->data);
        patch.y = place_patch(&g->y, &patches->y, &index, rows, &patch);
        if (!patch.x.outputs || !patch.y.outputs) {
            continue;
        }
        patch.input += index * g->y.input * rows[0];
        patch.output += index * g->y.output * rows[1];
        // The patches of a band fetch the rows of the next between them.
        patch.prefetch =
            (uintptr_t)patch.input - left + (patch.y.inputs * patch.y.input_pitch) +
            ((left + (patch.first_channel * patch.x.inputs)) * patch.y.outputs * patch.y.stride);
        convolve(tasks, &patch);
        for (size_t y = 0; output.op_count && y < patch.y.outputs; y++) {
            const cpu_block row = {patch.output + (y * patch.y.output_pitch) + patch.first_channel,
                                   patch.x.outputs, patch.end_channel - patch.first_channel,
                                   patch.x.output_pitch};
            ulna_cpu_run_epilogue(&output, &row, patch.first_channel);
        }
    }
}
