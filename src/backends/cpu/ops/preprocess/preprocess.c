// The record of preprocess.h, and the making of a row.
#include "backends/cpu/ops/preprocess/preprocess.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops.h>

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(layer->body);
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    return layer->body->layer_count * sizeof(cpu_pixel_constants);
}

static ulna_status prepare(cpu_preparation *job) {
    cpu_pixel_constants *constants = job->packed;
    for (size_t i = 0; i < job->layer->body->layer_count; i++) {
        const ulna_layer *layer = job->layer->body->layers[i];
        const ulna_tensor *const *inputs = layer->inputs;
        if (layer->op == ULNA_OP_BINARY || layer->op == ULNA_OP_GATHER ||
            layer->op == ULNA_OP_MATMUL) {
            const ulna_tensor *constant = inputs[0]->is_constant ? inputs[0] : inputs[1];
            ULNA_TRY(ulna_cpu_widen(job, constant, constants[i].values));
        }
        if (layer->op == ULNA_OP_PAD || layer->op == ULNA_OP_MATMUL) {
            ULNA_TRY(ulna_cpu_widen(job, inputs[2],
                                    layer->op == ULNA_OP_PAD ? constants[i].values
                                                             : constants[i].biases));
        }
    }
    return ULNA_OK;
}

static bool interpolates(const ulna_layer *layer) {
    return layer->op == ULNA_OP_RESIZE &&
           ((const ulna_resize_desc *)layer->desc)->interpolation == ULNA_SAMPLE_LINEAR;
}

static void plan_sizes(const cpu_preprocess_body *body, cpu_preprocessing *self) {
    const ulna_tensor *y = body->graph->outputs[0];
    cpu_picture_axes axes = body->axes;
    size_t margins[2][2] = {{0}}; // of the rows and of the columns
    for (size_t i = body->resize + 1; i < body->graph->layer_count; i++) {
        const ulna_layer *layer = body->graph->layers[i];
        for (size_t j = 0; layer->op == ULNA_OP_PAD && j < 4; j++) {
            margins[j / 2][j % 2] =
                (size_t)ulna_pad_amount(layer->inputs, axes.of[CPU_ROW + (j / 2)], j % 2);
        }
        ulna_cpu_axes_after(layer, &axes);
    }
    for (size_t role = 0; role < CPU_ROLES; role++) {
        self->sizes[role] = (size_t)cpu_size_along(y, &axes, role);
        self->strides[role] = (ptrdiff_t)ulna_stride(&y->shape, axes.of[role]);
    }
    const size_t width = self->sizes[CPU_COLUMN] - margins[1][0] - margins[1][1];
    self->top = margins[0][0];
    self->left = margins[1][0];
    self->height = width ? self->sizes[CPU_ROW] - margins[0][0] - margins[0][1] : 0;
    self->blending.count = width;
    self->corner_pitch = ulna_round_up(width, CPU_PIXEL_MULTIPLE);
    self->table_size = self->corner_pitch + CPU_PIXEL_MULTIPLE;
    self->pitch =
        ulna_round_up(ulna_max_size(self->left + self->corner_pitch, self->sizes[CPU_COLUMN]),
                      CPU_PIXEL_MULTIPLE);
}

static ulna_status plan(cpu_plan *plan) {
    cpu_preprocessing *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    cpu_preprocess_body body = {plan->layer->body, plan->packed};
    while (!interpolates(body.graph->layers[body.resize])) {
        body.resize++;
    }
    ulna_cpu_axes_at_resize(body.graph->layers[body.resize], &body.axes);
    plan_sizes(&body, self);
    ULNA_TRY(ulna_cpu_plan_pixel_ops(plan, &body, self));
    if (self->height) {
        ULNA_TRY(ulna_cpu_plan_pixel_maps(plan, &body, self));
    }
    ulna_cpu_plan_pixel_ends(self, plan->layer->outputs[0]);
    self->bank =
        ulna_size_mul(self->pitch, CPU_MOST_PLANES * (self->samples_three ? 1 : CPU_CORNERS));
    plan->thread_scratch = ulna_size_add(ulna_size_mul(self->bank, 2 * sizeof(float)),
                                         ulna_size_mul(self->pitch, 2 * CPU_WINDOW_BYTES));
    plan->phases[0] = (cpu_phase){self->sizes[CPU_IMAGE] * self->sizes[CPU_ROW],
                                  ulna_tensor_count(plan->layer->outputs[0])};
    return ULNA_OK;
}

// A row on its way. What cannot work in place writes to the spare bank, and swaps the two.
typedef struct row_job {
    const cpu_preprocessing *self;
    const cpu_kernels *kernels;
    float *bank, *spare;
    bool is_border; // all of it is padding
} row_job;

static void swap_banks(row_job *job) {
    float *made = job->spare;
    job->spare = job->bank;
    job->bank = made;
}

static void fill_borders(const row_job *job, const cpu_pixel_op *op) {
    const cpu_preprocessing *self = job->self;
    const size_t right = self->left + (job->is_border ? 0 : self->blending.count);
    const size_t parts[2][2] = {{0, self->left}, {right, self->pitch - right}};
    for (size_t i = 0; i < 2; i++) {
        job->kernels->copy(&(cpu_copy){(char *)(job->bank + parts[i][0]),
                                       (const char *)&op->fill,
                                       {(ptrdiff_t)self->pitch, 1},
                                       {0, 0},
                                       op->channels,
                                       parts[i][1],
                                       sizeof(float)});
    }
}

static void run_op(row_job *job, const cpu_pixel_op *op, size_t pitch) {
    const cpu_kernels *kernels = job->kernels;
    const size_t count = op->channels * pitch;
    const cpu_operand pixels = {job->bank, 1, pitch};
    const cpu_operand values = {op->binary.values, 0, 1};
    switch (op->work) {
    case CPU_PIXELS_UNARY:
        kernels->unary(op->unary, job->bank, job->bank, count);
        return;
    case CPU_PIXELS_BINARY:
        kernels->binary(op->binary.function, &(cpu_pairs){op->binary.is_first ? values : pixels,
                                                          op->binary.is_first ? pixels : values,
                                                          {job->bank, op->channels, pitch, pitch}});
        return;
    case CPU_PIXELS_MIX:
        kernels->pixels.mix(&op->mixing, &(cpu_planes){job->bank, op->channels, pitch});
        return;
    case CPU_PIXELS_PAD:
        fill_borders(job, op);
        return;
    case CPU_PIXELS_REORDER:
        for (size_t i = 0; i < op->channels; i++) {
            memcpy(job->spare + (i * pitch), job->bank + (op->order[i] * pitch),
                   pitch * sizeof(float));
        }
        break;
    case CPU_PIXELS_QUANTIZE:
        kernels->quantize(job->bank, op->rounding.factor, op->rounding.encoding,
                          (uint8_t *)job->spare, count);
        break;
    case CPU_PIXELS_ROUND:
        kernels->sampling.round_to_bytes(&op->rounding, job->bank, (uint8_t *)job->spare, count);
        break;
    case CPU_PIXELS_WIDEN:
        kernels->dequantize((const uint8_t *)job->bank, 1, op->rounding.encoding, job->spare,
                            count);
        break;
    }
    swap_banks(job);
}

// Gives each output a window that has its left pixel and then its right one.
static void stage_row(const cpu_preprocessing *self, size_t row, uint8_t *to) {
    for (size_t channel = 0; channel < self->source_channels; channel++) {
        const cpu_channel_map *map = &self->maps[channel];
        for (size_t i = 0; i < 2 * self->blending.count; i++) {
            to[(i * CPU_MOST_PLANES) + channel] =
                ((const uint8_t *)map->tensor->data)[map->rows[row] + map->columns[i]];
        }
    }
}

// `row` counts those that are sampled, through all the images.
static void find_sources(const cpu_preprocessing *self, size_t row, uint8_t *staging,
                         cpu_pixel_sources *sources) {
    const size_t next = row + (row + 1 < self->sizes[CPU_IMAGE] * self->height);
    sources->count = self->group_count;
    for (size_t i = 0; i < self->group_count; i++) {
        const cpu_channel_group *group = &self->groups[i];
        const ptrdiff_t *rows = group->first->rows;
        sources->items[i] = (cpu_pixel_source){group->first->tensor->data,
                                               {rows[2 * row], rows[(2 * row) + 1]},
                                               rows[2 * next] - rows[2 * row],
                                               group->windows,
                                               {group->picks[0], group->picks[1]}};
    }
    for (size_t i = 0; self->is_staged && i < 2; i++) {
        sources->items->data = staging;
        sources->items->rows[i] = (ptrdiff_t)(i * self->pitch * CPU_WINDOW_BYTES);
        stage_row(self, (2 * row) + i, staging + sources->items->rows[i]);
    }
}

static void sample_planes(row_job *job, const cpu_pixel_sources *sources,
                          const cpu_blending *blending) {
    const cpu_preprocessing *self = job->self;
    const cpu_pixel_kernels *kernels = &job->kernels->pixels;
    if (self->samples_three) {
        kernels->sample_three(sources, blending, &(cpu_pixel_store){.pitch = self->pitch},
                              job->bank + self->left);
        return;
    }
    const size_t pitch = CPU_CORNERS * self->corner_pitch;
    kernels->gather(sources, blending->count,
                    &(cpu_planes){job->bank, self->source_channels, pitch});
    for (size_t i = 0; i < self->before.count; i++) {
        run_op(job, &self->before.items[i], pitch);
    }
    kernels->blend(&(cpu_planes){job->bank, self->sampled_channels, pitch}, blending,
                   &(cpu_planes){job->spare + self->left, self->sampled_channels, self->pitch});
    swap_banks(job);
}

static void store_row(const row_job *job, char *to, size_t size) {
    const cpu_preprocessing *self = job->self;
    const size_t channels = self->sizes[CPU_CHANNEL];
    job->kernels->pixels.store(&self->store, &(cpu_planes){job->bank, channels, self->pitch},
                               self->is_copied ? (char *)job->spare : to);
    if (self->is_copied) {
        job->kernels->copy(&(cpu_copy){to,
                                       (const char *)job->spare,
                                       {self->strides[CPU_COLUMN], self->strides[CPU_CHANNEL]},
                                       {1, (ptrdiff_t)self->pitch},
                                       self->sizes[CPU_COLUMN],
                                       channels,
                                       size});
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_preprocessing *self = tasks->state;
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t size = cpu_element_size(y);
    float *scratch = tasks->thread_scratch;
    cpu_blending blending = self->blending;
    cpu_pixel_sources sources = {0};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t image = task / self->sizes[CPU_ROW];
        const size_t row = task % self->sizes[CPU_ROW];
        char *to = (char *)y->data + (size * ((image * (size_t)self->strides[CPU_IMAGE]) +
                                              (row * (size_t)self->strides[CPU_ROW])));
        row_job job = {self, &tasks->model->kernels, scratch, scratch + self->bank,
                       row < self->top || row >= self->top + self->height};
        if (!job.is_border) {
            const size_t sampled = (image * self->height) + row - self->top;
            find_sources(self, sampled, (uint8_t *)(scratch + (2 * self->bank)), &sources);
            blending.down = self->downs[sampled];
            if (self->is_direct && task + 1 < tasks->end && row + 1 < self->sizes[CPU_ROW]) {
                job.kernels->pixels.sample_three(&sources, &blending, &self->store, to);
                continue;
            }
            sample_planes(&job, &sources, &blending);
        }
        for (size_t i = job.is_border ? self->first_border_op : 0; i < self->after.count; i++) {
            run_op(&job, &self->after.items[i], self->pitch);
        }
        store_row(&job, to, size);
    }
}

const cpu_implementation ulna_cpu_preprocess = {
    .name = "preprocess",
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};
