// ScatterNd. Each task takes its own columns of the slices through all the indexes.
//
// Where it starts from zeros and the indexes are constant, it takes with it a Transpose that brings
// the updates' slices from first to last, as in Col2Im, and transposes a batch at a time in the
// cache.
#include "backends/cpu/ops/fill.h"
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/registry.h"
#include "semantics/strided_copy.h"

enum { UPDATES, INDICES, X };
enum { START, SCATTER };
enum { TRANSPOSED_BATCH = 128, TRANSPOSED_BYTES = 256 }; // slices, and of each: 32 KiB

typedef struct scattering {
    cpu_index_check check;
    const ulna_layer *layer; // without its Transpose
    const ulna_tensor *updates;
    bool transposes;
    ulna_tensor indices; // if so, with its data in the packed bytes
    size_t count, bytes, share;
} scattering;

static ulna_scatter_function function_of(const ulna_layer *layer) {
    return ((const ulna_scatter_nd_desc *)layer->desc)->function;
}

static bool reads_transposed(const ulna_layer *layer, const ulna_layer *transpose) {
    if (layer->op != ULNA_OP_SCATTER_ND || transpose->op != ULNA_OP_TRANSPOSE) {
        return false;
    }
    const ulna_tensor *updates = transpose->outputs[0];
    const ulna_tensor *order = transpose->inputs[1];
    const int32_t rank = transpose->inputs[0]->shape.rank;
    const int32_t listing = layer->inputs[INDICES]->shape.rank - 1; // axes of the updates
    bool reads = layer->inputs[UPDATES] == updates && layer->inputs[INDICES]->is_constant &&
                 !layer->inputs[X] && !transpose->inputs[0]->is_constant &&
                 (!order || (order->is_constant && order->data)) && listing >= 0 && listing < rank;
    for (int32_t axis = 0; reads && axis < rank; axis++) {
        reads = ulna_transpose_source(transpose, axis) == (axis + rank - listing) % rank;
    }
    return reads;
}

static const ulna_layer *scatter_in(const ulna_layer *layer) {
    return layer->body ? layer->body->layers[1] : layer;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    const ulna_subgraph *body = layer->body;
    if (body && (body->layer_count != 2 || !reads_transposed(body->layers[1], body->layers[0]) ||
                 !cpu_gives_only_last(body))) {
        return ULNA_UNSUPPORTED;
    }
    return ulna_cpu_supports_scatter(model, scatter_in(layer), function_of(scatter_in(layer)),
                                     reason);
}

// A Fused layer keeps no constants. Its indexes are checked in each run, as any others are.
static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    return layer->body ? ulna_tensor_bytes(scatter_in(layer)->inputs[INDICES]) : 0;
}

static ulna_status prepare(cpu_preparation *job) {
    const size_t size = packed_size(job->model, job->layer);
    if (size) {
        memcpy(job->packed, scatter_in(job->layer)->inputs[INDICES]->data, size);
    }
    return ULNA_OK;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_subgraph *body = plan->layer->body;
    const ulna_layer *layer = scatter_in(plan->layer);
    const ulna_tensor *indices = layer->inputs[INDICES];
    const ulna_tensor *y = layer->outputs[0];
    scattering *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->check =
        (cpu_index_check){body ? &self->indices : indices, y->shape.dims, ulna_row_length(indices)};
    self->layer = layer;
    self->updates = (body ? body->layers[0] : layer)->inputs[0];
    self->count = ulna_count_between(&indices->shape, 0, indices->shape.rank - 1);
    self->bytes = ulna_count_between(&y->shape, (int32_t)self->check.depth, y->shape.rank) *
                  cpu_element_size(y);
    self->share = ulna_cpu_scatter_share(plan->model, self->bytes);
    if (body) {
        self->transposes = true;
        self->indices = *indices;
        self->indices.data = (void *)plan->packed;
        self->share = ulna_min_size(self->share, TRANSPOSED_BYTES);
        plan->thread_scratch = TRANSPOSED_BATCH * self->share;
    } else {
        plan->step->in_place_inputs = 1U << X;
    }
    plan->phases[START] = cpu_starting_phase(y);
    plan->phases[SCATTER] =
        cpu_slice_phase(ulna_divide_up(self->bytes, self->share), self->updates, self->bytes);
    return ULNA_OK;
}

// The bytes of each slice from `start` up to `end`.
static void scatter_columns(const cpu_tasks *tasks, size_t start, size_t end) {
    const scattering *self = tasks->state;
    const ulna_tensor *y = self->layer->outputs[0];
    const size_t size = cpu_element_size(y);
    const size_t batch = self->transposes ? TRANSPOSED_BATCH : CPU_INDEX_BATCH;
    size_t offsets[CPU_INDEX_BATCH];
    cpu_slices slices = {(char *)y->data + start, tasks->thread_scratch, offsets,
                         .bytes = end - start,
                         .pitch = self->transposes ? end - start : self->bytes};
    for (size_t first = 0; first < self->count; first += batch) {
        slices.count = ulna_min_size(batch, self->count - first);
        if (!ulna_cpu_locate_tuples(tasks, (cpu_element_run){first, slices.count}, self->bytes,
                                    offsets)) {
            return;
        }
        char *updates = self->updates->data;
        if (self->transposes) {
            tasks->model->kernels.copy(&(cpu_copy){slices.listed,
                                                   updates + (start * self->count) + (first * size),
                                                   {(ptrdiff_t)(slices.bytes / size), 1},
                                                   {1, (ptrdiff_t)self->count},
                                                   slices.count,
                                                   slices.bytes / size,
                                                   size});
        } else {
            slices.listed = updates + (first * self->bytes) + start;
        }
        ulna_cpu_scatter_slices(tasks->model, y->type, function_of(self->layer), &slices);
    }
}

static void run(const cpu_tasks *tasks) {
    const scattering *self = tasks->state;
    if (tasks->phase == START) {
        cpu_start_output(tasks, self->layer->inputs[X]);
        return;
    }
    const size_t together = self->transposes ? 1 : tasks->end - tasks->first;
    for (size_t task = tasks->first; task < tasks->end; task += together) {
        scatter_columns(tasks, task * self->share,
                        ulna_min_size((task + together) * self->share, self->bytes));
    }
}

const cpu_implementation ulna_cpu_scatter_nd = {
    .name = "scatter_nd",
    .ops = {ULNA_OP_SCATTER_ND},
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
    .end = ulna_cpu_end_indexing,
};

void ulna_cpu_fuse_scatter(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *reader =
        layer->op == ULNA_OP_TRANSPOSE ? ulna_cpu_sole_reader(fuser, layer->outputs[0]) : NULL;
    if (reader && reads_transposed(reader, layer)) {
        ulna_cpu_fuse(fuser, (const ulna_layer *[]){layer, reader}, 2, &ulna_cpu_scatter_nd);
    }
}
