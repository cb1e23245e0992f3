#include "backends/cpu/gemm/im2col.h"

#include <string.h>

// In place, a run shorter than this goes faster one value at a time than in fours with a remainder.
#define SHORT_RUN 24

// ---- Planning

static bool leaves_image(const cpu_conv_axis *axis) {
    return axis->pad > 0 || cpu_axis_span(axis) > axis->input;
}

// From one pixel's first value to that of the next in its row.
static size_t pixel_stride(const cpu_im2col *im2col) {
    return im2col->is_planar ? 1 : im2col->geometry.channels;
}

// Whether a row of the band has several lines, one after another. It is then copied whole.
static bool has_layered_rows(const cpu_im2col *im2col) {
    return im2col->is_planar || im2col->geometry.is_volume;
}

// From one row of the band, or of the input, to the next.
static size_t row_pitch(const cpu_im2col *im2col) {
    return cpu_window_slices(&im2col->geometry) * im2col->width * im2col->geometry.channels;
}

// The taps of one row of the window are one run, unless something lies between them.
static size_t segment_depth(const cpu_im2col *im2col) {
    const cpu_geometry *g = &im2col->geometry;
    const size_t run =
        g->channels / g->groups * (g->groups == 1 && g->x.dilation == 1 ? g->x.taps : 1);
    const bool is_short = !im2col->joins && !im2col->is_staged && cpu_window_taps(g) > 1 &&
                          run < SHORT_RUN && run % 4;
    return im2col->is_planar || is_short ? 1 : run;
}

bool ulna_cpu_plan_im2col(const cpu_model *model, ulna_step *step, cpu_im2col *im2col) {
    const cpu_conv_axis *y = &im2col->geometry.y;
    const cpu_conv_axis *x = &im2col->geometry.x;
    const size_t channels = im2col->geometry.channels / im2col->geometry.groups;
    const size_t row_depth = cpu_window_taps(&im2col->geometry) * channels;
    const bool is_padded = leaves_image(y) || leaves_image(x);
    const bool has_prologue = im2col->prologue && im2col->prologue->layer_count;
    im2col->is_planar = has_prologue && im2col->prologue->is_planar && !im2col->is_staged;
    im2col->is_pointwise =
        !has_layered_rows(im2col) && cpu_is_pointwise_axis(y) && cpu_is_pointwise_axis(x);
    im2col->has_band = is_padded || has_prologue || im2col->geometry.is_volume;
    im2col->height = is_padded ? cpu_axis_span(y) : y->input;
    im2col->width = is_padded ? cpu_axis_span(x) : x->input;
    im2col->joined_stride = ulna_round_up(row_depth * im2col->element_size, 16);
    im2col->depth = segment_depth(im2col);
    im2col->segment_count = row_depth ? row_depth / im2col->depth : 1;
    im2col->segments = model->host->reserve_step(step, im2col->segment_count * sizeof(size_t));
    for (size_t i = 1; im2col->segments && i < im2col->segment_count; i++) {
        const size_t tap = i * im2col->depth / channels;
        const size_t channel = i * im2col->depth % channels;
        im2col->segments[i] =
            (tap / x->taps / y->taps * im2col->width * im2col->geometry.channels) +
            (tap / x->taps % y->taps * y->dilation * row_pitch(im2col)) +
            (tap % x->taps * x->dilation * pixel_stride(im2col)) +
            (channel * (im2col->is_planar ? im2col->width : 1));
    }
    return im2col->segments != NULL;
}

// The pixel under an output's first tap.
typedef struct corner {
    size_t row, column;
} corner;

static corner corner_of(const cpu_im2col *im2col, size_t pixel) {
    const cpu_geometry *g = &im2col->geometry;
    const size_t row = pixel / g->x.output;
    return (corner){(row / g->y.output * im2col->height) + (row % g->y.output * g->y.stride),
                    pixel % g->x.output * g->x.stride};
}

// The padded image's pixels that some outputs read.
typedef struct band {
    corner first;
    size_t pixels;
} band;

static band band_of(const cpu_im2col *im2col, cpu_pixel_block block) {
    const cpu_geometry *g = &im2col->geometry;
    corner first = corner_of(im2col, block.first);
    corner end = corner_of(im2col, block.first + block.count - 1);
    end.column = has_layered_rows(im2col) ? im2col->width : end.column + cpu_window_span(&g->x);
    first.column = has_layered_rows(im2col) ? 0 : first.column;
    const size_t rows = end.row - first.row + cpu_window_span(&g->y) - 1;
    return (band){first,
                  ulna_size_add(ulna_size_mul(rows, im2col->width), end.column) - first.column};
}

// The scratch has the start of each row, and then the band.
static size_t starts_size(const cpu_im2col *im2col, size_t count) {
    return im2col->is_pointwise ? 0 : ulna_round_up(count * sizeof(size_t), ULNA_CACHE_LINE);
}

size_t ulna_cpu_im2col_scratch(const cpu_im2col *im2col, cpu_pixel_block block) {
    size_t size = starts_size(im2col, block.count);
    if (im2col->has_band) {
        const size_t pixel_size =
            cpu_window_slices(&im2col->geometry) * im2col->geometry.channels * im2col->element_size;
        const size_t band_size = ulna_size_mul(band_of(im2col, block).pixels, pixel_size);
        size = ulna_size_add(size + CPU_ROW_SLACK, ulna_round_up(band_size, ULNA_CACHE_LINE));
    }
    return size;
}

size_t ulna_cpu_joined_scratch(const cpu_im2col *im2col, size_t rows) {
    return im2col->joins ? ulna_round_up(ulna_size_add(ulna_size_mul(rows, im2col->joined_stride),
                                                       CPU_ROW_SLACK),
                                         ULNA_CACHE_LINE)
                         : 0;
}

// ---- Filling

// Part of a row of the band: `length` pixels, of which those from `before` on are in the image.
typedef struct band_row {
    cpu_pixels inside;
    size_t before, length;
} band_row;

// Padding is a real zero: the zero point of 8 bits, and zero bytes in any other type.
static void copy_row(const cpu_model *model, const cpu_im2col *im2col, const cpu_input *input,
                     band_row row, char *to) {
    const cpu_geometry *g = &im2col->geometry;
    const size_t size = pixel_stride(im2col) * im2col->element_size;
    const size_t planes = im2col->is_planar ? g->channels : 1;
    const size_t end = row.before + row.inside.count;
    const int padding =
        im2col->element_size == 1 ? input->encoding.zero_point ^ input->encoding.flip : 0;
    for (size_t plane = 0; plane < planes; plane++, to += row.length * size) {
        const size_t first =
            (((row.inside.image * planes) + plane) * g->y.input * g->x.input) + row.inside.first;
        memset(to, padding, row.before * size);
        if (row.inside.count && input->prologue && !im2col->is_planar) {
            ulna_cpu_run_prologue(model, input->prologue, row.inside,
                                  (float *)(to + (row.before * size)));
        } else if (row.inside.count) {
            memcpy(to + (row.before * size), (const char *)input->data + (first * size),
                   row.inside.count * size);
        }
        memset(to + (end * size), padding, (row.length - end) * size);
    }
}

// Positions in the padding before the image wrap around, and so are past its size too.
static void copy_band(const cpu_model *model, const cpu_im2col *im2col, const cpu_input *input,
                      band b, char *to) {
    const cpu_geometry *g = &im2col->geometry;
    size_t image = b.first.row / im2col->height;
    size_t row = b.first.row % im2col->height;
    for (size_t left = b.first.column; b.pixels; left = 0) {
        const size_t length = ulna_min_size(im2col->width - left, b.pixels);
        const size_t before = left < g->x.pad ? ulna_min_size(g->x.pad - left, length) : 0;
        const size_t y = row - g->y.pad;
        const size_t x = left + before - g->x.pad;
        const size_t count =
            y < g->y.input && x < g->x.input ? ulna_min_size(g->x.input - x, length - before) : 0;
        for (size_t slice = 0; slice < cpu_window_slices(g); slice++) {
            const size_t source = cpu_input_image(g, image, slice);
            const cpu_pixels inside = {source, (y * g->x.input) + x,
                                       source == CPU_PADDING_SLICE ? 0 : count};
            copy_row(model, im2col, input, (band_row){inside, before, length}, to);
            to += length * g->channels * im2col->element_size;
        }
        b.pixels -= length;
        row = row + 1 < im2col->height ? row + 1 : 0;
        image += row == 0;
    }
}

// Without a window, an image is one long row.
static void run_prologue_on_pixels(const cpu_model *model, const cpu_im2col *im2col,
                                   cpu_pixel_block block, float *to) {
    const size_t area = im2col->height * im2col->width;
    for (cpu_pixels pixels = {block.first / area, block.first % area}; block.count;
         pixels.image++) {
        pixels.count = ulna_min_size(block.count, area - pixels.first);
        ulna_cpu_run_prologue(model, im2col->prologue, pixels, to);
        to += pixels.count * im2col->geometry.channels;
        block.count -= pixels.count;
        pixels.first = 0;
    }
}

// They count from `origin`, which is the first pixel of the band or of the input.
static void list_starts(const cpu_im2col *im2col, cpu_pixel_block block, corner origin,
                        size_t *starts) {
    const cpu_geometry *g = &im2col->geometry;
    const size_t stride = g->x.stride * pixel_stride(im2col);
    size_t row_end = g->x.output - (block.first % g->x.output);
    for (size_t i = 0; i < block.count; row_end += g->x.output) {
        const corner c = corner_of(im2col, block.first + i);
        size_t start = ((c.row - origin.row) * row_pitch(im2col)) +
                       ((c.column - origin.column) * pixel_stride(im2col));
        for (const size_t end = ulna_min_size(row_end, block.count); i < end;
             i++, start += stride) {
            starts[i] = start;
        }
    }
}

void ulna_cpu_fill_im2col(const cpu_model *model, const cpu_im2col *im2col, const cpu_input *input,
                          cpu_pixel_block block, void *scratch) {
    if (im2col->is_pointwise && im2col->has_band) {
        run_prologue_on_pixels(model, im2col, block, scratch);
    } else if (im2col->has_band) {
        const band b = band_of(im2col, block);
        copy_band(model, im2col, input, b, (char *)scratch + starts_size(im2col, block.count));
        list_starts(im2col, block, b.first, scratch);
    } else if (!im2col->is_pointwise) {
        list_starts(im2col, block, (corner){0}, scratch);
    }
}

// ---- Reading

cpu_rows ulna_cpu_im2col_rows(const cpu_im2col *im2col, const cpu_input *input,
                              cpu_pixel_block block, size_t group, const void *scratch) {
    const cpu_geometry *g = &im2col->geometry;
    const char *data =
        im2col->has_band ? (const char *)scratch + starts_size(im2col, block.count) : input->data;
    const size_t pixel = im2col->is_pointwise && !im2col->has_band ? block.first : 0;
    const size_t channel = group ? group * (g->channels / g->groups) : 0;
    cpu_rows rows = {.data = data + (((pixel * g->channels) + channel) * im2col->element_size),
                     .stride = g->channels,
                     .segments = im2col->segments,
                     .segment_count = im2col->segment_count,
                     .depth = im2col->depth};
    if (!im2col->is_pointwise) {
        const bool rows_overlap = im2col->width < g->x.output * g->x.stride;
        rows.starts = scratch;
        rows.stride = rows_overlap ? 0 : g->x.stride * pixel_stride(im2col);
    }
    return rows;
}

static const char *row_start(const cpu_im2col *im2col, const cpu_rows *rows, size_t row) {
    return (const char *)rows->data +
           ((rows->starts ? rows->starts[row] : row * rows->stride) * im2col->element_size);
}

cpu_rows ulna_cpu_rows_from(const cpu_im2col *im2col, const cpu_rows *rows, size_t first) {
    cpu_rows part = *rows;
    if (part.starts) {
        part.starts += first;
    } else {
        part.data = row_start(im2col, rows, first);
    }
    return part;
}

size_t ulna_cpu_rows_with_slack(const cpu_im2col *im2col, const cpu_input *input,
                                const cpu_rows *rows, size_t count) {
    const size_t reach = (rows->segments[rows->segment_count - 1] * im2col->element_size) +
                         ulna_round_up(rows->depth * im2col->element_size, CPU_ROW_SLACK);
    while (count && !im2col->has_band &&
           (size_t)(row_start(im2col, rows, count - 1) - (const char *)input->data) + reach >
               input->size) {
        count--;
    }
    return count;
}

cpu_rows ulna_cpu_join_rows(const cpu_model *model, const cpu_im2col *im2col,
                            const cpu_input *input, const cpu_rows *rows, cpu_block joined) {
    const size_t size = im2col->element_size;
    const size_t count = joined.rows;
    joined.rows = ulna_cpu_rows_with_slack(im2col, input, rows, count);
    joined.stride = im2col->joined_stride;
    model->kernels.join_segments(rows, size, &joined);
    for (size_t row = joined.rows; row < count; row++) {
        for (size_t i = 0; i < rows->segment_count; i++) {
            memcpy((char *)joined.data + (row * joined.stride) + (i * rows->depth * size),
                   row_start(im2col, rows, row) + (rows->segments[i] * size), rows->depth * size);
        }
    }
    return cpu_plain_rows(joined.data, joined.stride / size, rows->segment_count * rows->depth);
}
