// Gather, which may dequantise what it picks, and GatherNd.
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

enum { X, INDICES };

// The input is some tables, in batches. All those of a batch are read at the same `count` indexes.
// A task takes a few of its tables through a few of its indexes.
typedef struct gathering {
    cpu_index_check check;
    size_t tables, count;
    size_t slices, slice; // in a table, and the elements of each
    size_t task_tables, task_indexes;
} gathering;

typedef struct part {
    size_t first_table, tables; // counted through the batches
    cpu_element_run indexes;    // the same
    size_t first_slice;         // of the output
} part;

static ulna_status plan_parts(cpu_plan *plan, int32_t batch_dims, int32_t axis, size_t depth) {
    const ulna_tensor *x = plan->layer->inputs[X];
    const ulna_tensor *y = plan->layer->outputs[0];
    gathering *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    const cpu_lines lines = cpu_lines_over(&x->shape, axis, axis + (int32_t)depth);
    const size_t batches = ulna_count_between(&x->shape, 0, batch_dims);
    const size_t bytes = lines.inner * cpu_element_size(y);
    self->check = (cpu_index_check){plan->layer->inputs[INDICES], x->shape.dims + axis, depth};
    self->tables = lines.outer / batches;
    self->count = ulna_tensor_count(y) / lines.outer / lines.inner;
    self->slices = lines.length;
    self->slice = lines.inner;
    self->task_indexes = cpu_slice_batch(bytes);
    self->task_tables =
        self->count > self->task_indexes
            ? 1
            : ulna_divide_up(CPU_SLICE_BATCH, ulna_max_size(self->count * bytes, 1));
    plan->phases[0] = cpu_slice_phase(batches * ulna_divide_up(self->tables, self->task_tables) *
                                          ulna_divide_up(self->count, self->task_indexes),
                                      y, bytes);
    return ULNA_OK;
}

static ulna_status plan_gather(cpu_plan *plan) {
    const ulna_gather_desc *desc = plan->layer->desc;
    return plan_parts(plan, ulna_axis_index(&plan->layer->inputs[INDICES]->shape, desc->batch_dims),
                      ulna_axis_index(&plan->layer->inputs[X]->shape, desc->axis), 1);
}

static ulna_status plan_gather_nd(cpu_plan *plan) {
    const int32_t batch_dims = ((const ulna_gather_nd_desc *)plan->layer->desc)->batch_dims;
    return plan_parts(plan, batch_dims, batch_dims, ulna_row_length(plan->layer->inputs[INDICES]));
}

static part part_at(const gathering *self, size_t task) {
    const size_t index_parts = ulna_divide_up(self->count, self->task_indexes);
    const size_t table_parts = ulna_divide_up(self->tables, self->task_tables);
    const size_t index = task % index_parts * self->task_indexes;
    const size_t table = task / index_parts % table_parts * self->task_tables;
    const size_t batch = task / index_parts / table_parts;
    const size_t first_table = (batch * self->tables) + table;
    return (part){
        first_table,
        ulna_min_size(self->task_tables, self->tables - table),
        {(batch * self->count) + index, ulna_min_size(self->task_indexes, self->count - index)},
        (first_table * self->count) + index};
}

static void run(const cpu_tasks *tasks) {
    const gathering *self = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[X];
    const size_t bytes = self->slice * cpu_element_size(x);
    size_t offsets[CPU_INDEX_BATCH];
    for (size_t task = tasks->first, located = SIZE_MAX; task < tasks->end; task++) {
        const part p = part_at(self, task);
        if (p.indexes.first != located &&
            !ulna_cpu_locate_tuples(tasks, p.indexes, bytes, offsets)) {
            return;
        }
        located = p.indexes.first;
        const cpu_slices slices = {(char *)x->data + (p.first_table * self->slices * bytes),
                                   (char *)tasks->layer->outputs[0]->data + (p.first_slice * bytes),
                                   offsets,
                                   p.indexes.count,
                                   bytes,
                                   bytes};
        ulna_cpu_gather_slices(&slices, p.tables, self->slices * bytes);
    }
}

const cpu_implementation ulna_cpu_gather = {
    .name = "gather",
    .ops = {ULNA_OP_GATHER},
    .supports = ulna_cpu_supports_indexing,
    .plan = plan_gather,
    .run = run,
    .end = ulna_cpu_end_indexing,
};

const cpu_implementation ulna_cpu_gather_nd = {
    .name = "gather_nd",
    .ops = {ULNA_OP_GATHER_ND},
    .supports = ulna_cpu_supports_indexing,
    .plan = plan_gather_nd,
    .run = run,
    .end = ulna_cpu_end_indexing,
};

// ---- From a table with a scale for each row or block

static ulna_status supports_scaled(const cpu_model *model, const ulna_layer *layer,
                                   ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_type index_type = layer->inputs[INDICES]->type;
    return cpu_supports_if(layer->outputs[0]->type == ULNA_FLOAT32 &&
                           ulna_type_bits(layer->inputs[X]->type) <= 8 &&
                           (index_type == ULNA_INT32 || index_type == ULNA_INT64));
}

static void dequantize(const cpu_model *model, const ulna_tensor *x, cpu_element_run slice,
                       float *y) {
    const ulna_quantization *scales = &x->quantization;
    const size_t block = (size_t)scales->block_size;
    const bool is_row_of_blocks =
        block && scales->axis == x->shape.rank - 1 && slice.count == ulna_row_length(x);
    for (size_t done = 0; done < slice.count;) {
        const ulna_scale_run found = ulna_scale_run_at(x, slice.first + done);
        const size_t count = ulna_min_size(found.length, slice.count - done);
        const size_t end = is_row_of_blocks ? slice.count : done + count;
        cpu_scaled_run same = {x->data, x->type};
        for (size_t which = found.first; done < end; which++) {
            same.count = found.step ? 1 : ulna_min_size(count, end - done);
            same.first = slice.first + done;
            same.zero_point = ulna_zero_point_at(scales, which);
            same.scale = ulna_scale_at(scales, which);
            model->kernels.indexing.dequantize(&same, y + done);
            done += same.count;
        }
    }
}

static void run_scaled(const cpu_tasks *tasks) {
    const gathering *self = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const part p = part_at(self, task);
        size_t offsets[CPU_INDEX_BATCH];
        if (!ulna_cpu_locate_tuples(tasks, p.indexes, self->slice, offsets)) {
            return;
        }
        float *y = (float *)tasks->layer->outputs[0]->data + (p.first_slice * self->slice);
        for (size_t table = p.first_table; table < p.first_table + p.tables; table++) {
            for (size_t i = 0; i < p.indexes.count; i++, y += self->slice) {
                const size_t first = (table * self->slices * self->slice) + offsets[i];
                dequantize(tasks->model, tasks->layer->inputs[X],
                           (cpu_element_run){first, self->slice}, y);
            }
        }
    }
}

const cpu_implementation ulna_cpu_gather_scaled = {
    .name = "gather_scaled",
    .ops = {ULNA_OP_GATHER},
    .supports = supports_scaled,
    .plan = plan_gather,
    .run = run_scaled,
    .end = ulna_cpu_end_indexing,
};
