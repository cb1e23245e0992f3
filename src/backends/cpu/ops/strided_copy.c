#include "backends/cpu/ops/strided_copy.h"

#include <string.h>

enum { TO, FROM, TASK_BYTES = 16384, LEAST_PIECE = 256, SQUARE_SIDE = 64, FEW_BOXES = 32 };

typedef struct planned_box {
    const ulna_tensor *to, *from;
    int64_t to_start, from_start;
    cpu_walk walk;
} planned_box;

typedef struct planned_copies {
    const ulna_step *step;
    size_t pitch; // 0 if the output is dense
    size_t count, tasks;
    uint64_t elements; // in all the boxes
    uint64_t cycles;
    uint64_t zero;      // its first bytes are a real zero
    planned_box *items; // NULL while they are counted
} planned_copies;

// If another axis than the columns is dense in the source, makes it the rows.
static bool arrange_transpose(cpu_walk *walk) {
    for (size_t axis = 1; axis < walk->rank && walk->axes[0].strides[FROM] > 1; axis++) {
        if (walk->axes[axis].strides[FROM] == 1) {
            const cpu_walk_axis dense = walk->axes[axis];
            memmove(&walk->axes[2], &walk->axes[1], (axis - 1) * sizeof dense);
            walk->axes[1] = dense;
            return true;
        }
    }
    return false;
}

static bool is_in_place(const ulna_step *step, const ulna_tensor *source) {
    for (uint64_t rest = step->joined_inputs; rest; rest &= rest - 1) {
        if (step->layer->inputs[__builtin_ctzll(rest)] == source) {
            return true;
        }
    }
    return false;
}

// A start or stride in the output, once its rows lie `pitch` apart.
static int64_t spread(const planned_copies *boxes, int64_t offset) {
    const ulna_shape *shape = &boxes->step->layer->outputs[0]->shape;
    if (!boxes->pitch) {
        return offset;
    }
    const int64_t length = shape->dims[shape->rank - 1];
    return (offset / length * (int64_t)boxes->pitch) + (offset % length);
}

static void add_box(void *user, const ulna_box *box) {
    planned_copies *boxes = user;
    uint64_t count = !is_in_place(boxes->step, box->from.tensor);
    for (int32_t axis = 0; axis < box->rank; axis++) {
        count *= (uint64_t)box->lengths[axis];
    }
    boxes->count += count > 0;
    if (!count || !boxes->items) {
        boxes->elements += count;
        return;
    }
    planned_box *item = &boxes->items[boxes->count - 1];
    *item = (planned_box){box->to.tensor, box->from.tensor, spread(boxes, box->to.start),
                          box->from.start};
    for (int32_t axis = box->rank - 1; axis >= 0; axis--) {
        ulna_cpu_walk_add(&item->walk,
                          (cpu_walk_axis){(size_t)box->lengths[axis],
                                          {(ptrdiff_t)spread(boxes, box->to.strides[axis]),
                                           (ptrdiff_t)box->from.strides[axis]}});
    }
    const size_t size = ulna_type_bits(item->to->type) / 8;
    const double share = (double)count / (double)boxes->elements;
    const size_t piece = ulna_max_size(LEAST_PIECE, (size_t)(share * TASK_BYTES / (double)size));
    const bool transposes = arrange_transpose(&item->walk);
    const size_t rows = transposes ? ulna_min_size(item->walk.axes[1].length, SQUARE_SIDE) : 1;
    ulna_cpu_walk_cut(&item->walk, piece, piece / rows);
    boxes->tasks = ulna_max_size(boxes->tasks, item->walk.tasks);
    boxes->cycles += (transposes ? count : count * size / 16) + (item->walk.tasks * 50);
}

static void store_zero(const ulna_tensor *tensor, uint64_t *zero) {
    const int32_t point = ulna_zero_point_at(&tensor->quantization, 0);
    const union {
        int8_t of8;
        int16_t of16;
        int32_t of32;
        int64_t of64;
    } forms[] = {[1] = {.of8 = (int8_t)point},
                 [2] = {.of16 = (int16_t)point},
                 [4] = {.of32 = point},
                 [8] = {.of64 = point}};
    const size_t size = ulna_type_bits(tensor->type) / 8;
    memcpy(zero, &forms[size], size);
}

ulna_status ulna_cpu_plan_copies(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                                 ulna_error *error) {
    planned_copies counted = {step};
    ulna_visit_boxes(step->layer, (ulna_box_visitor){add_box, &counted});
    planned_copies *boxes = ulna_cpu_reserve_state(
        model, step, plan, sizeof *boxes + (counted.count * sizeof(planned_box)));
    if (!boxes) {
        return ulna_out_of_memory(error);
    }
    // The boxes of these have the output's own axes.
    const ulna_op op = step->layer->op;
    step->spreads_output = op == ULNA_OP_SLICE || op == ULNA_OP_CONCAT;
    *boxes = (planned_copies){step, step->spreads_output ? step->output_pitch : 0,
                              .elements = counted.elements, .items = (planned_box *)(boxes + 1)};
    store_zero(step->layer->outputs[0], &boxes->zero);
    ulna_visit_boxes(step->layer, (ulna_box_visitor){add_box, boxes});
    plan->phases[0] = (cpu_phase){boxes->tasks, boxes->cycles};
    return ULNA_OK;
}

static void copy_piece(const cpu_tasks *tasks, const planned_box *box, size_t index) {
    const planned_copies *boxes = tasks->state;
    const ptrdiff_t size = (ptrdiff_t)ulna_type_bits(box->to->type) / 8;
    const cpu_walk_axis *axes = box->walk.axes;
    const cpu_piece piece = ulna_cpu_walk_piece(&box->walk, index);
    const char *from = box->from ? box->from->data : (const void *)&boxes->zero;
    const cpu_copy copy = {(char *)box->to->data + ((box->to_start + piece.starts[TO]) * size),
                           from + ((box->from_start + piece.starts[FROM]) * size),
                           {axes[1].strides[TO], axes[0].strides[TO]},
                           {axes[1].strides[FROM], axes[0].strides[FROM]},
                           piece.rows,
                           piece.columns,
                           (size_t)size};
    tasks->model->kernels.copy(&copy);
}

// Each task takes the same share of every box. Where boxes lie side by side, a row of the output is
// then written by one thread, and all at one time.
void ulna_cpu_run_copies(const cpu_tasks *tasks) {
    const planned_copies *boxes = tasks->state;
    const size_t stride = ulna_divide_up(boxes->count, FEW_BOXES);
    for (size_t first = tasks->first; first < tasks->end; first += stride) {
        const uint64_t end = ulna_min_size(first + stride, tasks->end);
        for (const planned_box *box = boxes->items; box < boxes->items + boxes->count; box++) {
            const uint64_t pieces = box->walk.tasks;
            const size_t last = (size_t)(end * pieces / boxes->tasks);
            for (size_t i = (size_t)(first * pieces / boxes->tasks); i < last; i++) {
                copy_piece(tasks, box, i);
            }
        }
    }
}

ulna_status ulna_cpu_supports_moving(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason) {
    (void)model;
    return ulna_check_movable(layer, reason);
}
