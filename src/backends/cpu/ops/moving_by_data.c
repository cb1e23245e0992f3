// The moving layers whose copies depend on an input's data: UpdateSlice, Triangle and
// ReverseSequence.
#include "backends/cpu/ops/fill.h"
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"
#include "semantics/indexes.h"

// ---- UpdateSlice

enum { X, UPDATE };
enum { START, OVERWRITE };

static ulna_status plan_update(cpu_plan *plan) {
    const ulna_tensor *update = plan->layer->inputs[UPDATE];
    const ulna_tensor *y = plan->layer->outputs[0];
    cpu_walk *walk = ulna_cpu_reserve_state(plan, sizeof *walk);
    ULNA_NEED_MEMORY(walk, plan->error);
    for (int32_t axis = y->shape.rank - 1; axis >= 0; axis--) {
        ulna_cpu_walk_add(walk, (cpu_walk_axis){(size_t)update->shape.dims[axis],
                                                {(ptrdiff_t)ulna_stride(&y->shape, axis),
                                                 (ptrdiff_t)ulna_stride(&update->shape, axis)}});
    }
    ulna_cpu_walk_cut(walk, CPU_TASK_ELEMENTS, CPU_TASK_ELEMENTS);
    plan->step->in_place_inputs = 1U << X;
    plan->phases[START] = cpu_starting_phase(y);
    plan->phases[OVERWRITE] = (cpu_phase){walk->tasks, ulna_tensor_bytes(update) / 16};
    return ULNA_OK;
}

static void run_update(const cpu_tasks *tasks) {
    const cpu_walk *walk = tasks->state;
    const ulna_layer *layer = tasks->layer;
    if (tasks->phase == START) {
        cpu_start_output(tasks, layer->inputs[X]);
        return;
    }
    const size_t size = cpu_element_size(layer->outputs[0]);
    char *to = (char *)layer->outputs[0]->data + ((size_t)ulna_update_start(layer->inputs) * size);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_copy piece = ulna_cpu_piece_copy(
            walk, task, (cpu_copy){to, layer->inputs[UPDATE]->data, .size = size});
        tasks->model->kernels.copy(&piece);
    }
}

const cpu_implementation ulna_cpu_update_slice = {
    .name = "update_slice",
    .ops = {ULNA_OP_UPDATE_SLICE},
    .supports = ulna_cpu_supports_moving,
    .plan = plan_update,
    .run = run_update,
};

// ---- Triangle, a row for each task

static ulna_status plan_triangle(cpu_plan *plan) {
    const ulna_tensor *y = plan->layer->outputs[0];
    const size_t rows = ulna_tensor_count(y) / ulna_row_length(y);
    plan->step->in_place_inputs = 1U << X;
    plan->phases[0] = (cpu_phase){rows, (rows * 50) + (ulna_tensor_bytes(y) / 16)};
    return ULNA_OK;
}

static void run_triangle(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const ulna_tensor *y = layer->outputs[0];
    const size_t width = ulna_row_length(y);
    const size_t size = cpu_element_size(y);
    for (size_t row = tasks->first; row < tasks->end; row++) {
        const ulna_span kept = ulna_triangle_row(layer->desc, layer->inputs, (int64_t)row);
        const size_t start = ((row * width) + (size_t)kept.first) * size;
        const size_t count = (size_t)kept.count;
        if (y->data != layer->inputs[X]->data) {
            memcpy((char *)y->data + start, (const char *)layer->inputs[X]->data + start,
                   count * size);
        }
        cpu_fill(tasks->model, y,
                 (cpu_element_run){(row * width) + (kept.first ? 0 : count), width - count}, NULL);
    }
}

const cpu_implementation ulna_cpu_triangle = {
    .name = "triangle",
    .ops = {ULNA_OP_TRIANGLE},
    .supports = ulna_cpu_supports_moving,
    .plan = plan_triangle,
    .run = run_triangle,
};

// ---- ReverseSequence, as a gather of the slices that lie inside both of its axes

enum { LENGTHS = 1 };

// The slices are [outer, first axis, middle, second axis].
typedef struct reversal {
    size_t first_length, middle, second_length;
    bool is_time_first;
    size_t count, bytes, batch;
} reversal;

static ulna_status plan_reversal(cpu_plan *plan) {
    const ulna_reverse_sequence_desc *desc = plan->layer->desc;
    const ulna_tensor *y = plan->layer->outputs[0];
    const int32_t time = ulna_axis_index(&y->shape, desc->sequence_axis);
    const int32_t batch = ulna_axis_index(&y->shape, desc->batch_axis);
    const int32_t first = time < batch ? time : batch;
    const int32_t second = time < batch ? batch : time;
    reversal *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const size_t bytes = (size_t)ulna_stride(&y->shape, second) * cpu_element_size(y);
    *self = (reversal){.first_length = (size_t)y->shape.dims[first],
                       .middle = ulna_count_between(&y->shape, first + 1, second),
                       .second_length = (size_t)y->shape.dims[second],
                       .is_time_first = time < batch,
                       .count = ulna_count_between(&y->shape, 0, second + 1),
                       .bytes = bytes,
                       .batch = cpu_slice_batch(bytes)};
    plan->phases[0] = cpu_slice_phase(ulna_divide_up(self->count, self->batch), y, bytes);
    return ULNA_OK;
}

static ulna_status check_lengths(const ulna_layer *layer, void *state, ulna_error *error) {
    const reversal *self = state;
    const size_t most = self->is_time_first ? self->first_length : self->second_length;
    for (size_t i = 0, count = ulna_tensor_count(layer->inputs[LENGTHS]); i < count; i++) {
        ULNA_TRY(ulna_check_sequence_length(ulna_parameter_at(layer->inputs[LENGTHS], i),
                                            (int64_t)most, error));
    }
    return ULNA_OK;
}

static void find_sources(const reversal *self, const ulna_tensor *lengths, cpu_element_run slices,
                         size_t *offsets) {
    const size_t time_stride = self->is_time_first ? self->middle * self->second_length : 1;
    for (size_t i = 0; i < slices.count;) {
        const size_t first =
            (slices.first + i) / self->second_length / self->middle % self->first_length;
        size_t second = (slices.first + i) % self->second_length;
        for (; second < self->second_length && i < slices.count; second++, i++) {
            const size_t time = self->is_time_first ? first : second;
            const size_t length =
                (size_t)ulna_parameter_at(lengths, self->is_time_first ? second : first);
            const size_t source = time < length ? length - 1 - time : time;
            offsets[i] =
                (slices.first + i - (time * time_stride) + (source * time_stride)) * self->bytes;
        }
    }
}

static void run_reversal(const cpu_tasks *tasks) {
    const reversal *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task * self->batch;
        const size_t count = ulna_min_size(self->batch, self->count - first);
        size_t offsets[CPU_INDEX_BATCH];
        find_sources(self, layer->inputs[LENGTHS], (cpu_element_run){first, count}, offsets);
        char *to = (char *)layer->outputs[0]->data + (first * self->bytes);
        ulna_cpu_gather_slices(
            &(cpu_slices){layer->inputs[X]->data, to, offsets, count, self->bytes, self->bytes}, 1,
            0);
    }
}

const cpu_implementation ulna_cpu_reverse_sequence = {
    .name = "reverse_sequence",
    .ops = {ULNA_OP_REVERSE_SEQUENCE},
    .supports = ulna_cpu_supports_moving,
    .plan = plan_reversal,
    .begin = check_lengths,
    .run = run_reversal,
};
