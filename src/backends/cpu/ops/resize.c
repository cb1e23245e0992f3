// Nearest resizing of any whole bytes, and linear resizing of float32, over any axes. A task makes
// one row of the output: the innermost resized axis, with all the axes inside it.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

#include <string.h>

typedef struct resizing {
    int32_t last;                                 // the innermost resized axis
    size_t run;                                   // the elements inside it
    size_t pitch;                                 // from one such run to the next, in the output
    const ulna_resize_pair *pairs[ULNA_MAX_RANK]; // for each output index; nearest uses `low`
} resizing;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    const ulna_resize_desc *desc = layer->desc;
    if (desc->interpolation == ULNA_SAMPLE_CUBIC || desc->antialias || desc->exclude_outside ||
        desc->coordinates == ULNA_CROP || layer->inputs[0]->shape.rank < 1) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it is not a plain nearest or linear resize");
    }
    if (desc->interpolation == ULNA_SAMPLE_NEAREST) {
        return ulna_cpu_supports_moving(model, layer, reason);
    }
    return cpu_is_float32(layer, 1) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_resize_pair pair_at(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                                int64_t index) {
    if (desc->interpolation == ULNA_SAMPLE_LINEAR && axis->resized) {
        return ulna_resize_linear(desc, axis, index);
    }
    const int64_t nearest = ulna_resize_nearest(desc, axis, index);
    return (ulna_resize_pair){nearest, nearest, 0};
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    const ulna_resize_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->outputs[0]->shape;
    ulna_resize_axis axes[ULNA_MAX_RANK] = {0};
    int32_t last = 0;
    size_t count = 0;
    size_t resized = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        axes[axis] = ulna_resize_axis_of(desc, layer->inputs, shape, axis);
        last = axes[axis].resized ? axis : last;
        resized += axes[axis].resized;
    }
    for (int32_t axis = 0; axis <= last; axis++) {
        count += (size_t)axes[axis].out;
    }
    resizing *r = ulna_cpu_reserve_state(
        plan, ulna_size_add(sizeof *r, ulna_size_mul(count, sizeof(ulna_resize_pair))));
    ULNA_NEED_MEMORY(r, plan->error);
    const cpu_lines rows = cpu_lines_along(shape, last);
    plan->step->spreads_output =
        desc->interpolation == ULNA_SAMPLE_NEAREST && last == shape->rank - 2;
    const bool is_spread = plan->step->spreads_output && plan->step->output_pitch;
    *r = (resizing){last, rows.inner, is_spread ? plan->step->output_pitch : rows.inner};
    ulna_resize_pair *pair = (ulna_resize_pair *)(r + 1);
    for (int32_t axis = 0; axis <= last; axis++) {
        r->pairs[axis] = pair;
        for (int64_t i = 0; i < axes[axis].out; i++) {
            *pair++ = pair_at(desc, &axes[axis], i);
        }
    }
    if (desc->interpolation == ULNA_SAMPLE_LINEAR && resized > 1) {
        plan->thread_scratch =
            ulna_size_mul(rows.length * rows.inner, 2 * (resized - 1) * sizeof(float));
    }
    plan->phases[0] = (cpu_phase){rows.outer, rows.outer * rows.length * (4 + (rows.inner / 4))};
    return ULNA_OK;
}

// One task's row, and the pair of inputs that it lies between on each outer axis.
typedef struct row {
    const cpu_tasks *tasks;
    const ulna_resize_pair *pairs[ULNA_MAX_RANK];
    size_t pixels, input_size;
} row;

// `source` counts through the axes before `axis`. Each axis that blends takes two rows of scratch.
static void blend(const row *at, int32_t axis, size_t source, float *to, float *scratch) {
    const resizing *r = at->tasks->state;
    const ulna_tensor *x = at->tasks->layer->inputs[0];
    const cpu_kernels *kernels = &at->tasks->model->kernels;
    if (axis >= r->last) {
        kernels->interpolate((const float *)x->data + (source * at->input_size), r->pairs[axis],
                             at->pixels, r->run, to);
        return;
    }
    const ulna_resize_pair *pair = at->pairs[axis];
    const size_t first = source * (size_t)x->shape.dims[axis];
    const size_t size = at->pixels * r->run;
    if (pair->low == pair->high) {
        blend(at, axis + 1, first + (size_t)pair->low, to, scratch);
        return;
    }
    // Successive rows of an enlargement mostly lie between the same two, which the scratch keeps.
    const bool may_be_kept = axis + 1 == r->last && scratch == at->tasks->thread_scratch;
    if (!may_be_kept) {
        at->tasks->thread->blocks_begun = 0;
    }
    if (!may_be_kept || cpu_begins_block(at->tasks->thread, first + (size_t)pair->low)) {
        blend(at, axis + 1, first + (size_t)pair->low, scratch, scratch + (2 * size));
        blend(at, axis + 1, first + (size_t)pair->high, scratch + size, scratch + (2 * size));
    }
    kernels->interpolate(scratch, &(ulna_resize_pair){0, 1, pair->fraction}, 1, size, to);
}

// `previous` is the source of the row before, if this thread has just made that.
static void pick(const row *at, char *to, size_t *previous) {
    const resizing *r = at->tasks->state;
    const ulna_tensor *x = at->tasks->layer->inputs[0];
    const size_t size = ulna_type_bits(x->type) / 8;
    const size_t bytes = r->run * size;
    size_t source = 0;
    for (int32_t axis = 0; axis < r->last; axis++) {
        source = (source * (size_t)x->shape.dims[axis]) + (size_t)at->pairs[axis]->low;
    }
    if (source == *previous) {
        const cpu_strides strides = {(ptrdiff_t)r->pitch, 1};
        at->tasks->model->kernels.copy(&(cpu_copy){to, to - (at->pixels * r->pitch * size), strides,
                                                   strides, at->pixels, r->run, size});
        return;
    }
    const char *from = (const char *)x->data + (source * at->input_size * size);
    for (size_t i = 0; i < at->pixels; i++) {
        memcpy(to + (i * r->pitch * size), from + ((size_t)r->pairs[r->last][i].low * bytes),
               bytes);
    }
    *previous = source;
}

static void run(const cpu_tasks *tasks) {
    const resizing *r = tasks->state;
    const ulna_resize_desc *desc = tasks->layer->desc;
    const ulna_tensor *y = tasks->layer->outputs[0];
    row at = {tasks, .pixels = (size_t)y->shape.dims[r->last],
              .input_size = (size_t)tasks->layer->inputs[0]->shape.dims[r->last] * r->run};
    const size_t row_bytes = at.pixels * r->pitch * (ulna_type_bits(y->type) / 8);
    size_t previous = SIZE_MAX;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        size_t rest = task;
        for (int32_t axis = r->last - 1; axis >= 0; axis--) {
            at.pairs[axis] = &r->pairs[axis][rest % (size_t)y->shape.dims[axis]];
            rest /= (size_t)y->shape.dims[axis];
        }
        void *to = (char *)y->data + (task * row_bytes);
        if (desc->interpolation == ULNA_SAMPLE_LINEAR) {
            blend(&at, 0, 0, to, tasks->thread_scratch);
        } else {
            pick(&at, to, &previous);
        }
    }
}

const cpu_implementation ulna_cpu_resize = {
    .name = "resize",
    .ops = {ULNA_OP_RESIZE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
