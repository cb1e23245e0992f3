// Padding that repeats the input: reflected, symmetric, edge or wrapped. A task is one row along
// the innermost axis that changes. It copies what is kept, and gathers the borders.
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/row_sources.h"
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"

#include <string.h>

// A row's lengths count slices of `bytes`.
typedef struct padding {
    cpu_row_sources rows;
    size_t bytes, first, before, kept, after;
    size_t input_row;      // in bytes
    const size_t *borders; // in the input's row: the offsets of those before, then of those after
} padding;

static ulna_pad_mode mode_of(const ulna_layer *layer) {
    return ((const ulna_pad_desc *)layer->desc)->mode;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    return mode_of(layer) != ULNA_PAD_CONSTANT && layer->inputs[0]->shape.rank > 0
               ? ulna_cpu_supports_moving(model, layer, reason)
               : ULNA_UNSUPPORTED;
}

// The offsets in bytes of the sources of some of an axis's outputs.
static void list_sources(const ulna_layer *layer, int32_t axis, cpu_element_run outputs,
                         size_t *offsets) {
    const ulna_tensor *x = layer->inputs[0];
    const ulna_padded_axis along = ulna_padded_axis_of(layer->inputs, axis);
    const size_t bytes = (size_t)ulna_stride(&x->shape, axis) * cpu_element_size(x);
    for (size_t i = 0; i < outputs.count; i++) {
        const int64_t source = ulna_pad_source(
            mode_of(layer), (int64_t)(outputs.first + i) - along.before, along.kept);
        offsets[i] = (size_t)(along.first + source) * bytes;
    }
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_tensor *y = layer->outputs[0];
    int32_t last = 0;
    for (int32_t axis = 0; axis < y->shape.rank; axis++) {
        const int64_t kept = ulna_padded_axis_of(layer->inputs, axis).kept;
        last =
            kept != layer->inputs[0]->shape.dims[axis] || kept != y->shape.dims[axis] ? axis : last;
    }
    const ulna_padded_axis along = ulna_padded_axis_of(layer->inputs, last);
    const cpu_lines lines = cpu_lines_along(&y->shape, last);
    const size_t before = ulna_min_size((size_t)along.before, lines.length);
    const size_t kept = ulna_min_size((size_t)along.kept, lines.length - before);
    padding *self = ulna_cpu_reserve_state(
        plan, ulna_size_add(sizeof *self, ulna_size_mul(lines.length - kept, sizeof(size_t))));
    ULNA_NEED_MEMORY(self, plan->error);
    size_t *borders = (size_t *)(self + 1);
    *self = (padding){.bytes = lines.inner * cpu_element_size(y),
                      .first = (size_t)along.first,
                      .before = before,
                      .kept = kept,
                      .after = lines.length - before - kept,
                      .borders = borders};
    self->input_row = (size_t)layer->inputs[0]->shape.dims[last] * self->bytes;
    list_sources(layer, last, (cpu_element_run){0, before}, borders);
    list_sources(layer, last, (cpu_element_run){before + kept, self->after}, borders + before);
    ULNA_TRY(cpu_plan_row_sources(plan, last, &self->rows));
    for (int32_t axis = 0; axis < last; axis++) {
        list_sources(layer, axis, (cpu_element_run){0, (size_t)y->shape.dims[axis]},
                     self->rows.offsets[axis]);
    }
    plan->phases[0] = (cpu_phase){lines.outer, (lines.outer * 50) + (ulna_tensor_bytes(y) / 16)};
    return ULNA_OK;
}

// Pads rows that follow each other in the input too. A border of few slices goes a column at a
// time.
static void pad_rows(const cpu_tasks *tasks, size_t source, cpu_element_run rows) {
    const padding *self = tasks->state;
    const size_t size = cpu_element_size(tasks->layer->outputs[0]);
    const size_t slice = self->bytes / size;
    const size_t borders = self->before + self->after;
    const size_t row_bytes = (borders + self->kept) * self->bytes;
    char *from = (char *)tasks->layer->inputs[0]->data + source;
    char *to = (char *)tasks->layer->outputs[0]->data + (rows.first * row_bytes);
    cpu_copy copy = {to + (self->before * self->bytes),
                     from + (self->first * self->bytes),
                     {(ptrdiff_t)(row_bytes / size), 1},
                     {(ptrdiff_t)(self->input_row / size), 1},
                     rows.count,
                     self->kept * slice,
                     size};
    tasks->model->kernels.copy(&copy);
    copy.columns = slice;
    for (size_t i = 0; borders <= 2 * rows.count && i < borders; i++) {
        copy.to = to + ((i < self->before ? i : i + self->kept) * self->bytes);
        copy.from = from + self->borders[i];
        tasks->model->kernels.copy(&copy);
    }
    for (size_t row = 0; borders > 2 * rows.count && row < rows.count; row++) {
        cpu_slices border = {from + (row * self->input_row), to + (row * row_bytes), self->borders,
                             self->before, self->bytes};
        ulna_cpu_gather_slices(&border, 1, 0);
        border.listed += (self->before + self->kept) * self->bytes;
        border.offsets += self->before;
        border.count = self->after;
        ulna_cpu_gather_slices(&border, 1, 0);
    }
}

static void run(const cpu_tasks *tasks) {
    const padding *self = tasks->state;
    const size_t most = cpu_slice_batch(self->input_row);
    cpu_row_cursor cursor = cpu_row_cursor_at(&self->rows, tasks->first);
    size_t next = cpu_next_row_source(&self->rows, &cursor);
    for (cpu_element_run rows = {tasks->first}; rows.first < tasks->end; rows.first += rows.count) {
        const size_t source = next;
        const size_t limit = ulna_min_size(most, tasks->end - rows.first);
        for (rows.count = 0; rows.count < limit && next == source + (rows.count * self->input_row);
             rows.count++) {
            next = cpu_next_row_source(&self->rows, &cursor);
        }
        pad_rows(tasks, source, rows);
    }
}

const cpu_implementation ulna_cpu_mirror = {
    .name = "mirror_pad",
    .ops = {ULNA_OP_PAD},
    .supports = supports,
    .plan = plan,
    .run = run,
};
