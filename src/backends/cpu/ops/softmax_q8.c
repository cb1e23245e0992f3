// 8-bit softmax. Along any axis but the last, a bundle of lines is transposed into rows and back.
//
//     packed: uint32 [distance below the largest] weights
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/normalizing.h>

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    ULNA_TRY(cpu_supports_if(cpu_is_quantized_bytes(layer->inputs[0]) &&
                             cpu_is_quantized_bytes(layer->outputs[0])));
    const ulna_softmax_desc *desc = layer->desc;
    if (desc->log || desc->beta < 0 || cpu_scale(layer->inputs[0]) < 0 ||
        !cpu_can_round(1 / fabsf(cpu_scale(layer->outputs[0])))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "this 8-bit softmax has no table of weights");
    }
    return ULNA_OK;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    (void)layer;
    return 256 * sizeof(uint32_t);
}

static ulna_status prepare(cpu_preparation *job) {
    ulna_softmax_table(cpu_scale(job->layer->inputs[0]),
                       ((const ulna_softmax_desc *)job->layer->desc)->beta, job->packed);
    return ULNA_OK;
}

static cpu_lines lines_of(const ulna_layer *layer) {
    return cpu_lines_along(&layer->inputs[0]->shape,
                           ((const ulna_softmax_desc *)layer->desc)->axis);
}

static size_t weights_size(const cpu_lines *lines) {
    return ulna_size_mul(ulna_round_up(lines->length, ULNA_CACHE_LINE), sizeof(uint32_t));
}

// A thread's scratch has the weights of a line, and then any transposed lines.
static ulna_status plan(cpu_plan *plan) {
    const cpu_lines lines = lines_of(plan->layer);
    const size_t transposed = lines.inner > 1 ? ulna_min_size(lines.inner, CPU_BUNDLE) : 0;
    plan->phases[0] = (cpu_phase){cpu_bundle_count(&lines),
                                  lines.outer * lines.inner * (50 + (3 * lines.length / 2))};
    plan->thread_scratch =
        ulna_size_add(weights_size(&lines), ulna_size_mul(transposed, lines.length));
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const cpu_lines lines = lines_of(tasks->layer);
    cpu_softmax_q8 job = {.length = lines.length,
                          .table = tasks->packed,
                          .flip = cpu_flip(x),
                          .scale = cpu_scale(y),
                          .rounding = cpu_rounding_of(y),
                          .weights = tasks->thread_scratch};
    if (lines.inner == 1) {
        job.x = (const uint8_t *)x->data + (tasks->first * lines.length);
        job.y = (uint8_t *)y->data + (tasks->first * lines.length);
        job.rows = tasks->end - tasks->first;
        kernels->softmax_q8(&job);
        return;
    }
    job.x = job.y = (uint8_t *)tasks->thread_scratch + weights_size(&lines);
    const ptrdiff_t length = (ptrdiff_t)lines.length;
    const ptrdiff_t inner = (ptrdiff_t)lines.inner;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_bundle bundle = cpu_bundle_at(&lines, task);
        job.rows = bundle.width;
        kernels->copy(&(cpu_copy){.to = (char *)job.y,
                                  .from = (const char *)x->data + bundle.start,
                                  .to_strides = {length, 1},
                                  .from_strides = {1, inner},
                                  .rows = bundle.width,
                                  .columns = lines.length,
                                  .size = 1});
        kernels->softmax_q8(&job);
        kernels->copy(&(cpu_copy){.to = (char *)y->data + bundle.start,
                                  .from = (const char *)job.y,
                                  .to_strides = {inner, 1},
                                  .from_strides = {1, length},
                                  .rows = lines.length,
                                  .columns = bundle.width,
                                  .size = 1});
    }
}

const cpu_implementation ulna_cpu_softmax_q8 = {
    .name = "softmax_q8",
    .ops = {ULNA_OP_SOFTMAX},
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};
