// Turns the strided copies of a moving layer into pieces that suit the caches, and copies those.
#include "backends/cpu/ops/strided_copy.h"

#include "backends/cpu/ops/fill.h"

enum { ZEROS, COPIES };
enum { TO, FROM, TASK_BYTES = 16384, LEAST_PIECE = 256, SQUARE_SIDE = 64, FEW_COPIES = 32 };

typedef struct planned_copy {
    const ulna_tensor *to, *from;
    int64_t to_start, from_start;
    size_t dense_count; // of elements, if it is one piece with no gaps on either side; else 0
    cpu_walk walk;
    cpu_walk_axis repeats; // a short axis that a piece loops over itself
} planned_copy;

typedef struct planned_copies {
    const ulna_step *step;
    size_t pitch; // 0 if the output is dense
    size_t count, tasks;
    uint64_t elements; // in all the copies
    uint64_t cycles;
    bool starts_with_zeros; // all of the output, before the copies
    int64_t zero;           // little-endian, so its first bytes are a real zero of any width
    planned_copy *items;    // NULL while they are counted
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

// Brings forward the outer axes that stay within a cache line of the source, so that pieces which
// share lines follow each other.
static void keep_lines_together(cpu_walk *walk, size_t size) {
    for (size_t axis = 2, place = 2; axis < walk->rank; axis++) {
        const cpu_walk_axis moved = walk->axes[axis];
        if (moved.strides[FROM] > 0 && (size_t)moved.strides[FROM] * size < ULNA_CACHE_LINE) {
            memmove(&walk->axes[place + 1], &walk->axes[place], (axis - place) * sizeof moved);
            walk->axes[place++] = moved;
        }
    }
}

// A piece of few rows and columns would take longer to find than to copy. So its rows become its
// repeats, and it takes the next axis for its rows. Only a transpose of many rows needs them at
// once.
static cpu_walk_axis take_repeats(cpu_walk *walk, bool transposes) {
    const cpu_walk_axis rows = walk->axes[1];
    if (walk->rank < 3 || walk->axes[0].length * rows.length > LEAST_PIECE ||
        walk->axes[2].length <= rows.length || (transposes && rows.length >= 4)) {
        return (cpu_walk_axis){1};
    }
    walk->rank--;
    memmove(&walk->axes[1], &walk->axes[2], (walk->rank - 1) * sizeof rows);
    return rows;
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
static int64_t spread(const planned_copies *copies, int64_t offset) {
    const ulna_shape *shape = &copies->step->layer->outputs[0]->shape;
    if (!copies->pitch) {
        return offset;
    }
    const int64_t length = shape->dims[shape->rank - 1];
    return (offset / length * (int64_t)copies->pitch) + (offset % length);
}

static void add_copy(void *user, const ulna_strided_copy *copy) {
    planned_copies *copies = user;
    const bool is_first_fill =
        copies->step->layer->op == ULNA_OP_SPACE_TO_BATCH && !copy->from.tensor;
    uint64_t count = !is_first_fill && !is_in_place(copies->step, copy->from.tensor);
    copies->starts_with_zeros |= is_first_fill;
    for (int32_t axis = 0; axis < copy->rank; axis++) {
        count *= (uint64_t)copy->lengths[axis];
    }
    copies->count += count > 0;
    if (!count || !copies->items) {
        copies->elements += count;
        return;
    }
    planned_copy *item = &copies->items[copies->count - 1];
    *item = (planned_copy){copy->to.tensor, copy->from.tensor, spread(copies, copy->to.start),
                           copy->from.start};
    for (int32_t axis = copy->rank - 1; axis >= 0; axis--) {
        ulna_cpu_walk_add(&item->walk,
                          (cpu_walk_axis){(size_t)copy->lengths[axis],
                                          {(ptrdiff_t)spread(copies, copy->to.strides[axis]),
                                           (ptrdiff_t)copy->from.strides[axis]}});
    }
    const size_t size = cpu_element_size(item->to);
    const double share = (double)count / (double)copies->elements;
    const bool transposes = arrange_transpose(&item->walk);
    item->repeats = take_repeats(&item->walk, transposes);
    keep_lines_together(&item->walk, size);
    const size_t piece = ulna_max_size(LEAST_PIECE, (size_t)(share * TASK_BYTES / (double)size) /
                                                        item->repeats.length);
    const size_t rows = transposes ? ulna_min_size(item->walk.axes[1].length, SQUARE_SIDE) : 1;
    ulna_cpu_walk_cut(&item->walk, piece, piece / rows);
    const cpu_walk_axis *columns = &item->walk.axes[0];
    if (item->from && item->walk.tasks == 1 && columns->length == count &&
        columns->strides[TO] == 1 && columns->strides[FROM] == 1) {
        item->dense_count = columns->length;
    }
    copies->tasks = ulna_max_size(copies->tasks, item->walk.tasks);
    copies->cycles += (transposes ? count : count * size / 16) + (item->walk.tasks * 50);
}

ulna_status ulna_cpu_plan_visited_copies(cpu_plan *plan, void (*visit_copies)(const ulna_layer *,
                                                                              ulna_copy_visitor)) {
    planned_copies counted = {plan->step};
    visit_copies(plan->layer, (ulna_copy_visitor){add_copy, &counted});
    planned_copies *copies =
        ulna_cpu_reserve_state(plan, sizeof *copies + (counted.count * sizeof(planned_copy)));
    ULNA_NEED_MEMORY(copies, plan->error);
    // The copies of these have the output's own axes.
    const ulna_op op = plan->layer->op;
    plan->step->spreads_output = op == ULNA_OP_SLICE || op == ULNA_OP_CONCAT;
    *copies =
        (planned_copies){plan->step, plan->step->spreads_output ? plan->step->output_pitch : 0,
                         .elements = counted.elements, .items = (planned_copy *)(copies + 1)};
    copies->zero = ulna_zero_point_at(&plan->layer->outputs[0]->quantization, 0);
    visit_copies(plan->layer, (ulna_copy_visitor){add_copy, copies});
    if (copies->starts_with_zeros) {
        plan->phases[ZEROS] = cpu_starting_phase(plan->layer->outputs[0]);
    }
    plan->phases[COPIES] = (cpu_phase){copies->tasks, copies->cycles};
    return ULNA_OK;
}

ulna_status ulna_cpu_plan_copies(cpu_plan *plan) {
    return ulna_cpu_plan_visited_copies(plan, ulna_visit_copies);
}

cpu_copy ulna_cpu_piece_copy(const cpu_walk *walk, size_t index, cpu_copy ends) {
    const cpu_piece piece = ulna_cpu_walk_piece(walk, index);
    return (cpu_copy){ends.to + (piece.starts[TO] * (ptrdiff_t)ends.size),
                      ends.from + (piece.starts[FROM] * (ptrdiff_t)ends.size),
                      {walk->axes[1].strides[TO], walk->axes[0].strides[TO]},
                      {walk->axes[1].strides[FROM], walk->axes[0].strides[FROM]},
                      piece.rows,
                      piece.columns,
                      ends.size};
}

static void copy_piece(const cpu_tasks *tasks, const planned_copy *copy, size_t index) {
    const planned_copies *copies = tasks->state;
    const int64_t size = (int64_t)cpu_element_size(copy->to);
    const char *from = copy->from ? copy->from->data : (const void *)&copies->zero;
    const cpu_copy ends = {(char *)copy->to->data + (copy->to_start * size),
                           from + (copy->from_start * size), .size = (size_t)size};
    const cpu_copy first = ulna_cpu_piece_copy(&copy->walk, index, ends);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)copy->repeats.length; i++) {
        cpu_copy call = first;
        call.to += i * copy->repeats.strides[TO] * size;
        call.from += i * copy->repeats.strides[FROM] * size;
        tasks->model->kernels.copy(&call);
    }
}

// A small copy would take longer to find in its walk than to make.
static void copy_dense(const planned_copy *copy) {
    const size_t size = cpu_element_size(copy->to);
    memmove((char *)copy->to->data + ((size_t)copy->to_start * size),
            (const char *)copy->from->data + ((size_t)copy->from_start * size),
            copy->dense_count * size);
}

// Each task takes the same share of every copy. Where copies lie side by side, a row of the output
// is then written by one thread, and all at one time.
void ulna_cpu_run_copies(const cpu_tasks *tasks) {
    const planned_copies *copies = tasks->state;
    if (tasks->phase == ZEROS) {
        cpu_start_output(tasks, NULL);
        return;
    }
    const size_t stride = ulna_divide_up(copies->count, FEW_COPIES);
    for (size_t first = tasks->first; first < tasks->end; first += stride) {
        const uint64_t end = ulna_min_size(first + stride, tasks->end);
        for (const planned_copy *copy = copies->items; copy < copies->items + copies->count;
             copy++) {
            if (copy->dense_count && copies->tasks == 1) {
                copy_dense(copy);
                continue;
            }
            const uint64_t pieces = copy->walk.tasks;
            const size_t last = (size_t)(end * pieces / copies->tasks);
            for (size_t i = (size_t)(first * pieces / copies->tasks); i < last; i++) {
                copy_piece(tasks, copy, i);
            }
        }
    }
}

ulna_status ulna_cpu_supports_moving(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason) {
    (void)model;
    return ulna_check_movable(layer, reason);
}
