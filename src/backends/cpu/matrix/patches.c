// Points a product's rows at an image.
#include "backends/cpu/matrix/patches.h"

#include <string.h>

#define SHORT_RUN 24 // floats; the kernel takes such a run faster one by one than in fours

static bool leaves_image(const cpu_conv_axis *axis) {
    return axis->pad > 0 || cpu_axis_span(axis) > axis->input;
}

// From one pixel's first value to that of the next in its row.
static size_t pixel_stride(const cpu_patches *patches) {
    return patches->is_planar ? 1 : patches->geometry.channels;
}

// The taps of one row of the window are one run, unless something lies between them.
static size_t segment_depth(const cpu_patches *patches) {
    const cpu_geometry *g = &patches->geometry;
    const size_t run =
        g->channels / g->groups * (g->groups == 1 && g->x.dilation == 1 ? g->x.taps : 1);
    const bool is_short = g->y.taps * g->x.taps > 1 && run < SHORT_RUN && run % 4;
    return patches->is_planar || is_short ? 1 : run;
}

bool ulna_cpu_plan_patches(const cpu_model *model, ulna_step *step, const cpu_geometry *geometry,
                           const cpu_source *source, cpu_patches *patches) {
    const cpu_conv_axis *y = &geometry->y;
    const cpu_conv_axis *x = &geometry->x;
    const size_t channels = geometry->channels / geometry->groups;
    const bool is_padded = leaves_image(y) || leaves_image(x);
    const bool is_planar = source && source->is_planar;
    *patches = (cpu_patches){
        .geometry = *geometry,
        .is_pointwise =
            !is_padded && !is_planar && y->taps * x->taps == 1 && y->stride * x->stride == 1,
        .is_copied = is_padded || (source && source->layer_count),
        .is_planar = is_planar,
        .height = is_padded ? cpu_axis_span(y) : y->input,
        .width = is_padded ? cpu_axis_span(x) : x->input,
    };
    patches->depth = segment_depth(patches);
    patches->segment_count = y->taps * x->taps * channels / patches->depth;
    patches->segments = model->host->reserve_step(step, patches->segment_count * sizeof(size_t));
    for (size_t i = 0; patches->segments && i < patches->segment_count; i++) {
        const size_t tap = i * patches->depth / channels;
        patches->segments[i] = (tap / x->taps * y->dilation * patches->width * geometry->channels) +
                               (tap % x->taps * x->dilation * pixel_stride(patches)) +
                               (i * patches->depth % channels * (is_planar ? patches->width : 1));
    }
    return patches->segments != NULL;
}

// The pixel under an output's first tap.
typedef struct corner {
    size_t row, column;
} corner;

static corner corner_of(const cpu_patches *patches, size_t pixel) {
    const cpu_geometry *g = &patches->geometry;
    const size_t row = pixel / g->x.output;
    return (corner){(row / g->y.output * patches->height) + (row % g->y.output * g->y.stride),
                    pixel % g->x.output * g->x.stride};
}

// The padded image's pixels that some outputs read. Planes come in whole rows.
typedef struct band {
    corner first;
    size_t pixels;
} band;

static band band_of(const cpu_patches *patches, size_t first_pixel, size_t count) {
    const cpu_geometry *g = &patches->geometry;
    corner first = corner_of(patches, first_pixel);
    corner end = corner_of(patches, first_pixel + count - 1);
    end.column = patches->is_planar ? patches->width : end.column + cpu_window_span(&g->x);
    first.column = patches->is_planar ? 0 : first.column;
    const size_t rows = end.row - first.row + cpu_window_span(&g->y) - 1;
    return (band){first,
                  ulna_size_add(ulna_size_mul(rows, patches->width), end.column) - first.column};
}

static size_t starts_size(const cpu_patches *patches, size_t count) {
    return patches->is_pointwise ? 0 : ulna_round_up(count * sizeof(size_t), ULNA_CACHE_LINE);
}

size_t ulna_cpu_patches_scratch(const cpu_patches *patches, size_t first_pixel, size_t count) {
    const size_t pixels = patches->is_copied ? band_of(patches, first_pixel, count).pixels : 0;
    const size_t bytes = ulna_size_mul(pixels, patches->geometry.channels * sizeof(float));
    return ulna_size_add(starts_size(patches, count), ulna_round_up(bytes, ULNA_CACHE_LINE));
}

// Writes the pixels, with zeros before them and after them up to `length` in all.
static void copy_row(const cpu_model *model, const cpu_patches *patches, const cpu_input *input,
                     cpu_pixels pixels, size_t before, size_t length, float *to) {
    const cpu_geometry *g = &patches->geometry;
    const size_t floats = pixel_stride(patches);
    const size_t planes = patches->is_planar ? g->channels : 1;
    for (size_t plane = 0; plane < planes; plane++, to += length) {
        const size_t first =
            (((pixels.image * planes) + plane) * g->y.input * g->x.input) + pixels.first;
        const size_t end = before + pixels.count;
        memset(to, 0, before * floats * sizeof *to);
        if (pixels.count && input->source && !patches->is_planar) {
            ulna_cpu_read_source(model, input, pixels, to + (before * floats));
        } else if (pixels.count) {
            memcpy(to + (before * floats), input->data + (first * floats),
                   pixels.count * floats * sizeof *to);
        }
        memset(to + (end * floats), 0, (length - end) * floats * sizeof *to);
    }
}

static void copy_band(const cpu_model *model, const cpu_patches *patches, const cpu_input *input,
                      band b, float *to) {
    const cpu_geometry *g = &patches->geometry;
    size_t image = b.first.row / patches->height;
    size_t row = b.first.row % patches->height;
    for (size_t left = b.first.column; b.pixels; left = 0) {
        const size_t length = ulna_min_size(patches->width - left, b.pixels);
        const size_t before = left < g->x.pad ? ulna_min_size(g->x.pad - left, length) : 0;
        const size_t y = row - g->y.pad;
        const size_t x = left + before - g->x.pad;
        const bool is_inside = y < g->y.input && x < g->x.input;
        const cpu_pixels pixels = {image, (y * g->x.input) + x,
                                   is_inside ? ulna_min_size(g->x.input - x, length - before) : 0};
        copy_row(model, patches, input, pixels, before, length, to);
        to += length * g->channels;
        b.pixels -= length;
        row = row + 1 < patches->height ? row + 1 : 0;
        image += row == 0;
    }
}

// Without a window, an image is one long row.
static void copy_pixels(const cpu_model *model, const cpu_patches *patches, const cpu_input *input,
                        size_t first, size_t count, float *to) {
    const size_t area = patches->height * patches->width;
    for (cpu_pixels pixels = {first / area, first % area}; count; pixels.image++) {
        pixels.count = ulna_min_size(count, area - pixels.first);
        ulna_cpu_read_source(model, input, pixels, to);
        to += pixels.count * patches->geometry.channels;
        count -= pixels.count;
        pixels.first = 0;
    }
}

void ulna_cpu_gather_patches(const cpu_model *model, const cpu_patches *patches,
                             const cpu_input *input, size_t first_pixel, size_t count,
                             void *scratch) {
    const cpu_geometry *g = &patches->geometry;
    if (patches->is_pointwise) {
        if (patches->is_copied) {
            copy_pixels(model, patches, input, first_pixel, count, scratch);
        }
        return;
    }
    corner origin = {0};
    if (patches->is_copied) {
        const band b = band_of(patches, first_pixel, count);
        copy_band(model, patches, input, b,
                  (float *)((char *)scratch + starts_size(patches, count)));
        origin = b.first;
    }
    size_t *starts = scratch;
    const size_t step = g->x.stride * pixel_stride(patches);
    size_t row_end = g->x.output - (first_pixel % g->x.output);
    for (size_t i = 0; i < count; row_end += g->x.output) {
        const corner c = corner_of(patches, first_pixel + i);
        size_t start = ((c.row - origin.row) * patches->width * g->channels) +
                       ((c.column - origin.column) * pixel_stride(patches));
        for (const size_t end = ulna_min_size(row_end, count); i < end; i++, start += step) {
            starts[i] = start;
        }
    }
}

cpu_rows ulna_cpu_patch_rows(const cpu_patches *patches, const cpu_input *input, size_t first_pixel,
                             size_t count, const void *scratch) {
    const cpu_geometry *g = &patches->geometry;
    cpu_rows rows = {input->data,   NULL, g->channels, patches->segments, patches->segment_count,
                     patches->depth};
    if (patches->is_copied) {
        rows.data = (const float *)((const char *)scratch + starts_size(patches, count));
    } else if (patches->is_pointwise) {
        rows.data += first_pixel * g->channels;
    }
    if (!patches->is_pointwise) {
        rows.starts = scratch;
        rows.stride =
            patches->width >= g->x.output * g->x.stride ? g->x.stride * pixel_stride(patches) : 0;
    }
    return rows;
}
