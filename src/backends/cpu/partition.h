// Cuts work into tasks for threads: runs of elements, blocks of a matrix, or pieces of a loop over
// several strided operands.
#ifndef ULNA_CPU_PARTITION_H
#define ULNA_CPU_PARTITION_H

#include "backends/cpu/implementation.h"

// How many share a phase that takes so long on one.
size_t ulna_cpu_threads_that_pay(const cpu_model *model, uint64_t cycles);

// ---- Runs of elements

#define CPU_TASK_ELEMENTS 2048

static inline cpu_phase cpu_element_phase(size_t count, uint64_t cycles) {
    return (cpu_phase){ulna_divide_up(count, CPU_TASK_ELEMENTS), cycles};
}

typedef struct cpu_element_run {
    size_t first, count;
} cpu_element_run;

static inline cpu_element_run cpu_elements_of(const cpu_tasks *tasks, size_t all) {
    const size_t first = tasks->first * CPU_TASK_ELEMENTS;
    return (cpu_element_run){first, ulna_min_size(tasks->end * CPU_TASK_ELEMENTS, all) - first};
}

// ---- Blocks of a matrix

// Some GEMMs of one size. The rows of each go through every panel of every group.
typedef struct cpu_matrix_work {
    size_t products, rows, groups, panels;
    size_t block_rows;   // about what suits the caches
    size_t row_multiple; // of a block's rows
    bool divides_rows;   // threads should each have rows of their own, rather than panels
    bool splits_freely;  // a block's rows are not prepared again for each task

    // If it splits freely, the cycles that a thread takes to get a row ready, and for a row times a
    // panel. Or zeros.
    double row_cycles, product_cycles;
    size_t panel_size, tile_rows; // with those: bytes, and the rows that take as long as one
} cpu_matrix_work;

// To a core of a server: weights are prefetched from the shared cache, and rows come from the
// cores that wrote them.
#define CPU_WEIGHT_BYTES_A_CYCLE 6.0
#define CPU_ROW_BYTES_A_CYCLE 3.0

// Tasks go through the shares of panels, of each group, of each block of rows, of each product.
typedef struct cpu_blocks {
    size_t rows, block_rows, count; // of one product
    size_t groups, panels;
    size_t shares, share_panels;
    size_t tasks;
} cpu_blocks;

cpu_blocks ulna_cpu_partition_matrix(const cpu_model *model, const cpu_matrix_work *work);

// Tasks that follow each other on the same rows and group.
typedef struct cpu_part {
    size_t block; // counted through all the products
    size_t product, first_row, rows;
    size_t group, first_panel, end_panel;
} cpu_part;

// The part that starts at `*task`, which it moves past that.
cpu_part ulna_cpu_next_part(const cpu_blocks *blocks, size_t *task, size_t end);

// Whether the tasks that a thread starts with end there.
static inline bool cpu_ends_share(const cpu_model *model, const cpu_blocks *blocks, size_t end) {
    return (end - 1) * model->threads / blocks->tasks != end * model->threads / blocks->tasks;
}

// Whether the thread has yet to put this block's inputs in its scratch. It then counts as begun.
static inline bool cpu_begins_block(cpu_thread *thread, size_t block) {
    const bool begins = !thread->blocks_begun || thread->block != block;
    thread->blocks_begun += begins;
    thread->block = block;
    return begins;
}

// ---- Pieces of a strided loop, one for each task

#define CPU_WALK_OPERANDS 12
#define CPU_WALK_AXES (2 * ULNA_MAX_RANK)

typedef struct cpu_walk_axis {
    size_t length;
    ptrdiff_t strides[CPU_WALK_OPERANDS];
} cpu_walk_axis;

// It starts zeroed. Axes are innermost first: a piece's columns, its rows, then the rest.
typedef struct cpu_walk {
    size_t rank;
    cpu_walk_axis axes[CPU_WALK_AXES];
    size_t rows, columns; // of a whole piece
    size_t tasks;
} cpu_walk;

// Adds an axis outside the others, or merges it with the last where every operand allows that.
void ulna_cpu_walk_add(cpu_walk *walk, cpu_walk_axis axis);

// Adds the axes of operand 0, with the strides in elements at which the others broadcast to it.
void ulna_cpu_walk_broadcast(cpu_walk *walk, const ulna_tensor *const *operands, size_t count);

// Ends the list. A piece has about `size` elements, and no more than `most_columns` in a row.
void ulna_cpu_walk_cut(cpu_walk *walk, size_t size, size_t most_columns);

typedef struct cpu_piece {
    size_t rows, columns;
    ptrdiff_t starts[CPU_WALK_OPERANDS];
} cpu_piece;

cpu_piece ulna_cpu_walk_piece(const cpu_walk *walk, size_t task);

// A walk of a Unary or Binary layer, whose operands are its output and then its inputs.
void ulna_cpu_walk_layer(cpu_walk *walk, const ulna_layer *layer, size_t piece_size);

// One piece of that, for the kernels. `output` stands for the data of the layer's own.
cpu_pairs ulna_cpu_piece_pairs(const cpu_walk *walk, const ulna_layer *layer, void *output,
                               size_t task);

#endif
