// Padding that repeats the input: reflected, symmetric, edge or wrapped. A task is one line along
// the innermost axis that changes, and copies runs that go forwards, backwards or stand still.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/moving.h>

// An ulna_padded_axis, and the output's length.
typedef struct padded_axis {
    int64_t first, kept, before, length;
    int64_t stride; // in the input
} padded_axis;

typedef struct padding {
    int32_t line_axis;
    padded_axis axes[ULNA_MAX_RANK];
} padding;

static ulna_pad_mode mode_of(const ulna_layer *layer) {
    return ((const ulna_pad_desc *)layer->desc)->mode;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    return layer->op == ULNA_OP_PAD && mode_of(layer) != ULNA_PAD_CONSTANT &&
                   layer->inputs[0]->shape.rank > 0
               ? ulna_cpu_supports_moving(model, layer, reason)
               : ULNA_UNSUPPORTED;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    const ulna_shape *x = &layer->inputs[0]->shape;
    const ulna_shape *y = &layer->outputs[0]->shape;
    padding *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    for (int32_t axis = 0; axis < x->rank; axis++) {
        const ulna_padded_axis placed = ulna_padded_axis_of(layer->inputs, axis);
        self->axes[axis] = (padded_axis){placed.first, placed.kept, placed.before, y->dims[axis],
                                         (int64_t)cpu_lines_along(x, axis).inner};
        const bool changes = placed.kept != x->dims[axis] || placed.kept != y->dims[axis];
        self->line_axis = changes ? axis : self->line_axis;
    }
    const size_t lines = cpu_lines_along(y, self->line_axis).outer;
    plan->phases[0] =
        (cpu_phase){lines, (lines * 200) + (ulna_tensor_bytes(layer->outputs[0]) / 16)};
    return ULNA_OK;
}

static int64_t source_of(ulna_pad_mode mode, const padded_axis *axis, int64_t position) {
    return ulna_pad_source(mode, position - axis->before, axis->kept);
}

// How many outputs are sure to take their sources `direction` apart, from this one on.
static int64_t run_length(const padded_axis *axis, int64_t source, int64_t direction) {
    if (direction == 1 || direction == -1) {
        return direction == 1 ? axis->kept - source : source + 1;
    }
    return direction ? 1 : 2;
}

static void pad_line(const cpu_tasks *tasks, size_t line) {
    const padding *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const ulna_pad_mode mode = mode_of(layer);
    const padded_axis *along = &self->axes[self->line_axis];
    const int64_t size = (int64_t)ulna_type_bits(layer->inputs[0]->type) / 8;
    int64_t start = along->first * along->stride;
    for (int64_t i = self->line_axis - 1, rest = (int64_t)line; i >= 0;
         rest /= self->axes[i--].length) {
        const padded_axis *axis = &self->axes[i];
        start += (axis->first + source_of(mode, axis, rest % axis->length)) * axis->stride;
    }
    char *to =
        (char *)layer->outputs[0]->data + ((int64_t)line * along->length * along->stride * size);
    for (int64_t position = 0, count = 0; position < along->length; position += count) {
        const int64_t source = source_of(mode, along, position);
        const int64_t direction = source_of(mode, along, position + 1) - source;
        count = ulna_min_int(run_length(along, source, direction), along->length - position);
        cpu_copy copy = {to + (position * along->stride * size),
                         (const char *)layer->inputs[0]->data +
                             ((start + (source * along->stride)) * size),
                         {(ptrdiff_t)along->stride, 1},
                         {(ptrdiff_t)(direction * along->stride), 1},
                         (size_t)count,
                         (size_t)along->stride,
                         (size_t)size};
        if (direction == 1 || along->stride == 1) { // the run is one row
            copy.from_strides.column = (ptrdiff_t)direction;
            copy.columns *= copy.rows;
            copy.rows = 1;
        }
        tasks->model->kernels.copy(&copy);
    }
}

static void run(const cpu_tasks *tasks) {
    for (size_t line = tasks->first; line < tasks->end; line++) {
        pad_line(tasks, line);
    }
}

const cpu_implementation ulna_cpu_mirror = {
    .name = "mirror_pad",
    .ops = {ULNA_OP_PAD},
    .supports = supports,
    .plan = plan,
    .run = run,
};
