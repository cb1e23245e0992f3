// Gather, for elements of any whole number of bytes. Each task copies one index's run.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/ops/strided_copy.h"
#include "backends/cpu/registry.h"

#include <string.h>
#include <ulna/ops/indexing.h>

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    const ulna_type type = layer->inputs[1]->type;
    if (((const ulna_gather_desc *)layer->desc)->batch_dims ||
        (type != ULNA_INT32 && type != ULNA_INT64)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "it has batch dimensions, or narrow or unsigned indexes");
    }
    return ulna_cpu_supports_moving(model, layer, reason);
}

static cpu_lines lines_of(const ulna_layer *layer) {
    return cpu_lines_along(&layer->inputs[0]->shape, ((const ulna_gather_desc *)layer->desc)->axis);
}

static ulna_status plan(cpu_plan *plan) {
    const size_t tasks =
        lines_of(plan->step->layer).outer * ulna_tensor_count(plan->step->layer->inputs[1]);
    plan->phases[0] =
        (cpu_phase){tasks, (tasks * 4) + (ulna_tensor_bytes(plan->step->layer->outputs[0]) / 8)};
    return ULNA_OK;
}

static ulna_status check_indices(const ulna_layer *layer, void *state, ulna_error *error) {
    (void)state;
    const int64_t length = (int64_t)lines_of(layer).length;
    const size_t count = ulna_tensor_count(layer->inputs[1]);
    for (size_t i = 0; i < count; i++) {
        const int64_t index = ulna_parameter_at(layer->inputs[1], i);
        if (index < -length || index >= length) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "index %lld is outside an axis of %lld",
                             (long long)index, (long long)length);
        }
    }
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *indices = tasks->layer->inputs[1];
    const cpu_lines lines = lines_of(tasks->layer);
    const size_t count = cpu_lines_over(&indices->shape, 0, ULNA_MAX_RANK).length;
    const size_t bytes = lines.inner * (ulna_type_bits(x->type) / 8);
    const char *table = (const char *)x->data + (tasks->first / count * lines.length * bytes);
    char *to = (char *)tasks->layer->outputs[0]->data + (tasks->first * bytes);
    for (size_t task = tasks->first, i = task % count; task < tasks->end; task++, to += bytes) {
        const int64_t index = ulna_parameter_at(indices, i);
        const char *from = table + (((size_t)index + (index < 0 ? lines.length : 0)) * bytes);
        if (bytes == sizeof(float)) { // needs no call
            memcpy(to, from, sizeof(float));
        } else {
            memcpy(to, from, bytes);
        }
        if (++i == count) {
            i = 0;
            table += lines.length * bytes;
        }
    }
}

const cpu_implementation ulna_cpu_gather = {
    .name = "gather",
    .ops = {ULNA_OP_GATHER},
    .supports = supports,
    .plan = plan,
    .begin = check_indices,
    .run = run,
};
