// Runs a pipeline. A task is a band of the last stage's rows, and each stage asks the one before it
// for the rows that it lacks.
//
// Every stage but the last writes to a buffer in the thread's scratch. If a GEMM reads that, it is
// filled anew from its start for each band. If a window does, it is a ring, in which the rows that
// the window will read again stay; so a thread that goes on to the next band computes nothing
// twice.
#include "backends/cpu/conv/depthwise_f32.h"
#include "backends/cpu/conv/pipeline.h"
#include "backends/cpu/gemm/driver.h"

#include <string.h>

#define LEAST_BAND_PIXELS 48 // eight of the microkernel's tiles, for a GEMM to run at full speed
#define MOST_BAND_ROWS 8     // the depthwise kernel takes no more at a time

typedef struct planned_stage {
    cpu_role role;
    cpu_geometry geometry;
    cpu_planned_group group;
    const void *packed;
    cpu_panels panels;
    size_t band_rows;    // that it makes at a time
    size_t held_rows;    // in its buffer
    size_t buffer_start; // in the scratch, in bytes
} planned_stage;

// A thread's scratch has its progress, the buffers, the microkernels' own, and what im2col needs
// for the first stage.
typedef struct pipeline_step {
    size_t count;
    size_t bands; // in an image
    cpu_im2col im2col;
    size_t microkernel_start, im2col_start;
    planned_stage stages[];
} pipeline_step;

typedef struct progress {
    _Alignas(ULNA_CACHE_LINE) size_t rows_made[CPU_MAX_STAGES]; // of this image, by each stage
} progress;

static size_t row_floats(const planned_stage *stage) {
    return stage->geometry.x.output * stage->geometry.outputs;
}

// ---- Planning

// As many rows as fit a stage's share of the cache, with the inputs that they read. Three quarters
// of it are shared out; the weights have the rest.
static size_t rows_that_fit(const cpu_model *model, const pipeline_step *self,
                            const planned_stage *stage) {
    const cpu_geometry *g = &stage->geometry;
    const size_t floats = (g->y.stride * g->x.input * g->channels) + row_floats(stage);
    const size_t room = model->cache_size * 3 / 4 / sizeof(float) / self->count;
    const size_t least = ulna_divide_up(LEAST_BAND_PIXELS, ulna_max_size(g->x.output, 1));
    return ulna_max_size(least, ulna_min_size(room / (floats + 1), MOST_BAND_ROWS));
}

// A GEMM and the stage before it make the same rows, so the earlier one's inputs decide for both.
// Bands are of equal height, and the last stage's are a multiple of the threads in number.
static size_t choose_band_rows(const cpu_model *model, const pipeline_step *self, size_t index) {
    const bool is_last = index + 1 == self->count;
    if (!is_last && cpu_role_is_gemm(self->stages[index + 1].role)) {
        return self->stages[index + 1].band_rows;
    }
    const bool follows = index > 0 && cpu_role_is_gemm(self->stages[index].role);
    const size_t rows = rows_that_fit(model, self, &self->stages[follows ? index - 1 : index]);
    const size_t height = ulna_max_size(self->stages[index].geometry.y.output, 1);
    return ulna_divide_up(
        height, ulna_round_up(ulna_divide_up(height, rows), is_last ? model->threads : 1));
}

// Returns the bytes of scratch up to the end of the buffers.
static size_t plan_buffers(const cpu_model *model, pipeline_step *self) {
    size_t size = sizeof(progress);
    for (size_t i = self->count; i-- > 0;) {
        planned_stage *stage = &self->stages[i];
        stage->band_rows = choose_band_rows(model, self, i);
        if (i + 1 < self->count) {
            const planned_stage *reader = &self->stages[i + 1];
            const cpu_conv_axis *y = &reader->geometry.y;
            stage->held_rows =
                ulna_min_size(((reader->band_rows - 1) * y->stride) + cpu_window_span(y), y->input);
            stage->buffer_start = size;
            size = ulna_size_add(
                size,
                ulna_round_up(ulna_size_mul(stage->held_rows, row_floats(stage) * sizeof(float)),
                              ULNA_CACHE_LINE));
        }
    }
    return size;
}

static size_t microkernel_scratch(const pipeline_step *self) {
    size_t size = 0;
    for (const planned_stage *stage = self->stages; stage < self->stages + self->count; stage++) {
        const size_t rows = stage->band_rows * stage->geometry.x.output;
        if (cpu_role_is_gemm(stage->role)) {
            size = ulna_max_size(size, ulna_cpu_microkernel_scratch(&stage->panels, rows));
        }
    }
    return size;
}

static ulna_status plan_im2col(cpu_plan *plan, pipeline_step *self) {
    const planned_stage *first = &self->stages[0];
    if (!cpu_role_is_gemm(first->role) || !cpu_output_pixels(&first->geometry)) {
        return ULNA_OK;
    }
    self->im2col = (cpu_im2col){.geometry = first->geometry,
                                .prologue = &first->group.prologue,
                                .element_size = sizeof(float),
                                .is_staged = first->panels.microkernel->staged_size != 0};
    if (!ulna_cpu_plan_im2col(plan->model, plan->step, &self->im2col)) {
        return ulna_out_of_memory(plan->error);
    }
    const size_t pixels = first->band_rows * first->geometry.x.output;
    const size_t size = ulna_cpu_im2col_scratch(&self->im2col, (cpu_pixel_block){0, pixels});
    plan->thread_scratch = ulna_size_add(plan->thread_scratch, size);
    plan->step->extra_work = ulna_work_mul(
        ulna_divide_up(cpu_output_pixels(&first->geometry), pixels), size / sizeof(float));
    return ULNA_OK;
}

// Returns its cycles.
static uint64_t plan_stage(const cpu_model *model, const cpu_stage *read, const char *packed,
                           planned_stage *stage) {
    stage->role = read->role;
    stage->geometry = ulna_cpu_geometry(read->group.head);
    stage->packed = packed + read->own_start;
    ulna_cpu_plan_group(model, &read->group, packed + read->group_start, &stage->group);
    if (!cpu_role_is_gemm(stage->role)) {
        return ulna_cpu_depthwise_cycles(model, &stage->geometry);
    }
    stage->panels = ulna_cpu_stage_panels(model, read->group.head);
    stage->panels.data = (const uint8_t *)stage->packed +
                         cpu_columns_size(cpu_float_columns(stage->geometry.outputs));
    return ulna_cpu_gemm_cycles(&stage->panels, cpu_output_pixels(&stage->geometry));
}

ulna_status ulna_cpu_plan_pipeline(cpu_plan *plan) {
    cpu_pipeline pipeline;
    ulna_cpu_read_pipeline(plan->model, plan->step->layer, &pipeline);
    pipeline_step *self =
        ulna_cpu_reserve_state(plan, sizeof *self + (pipeline.count * sizeof(planned_stage)));
    ULNA_NEED_MEMORY(self, plan->error);
    self->count = pipeline.count;
    for (size_t i = 0; i < self->count; i++) {
        plan->phases[0].cycles +=
            plan_stage(plan->model, &pipeline.stages[i], plan->packed, &self->stages[i]);
    }
    planned_stage *last = &self->stages[self->count - 1];
    // A residual may be the first stage's input, and so cannot be overwritten.
    if (!last->group.residual) {
        ulna_cpu_plan_output(&pipeline.stages[self->count - 1].group, plan->step, &last->group);
    }
    self->microkernel_start = plan_buffers(plan->model, self);
    plan->thread_scratch = self->im2col_start =
        ulna_size_add(self->microkernel_start, microkernel_scratch(self));
    self->bands = ulna_divide_up(last->geometry.y.output, last->band_rows);
    plan->phases[0].tasks = last->geometry.batch * self->bands;
    return plan_im2col(plan, self);
}

// ---- Running

// Some rows of one stage's output.
typedef struct band {
    size_t image, stage, first, end;
    ulna_bytes *prefetch;
} band;

static float *buffer_of(const cpu_tasks *tasks, size_t stage) {
    const pipeline_step *self = tasks->state;
    return (float *)((char *)tasks->thread_scratch + self->stages[stage].buffer_start);
}

static void multiply_band(const cpu_tasks *tasks, band b, cpu_output *output) {
    const pipeline_step *self = tasks->state;
    const planned_stage *stage = &self->stages[b.stage];
    const cpu_geometry *g = &stage->geometry;
    cpu_bind_columns(cpu_float_columns(g->outputs), stage->packed, &output->store);
    cpu_gemm_block block = {.rows = (b.end - b.first) * g->x.output,
                            .panels = &stage->panels,
                            .end_panel = stage->panels.count,
                            .output = output,
                            .scratch = (char *)tasks->thread_scratch + self->microkernel_start,
                            .prefetch = b.prefetch,
                            .weights_are_cached = tasks->thread->blocks_begun > 1};
    if (b.stage > 0) {
        block.a = cpu_plain_rows(buffer_of(tasks, b.stage - 1), g->channels, g->channels);
    } else {
        const cpu_pixel_block pixels = {((b.image * g->y.output) + b.first) * g->x.output,
                                        block.rows};
        const cpu_input input = cpu_open_input(&stage->group.prologue);
        void *scratch = (char *)tasks->thread_scratch + self->im2col_start;
        ulna_cpu_fill_im2col(tasks->model, &self->im2col, &input, pixels, scratch);
        block.a = ulna_cpu_im2col_rows(&self->im2col, &input, pixels, 0, scratch);
    }
    ulna_cpu_multiply(tasks->model, &block);
}

static void slide_window(const cpu_tasks *tasks, band b, const cpu_output *output) {
    const pipeline_step *self = tasks->state;
    const planned_stage *stage = &self->stages[b.stage];
    const cpu_geometry *g = &stage->geometry;
    cpu_window_rows rows = {.geometry = g, .first = b.first, .end = b.end, .output = output};
    if (b.stage > 0) {
        rows.input =
            (cpu_image){buffer_of(tasks, b.stage - 1), self->stages[b.stage - 1].held_rows};
    } else {
        const float *images = stage->group.prologue.parts[0]->data;
        rows.input = (cpu_image){images + (b.image * cpu_image_elements(g)), g->y.input};
    }
    if (stage->role == CPU_MAX_POOL) {
        ulna_cpu_max_pool_rows(tasks->model, &rows);
    } else {
        ulna_cpu_depthwise_rows(tasks->model, &rows, stage->packed);
    }
}

// The row of the image at that place in the padded one, or the nearest edge.
static size_t image_row(const cpu_conv_axis *y, size_t padded_row) {
    return ulna_min_size(ulna_max_size(padded_row, y->pad) - y->pad, y->input);
}

static void fill_buffer(const cpu_tasks *tasks, band wanted);

// `output` stands at the band's first row.
static void make_band(const cpu_tasks *tasks, band b, cpu_output *output) {
    const planned_stage *stage = &((const pipeline_step *)tasks->state)->stages[b.stage];
    const cpu_conv_axis *y = &stage->geometry.y;
    if (b.stage > 0) {
        band inputs = b;
        inputs.stage--;
        inputs.first = image_row(y, b.first * y->stride);
        inputs.end = image_row(y, ((b.end - 1) * y->stride) + cpu_window_span(y));
        fill_buffer(tasks, inputs);
    }
    if (cpu_role_is_gemm(stage->role)) {
        multiply_band(tasks, b, output);
    } else {
        slide_window(tasks, b, output);
    }
}

// Makes those of the wanted rows that are not made yet, in bands that do not wrap around the ring.
static void fill_buffer(const cpu_tasks *tasks, band wanted) {
    const pipeline_step *self = tasks->state;
    const planned_stage *stage = &self->stages[wanted.stage];
    size_t *rows_made = &((progress *)tasks->thread_scratch)->rows_made[wanted.stage];
    const size_t row_at_start =
        cpu_role_is_gemm(self->stages[wanted.stage + 1].role) ? wanted.first : 0;
    cpu_output output = ulna_cpu_group_output(tasks->model, &stage->group);
    band b = wanted;
    for (b.first = ulna_max_size(wanted.first, *rows_made);
         b.first < wanted.end && row_floats(stage); b.first = b.end) {
        const size_t slot = (b.first - row_at_start) % stage->held_rows;
        const size_t most = ulna_min_size(stage->band_rows, stage->held_rows - slot);
        *rows_made = b.end = ulna_min_size(b.first + most, wanted.end);
        output.data = (uint8_t *)(buffer_of(tasks, wanted.stage) + (slot * row_floats(stage)));
        make_band(tasks, b, &output);
    }
}

void ulna_cpu_run_pipeline(const cpu_tasks *tasks) {
    const pipeline_step *self = tasks->state;
    const planned_stage *last = &self->stages[self->count - 1];
    const cpu_geometry *g = &last->geometry;
    const cpu_input input = cpu_open_input(&self->stages[0].group.prologue);
    const cpu_output whole = ulna_cpu_group_output(tasks->model, &last->group);
    const ulna_bytes written = {
        whole.data, whole.pitch == g->outputs ? ulna_tensor_bytes(last->group.result) : 0};
    cpu_thread *thread = tasks->thread;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        ulna_bytes next = ulna_cpu_next_share(tasks->model, cpu_streamed_bytes(&input), written,
                                              task, g->batch * self->bands);
        band b = {.image = task / self->bands,
                  .stage = self->count - 1,
                  .first = task % self->bands * last->band_rows,
                  .prefetch = next.size ? &next : &thread->prefetch};
        b.end = ulna_min_size(b.first + last->band_rows, g->y.output);
        const bool goes_on = b.first > 0 && thread->blocks_begun && thread->block == task - 1;
        if (!goes_on) {
            memset(tasks->thread_scratch, 0, sizeof(progress));
        }
        cpu_begins_block(thread, task);
        cpu_output output =
            cpu_output_from(&whole, ((b.image * g->y.output) + b.first) * g->x.output);
        make_band(tasks, b, &output);
    }
}
