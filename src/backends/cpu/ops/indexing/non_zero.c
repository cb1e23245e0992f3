// NonZero. One thread counts what each task will find, and so sizes the output.
#include "backends/cpu/ops/fill.h"
#include "backends/cpu/registry.h"

#define INLINE static inline __attribute__((always_inline))

typedef struct search {
    const ulna_host *host;
    ulna_step *step;
    size_t starts[]; // of each task's positions in the output, and then their end
} search;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(cpu_has_whole_bytes(layer->inputs[0]) &&
                           !ulna_is_quantized(layer->inputs[0]));
}

static ulna_status plan(cpu_plan *plan) {
    const size_t count = ulna_tensor_count(plan->layer->inputs[0]);
    plan->phases[0] = cpu_element_phase(count, count * 3);
    search *self =
        ulna_cpu_reserve_state(plan, sizeof *self + ((plan->phases[0].tasks + 1) * sizeof(size_t)));
    ULNA_NEED_MEMORY(self, plan->error);
    *self = (search){plan->model->host, plan->step};
    return ULNA_OK;
}

// All but the signs of floats, whose denormal numbers arithmetic would take for zero.
static uint64_t magnitude_bits(ulna_type type) {
    if (type == ULNA_COMPLEX64) {
        return 0x7FFFFFFF7FFFFFFF;
    }
    return ulna_type_is_float(type) ? ((uint64_t)1 << (ulna_type_bits(type) - 1)) - 1 : UINT64_MAX;
}

INLINE bool is_set(const char *x, size_t index, size_t size, uint64_t mask) {
    switch (size) {
    case 1:
        return x[index] != 0;
    case 2:
        return (((const uint16_t *)x)[index] & (uint16_t)mask) != 0;
    case 4:
        return (((const uint32_t *)x)[index] & (uint32_t)mask) != 0;
    default:
        return (((const uint64_t *)x)[index] & mask) != 0;
    }
}

// With a constant length, the compiler vectorises the loop that only counts.
INLINE size_t find_in(const char *x, size_t count, size_t size, uint64_t mask, uint16_t *places) {
    if (!places && count == CPU_TASK_ELEMENTS) {
        uint16_t total = 0;
        for (size_t i = 0; i < CPU_TASK_ELEMENTS; i++) {
            total = (uint16_t)(total + is_set(x, i, size, mask));
        }
        return total;
    }
    uint16_t unwanted[CPU_TASK_ELEMENTS];
    places = places ? places : unwanted;
    size_t found = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        places[found] = (uint16_t)i;
        found += is_set(x, i, size, mask);
    }
    return found;
}

// Counts the elements of a task that are not zero, and lists them unless `places` is NULL.
static size_t find(const ulna_tensor *x, size_t task, uint16_t *places) {
    const size_t size = cpu_element_size(x);
    const size_t first = task * CPU_TASK_ELEMENTS;
    const size_t count = ulna_min_size(CPU_TASK_ELEMENTS, ulna_tensor_count(x) - first);
    const char *data = (const char *)x->data + (first * size);
    const uint64_t mask = magnitude_bits(x->type);
    switch (size) {
    case 1:
        return find_in(data, count, 1, mask, places);
    case 2:
        return find_in(data, count, 2, mask, places);
    case 4:
        return find_in(data, count, 4, mask, places);
    default:
        return find_in(data, count, 8, mask, places);
    }
}

static ulna_status count_all(const ulna_layer *layer, void *state, ulna_error *error) {
    search *self = state;
    const ulna_tensor *x = layer->inputs[0];
    const size_t tasks = ulna_divide_up(ulna_tensor_count(x), CPU_TASK_ELEMENTS);
    for (size_t task = 0; task < tasks; task++) {
        self->starts[task + 1] = self->starts[task] + find(x, task, NULL);
    }
    const ulna_shape shape = {2, {(int64_t)self->starts[tasks], x->shape.rank}};
    return self->host->size_output(self->step, 0, &shape, error);
}

// Moves a position `steps` elements on.
static void advance(const ulna_shape *shape, int64_t *position, int64_t steps) {
    for (int32_t axis = shape->rank - 1; axis >= 0 && steps; axis--) {
        const int64_t sum = position[axis] + steps;
        steps = sum < shape->dims[axis] ? 0 : sum / shape->dims[axis];
        position[axis] = sum - (steps * shape->dims[axis]);
    }
}

static void write_positions(const ulna_shape *shape, size_t first, const uint16_t *places,
                            size_t count, int64_t *to) {
    const int32_t last = shape->rank - 1;
    const int64_t width = shape->dims[last];
    int64_t position[ULNA_MAX_RANK] = {0};
    advance(shape, position, (int64_t)first);
    int64_t row_start = -position[last]; // as a place
    for (size_t i = 0; i < count; i++, to += last + 1) {
        if (places[i] - row_start >= width) {
            position[last] = 0;
            advance(shape, position, places[i] - row_start);
            row_start = places[i] - position[last];
        }
#pragma GCC unroll 8
        for (int32_t axis = 0; axis < ULNA_MAX_RANK; axis++) { // so that it is no call to memcpy
            if (axis < last) {
                to[axis] = position[axis];
            }
        }
        to[last] = places[i] - row_start;
    }
}

static void run(const cpu_tasks *tasks) {
    const search *self = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    for (size_t task = tasks->first; x->shape.rank && task < tasks->end; task++) {
        const size_t counted = self->starts[task + 1] - self->starts[task];
        uint16_t places[CPU_TASK_ELEMENTS];
        if (counted) {
            const size_t count = ulna_min_size(find(x, task, places), counted);
            write_positions(&x->shape, task * CPU_TASK_ELEMENTS, places, count,
                            (int64_t *)tasks->layer->outputs[0]->data +
                                (self->starts[task] * (size_t)x->shape.rank));
        }
    }
}

const cpu_implementation ulna_cpu_non_zero = {
    .name = "non_zero",
    .ops = {ULNA_OP_NON_ZERO},
    .supports = supports,
    .plan = plan,
    .begin = count_all,
    .run = run,
};
