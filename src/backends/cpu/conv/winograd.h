// What Winograd convolutions share: which layers suit the 3x3 ones, and their tiles.
#ifndef ULNA_CPU_CONV_WINOGRAD_H
#define ULNA_CPU_CONV_WINOGRAD_H

#include "backends/cpu/fusion/output.h"
#include "backends/cpu/gemm/geometry.h"

// Whether it is 3x3 and in one group, with no stride or dilation.
static inline bool cpu_suits_winograd(const cpu_geometry *g) {
    return g->groups == 1 && g->y.taps == 3 && g->y.stride == 1 && g->y.dilation == 1 &&
           g->x.taps == 3 && g->x.stride == 1 && g->x.dilation == 1;
}

// A tile has `side` by `side` outputs. They are numbered by image, row and column.
static inline size_t cpu_winograd_tiles(const cpu_geometry *g, size_t side) {
    return g->batch * ulna_divide_up(g->y.output, side) * ulna_divide_up(g->x.output, side);
}

static inline size_t cpu_winograd_positions(size_t side) {
    return (side + 2) * (side + 2);
}

// In floats, from one position of some tiles to the next. An odd number of cache lines keeps the
// positions in different cache sets.
static inline size_t cpu_position_stride(size_t tiles, size_t columns) {
    const size_t line = ULNA_CACHE_LINE / sizeof(float);
    return ulna_round_up(tiles * columns, 2 * line) + line;
}

typedef struct cpu_tile_cursor {
    const cpu_geometry *geometry;
    size_t side;
    size_t image, y, x; // of the tile's first output
} cpu_tile_cursor;

static inline cpu_tile_cursor cpu_tile_at(const cpu_geometry *g, size_t side, size_t index) {
    const size_t down = ulna_divide_up(g->y.output, side);
    const size_t across = ulna_divide_up(g->x.output, side);
    return (cpu_tile_cursor){g, side, index / across / down, index / across % down * side,
                             index % across * side};
}

static inline void cpu_next_tile(cpu_tile_cursor *at) {
    at->x += at->side;
    if (at->x >= at->geometry->x.output) {
        at->x = 0;
        at->y += at->side;
    }
    if (at->y >= at->geometry->y.output) {
        at->y = 0;
        at->image++;
    }
}

static inline size_t cpu_tile_pixel(const cpu_tile_cursor *at) {
    return (((at->image * at->geometry->y.output) + at->y) * at->geometry->x.output) + at->x;
}

// Bit i: the i-th of `count` inputs, from where that output's window starts, is not padding.
static inline unsigned cpu_inputs_inside(const cpu_conv_axis *axis, size_t output, size_t count) {
    unsigned bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits |= (unsigned)(output + i - axis->pad < axis->input) << i;
    }
    return bits;
}

// Points the job at the tile's part of the image.
static inline void cpu_aim_input(const cpu_tile_cursor *at, cpu_winograd_input *job) {
    const cpu_geometry *g = at->geometry;
    job->channels = g->channels;
    job->row_stride = g->x.input * g->channels;
    job->corner =
        ((((g->is_volume ? 0 : at->image) * g->y.input) + at->y - g->y.pad) * job->row_stride) +
        ((at->x - g->x.pad) * g->channels);
    job->slices = cpu_window_slices(g);
    for (size_t i = 0; g->is_volume && i < job->slices; i++) {
        const size_t image = cpu_input_image(g, at->image, i);
        job->slice_offsets[i] = image == CPU_PADDING_SLICE ? image : image * cpu_image_elements(g);
    }
    job->rows = cpu_inputs_inside(&g->y, at->y, at->side + 2);
    job->columns = cpu_inputs_inside(&g->x, at->x, at->side + 2);
    job->height = g->y.output - at->y;
    job->width = g->x.output - at->x;
}

// Points the job at some columns of the tile's part of the output.
static inline void cpu_aim_output(const cpu_tile_cursor *at, const cpu_output *output,
                                  size_t column, size_t columns, cpu_winograd_output *job) {
    const cpu_geometry *g = at->geometry;
    const size_t pixel = cpu_tile_pixel(at);
    job->out = cpu_output_block(output, pixel, ulna_min_size(at->side, g->x.output - at->x), column,
                                columns);
    job->height = ulna_min_size(at->side, g->y.output - at->y);
    job->row_stride = g->x.output * output->pitch;
    job->store = cpu_store_at(&output->store, (pixel * output->pitch) + column, column);
}

// Runs the epilogue on some columns of that many tiles, taking those of a row together.
static inline void cpu_run_epilogue_on_tiles(cpu_tile_cursor at, size_t count,
                                             const cpu_output *output, size_t column,
                                             size_t columns) {
    const cpu_geometry *g = at.geometry;
    while (output->op_count && count) {
        const size_t tiles = ulna_min_size(count, ulna_divide_up(g->x.output - at.x, at.side));
        const size_t pixels = ulna_min_size(tiles * at.side, g->x.output - at.x);
        for (size_t y = 0; y < ulna_min_size(at.side, g->y.output - at.y); y++) {
            const cpu_block row = cpu_output_block(output, cpu_tile_pixel(&at) + (y * g->x.output),
                                                   pixels, column, columns);
            ulna_cpu_run_epilogue(output, &row, column);
        }
        at.x += (tiles - 1) * at.side;
        cpu_next_tile(&at);
        count -= tiles;
    }
}

#endif
