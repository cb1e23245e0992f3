// Float32 local response normalisation along one axis. A task takes some lines whole, or some
// columns of one, through four passes: squares, their sums over the window, the power, the product.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops/normalizing.h>

enum { TASK_ELEMENTS = 2048, LARGEST_WINDOW = 255 };

typedef struct response {
    cpu_lines lines;
    size_t task_lines;
    size_t before, after; // the window's reach
} response;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_local_response_norm_desc *desc = layer->desc;
    ULNA_TRY(cpu_supports_if(cpu_is_float32(layer, 1)));
    if (desc->axes.count != 1 || desc->size > LARGEST_WINDOW) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the window has several axes, or over %d taps",
                         LARGEST_WINDOW);
    }
    return ULNA_OK;
}

// The elements of a line's columns in scratch, where zeros lie around them.
static size_t padded_size(const response *r, size_t width) {
    return (r->before + r->lines.length + r->after) * width;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_local_response_norm_desc *desc = plan->layer->desc;
    const ulna_tensor *x = plan->layer->inputs[0];
    response *r = ulna_cpu_reserve_state(plan, sizeof *r);
    ULNA_NEED_MEMORY(r, plan->error);
    if (!ulna_tensor_count(x)) {
        return ULNA_OK;
    }
    *r = (response){cpu_lines_along(&x->shape, desc->axes.values[0]), 1,
                    (size_t)(desc->size - 1) / 2, (size_t)desc->size / 2};
    const size_t line_size = padded_size(r, ulna_min_size(r->lines.inner, CPU_BUNDLE));
    r->task_lines = r->lines.inner > 1 ? 1 : ulna_divide_up(TASK_ELEMENTS, line_size);
    plan->thread_scratch = ulna_size_mul(2 * r->task_lines * sizeof(float), line_size);
    plan->phases[0] = (cpu_phase){ulna_divide_up(cpu_bundle_count(&r->lines), r->task_lines),
                                  ulna_tensor_count(x) * 3};
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
    return ULNA_OK;
}

// Turns sums of squares into factors. The usual powers need only roots.
static void make_factors(const cpu_tasks *tasks, float *sums, float *spare, size_t count) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_local_response_norm_desc *desc = tasks->layer->desc;
    const cpu_block all = {sums, 1, count, count};
    kernels->unary(&(ulna_unary_desc){ULNA_LINEAR, desc->alpha, desc->bias}, sums, sums, count);
    if (desc->beta != 0.5F && desc->beta != 0.75F) {
        const float power = -desc->beta;
        kernels->binary(ULNA_POW, &(cpu_pairs){{sums, 1}, {&power}, all});
        return;
    }
    kernels->unary(&(ulna_unary_desc){ULNA_RSQRT}, sums, sums, count);
    if (desc->beta == 0.75F) {
        kernels->unary(&(ulna_unary_desc){ULNA_SQRT}, sums, spare, count);
        kernels->binary(ULNA_MUL, &(cpu_pairs){{sums, 1}, {spare, 1}, all});
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const response *r = tasks->state;
    const size_t length = r->lines.length;
    const bool has_rows = r->lines.inner == 1;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task * r->task_lines;
        const cpu_bundle bundle = cpu_bundle_at(&r->lines, first);
        const size_t lines = has_rows ? ulna_min_size(r->task_lines, r->lines.outer - first) : 1;
        const size_t padded = padded_size(r, bundle.width);
        const size_t dense = length * bundle.width;
        float *squares = tasks->thread_scratch;
        float *factors = squares + (lines * padded);
        float *output = (float *)tasks->layer->outputs[0]->data + bundle.start;
        const cpu_block y = has_rows ? (cpu_block){output, lines, length, length}
                                     : (cpu_block){output, length, bundle.width, r->lines.inner};
        const cpu_operand x = {(const float *)tasks->layer->inputs[0]->data + bundle.start, 1,
                               y.stride};
        const cpu_block inside = {squares + (r->before * bundle.width), y.rows, y.columns,
                                  has_rows ? padded : bundle.width};
        memset(squares, 0, lines * padded * sizeof(float));
        kernels->binary(ULNA_MUL, &(cpu_pairs){x, x, inside});
        kernels->of_type[ULNA_FLOAT32].fold(&(cpu_line_fold){.folding = CPU_SUM,
                                                             .x = squares,
                                                             .y = factors,
                                                             .width = dense,
                                                             .taps = r->before + 1 + r->after,
                                                             .tap_step = bundle.width,
                                                             .loop = {lines, padded, dense},
                                                             .scale = 1});
        make_factors(tasks, factors, squares, lines * dense);
        kernels->binary(ULNA_MUL, &(cpu_pairs){x, {factors, 1, y.columns}, y});
    }
}

const cpu_implementation ulna_cpu_local_response_norm = {
    .name = "local_response_norm",
    .ops = {ULNA_OP_LOCAL_RESPONSE_NORM},
    .supports = supports,
    .plan = plan,
    .run = run,
};
