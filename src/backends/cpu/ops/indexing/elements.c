// GatherElements and ScatterElements, alone or with the Broadcast that makes their indexes. That is
// how PyTorch picks whole rows, which then move as slices, and the indexes are never expanded.
#include "backends/cpu/ops/fill.h"
#include "backends/cpu/ops/indexing/slices.h"
#include "backends/cpu/registry.h"

enum { X, INDICES, UPDATES };
enum { START, MOVE };
// A walk's operands. The listed elements are a gather's output or a scatter's updates.
enum { LISTED, INDEX, TABLE };

// The walk goes over the listed elements, with the table standing still along the indexed axis. A
// scatter's task takes all the `turns` pieces that differ only on that axis, which are `apart`.
typedef struct indexing {
    cpu_index_check check;
    const ulna_layer *layer; // without its Broadcast
    cpu_walk walk;
    size_t axis_bytes;
    bool moves_rows; // a piece's columns have one index, and are adjacent in the table
    size_t turns, apart;
} indexing;

static bool scatters(const ulna_layer *layer) {
    return layer->op == ULNA_OP_SCATTER_ELEMENTS;
}

static ulna_scatter_elements_desc desc_of(const ulna_layer *layer) {
    return scatters(layer) ? *(const ulna_scatter_elements_desc *)layer->desc
                           : (ulna_scatter_elements_desc){
                                 ((const ulna_gather_elements_desc *)layer->desc)->axis};
}

static bool reads_broadcast(const ulna_layer *layer, const ulna_layer *broadcast) {
    bool reads = broadcast->op == ULNA_OP_BROADCAST && !broadcast->inputs[0]->is_constant &&
                 (scatters(layer) || layer->op == ULNA_OP_GATHER_ELEMENTS);
    for (size_t i = 0; reads && i < layer->input_count; i++) {
        reads = !layer->inputs[i]->is_constant &&
                (layer->inputs[i] == broadcast->outputs[0]) == (i == INDICES);
    }
    return reads;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    const ulna_subgraph *body = layer->body;
    if (body && (body->layer_count != 2 || !reads_broadcast(body->layers[1], body->layers[0]) ||
                 !cpu_gives_only_last(body))) {
        return ULNA_UNSUPPORTED;
    }
    layer = body ? body->layers[1] : layer;
    return ulna_cpu_supports_scatter(model, layer, desc_of(layer).function, reason);
}

// Returns the place in the walk of the indexed axis, or one past all if that has a single index.
static size_t add_axes(indexing *self, int32_t indexed) {
    const ulna_shape *listed = &self->layer->inputs[INDICES]->shape;
    const ulna_shape *table = &self->layer->inputs[X]->shape;
    size_t place = CPU_WALK_AXES;
    ptrdiff_t index_stride = 1;
    for (int32_t axis = listed->rank - 1; axis >= 0; axis--) {
        const int64_t own = ulna_dim_from_end(&self->check.indices->shape, listed->rank - axis);
        const cpu_walk_axis next = {(size_t)listed->dims[axis],
                                    {(ptrdiff_t)ulna_stride(listed, axis),
                                     own == 1 ? 0 : index_stride,
                                     axis == indexed ? 0 : (ptrdiff_t)ulna_stride(table, axis)}};
        ulna_cpu_walk_add(&self->walk, next);
        place = axis == indexed && next.length > 1 ? self->walk.rank - 1 : place;
        index_stride *= (ptrdiff_t)own;
    }
    return place;
}

static size_t pieces_along(const cpu_walk *walk, size_t axis) {
    const size_t sides[] = {walk->columns, walk->rows};
    return ulna_divide_up(walk->axes[axis].length, axis < 2 ? sides[axis] : 1);
}

static void cut_walk(const cpu_model *model, indexing *self, size_t place) {
    const size_t size = cpu_element_size(self->layer->outputs[0]);
    const cpu_walk_axis *inner = &self->walk.axes[0];
    self->moves_rows = !inner->strides[INDEX] && inner->strides[TABLE] == 1;
    if (self->moves_rows) {
        const size_t bytes = inner->length * size;
        const bool shares = scatters(self->layer) && self->walk.rank <= place + 1;
        const size_t part =
            shares ? ulna_min_size(ulna_cpu_scatter_share(model, bytes), bytes) : bytes;
        ulna_cpu_walk_cut(&self->walk, cpu_slice_batch(part) * part / size, part / size);
    } else {
        ulna_cpu_walk_cut(&self->walk, CPU_INDEX_BATCH, CPU_INDEX_BATCH);
    }
    self->turns = self->apart = 1;
    if (scatters(self->layer) && place < self->walk.rank) {
        self->turns = pieces_along(&self->walk, place);
        for (size_t axis = 0; axis < place; axis++) {
            self->apart *= pieces_along(&self->walk, axis);
        }
    }
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_subgraph *body = plan->layer->body;
    const ulna_layer *layer = body ? body->layers[1] : plan->layer;
    const ulna_tensor *x = layer->inputs[X];
    const int32_t axis = ulna_axis_index(&x->shape, desc_of(layer).axis);
    indexing *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->check = (cpu_index_check){body ? body->layers[0]->inputs[0] : layer->inputs[INDICES],
                                    &x->shape.dims[axis], 1};
    self->layer = layer;
    self->axis_bytes = (size_t)ulna_stride(&x->shape, axis) * cpu_element_size(x);
    if (scatters(layer)) {
        plan->phases[START] = cpu_starting_phase(x);
        const bool is_read_once = x != layer->inputs[UPDATES] && x != self->check.indices;
        for (size_t i = 0; is_read_once && i < plan->layer->input_count; i++) {
            plan->step->in_place_inputs |= (uint64_t)(plan->layer->inputs[i] == x) << i;
        }
    }
    if (ulna_tensor_count(layer->inputs[INDICES])) {
        cut_walk(plan->model, self, add_axes(self, axis));
        plan->phases[MOVE] =
            cpu_slice_phase(self->walk.tasks / self->turns,
                            scatters(layer) ? layer->inputs[UPDATES] : layer->outputs[0],
                            (self->moves_rows ? self->walk.columns : 1) * cpu_element_size(x));
    }
    return ULNA_OK;
}

static cpu_indexes indexes_of(const indexing *self, const cpu_piece *piece, ptrdiff_t size) {
    const ulna_tensor *indices = self->check.indices;
    const ptrdiff_t *columns = self->walk.axes[self->moves_rows].strides;
    const ptrdiff_t *rows = self->walk.axes[1].strides;
    return (cpu_indexes){.data = (const char *)indices->data +
                                 ((size_t)piece->starts[INDEX] * cpu_element_size(indices)),
                         .type = indices->type,
                         .rows = self->moves_rows ? 1 : piece->rows,
                         .columns = self->moves_rows ? piece->rows : piece->columns,
                         .strides = {rows[INDEX], columns[INDEX]},
                         .advance = {rows[TABLE] * size, columns[TABLE] * size},
                         .length = (size_t)self->check.lengths[0],
                         .stride = self->axis_bytes};
}

static void move_piece(const cpu_tasks *tasks, size_t number) {
    const indexing *self = tasks->state;
    const ulna_layer *layer = self->layer;
    const ulna_tensor *y = layer->outputs[0];
    const size_t size = cpu_element_size(y);
    const cpu_piece piece = ulna_cpu_walk_piece(&self->walk, number);
    const cpu_indexes indexes = indexes_of(self, &piece, (ptrdiff_t)size);
    size_t offsets[CPU_INDEX_BATCH];
    if (!ulna_cpu_locate(tasks, &indexes, offsets)) {
        return;
    }
    const cpu_slices slices = {(char *)(scatters(layer) ? y : layer->inputs[X])->data +
                                   ((size_t)piece.starts[TABLE] * size),
                               (char *)(scatters(layer) ? layer->inputs[UPDATES] : y)->data +
                                   ((size_t)piece.starts[LISTED] * size),
                               offsets,
                               indexes.rows * indexes.columns,
                               (self->moves_rows ? piece.columns : 1) * size,
                               (self->moves_rows ? self->walk.axes[0].length : 1) * size};
    if (scatters(layer)) {
        ulna_cpu_scatter_slices(tasks->model, y->type, desc_of(layer).function, &slices);
    } else {
        ulna_cpu_gather_slices(&slices, 1, 0);
    }
}

static void run(const cpu_tasks *tasks) {
    const indexing *self = tasks->state;
    if (tasks->phase == START) {
        cpu_start_output(tasks, self->layer->inputs[X]);
        return;
    }
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first =
            (task / self->apart * self->turns * self->apart) + (task % self->apart);
        for (size_t turn = 0; turn < self->turns; turn++) {
            move_piece(tasks, first + (turn * self->apart));
        }
    }
}

const cpu_implementation ulna_cpu_index_elements = {
    .name = "index_elements",
    .ops = {ULNA_OP_GATHER_ELEMENTS, ULNA_OP_SCATTER_ELEMENTS},
    .supports = supports,
    .plan = plan,
    .run = run,
    .end = ulna_cpu_end_indexing,
};

void ulna_cpu_fuse_indexes(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *reader =
        layer->op == ULNA_OP_BROADCAST ? ulna_cpu_sole_reader(fuser, layer->outputs[0]) : NULL;
    if (reader && reads_broadcast(reader, layer)) {
        ulna_cpu_fuse(fuser, (const ulna_layer *[]){layer, reader}, 2, &ulna_cpu_index_elements);
    }
}
