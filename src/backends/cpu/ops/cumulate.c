// Running sums and products. A task has some whole lines, or some columns of one.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/reducing.h>

enum { TASK_COLUMNS = 1024, TASK_ELEMENTS = 4096 };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    return cpu_supports_if(model->kernels.of_type[x->type].scan && !ulna_is_quantized(x) &&
                           ulna_same_encoding(x, layer->outputs[0]));
}

static size_t task_lines(const cpu_lines *lines) {
    return lines->inner > TASK_COLUMNS
               ? 1
               : ulna_divide_up(TASK_ELEMENTS, lines->length * lines->inner);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[0];
    cpu_lines *lines = ulna_cpu_reserve_state(plan, sizeof *lines);
    ULNA_NEED_MEMORY(lines, plan->error);
    *lines = cpu_lines_along(&x->shape, ulna_parameter_at(plan->layer->inputs[1], 0));
    const size_t count = ulna_tensor_count(x);
    if (count) {
        plan->phases[0] = (cpu_phase){ulna_divide_up(lines->outer, task_lines(lines)) *
                                          ulna_divide_up(lines->inner, TASK_COLUMNS),
                                      lines->inner == 1 ? count * 4 : count / 2};
    }
    plan->thread_scratch = TASK_COLUMNS * sizeof(double);
    return ULNA_OK;
}

// The first results are the identity, and each of the others comes one place later.
static void make_exclusive(const cpu_kernels *kernels, ulna_type type, cpu_scan *scan) {
    const int32_t whole = scan->multiplies ? 1 : 0;
    char identity[sizeof(int64_t)];
    ulna_cpu_cast_elements(kernels, ULNA_INT32, &whole, type, identity, 1);
    kernels->copy(&(cpu_copy){.to = scan->y,
                              .from = identity,
                              .to_strides = {(ptrdiff_t)scan->loop.y_step, 1},
                              .rows = scan->loop.count,
                              .columns = scan->width,
                              .size = cpu_size_of(type)});
    if (--scan->length) {
        scan->y = (char *)scan->y + (scan->step * (ptrdiff_t)cpu_size_of(type));
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_cumulate_desc *desc = tasks->layer->desc;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const cpu_lines *lines = tasks->state;
    const size_t together = task_lines(lines);
    const size_t line_size = lines->length * lines->inner;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_bundle bundle = cpu_bundle_of_width(lines, TASK_COLUMNS, task * together);
        const size_t start = bundle.start + (desc->reverse ? line_size - lines->inner : 0);
        const size_t count = ulna_min_size(together, lines->outer - (start / line_size));
        cpu_scan scan = {.multiplies = desc->function == ULNA_REDUCE_PRODUCT,
                         .x = (const char *)x->data + (start * cpu_element_size(x)),
                         .y =
                             (char *)tasks->layer->outputs[0]->data + (start * cpu_element_size(x)),
                         .width = bundle.width,
                         .length = lines->length,
                         .step = desc->reverse ? -(ptrdiff_t)lines->inner : (ptrdiff_t)lines->inner,
                         .loop = {count, line_size, line_size},
                         .totals = tasks->thread_scratch};
        if (desc->exclusive) {
            make_exclusive(kernels, x->type, &scan);
        }
        kernels->of_type[x->type].scan(&scan);
    }
}

const cpu_implementation ulna_cpu_cumulate = {
    .name = "cumulate",
    .ops = {ULNA_OP_CUMULATE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
