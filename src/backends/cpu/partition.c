// Decides how many threads a phase takes, and cuts matrices and strided loops into their tasks.
#include "backends/cpu/partition.h"

#include <math.h>

// Handing out tasks, and moving their data between cores, takes about a microsecond: 3,000 cycles.
// Two threads earn that back on twice as much. Where cores are many, they are twice as far apart.
#define CYCLES_WORTH_SHARING 6000
// What each thread adds to that, as it best predicts sixteen cores of a Xeon.
#define CYCLES_FOR_A_THREAD 150
// With this many blocks for each thread, one more or fewer is within a sixth of its time.
#define BLOCKS_THAT_BALANCE 6

// With n threads a phase takes cycles / n + n * CYCLES_FOR_A_THREAD, which is least at this n.
size_t ulna_cpu_threads_that_pay(const cpu_model *model, uint64_t cycles) {
    if (cycles < (model->threads > 4 ? 2 * CYCLES_WORTH_SHARING : CYCLES_WORTH_SHARING)) {
        return 1;
    }
    const float best = sqrtf((float)cycles / CYCLES_FOR_A_THREAD);
    return best < (float)model->threads ? (size_t)best : model->threads;
}

// For the slowest thread. One whose share is not whole blocks may lie across one more.
static double grid_cycles(const cpu_matrix_work *work, size_t threads, size_t count) {
    const size_t rows = ulna_round_up(ulna_divide_up(work->rows, count), work->row_multiple);
    const size_t blocks = ulna_divide_up(work->rows, rows);
    const size_t tasks = ulna_divide_up(blocks * work->panels, threads);
    const bool is_aligned = threads % blocks == 0 || blocks % threads == 0;
    const size_t begun = ulna_min_size(ulna_divide_up(tasks, work->panels) + !is_aligned, tasks);
    const double task = ((double)ulna_round_up(rows, work->tile_rows) * work->product_cycles) +
                        ((double)work->panel_size / CPU_WEIGHT_BYTES_A_CYCLE);
    return ((double)tasks * task) + ((double)(begun * rows) * work->row_cycles);
}

// With too few rows for a block each, many threads share both sides: more blocks mean that each
// thread fetches fewer rows, and more weights.
static size_t count_grid_blocks(const cpu_matrix_work *work, size_t threads, size_t least) {
    size_t best = least;
    for (size_t count = least + 1; count <= threads; count++) {
        best = grid_cycles(work, threads, count) < grid_cycles(work, threads, best) ? count : best;
    }
    return best;
}

// Panels are shared out only as far as is needed to keep every thread busy, unless that is free.
cpu_blocks ulna_cpu_partition_matrix(const cpu_model *model, const cpu_matrix_work *work) {
    const size_t threads = model->threads;
    const size_t others = work->products * work->groups;
    size_t count = ulna_max_size((work->rows + (work->block_rows / 2)) / work->block_rows, 1);
    if (threads > 2 && count < threads && others == 1 && work->rows && work->product_cycles > 0) {
        count = count_grid_blocks(work, threads, count);
    } else if (work->products < threads &&
               (work->divides_rows || work->groups * work->panels < threads)) {
        count = ulna_round_up(count, threads);
    }
    cpu_blocks blocks = {.rows = work->rows, .groups = work->groups, .panels = work->panels};
    blocks.block_rows =
        ulna_round_up(ulna_max_size(ulna_divide_up(work->rows, count), 1), work->row_multiple);
    blocks.count = ulna_divide_up(work->rows, blocks.block_rows);

    const size_t wholes = others * blocks.count;
    const bool is_balanced = wholes % threads == 0 || wholes >= BLOCKS_THAT_BALANCE * threads;
    blocks.share_panels =
        work->splits_freely ? 1 : ulna_divide_up(work->panels, is_balanced ? 1 : threads);
    blocks.shares = ulna_divide_up(work->panels, blocks.share_panels);
    blocks.tasks = wholes * blocks.shares;
    return blocks;
}

cpu_part ulna_cpu_next_part(const cpu_blocks *blocks, size_t *task, size_t end) {
    const size_t share = *task % blocks->shares;
    const size_t shares = ulna_min_size(blocks->shares - share, end - *task);
    const size_t whole = *task / blocks->shares;
    *task += shares;
    cpu_part part = {.block = whole / blocks->groups,
                     .group = whole % blocks->groups,
                     .first_panel = share * blocks->share_panels,
                     .end_panel =
                         ulna_min_size((share + shares) * blocks->share_panels, blocks->panels)};
    part.product = part.block / blocks->count;
    part.first_row = part.block % blocks->count * blocks->block_rows;
    part.rows = ulna_min_size(blocks->block_rows, blocks->rows - part.first_row);
    return part;
}

void ulna_cpu_walk_add(cpu_walk *walk, cpu_walk_axis axis) {
    if (axis.length == 1) {
        return;
    }
    cpu_walk_axis *inner = &walk->axes[walk->rank ? walk->rank - 1 : 0];
    bool merges = walk->rank > 0;
    for (size_t i = 0; merges && i < CPU_WALK_OPERANDS; i++) {
        merges = axis.strides[i] == inner->strides[i] * (ptrdiff_t)inner->length;
    }
    if (merges) {
        inner->length *= axis.length;
    } else {
        walk->axes[walk->rank++] = axis;
    }
}

void ulna_cpu_walk_broadcast(cpu_walk *walk, const ulna_tensor *const *operands, size_t count) {
    const ulna_shape *whole = &operands[0]->shape;
    ptrdiff_t inner_counts[CPU_WALK_OPERANDS] = {0};
    for (int32_t back = 1; back <= whole->rank; back++) {
        cpu_walk_axis axis = {(size_t)whole->dims[whole->rank - back]};
        for (size_t i = 0; i < count && i < CPU_WALK_OPERANDS; i++) {
            const ulna_shape *shape = &operands[i]->shape;
            if (back <= shape->rank && shape->dims[shape->rank - back] != 1) {
                axis.strides[i] = inner_counts[i] ? inner_counts[i] : 1;
                inner_counts[i] = axis.strides[i] * (ptrdiff_t)axis.length;
            }
        }
        ulna_cpu_walk_add(walk, axis);
    }
}

void ulna_cpu_walk_cut(cpu_walk *walk, size_t size, size_t most_columns) {
    while (walk->rank < 2) {
        walk->axes[walk->rank++].length = 1;
    }
    walk->columns = ulna_max_size(1, ulna_min_size(walk->axes[0].length, most_columns));
    walk->rows = ulna_max_size(1, size / walk->columns);
    walk->tasks = ulna_divide_up(walk->axes[0].length, walk->columns) *
                  ulna_divide_up(walk->axes[1].length, walk->rows);
    for (size_t axis = 2; axis < walk->rank; axis++) {
        walk->tasks *= walk->axes[axis].length;
    }
}

cpu_piece ulna_cpu_walk_piece(const cpu_walk *walk, size_t task) {
    cpu_piece piece = {walk->rows, walk->columns};
    for (size_t i = 0; i < walk->rank; i++) {
        const cpu_walk_axis *axis = &walk->axes[i];
        size_t position = 0;
        if (i < 2) {
            size_t *size = i == 0 ? &piece.columns : &piece.rows;
            if (*size < axis->length) {
                const size_t count = ulna_divide_up(axis->length, *size);
                position = task % count * *size;
                task /= count;
            }
            *size = ulna_min_size(*size, axis->length - position);
        } else {
            position = task % axis->length;
            task /= axis->length;
        }
        for (size_t operand = 0; position && operand < CPU_WALK_OPERANDS; operand++) {
            piece.starts[operand] += (ptrdiff_t)position * axis->strides[operand];
        }
    }
    return piece;
}

void ulna_cpu_walk_layer(cpu_walk *walk, const ulna_layer *layer, size_t piece_size) {
    const ulna_tensor *operands[] = {layer->outputs[0], layer->inputs[0],
                                     ulna_optional_input(layer, 1)};
    ulna_cpu_walk_broadcast(walk, operands, operands[2] ? 3 : 2);
    ulna_cpu_walk_cut(walk, piece_size, piece_size);
}

cpu_pairs ulna_cpu_piece_pairs(const cpu_walk *walk, const ulna_layer *layer, void *output,
                               size_t task) {
    const cpu_piece piece = ulna_cpu_walk_piece(walk, task);
    const ptrdiff_t size = (ptrdiff_t)cpu_element_size(layer->outputs[0]);
    cpu_operand inputs[2] = {{0}};
    for (size_t i = 0; i < layer->input_count; i++) {
        inputs[i] = (cpu_operand){
            (const char *)layer->inputs[i]->data + (piece.starts[1 + i] * size),
            (size_t)walk->axes[0].strides[1 + i], (size_t)walk->axes[1].strides[1 + i]};
    }
    return (cpu_pairs){
        inputs[0],
        inputs[1],
        {(char *)output + (piece.starts[0] * size), piece.rows, piece.columns, piece.columns}};
}
