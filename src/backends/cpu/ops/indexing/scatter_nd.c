// ScatterNd. Each task takes its own columns of the slices through all the indexes.
#include "backends/cpu/ops/fill.h"
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/registry.h"

enum { UPDATES, INDICES, X };
enum { START, SCATTER };

typedef struct scattering {
    cpu_index_check check;
    size_t count, bytes, share;
} scattering;

static ulna_scatter_function function_of(const ulna_layer *layer) {
    return ((const ulna_scatter_nd_desc *)layer->desc)->function;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    return ulna_cpu_supports_scatter(model, layer, function_of(layer), reason);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *indices = plan->layer->inputs[INDICES];
    const ulna_tensor *y = plan->layer->outputs[0];
    scattering *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->check = (cpu_index_check){indices, y->shape.dims, ulna_row_length(indices)};
    self->count = ulna_count_between(&indices->shape, 0, indices->shape.rank - 1);
    self->bytes = ulna_count_between(&y->shape, (int32_t)self->check.depth, y->shape.rank) *
                  cpu_element_size(y);
    self->share = ulna_cpu_scatter_share(plan->model, self->bytes);
    plan->step->in_place_inputs = 1U << X;
    plan->phases[START] = cpu_starting_phase(y);
    plan->phases[SCATTER] = cpu_slice_phase(ulna_divide_up(self->bytes, self->share),
                                            plan->layer->inputs[UPDATES], self->bytes);
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const scattering *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    if (tasks->phase == START) {
        cpu_start_output(tasks, layer->inputs[X]);
        return;
    }
    const size_t start = tasks->first * self->share;
    const size_t bytes = ulna_min_size(tasks->end * self->share, self->bytes) - start;
    for (size_t first = 0; first < self->count; first += CPU_INDEX_BATCH) {
        const size_t count = ulna_min_size(CPU_INDEX_BATCH, self->count - first);
        size_t offsets[CPU_INDEX_BATCH];
        if (!ulna_cpu_locate_tuples(tasks, (cpu_element_run){first, count}, self->bytes, offsets)) {
            return;
        }
        const cpu_slices slices = {(char *)layer->outputs[0]->data + start,
                                   (char *)layer->inputs[UPDATES]->data + (first * self->bytes) +
                                       start,
                                   offsets,
                                   count,
                                   bytes,
                                   self->bytes};
        ulna_cpu_scatter_slices(tasks->model, layer->outputs[0]->type, function_of(layer), &slices);
    }
}

const cpu_implementation ulna_cpu_scatter_nd = {
    .name = "scatter_nd",
    .ops = {ULNA_OP_SCATTER_ND},
    .supports = supports,
    .plan = plan,
    .run = run,
    .end = ulna_cpu_end_indexing,
};
