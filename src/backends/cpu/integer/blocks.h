// Cuts a convolution into tasks, and gives each the rows of its product: the input where it lies,
// or the windows of a block of output pixels, gathered into cache.
#ifndef ULNA_CPU_INTEGER_BLOCKS_H
#define ULNA_CPU_INTEGER_BLOCKS_H

#include "backends/cpu/integer/linear.h"

// Tasks go through the shares of columns, of each group, of each block of rows.
typedef struct cpu_blocks {
    cpu_geometry geometry;
    size_t element_size, depth, columns;
    uint8_t padding; // the byte that stands for a real zero
    bool is_pointwise;
    size_t row_count, block_rows;
    size_t shares, share_columns;
    size_t gathered_stride, gathered_size; // the gathered rows are first in a thread's scratch
    size_t input_size;
    size_t overrun; // how far past its end a row may be read
} cpu_blocks;

typedef struct cpu_row_block {
    size_t first_row, row_count;
    size_t group, first_column, columns; // the columns count within the group
    const uint8_t *rows;
    size_t row_stride;
} cpu_row_block;

typedef struct cpu_block_needs {
    size_t element_size;  // of the rows
    size_t panel_columns; // shares of the columns are multiples of it
    size_t extra_depth;   // elements that products may read past a row, besides their slack
} cpu_block_needs;

cpu_phase ulna_cpu_plan_blocks(const cpu_model *model, const cpu_linear *linear,
                               cpu_block_needs needs, cpu_blocks *blocks);

// The block of task `*task`, joined with those that follow on its rows; it moves `*task` past them.
cpu_row_block ulna_cpu_next_block(const cpu_tasks *tasks, const cpu_blocks *blocks,
                                  const uint8_t *input, size_t *task);

// The block's product with its group's matrix, for rows of that encoding; the caller adds the rest.
cpu_int_product ulna_cpu_block_product(const cpu_model *model, const cpu_panel_shape *shape,
                                       const cpu_packed_panels *packed, const cpu_row_block *block,
                                       cpu_rounding encoding);

// Writes the block's rows to the start of the thread's scratch.
void ulna_cpu_gather_block(const cpu_tasks *tasks, const cpu_blocks *blocks, const uint8_t *input,
                           const cpu_row_block *block);

#endif
