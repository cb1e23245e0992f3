#include "backends/cpu/integer/blocks.h"

#include "backends/cpu/integer/panels.h"

#include <string.h>

#define SMALL_BLOCK_BYTES (48 << 10) // of rows in and out: enough to pay for starting each panel

static bool is_pointwise(const cpu_conv_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->input == axis->output;
}

// Weights that stay in the second cache can be read again for every few rows. Larger ones come
// from afar, so a block then has all the rows that fit beside them.
static size_t rows_in_a_block(const cpu_model *model, const cpu_blocks *blocks) {
    const size_t tile = model->kernels.integer.product.tile_rows;
    const size_t room = model->cache_size / 4;
    const size_t row_size = blocks->depth * blocks->element_size;
    const bool is_small = blocks->depth * blocks->columns <= room;
    const size_t fitting = (is_small ? SMALL_BLOCK_BYTES : room) / (row_size + blocks->columns);
    size_t count = ulna_divide_up(blocks->row_count, ulna_max_size(fitting, 4 * tile));
    if (is_small && blocks->row_count >= 2 * tile * model->threads) {
        count = ulna_round_up(count, model->threads);
    }
    return ulna_round_up(ulna_divide_up(blocks->row_count, count), tile);
}

cpu_phase ulna_cpu_plan_blocks(const cpu_model *model, const cpu_linear *linear,
                               cpu_block_needs needs, cpu_blocks *blocks) {
    const cpu_geometry *geometry = &linear->geometry;
    const size_t element_size = needs.element_size;
    *blocks = (cpu_blocks){.geometry = *geometry,
                           .element_size = element_size,
                           .depth = linear->depth,
                           .columns = linear->columns,
                           .padding = (uint8_t)cpu_zero_point(linear->x),
                           .is_pointwise = is_pointwise(&geometry->y) && is_pointwise(&geometry->x),
                           .row_count = cpu_output_pixels(geometry),
                           .input_size = ulna_tensor_count(linear->x) * element_size,
                           .overrun = CPU_ROW_SLACK + (needs.extra_depth * element_size)};
    blocks->block_rows = rows_in_a_block(model, blocks);
    const size_t run = geometry->x.taps * geometry->channels / geometry->groups * element_size;
    blocks->gathered_stride =
        ulna_round_up((linear->depth * element_size) + cpu_run_chunk(run), 16);
    blocks->gathered_size = ulna_round_up(
        (blocks->block_rows * blocks->gathered_stride) + blocks->overrun, ULNA_CACHE_LINE);

    const size_t count = ulna_divide_up(blocks->row_count, blocks->block_rows) * geometry->groups;
    const size_t panels = ulna_divide_up(linear->columns, needs.panel_columns);
    const size_t wanted = cpu_column_shares(model, count, panels);
    blocks->share_columns = ulna_divide_up(panels, wanted) * needs.panel_columns;
    blocks->shares = ulna_divide_up(linear->columns, blocks->share_columns);
    const size_t vectors = blocks->row_count * geometry->groups * panels * 2;
    return (cpu_phase){count * blocks->shares, ulna_size_mul(vectors, 4 + (linear->depth / 3))};
}

cpu_row_block ulna_cpu_next_block(const cpu_tasks *tasks, const cpu_blocks *blocks,
                                  const uint8_t *input, size_t *task) {
    const size_t groups = blocks->geometry.groups;
    const size_t share = *task % blocks->shares;
    const size_t shares = ulna_min_size(blocks->shares - share, tasks->end - *task);
    cpu_row_block block = {.first_row = *task / blocks->shares / groups * blocks->block_rows,
                           .group = *task / blocks->shares % groups,
                           .first_column = share * blocks->share_columns,
                           .rows = tasks->thread_scratch,
                           .row_stride = blocks->gathered_stride};
    block.row_count = ulna_min_size(blocks->block_rows, blocks->row_count - block.first_row);
    block.columns =
        ulna_min_size(shares * blocks->share_columns, blocks->columns - block.first_column);
    *task += shares;
    if (!blocks->is_pointwise) {
        ulna_cpu_gather_block(tasks, blocks, input, &block);
        return block;
    }
    const size_t row_size = blocks->depth * blocks->element_size;
    const size_t start = ((block.first_row * groups) + block.group) * row_size;
    const size_t size = (((block.row_count - 1) * groups) + 1) * row_size;
    if (start + size + blocks->overrun <= blocks->input_size) {
        block.rows = input + start;
        block.row_stride = groups * row_size;
    } else if (groups == 1) {
        memcpy(tasks->thread_scratch, input + start, size);
        block.row_stride = row_size;
    } else {
        ulna_cpu_gather_block(tasks, blocks, input, &block);
    }
    return block;
}

cpu_int_product ulna_cpu_block_product(const cpu_model *model, const cpu_panel_shape *shape,
                                       const cpu_packed_panels *packed, const cpu_row_block *block,
                                       cpu_rounding encoding) {
    const cpu_row_reading reading = ulna_cpu_row_reading(model, packed->form, encoding);
    cpu_int_product product = ulna_cpu_panel_product(model, shape, packed, block->group,
                                                     block->first_column, block->columns);
    product.rows = block->rows;
    product.row_count = block->row_count;
    product.row_stride = block->row_stride;
    product.flip = reading.flip;
    product.centre = reading.centre;
    return product;
}
