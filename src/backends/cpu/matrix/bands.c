// Runs a pipeline. A task is a band of the last stage's rows, and each stage asks the one before it
// for the rows that it lacks. Those that a window will read again stay in a ring, so a thread that
// goes on to the next band computes nothing twice.
#include "backends/cpu/matrix/dense.h"
#include "backends/cpu/matrix/depthwise.h"
#include "backends/cpu/matrix/pipeline.h"

#include <string.h>

#define LEAST_BAND_PIXELS 48 // for products to run at full speed
#define MOST_BAND_ROWS 8     // beyond which a window gains nothing from a taller band

typedef struct planned_stage {
    cpu_stage stage;
    cpu_geometry geometry;
    cpu_panels panels;
    size_t band_rows;     // that it makes at a time
    size_t held_rows;     // of its output, in its buffer; the last stage has none
    size_t buffer_offset; // in the scratch, in floats
} planned_stage;

typedef struct bands_step {
    planned_stage stages[CPU_MAX_STAGES];
    size_t count;
    size_t bands; // in an image
    cpu_patches patches;
    size_t patches_offset;
} bands_step;

// The start of a thread's scratch.
typedef struct progress {
    _Alignas(ULNA_CACHE_LINE) size_t made[CPU_MAX_STAGES]; // the rows above this are done with
} progress;

static bool is_product(const planned_stage *s) {
    return s->stage.role == CPU_ANY_CONV || s->stage.role == CPU_POINTWISE;
}

static size_t row_floats(const planned_stage *s) {
    return s->geometry.x.output * s->geometry.outputs;
}

// A stage that feeds a product makes what the product takes. Others share a part of the cache.
static size_t choose_band_rows(const cpu_model *model, const bands_step *self, size_t index) {
    const planned_stage *s = &self->stages[index];
    const bool is_last = index + 1 == self->count;
    if (!is_last && is_product(s + 1)) {
        return s[1].band_rows;
    }
    const planned_stage *reader = index > 0 && is_product(s) ? s - 1 : s;
    const cpu_geometry *g = &reader->geometry;
    const size_t floats = (g->y.stride * g->x.input * g->channels) + row_floats(reader) + 1;
    const size_t room = model->cache_size * 3 / 4 / sizeof(float) / self->count;
    const size_t least = ulna_divide_up(LEAST_BAND_PIXELS, ulna_max_size(g->x.output, 1));
    const size_t rows = ulna_max_size(least, ulna_min_size(room / floats, MOST_BAND_ROWS));
    const size_t height = ulna_max_size(g->y.output, 1);
    return ulna_divide_up(
        height, ulna_round_up(ulna_divide_up(height, rows), is_last ? model->threads : 1));
}

static uint64_t cycles_of(const cpu_model *model, const planned_stage *s) {
    return is_product(s)
               ? ulna_cpu_product_cycles(model, &s->panels, cpu_output_pixels(&s->geometry))
               : ulna_cpu_depthwise_cycles(model, &s->geometry);
}

static ulna_status plan_patches(const cpu_model *model, ulna_step *step, bands_step *self,
                                cpu_plan *plan, ulna_error *error) {
    const planned_stage *first = &self->stages[0];
    if (!is_product(first) || !cpu_output_pixels(&first->geometry)) {
        return ULNA_OK;
    }
    if (!ulna_cpu_plan_patches(model, step, &first->geometry, &first->stage.unit.source,
                               &self->patches)) {
        return ulna_out_of_memory(error);
    }
    const size_t pixels = first->band_rows * first->geometry.x.output;
    const size_t copied = ulna_cpu_patches_scratch(&self->patches, 0, pixels);
    plan->thread_scratch = ulna_size_add(plan->thread_scratch, copied);
    step->extra_work = ulna_work_mul(ulna_divide_up(cpu_output_pixels(&first->geometry), pixels),
                                     copied / sizeof(float));
    return ULNA_OK;
}

ulna_status ulna_cpu_plan_bands(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                                ulna_error *error) {
    bands_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    const cpu_pipeline pipeline = ulna_cpu_read_pipeline(model, step->layer);
    self->count = pipeline.count;
    for (size_t i = 0; i < self->count; i++) {
        planned_stage *s = &self->stages[i];
        s->stage = pipeline.stages[i];
        s->geometry = ulna_cpu_geometry(s->stage.unit.layers[0]);
        s->panels = ulna_cpu_dense_panels(model, &s->geometry);
        plan->phases[0].cycles += cycles_of(model, s);
    }
    size_t floats = sizeof(progress) / sizeof(float);
    for (size_t i = self->count; i-- > 0;) {
        planned_stage *s = &self->stages[i];
        s->band_rows = choose_band_rows(model, self, i);
        if (i + 1 < self->count) {
            const cpu_conv_axis *y = &s[1].geometry.y;
            const size_t read = ((s[1].band_rows - 1) * y->stride) + cpu_window_span(y);
            s->held_rows = ulna_min_size(read, y->input);
            s->buffer_offset = floats;
            const size_t size = ulna_size_mul(s->held_rows, row_floats(s));
            floats = ulna_size_add(floats, ulna_round_up(size, CPU_LINE_FLOATS));
        }
    }
    planned_stage *last = &self->stages[self->count - 1];
    if (is_product(last)) {
        cpu_plan_pitch(&last->stage.unit, step);
    }
    self->bands = ulna_divide_up(last->geometry.y.output, last->band_rows);
    self->patches_offset = floats;
    plan->phases[0].tasks = last->geometry.batch * self->bands;
    plan->thread_scratch = ulna_size_mul(floats, sizeof(float));
    return plan_patches(model, step, self, plan, error);
}

// Some rows of one stage's output.
typedef struct band {
    size_t image, stage, first, end;
} band;

static float *buffer_of(const cpu_tasks *tasks, const planned_stage *s) {
    return (float *)tasks->thread_scratch + s->buffer_offset;
}

static void multiply_band(const cpu_tasks *tasks, band b, const float *weights,
                          const cpu_output *output) {
    const bands_step *self = tasks->state;
    const planned_stage *s = &self->stages[b.stage];
    const cpu_geometry *g = &s->geometry;
    const size_t pixels = (b.end - b.first) * g->x.output;
    cpu_product product = {.panels = &s->panels,
                           .b = weights,
                           .out = {output->data, pixels, g->outputs, output->pitch},
                           .finish = output->finish,
                           .upcoming = tasks->upcoming,
                           .b_is_cached = *tasks->memo != SIZE_MAX};
    if (b.stage > 0) {
        product.a = ulna_cpu_plain_rows(buffer_of(tasks, s - 1), g->channels, g->channels);
    } else {
        const size_t pixel = ((b.image * g->y.output) + b.first) * g->x.output;
        const cpu_input input = ulna_cpu_unit_input(&s->stage.unit, tasks->packed);
        float *scratch = (float *)tasks->thread_scratch + self->patches_offset;
        ulna_cpu_gather_patches(tasks->model, &self->patches, &input, pixel, pixels, scratch);
        product.a = ulna_cpu_patch_rows(&self->patches, &input, pixel, pixels, scratch);
    }
    ulna_cpu_multiply(tasks->model, &product, 0, s->panels.count);
}

static cpu_image input_of(const cpu_tasks *tasks, band b) {
    const planned_stage *s = &((const bands_step *)tasks->state)->stages[b.stage];
    const cpu_geometry *g = &s->geometry;
    if (b.stage > 0) {
        return (cpu_image){buffer_of(tasks, s - 1), s[-1].held_rows};
    }
    const float *input = s->stage.unit.layers[0]->inputs[0]->data;
    return (cpu_image){input + (b.image * g->y.input * g->x.input * g->channels), g->y.input};
}

static void fill_buffer(const cpu_tasks *tasks, band b);

// The row of the image at that place in the padded one, or the nearest edge.
static size_t image_row(const cpu_conv_axis *y, size_t padded_row) {
    return ulna_min_size(ulna_max_size(padded_row, y->pad) - y->pad, y->input);
}

static void make_band(const cpu_tasks *tasks, band b, float *out) {
    const planned_stage *s = &((const bands_step *)tasks->state)->stages[b.stage];
    const cpu_conv_axis *y = &s->geometry.y;
    if (b.stage > 0) {
        fill_buffer(tasks, (band){b.image, b.stage - 1, image_row(y, b.first * y->stride),
                                  image_row(y, ((b.end - 1) * y->stride) + cpu_window_span(y))});
    }
    if (s->stage.role == CPU_MAX_POOL) {
        ulna_cpu_max_pool_rows(tasks->model, &s->geometry, input_of(tasks, b), b.first, b.end, out);
        return;
    }
    const cpu_unit *unit = &s->stage.unit;
    const float *packed = (const float *)tasks->packed + s->stage.packed_offset;
    const float *weights = ulna_cpu_packed_weights(unit, packed);
    const cpu_finish finish = ulna_cpu_unit_finish(tasks->model, unit, packed);
    const size_t offset = ((b.image * y->output) + b.first) * row_floats(s);
    const cpu_output output = {out, cpu_finish_at(&finish, offset, 0), unit->pitch};
    if (is_product(s)) {
        multiply_band(tasks, b, weights, &output);
    } else {
        ulna_cpu_depthwise_rows(tasks->model, &s->geometry, weights, input_of(tasks, b), b.first,
                                b.end, &output);
    }
}

// A product reads its rows from the start of the buffer; for a window, the buffer is a ring.
static void fill_buffer(const cpu_tasks *tasks, band b) {
    const planned_stage *s = &((const bands_step *)tasks->state)->stages[b.stage];
    size_t *made = &((progress *)tasks->thread_scratch)->made[b.stage];
    const size_t origin = is_product(s + 1) ? b.first : 0;
    for (size_t row = ulna_max_size(b.first, *made); row < b.end && row_floats(s); row = *made) {
        const size_t slot = (row - origin) % s->held_rows;
        const size_t rows = ulna_min_size(b.end - row, s->held_rows - slot);
        *made = row + ulna_min_size(rows, s->band_rows);
        make_band(tasks, (band){b.image, b.stage, row, *made},
                  buffer_of(tasks, s) + (slot * row_floats(s)));
    }
}

void ulna_cpu_run_bands(const cpu_tasks *tasks) {
    const bands_step *self = tasks->state;
    const planned_stage *last = &self->stages[self->count - 1];
    const size_t height = last->geometry.y.output;
    float *result = last->stage.unit.result->data;
    const cpu_input input = ulna_cpu_unit_input(&self->stages[0].stage.unit, tasks->packed);
    const ulna_bytes read = cpu_streamed_bytes(&input, &self->stages[0].geometry);
    const bool is_dense = !is_product(last) || last->stage.unit.pitch == last->geometry.outputs;
    const size_t row_pitch =
        is_dense ? row_floats(last) : last->geometry.x.output * last->stage.unit.pitch;
    const ulna_bytes written = {result, is_dense ? ulna_tensor_bytes(last->stage.unit.result) : 0};
    const size_t count = last->geometry.batch * self->bands;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task % self->bands * last->band_rows;
        const band b = {task / self->bands, self->count - 1, first,
                        ulna_min_size(first + last->band_rows, height)};
        if (first == 0 || *tasks->memo != task - 1) {
            memset(tasks->thread_scratch, 0, sizeof(progress));
        }
        ulna_bytes next = ulna_cpu_next_share(tasks->model, read, written, task, count);
        cpu_tasks own = *tasks;
        own.upcoming = next.size ? &next : tasks->upcoming;
        make_band(&own, b, result + (((b.image * height) + first) * row_pitch));
        *tasks->memo = task;
    }
}
