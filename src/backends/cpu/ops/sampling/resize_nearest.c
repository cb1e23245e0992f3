// Nearest resizing of any whole bytes, over any axes. A task makes one row of the output: the
// innermost resized axis, with all the axes inside it.
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/row_sources.h"
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"

#include <string.h>

enum { MOST_ZIPPED = 4 }; // the `copy` kernel interleaves this many rows

typedef struct resizing {
    int32_t last;          // the innermost resized axis
    size_t run;            // the elements inside it
    size_t pitch;          // from one such run to the next, in the output
    size_t repeats;        // of each single element in turn, if that is all that a row does; else 0
    const size_t *offsets; // of the source of each run in a row, in bytes
    cpu_row_sources rows;
} resizing;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    const ulna_resize_desc *desc = layer->desc;
    if (desc->interpolation != ULNA_SAMPLE_NEAREST) {
        return ULNA_UNSUPPORTED;
    }
    if (desc->coordinates == ULNA_CROP || layer->inputs[0]->shape.rank < 1) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it crops, or its input has no known axes");
    }
    return ulna_cpu_supports_moving(model, layer, reason);
}

static size_t count_repeats(const ulna_resize_axis *axis, const size_t *offsets, size_t size) {
    const int64_t repeats = axis->in ? axis->out / axis->in : 0;
    bool all = repeats > 1 && repeats <= MOST_ZIPPED && axis->out == repeats * axis->in;
    for (int64_t i = 0; all && i < axis->out; i++) {
        all = offsets[i] == (size_t)(i / repeats) * size;
    }
    return all ? (size_t)repeats : 0;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_shape *shape = &layer->outputs[0]->shape;
    const size_t size = cpu_element_size(layer->outputs[0]);
    ulna_resize_axis axes[ULNA_MAX_RANK] = {0};
    int32_t last = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        axes[axis] = ulna_resize_axis_of(layer->desc, layer->inputs, shape, axis);
        last = axes[axis].resized ? axis : last;
    }
    resizing *r = ulna_cpu_reserve_state(
        plan, ulna_size_add(sizeof *r, ulna_size_mul((size_t)axes[last].out, sizeof(size_t))));
    ULNA_NEED_MEMORY(r, plan->error);
    const cpu_lines rows = cpu_lines_along(shape, last);
    plan->step->spreads_output = last == shape->rank - 2;
    const bool is_spread = plan->step->spreads_output && plan->step->output_pitch;
    *r = (resizing){last, rows.inner, is_spread ? plan->step->output_pitch : rows.inner};
    r->offsets = (size_t *)(r + 1);
    ULNA_TRY(cpu_plan_row_sources(plan, last, &r->rows));
    for (int32_t axis = 0; axis <= last; axis++) {
        const int64_t stride = ulna_stride(&layer->inputs[0]->shape, axis);
        size_t *offset = axis < last ? r->rows.offsets[axis] : (size_t *)(r + 1);
        for (int64_t i = 0; i < axes[axis].out; i++) {
            *offset++ = (size_t)(ulna_resize_nearest(layer->desc, &axes[axis], i) * stride) * size;
        }
    }
    r->repeats = r->pitch == 1 ? count_repeats(&axes[last], r->offsets, size) : 0;
    plan->phases[0] = (cpu_phase){rows.outer, rows.outer * rows.length * (1 + (rows.inner / 4))};
    return ULNA_OK;
}

static void pick_row(const cpu_tasks *tasks, char *from, char *to, size_t pixels, size_t size) {
    const resizing *r = tasks->state;
    const cpu_slices slices = {from, to, r->offsets, pixels, r->run * size, r->pitch * size};
    if (r->repeats) {
        tasks->model->kernels.copy(&(cpu_copy){
            to, from, {(ptrdiff_t)r->repeats, 1}, {1, 0}, pixels / r->repeats, r->repeats, size});
    } else if (r->pitch == r->run) {
        ulna_cpu_gather_slices(&slices, 1, 0);
    } else {
        for (size_t i = 0; i < pixels; i++) {
            memcpy(to + (i * slices.pitch), from + slices.offsets[i], slices.bytes);
        }
    }
}

// A row with the same source as the one before is a copy of that.
static void run(const cpu_tasks *tasks) {
    const resizing *r = tasks->state;
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t size = cpu_element_size(y);
    const size_t pixels = (size_t)y->shape.dims[r->last];
    const size_t row_bytes = pixels * r->pitch * size;
    cpu_row_cursor cursor = cpu_row_cursor_at(&r->rows, tasks->first);
    for (size_t row = tasks->first, previous = SIZE_MAX; row < tasks->end; row++) {
        const size_t source = cpu_next_row_source(&r->rows, &cursor);
        char *to = (char *)y->data + (row * row_bytes);
        const cpu_strides strides = {(ptrdiff_t)r->pitch, 1};
        if (r->repeats == 2 && size == sizeof(float)) { // doubling is as quick as copying
            const float *from =
                (const void *)((const char *)tasks->layer->inputs[0]->data + source);
            tasks->model->kernels.zip(&(cpu_zip){from, from, (float *)to, 1, pixels / 2});
        } else if (source != previous) {
            pick_row(tasks, (char *)tasks->layer->inputs[0]->data + source, to, pixels, size);
        } else {
            tasks->model->kernels.copy(
                &(cpu_copy){to, to - row_bytes, strides, strides, pixels, r->run, size});
        }
        previous = source;
    }
}

const cpu_implementation ulna_cpu_resize_nearest = {
    .name = "resize_nearest",
    .ops = {ULNA_OP_RESIZE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
