// Copies the windows of a block of output pixels into rows, then writes the padding over them.
#include "backends/cpu/integer/blocks.h"

#include <string.h>

// The windows of some outputs of one row.
typedef struct window_row {
    const cpu_blocks *blocks;
    const cpu_integer_kernels *kernels;
    const uint8_t *input;
    size_t pixel_size, tap_size;
    size_t first_tap, end_tap; // the rows of the window that are in the image
    size_t offset, row_step;   // of the first of those in the input, and to the next
    size_t first, end;         // the outputs
    uint8_t *to;
} window_row;

// Where an output's tap is along the row; past the input's size if it is in the padding.
static size_t column_of(const window_row *w, size_t output, size_t tap) {
    const cpu_conv_axis *x = &w->blocks->geometry.x;
    return (output * x->stride) + (tap * x->dilation) - x->pad;
}

// `taps` adjacent taps of each row of each window, whether in the image or beside it.
static cpu_byte_runs runs_of(const window_row *w, size_t first, size_t end, size_t tap,
                             size_t taps) {
    const cpu_conv_axis *x = &w->blocks->geometry.x;
    const size_t stride = w->blocks->gathered_stride;
    return (cpu_byte_runs){.to = w->to + ((first - w->first) * stride) +
                                 (((w->first_tap * x->taps) + tap) * w->tap_size),
                           .size = taps * w->tap_size,
                           .runs = w->end_tap - w->first_tap,
                           .to_step = x->taps * w->tap_size,
                           .from_step = w->row_step,
                           .count = end - first,
                           .to_stride = stride,
                           .from_stride = x->stride * w->pixel_size};
}

// It touches no byte but those of the taps that are in the image.
static void copy_exactly(const window_row *w, size_t output, size_t taps_together) {
    const cpu_conv_axis *x = &w->blocks->geometry.x;
    for (size_t tap = 0, taps = 1; tap < x->taps; tap += taps) {
        const size_t column = column_of(w, output, tap);
        taps = column < x->input
                   ? ulna_min_size(ulna_min_size(taps_together, x->taps - tap), x->input - column)
                   : 1;
        const cpu_byte_runs runs = runs_of(w, output, output + 1, tap, taps);
        for (size_t run = 0; column < x->input && run < runs.runs; run++) {
            memcpy(runs.to + (run * runs.to_step),
                   w->input + w->offset + (column * w->pixel_size) + (run * w->row_step),
                   runs.size);
        }
    }
}

// Whether whole rows of the output's window can be copied without leaving the input tensor.
static bool is_inside(const window_row *w, size_t output) {
    const size_t size = w->blocks->geometry.x.taps * w->tap_size;
    const size_t start = w->offset + (column_of(w, output, 0) * w->pixel_size);
    const size_t reach =
        ((w->end_tap - w->first_tap - 1) * w->row_step) + size + cpu_run_chunk(size);
    return start < w->blocks->input_size && reach <= w->blocks->input_size - start;
}

// Taps that lie side by side are copied together, even where that takes in the end of another row.
static void copy_windows(const window_row *w) {
    const cpu_conv_axis *x = &w->blocks->geometry.x;
    const bool are_adjacent = x->taps == 1 || (x->dilation == 1 && w->tap_size == w->pixel_size);
    size_t first = w->first;
    size_t end = w->end;
    while (first < end && !(are_adjacent && is_inside(w, first))) {
        copy_exactly(w, first++, are_adjacent ? x->taps : 1);
    }
    while (first < end && !is_inside(w, end - 1)) {
        copy_exactly(w, --end, x->taps);
    }
    if (first < end) {
        cpu_byte_runs runs = runs_of(w, first, end, 0, x->taps);
        runs.from = w->input + (w->offset + (column_of(w, first, 0) * w->pixel_size));
        w->kernels->copy_runs(&runs);
    }
}

static void pad_windows(const window_row *w) {
    const cpu_geometry *g = &w->blocks->geometry;
    const uint8_t padding = w->blocks->padding;
    for (size_t tap = 0; w->first_tap < w->end_tap && tap < g->x.taps; tap++) {
        size_t first = w->first;
        size_t end = w->end;
        while (first < end && column_of(w, first, tap) >= g->x.input) {
            first++;
        }
        while (first < end && column_of(w, end - 1, tap) >= g->x.input) {
            end--;
        }
        const size_t sides[2][2] = {{w->first, first}, {end, w->end}};
        for (size_t i = 0; i < 2; i++) {
            if (sides[i][0] < sides[i][1]) {
                const cpu_byte_runs runs = runs_of(w, sides[i][0], sides[i][1], tap, 1);
                w->kernels->fill_runs(&runs, padding);
            }
        }
    }
    const size_t row_size = g->x.taps * w->tap_size;
    const size_t bands[2][2] = {{0, w->first_tap}, {w->end_tap, g->y.taps}};
    for (size_t i = 0; i < 2; i++) {
        if (bands[i][0] < bands[i][1]) {
            const cpu_byte_runs runs = {
                w->to + (bands[i][0] * row_size), .size = (bands[i][1] - bands[i][0]) * row_size,
                .runs = 1, .count = w->end - w->first, .to_stride = w->blocks->gathered_stride};
            w->kernels->fill_runs(&runs, padding);
        }
    }
}

void ulna_cpu_gather_block(const cpu_tasks *tasks, const cpu_blocks *blocks, const uint8_t *input,
                           const cpu_row_block *block) {
    const cpu_conv_axis *y = &blocks->geometry.y;
    const cpu_conv_axis *x = &blocks->geometry.x;
    window_row w = {blocks,
                    &tasks->model->kernels.integer,
                    input,
                    blocks->geometry.channels * blocks->element_size,
                    .first = block->first_row % x->output,
                    .to = tasks->thread_scratch};
    const size_t row_size = x->input * w.pixel_size;
    w.tap_size = w.pixel_size / blocks->geometry.groups;
    w.row_step = y->dilation * row_size;
    size_t row = block->first_row / x->output % y->output;
    size_t image = block->first_row / x->output / y->output;
    for (size_t left = block->row_count; left; w.first = 0) {
        const size_t top = (row * y->stride) - y->pad;
        w.end = ulna_min_size(w.first + left, x->output);
        w.first_tap = 0;
        w.end_tap = y->taps;
        while (w.first_tap < w.end_tap && top + (w.first_tap * y->dilation) >= y->input) {
            w.first_tap++;
        }
        while (w.first_tap < w.end_tap && top + ((w.end_tap - 1) * y->dilation) >= y->input) {
            w.end_tap--;
        }
        w.offset = (((image * y->input) + top) * row_size) + (w.first_tap * w.row_step) +
                   (block->group * w.tap_size);
        if (w.first_tap < w.end_tap) {
            copy_windows(&w);
        }
        pad_windows(&w);
        w.to += (w.end - w.first) * blocks->gathered_stride;
        left -= w.end - w.first;
        row = row + 1 < y->output ? row + 1 : 0;
        image += row == 0;
    }
}
