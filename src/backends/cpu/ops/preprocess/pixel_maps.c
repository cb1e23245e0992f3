// Plans where the pixels around each output lie, by tracing a row and a column back to the bytes.
#include "backends/cpu/ops/preprocess/preprocess.h"

#include <string.h>

size_t ulna_cpu_position_of(const cpu_preprocess_body *body, const ulna_tensor *tensor) {
    size_t position = 0;
    while (position < body->graph->layer_count &&
           body->graph->layers[position]->outputs[0] != tensor) {
        position++;
    }
    return position;
}

// Turns a position in the Resize's input into an offset in the tensor that it returns.
static const ulna_tensor *locate(const cpu_preprocess_body *body, const int64_t *pixel,
                                 size_t channel, ptrdiff_t *offset) {
    const ulna_tensor *tensor = body->graph->layers[body->resize]->inputs[0];
    cpu_picture_axes axes = body->axes;
    int64_t at[ULNA_MAX_RANK];
    memcpy(at, pixel, sizeof at);
    for (bool has_channel = false;;) {
        if (!has_channel && tensor->type == ULNA_UINT8 && axes.of[CPU_CHANNEL] != CPU_NO_AXIS) {
            at[axes.of[CPU_CHANNEL]] = (int64_t)channel;
            has_channel = true;
        }
        const size_t position = ulna_cpu_position_of(body, tensor);
        if (position == body->graph->layer_count) {
            *offset = (ptrdiff_t)ulna_cpu_offset_of(&tensor->shape, at);
            return tensor;
        }
        if (!has_channel) {
            ulna_cpu_axes_before(body->graph->layers[position], &axes);
        }
        tensor = ulna_cpu_trace_back(body->graph->layers[position],
                                     body->constants[position].values, at);
    }
}

// Fills entry `index` of every channel's rows or columns, for the output at `position`, and returns
// its fraction. The other of the two is taken at the first pixel of the Resize's input.
static float map_pair(const cpu_preprocess_body *body, cpu_preprocessing *self, size_t role,
                      const int64_t *position, size_t index) {
    int64_t at[ULNA_MAX_RANK];
    memcpy(at, position, sizeof at);
    for (size_t i = body->graph->layer_count; --i > body->resize;) {
        ulna_cpu_trace_back(body->graph->layers[i], body->constants[i].values, at);
    }
    const ulna_layer *resize = body->graph->layers[body->resize];
    const int32_t axis = body->axes.of[role];
    const ulna_resize_axis along =
        ulna_resize_axis_of(resize->desc, resize->inputs, &resize->outputs[0]->shape, axis);
    const ulna_resize_pair pair = ulna_resize_linear(resize->desc, &along, at[axis]);
    self->blending.is_resized[role - CPU_ROW] = along.resized;
    int64_t pixel[ULNA_MAX_RANK] = {0};
    if (role == CPU_ROW && body->axes.of[CPU_IMAGE] != CPU_NO_AXIS) {
        pixel[0] = at[0];
    }
    for (size_t i = 0; i < 2 * self->source_channels; i++) {
        cpu_channel_map *map = &self->maps[i / 2];
        pixel[axis] = i % 2 ? pair.high : pair.low;
        locate(body, pixel, i / 2,
               &(role == CPU_ROW ? map->rows : map->columns)[(2 * index) + (i % 2)]);
    }
    return pair.low == pair.high ? 0 : pair.fraction;
}

static ulna_status map_channels(const cpu_plan *plan, const cpu_preprocess_body *body,
                                cpu_preprocessing *self) {
    const size_t rows = self->sizes[CPU_IMAGE] * self->height;
    const size_t columns = self->blending.count;
    float *across = cpu_reserve_list(plan, self->table_size, sizeof *across);
    self->blending.across = across;
    self->downs = cpu_reserve_list(plan, rows, sizeof *self->downs);
    ULNA_NEED_MEMORY(across && self->downs, plan->error);
    for (cpu_channel_map *map = self->maps; map < self->maps + self->source_channels; map++) {
        map->rows = cpu_reserve_list(plan, rows + columns, 2 * sizeof *map->rows);
        ULNA_NEED_MEMORY(map->rows, plan->error);
        map->columns = map->rows + (2 * rows);
    }
    cpu_picture_axes axes = body->axes;
    for (size_t i = body->resize + 1; i < body->graph->layer_count; i++) {
        ulna_cpu_axes_after(body->graph->layers[i], &axes);
    }
    int64_t at[ULNA_MAX_RANK] = {0};
    for (size_t i = 0; i < rows; i++) {
        if (axes.of[CPU_IMAGE] != CPU_NO_AXIS) {
            at[axes.of[CPU_IMAGE]] = (int64_t)(i / self->height);
        }
        at[axes.of[CPU_ROW]] = (int64_t)(self->top + (i % self->height));
        self->downs[i] = map_pair(body, self, CPU_ROW, at, i);
    }
    for (size_t i = 0; i < columns; i++) {
        at[axes.of[CPU_COLUMN]] = (int64_t)(self->left + i);
        across[i] = map_pair(body, self, CPU_COLUMN, at, i);
    }
    for (size_t channel = 0; channel < self->source_channels; channel++) {
        cpu_channel_map *map = &self->maps[channel];
        ptrdiff_t origin = 0; // which both tables have counted
        map->tensor = locate(body, (const int64_t[ULNA_MAX_RANK]){0}, channel, &origin);
        for (size_t i = 0; i < 2 * rows; i++) {
            map->rows[i] -= origin;
        }
    }
    return ULNA_OK;
}

// A fraction of 0 has the same pixel on both sides, and is split so that its weights fit.
static ulna_status find_whole_weights(const cpu_plan *plan, cpu_preprocessing *self) {
    int16_t *weights = cpu_reserve_list(plan, self->table_size, 2 * sizeof *weights);
    ULNA_NEED_MEMORY(weights, plan->error);
    cpu_blending *blending = &self->blending;
    blending->weights = weights;
    for (size_t i = 0; i < blending->count; i++) {
        const float parts =
            (blending->across[i] != 0 ? blending->across[i] : 0.5F) * CPU_WHOLE_WEIGHT;
        if (parts != floorf(parts)) {
            blending->first_whole = i + 1;
        } else {
            weights[2 * i] = (int16_t)(CPU_WHOLE_WEIGHT - parts);
            weights[(2 * i) + 1] = (int16_t)parts;
        }
    }
    return ULNA_OK;
}

static bool shares_rows(const cpu_preprocessing *self, const cpu_channel_map *a,
                        const cpu_channel_map *b) {
    const size_t size = 2 * self->sizes[CPU_IMAGE] * self->height * sizeof *a->rows;
    return a->tensor == b->tensor && memcmp(a->rows, b->rows, size) == 0;
}

// `channels` has a bit for each. False if they are too far apart, or a window leaves the tensor.
static bool place_windows(const cpu_preprocessing *self, unsigned channels,
                          const cpu_channel_group *group) {
    ptrdiff_t earliest = PTRDIFF_MIN;
    ptrdiff_t latest = PTRDIFF_MAX;
    const ptrdiff_t last = (ptrdiff_t)ulna_tensor_count(group->first->tensor) - CPU_WINDOW_BYTES;
    for (size_t i = 0; i < 2 * self->sizes[CPU_IMAGE] * self->height; i++) {
        earliest = (ptrdiff_t)ulna_max_int(earliest, -group->first->rows[i]);
        latest = (ptrdiff_t)ulna_min_int(latest, last - group->first->rows[i]);
    }
    for (size_t i = 0; i < self->table_size; i++) {
        const size_t pair = 2 * ulna_min_size(i, self->blending.count - 1);
        ptrdiff_t low = latest;
        ptrdiff_t high = earliest;
        for (size_t j = 0; j < 2 * self->source_channels; j++) {
            if (channels >> (j / 2) & 1) {
                low = (ptrdiff_t)ulna_min_int(low, self->maps[j / 2].columns[pair + (j % 2)]);
                high = (ptrdiff_t)ulna_max_int(high, self->maps[j / 2].columns[pair + (j % 2)]);
            }
        }
        if (low < earliest || high - low >= CPU_WINDOW_BYTES) {
            return false;
        }
        group->windows[i] = low;
    }
    return true;
}

static ulna_status begin_group(const cpu_plan *plan, cpu_preprocessing *self, size_t channel) {
    cpu_channel_group *group = &self->groups[self->group_count++];
    const size_t size = self->table_size * CPU_WINDOW_BYTES;
    uint8_t *picks = cpu_reserve_list(plan, size, 1);
    ptrdiff_t *windows = cpu_reserve_list(plan, self->table_size, sizeof *windows);
    ULNA_NEED_MEMORY(picks && windows, plan->error);
    memset(picks, CPU_NO_BYTE, size);
    *group = (cpu_channel_group){&self->maps[channel], windows, {picks, picks + (size / 2)}};
    return ULNA_OK;
}

static ulna_status plan_staging(const cpu_plan *plan, cpu_preprocessing *self) {
    self->is_staged = true;
    self->group_count = 0;
    ULNA_TRY(begin_group(plan, self, 0));
    for (size_t i = 0; i < self->blending.count * CPU_WINDOW_BYTES; i++) {
        const size_t byte = i % CPU_WINDOW_BYTES;
        self->groups->windows[i / CPU_WINDOW_BYTES] = (ptrdiff_t)(i - byte);
        cpu_set_pick(self->groups->picks, i / CPU_WINDOW_BYTES, byte / CPU_MOST_PLANES,
                     byte % CPU_MOST_PLANES, byte);
    }
    return ULNA_OK;
}

// Each group takes as many of the channels that are left as fit its windows.
static ulna_status group_channels(const cpu_plan *plan, cpu_preprocessing *self) {
    for (unsigned left = (1U << self->source_channels) - 1; left;) {
        const size_t first = (size_t)__builtin_ctz(left);
        ULNA_TRY(begin_group(plan, self, first));
        const cpu_channel_group *group = &self->groups[self->group_count - 1];
        unsigned members = 1U << first;
        for (size_t other = first + 1; other < self->source_channels; other++) {
            if ((left >> other & 1) && shares_rows(self, group->first, &self->maps[other]) &&
                place_windows(self, members | (1U << other), group)) {
                members |= 1U << other;
            }
        }
        if (!place_windows(self, members, group)) {
            return plan_staging(plan, self);
        }
        for (size_t channel = first; channel < self->source_channels; channel++) {
            for (size_t i = 0; (members >> channel & 1) && i < 2 * self->blending.count; i++) {
                cpu_set_pick(group->picks, i / 2, i % 2, channel,
                             (size_t)(self->maps[channel].columns[i] - group->windows[i / 2]));
            }
        }
        left &= ~members;
    }
    return ULNA_OK;
}

ulna_status ulna_cpu_plan_pixel_maps(const cpu_plan *plan, const cpu_preprocess_body *body,
                                     cpu_preprocessing *self) {
    ULNA_TRY(map_channels(plan, body, self));
    ULNA_TRY(find_whole_weights(plan, self));
    return group_channels(plan, self);
}
