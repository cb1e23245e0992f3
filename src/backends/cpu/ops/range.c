// Range, counted in the type that `ref` counts in, or in int32 where that wraps the same way.
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

enum { START = 0, STEP = 2 };

// Each loop fills all of it: a fixed count is one that the compiler vectorises.
enum { CHUNK = 256 };
typedef union chunk {
    double reals[CHUNK];
    uint64_t wide[CHUNK];
    uint32_t narrow[CHUNK];
} chunk;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *start = layer->inputs[START];
    return cpu_supports_if(cpu_is_plain_type(start->type) && !ulna_is_quantized(start) &&
                           ulna_same_encoding(start, layer->outputs[0]));
}

static ulna_status plan(cpu_plan *plan) {
    const size_t count = ulna_tensor_count(plan->layer->outputs[0]);
    plan->phases[0] = cpu_element_phase(count, count / 2);
    return ULNA_OK;
}

// `given` has the start and the step.
static void count_from(ulna_type type, const chunk *given, size_t first, chunk *restrict to) {
    if (type == ULNA_FLOAT64) {
        for (int32_t i = 0; i < CHUNK; i++) {
            to->reals[i] = given->reals[0] + (((double)first + i) * given->reals[1]);
        }
    } else if (type == ULNA_INT64) {
        uint64_t next = given->wide[0] + (first * given->wide[1]);
        for (size_t i = 0; i < CHUNK; i++, next += given->wide[1]) {
            to->wide[i] = next;
        }
    } else {
        uint32_t next = given->narrow[0] + ((uint32_t)first * given->narrow[1]);
        for (size_t i = 0; i < CHUNK; i++, next += given->narrow[1]) {
            to->narrow[i] = next;
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *const *inputs = tasks->layer->inputs;
    const ulna_tensor *y = tasks->layer->outputs[0];
    const ulna_type whole = y->type == ULNA_INT64 ? ULNA_INT64 : ULNA_INT32;
    const ulna_type type = ulna_type_is_float(y->type) ? ULNA_FLOAT64 : whole;
    chunk given;
    ulna_cpu_cast_elements(kernels, y->type, inputs[START]->data, type, &given, 1);
    ulna_cpu_cast_elements(kernels, y->type, inputs[STEP]->data, type,
                           (char *)&given + cpu_size_of(type), 1);
    const cpu_element_run all = cpu_elements_of(tasks, ulna_tensor_count(y));
    for (size_t done = 0; done < all.count; done += CHUNK) {
        chunk values;
        count_from(type, &given, all.first + done, &values);
        ulna_cpu_cast_elements(kernels, type, &values, y->type,
                               (char *)y->data + ((all.first + done) * cpu_element_size(y)),
                               ulna_min_size(CHUNK, all.count - done));
    }
}

const cpu_implementation ulna_cpu_range = {
    .name = "range",
    .ops = {ULNA_OP_RANGE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
