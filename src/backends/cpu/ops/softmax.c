// Float32 softmax and its logarithm, along any axis.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/normalizing.h>

enum { SHORT_ROW = 16 };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (!cpu_is_float32(layer, 1)) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_softmax_desc *desc = layer->desc;
    return desc->beta > 0 ? ULNA_OK : ULNA_FAIL(reason, ULNA_UNSUPPORTED, "beta is not positive");
}

static cpu_lines lines_of(const ulna_layer *layer) {
    return cpu_lines_along(&layer->inputs[0]->shape,
                           ((const ulna_softmax_desc *)layer->desc)->axis);
}

// Rows too short to fill a vector are transposed, a bundle at a time, to one in each lane.
static bool has_short_rows(const cpu_lines *lines) {
    return lines->inner == 1 && lines->length < SHORT_ROW && lines->outer >= SHORT_ROW;
}

static ulna_status plan(cpu_plan *plan) {
    const cpu_lines lines = lines_of(plan->layer);
    const size_t tasks =
        has_short_rows(&lines) ? ulna_divide_up(lines.outer, CPU_BUNDLE) : cpu_bundle_count(&lines);
    plan->phases[0] = (cpu_phase){tasks, ulna_tensor_count(plan->layer->inputs[0]) + (tasks * 50)};
    plan->step->in_place_inputs = CPU_FIRST_INPUT;
    return ULNA_OK;
}

static void run_short_rows(const cpu_tasks *tasks, const cpu_lines *lines, size_t first) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_layer *layer = tasks->layer;
    const ulna_softmax_desc *desc = layer->desc;
    const size_t rows = ulna_min_size(CPU_BUNDLE, lines->outer - first);
    const size_t start = first * lines->length * sizeof(float);
    const ptrdiff_t length = (ptrdiff_t)lines->length;
    float transposed[SHORT_ROW * CPU_BUNDLE];
    kernels->copy(&(cpu_copy){(char *)transposed,
                              (const char *)layer->inputs[0]->data + start,
                              {CPU_BUNDLE, 1},
                              {1, length},
                              lines->length,
                              rows,
                              sizeof(float)});
    kernels->softmax(&(cpu_softmax){transposed, transposed, lines->length, rows, CPU_BUNDLE,
                                    desc->beta, desc->log});
    kernels->copy(&(cpu_copy){(char *)layer->outputs[0]->data + start,
                              (const char *)transposed,
                              {length, 1},
                              {1, CPU_BUNDLE},
                              rows,
                              lines->length,
                              sizeof(float)});
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const ulna_softmax_desc *desc = layer->desc;
    const cpu_lines lines = lines_of(layer);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (has_short_rows(&lines)) {
            run_short_rows(tasks, &lines, task * CPU_BUNDLE);
            continue;
        }
        const cpu_bundle bundle = cpu_bundle_at(&lines, task);
        const cpu_softmax job = {(const float *)layer->inputs[0]->data + bundle.start,
                                 (float *)layer->outputs[0]->data + bundle.start,
                                 lines.length,
                                 bundle.width,
                                 lines.inner,
                                 desc->beta,
                                 desc->log};
        tasks->model->kernels.softmax(&job);
    }
}

const cpu_implementation ulna_cpu_softmax = {
    .name = "softmax",
    .ops = {ULNA_OP_SOFTMAX},
    .supports = supports,
    .plan = plan,
    .run = run,
};
