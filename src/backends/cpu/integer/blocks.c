#include "backends/cpu/integer/blocks.h"

#include "backends/cpu/integer/panels.h"

#include <string.h>

#define SMALL_BLOCK_BYTES                                                                          \
    (16 << 10) // rows in and out that leave half of the first cache to weights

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

cpu_phase ulna_cpu_plan_blocks(const cpu_model *model, const cpu_linear *linear, size_t extra_depth,
                               cpu_blocks *blocks) {
    const cpu_geometry *geometry = &linear->geometry;
    const size_t element_size = linear->x->type == ULNA_INT16 ? 2 : 1;
    *blocks = (cpu_blocks){.geometry = *geometry,
                           .element_size = element_size,
                           .depth = linear->depth,
                           .columns = linear->columns,
                           .padding = (uint8_t)cpu_zero_point(linear->x),
                           .is_pointwise = is_pointwise(&geometry->y) && is_pointwise(&geometry->x),
                           .row_count = cpu_output_pixels(geometry),
                           .input_size = ulna_tensor_count(linear->x) * element_size,
                           .overrun = CPU_ROW_SLACK + (extra_depth * element_size)};
    blocks->block_rows = rows_in_a_block(model, blocks);
    const size_t run = geometry->x.taps * geometry->channels / geometry->groups * element_size;
    blocks->gathered_stride = ulna_round_up(
        (linear->depth * element_size) + (run <= CPU_SHORT_RUN ? CPU_SHORT_RUN : CPU_ROW_SLACK),
        CPU_SHORT_RUN);
    blocks->gathered_size = ulna_round_up(
        (blocks->block_rows * blocks->gathered_stride) + blocks->overrun, ULNA_CACHE_LINE);

    const size_t count = ulna_divide_up(blocks->row_count, blocks->block_rows) * geometry->groups;
    const size_t panels = ulna_divide_up(linear->columns, cpu_panel_columns(model));
    const size_t wanted = cpu_column_shares(model, count, panels);
    blocks->share_columns = ulna_divide_up(panels, wanted) * cpu_panel_columns(model);
    blocks->shares = ulna_divide_up(linear->columns, blocks->share_columns);
    const size_t vectors = blocks->row_count * geometry->groups * panels * 2;
    return (cpu_phase){count * blocks->shares, ulna_size_mul(vectors, 4 + (linear->depth / 3))};
}

typedef struct gatherer {
    const cpu_blocks *blocks;
    void (*copy_runs)(const cpu_byte_runs *runs);
    const uint8_t *input_end;
    size_t pixel_size, tap_size;
    size_t first_inner, end_inner; // the outputs of a row whose windows need no padding
} gatherer;

// Runs that end near the end of the input are copied exactly.
static void copy_runs(const gatherer *g, cpu_byte_runs runs) {
    while (runs.count && (size_t)(g->input_end - runs.from) <
                             ((runs.count - 1) * runs.from_stride) + runs.size + CPU_ROW_SLACK) {
        runs.count--;
        memcpy(runs.to + (runs.count * runs.to_stride), runs.from + (runs.count * runs.from_stride),
               runs.size);
    }
    g->copy_runs(&runs);
}

// One row of the windows of the outputs from `first` up to `end`, tap by tap.
static void gather_taps(const gatherer *g, const uint8_t *row, size_t first, size_t end,
                        uint8_t *to) {
    const cpu_conv_axis *axis = &g->blocks->geometry.x;
    const size_t stride = g->blocks->gathered_stride;
    for (size_t tap = 0; tap < axis->taps; tap++, to += g->tap_size) {
        for (size_t x = first; x < end; x++) {
            const size_t at = (x * axis->stride) + (tap * axis->dilation) - axis->pad;
            if (at < axis->input) {
                copy_runs(g, (cpu_byte_runs){to + ((x - first) * stride),
                                             row + (at * g->pixel_size), 1, g->tap_size});
            } else {
                memset(to + ((x - first) * stride), g->blocks->padding, g->tap_size);
            }
        }
    }
}

// The same for one output at an edge, where taps lie side by side.
static void gather_edge(const gatherer *g, const uint8_t *row, size_t x, uint8_t *to) {
    const cpu_conv_axis *axis = &g->blocks->geometry.x;
    const int64_t start = (int64_t)(x * axis->stride) - (int64_t)axis->pad;
    const size_t first = (size_t)ulna_clamp_int(-start, 0, (int64_t)axis->taps);
    const size_t end =
        (size_t)ulna_clamp_int((int64_t)axis->input - start, (int64_t)first, (int64_t)axis->taps);
    if (first) {
        memset(to, g->blocks->padding, first * g->tap_size);
    }
    if (first < end) {
        memcpy(to + (first * g->tap_size), row + (((size_t)start + first) * g->pixel_size),
               (end - first) * g->tap_size);
    }
    if (end < axis->taps) {
        memset(to + (end * g->tap_size), g->blocks->padding, (axis->taps - end) * g->tap_size);
    }
}

// `row` is NULL in the padding.
static void gather_row(const gatherer *g, const uint8_t *row, size_t first, size_t end,
                       uint8_t *to) {
    const cpu_conv_axis *axis = &g->blocks->geometry.x;
    const size_t stride = g->blocks->gathered_stride;
    const size_t size = axis->taps * g->tap_size;
    if (row && axis->taps > 1 && (axis->dilation > 1 || g->tap_size < g->pixel_size)) {
        gather_taps(g, row, first, end, to);
        return;
    }
    for (size_t x = first; x < end; x++, to += stride) {
        if (!row) {
            memset(to, g->blocks->padding, size);
        } else if (x < g->first_inner || x >= g->end_inner) {
            gather_edge(g, row, x, to);
        } else {
            const size_t count = ulna_min_size(end, g->end_inner) - x;
            const uint8_t *from = row + (((x * axis->stride) - axis->pad) * g->pixel_size);
            copy_runs(g,
                      (cpu_byte_runs){to, from, count, size, stride, axis->stride * g->pixel_size});
            x += count - 1;
            to += (count - 1) * stride;
        }
    }
}

static void gather(const cpu_tasks *tasks, const cpu_blocks *blocks, const uint8_t *input,
                   const cpu_row_block *block) {
    const cpu_conv_axis *y = &blocks->geometry.y;
    const cpu_conv_axis *x = &blocks->geometry.x;
    gatherer g = {blocks, tasks->model->kernels.integer.copy_runs, input + blocks->input_size,
                  blocks->geometry.channels * blocks->element_size};
    g.tap_size = g.pixel_size / blocks->geometry.groups;
    g.first_inner = ulna_divide_up(x->pad, x->stride);
    g.end_inner = x->input + x->pad < x->taps ? 0 : ((x->input + x->pad - x->taps) / x->stride) + 1;
    const size_t row_size = x->input * g.pixel_size;
    size_t first = block->first_row % x->output;
    size_t row = block->first_row / x->output % y->output;
    input += (block->first_row / x->output / y->output * y->input * row_size) +
             (block->group * g.tap_size);
    uint8_t *to = tasks->thread_scratch;
    for (size_t left = block->row_count; left; first = 0) {
        const size_t count = ulna_min_size(left, x->output - first);
        for (size_t tap = 0; tap < y->taps; tap++) {
            const size_t at = (row * y->stride) + (tap * y->dilation) - y->pad;
            gather_row(&g, at < y->input ? input + (at * row_size) : NULL, first, first + count,
                       to + (tap * x->taps * g.tap_size));
        }
        to += count * blocks->gathered_stride;
        left -= count;
        if (++row == y->output && left) {
            row = 0;
            input += y->input * row_size;
        }
    }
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
        gather(tasks, blocks, input, &block);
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
        gather(tasks, blocks, input, &block);
    }
    return block;
}
