// OneHot: a fill, and then one element for each index.
#include "backends/cpu/ops/fill.h"
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

enum { INDICES, DEPTH, ON, OFF };
enum { FILL, MARK };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_type type = layer->inputs[INDICES]->type;
    return cpu_supports_if((type == ULNA_INT32 || type == ULNA_INT64) &&
                           cpu_has_whole_bytes(layer->outputs[0]));
}

static ulna_status plan(cpu_plan *plan) {
    const size_t count = ulna_tensor_count(plan->layer->inputs[INDICES]);
    plan->phases[FILL] = cpu_starting_phase(plan->layer->outputs[0]);
    plan->phases[MARK] = (cpu_phase){ulna_divide_up(count, CPU_INDEX_BATCH), count * 8};
    return ULNA_OK;
}

static void mark(const cpu_tasks *tasks, size_t first) {
    const ulna_layer *layer = tasks->layer;
    const ulna_one_hot_desc *desc = layer->desc;
    const ulna_tensor *y = layer->outputs[0];
    const cpu_lines lines = cpu_lines_along(&y->shape, desc->axis);
    size_t offsets[CPU_INDEX_BATCH];
    cpu_slices slices = {y->data, layer->inputs[ON]->data, offsets, .bytes = cpu_element_size(y)};
    size_t outer = first / lines.inner;
    size_t column = first % lines.inner;
    for (size_t i = first; i < ulna_min_size(first + CPU_INDEX_BATCH, lines.outer * lines.inner);
         i++) {
        int64_t index = ulna_parameter_at(layer->inputs[INDICES], i);
        index += index < 0 && desc->wrap_negatives ? (int64_t)lines.length : 0;
        offsets[slices.count] =
            ((((outer * lines.length) + (size_t)index) * lines.inner) + column) * slices.bytes;
        slices.count += (uint64_t)index < lines.length;
        if (++column == lines.inner) {
            column = 0;
            outer++;
        }
    }
    ulna_cpu_scatter_slices(tasks->model, y->type, ULNA_SCATTER_UPDATE, &slices);
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *y = tasks->layer->outputs[0];
    if (tasks->phase == FILL) {
        cpu_fill(tasks->model, y, cpu_elements_of(tasks, ulna_tensor_count(y)),
                 tasks->layer->inputs[OFF]->data);
        return;
    }
    for (size_t task = tasks->first; task < tasks->end; task++) {
        mark(tasks, task * CPU_INDEX_BATCH);
    }
}

const cpu_implementation ulna_cpu_one_hot = {
    .name = "one_hot",
    .ops = {ULNA_OP_ONE_HOT},
    .supports = supports,
    .plan = plan,
    .run = run,
};
