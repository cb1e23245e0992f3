// Points a product's rows at an image.
#include "backends/cpu/matrix/patches.h"

#include <string.h>

static bool leaves_image(const cpu_conv_axis *axis) {
    return axis->pad > 0 || cpu_axis_span(axis) > axis->input;
}

bool ulna_cpu_plan_patches(const cpu_model *model, ulna_step *step, const cpu_geometry *geometry,
                           cpu_patches *patches) {
    const cpu_conv_axis *y = &geometry->y;
    const cpu_conv_axis *x = &geometry->x;
    const bool is_padded = leaves_image(y) || leaves_image(x);
    // The taps of one row of the window are one run, unless something lies between them.
    size_t run = geometry->groups == 1 && x->dilation == 1 ? x->taps : 1;
    const size_t channels = geometry->channels / geometry->groups;
    // A kernel that takes them one by one is faster for short runs.
    const size_t pieces = y->taps * x->taps > 1 && run * channels < 24 && run * channels % 4 ? channels : 1;
    run = pieces > 1 ? 1 : run;
    const size_t runs = x->taps / run;
    *patches = (cpu_patches){
        .geometry = *geometry,
        .is_pointwise = !is_padded && y->taps * x->taps == 1 && y->stride * x->stride == 1,
        .is_padded = is_padded,
        .height = is_padded ? cpu_axis_span(y) : y->input,
        .width = is_padded ? cpu_axis_span(x) : x->input,
        .segments = model->host->reserve_step(step, y->taps * runs * pieces * sizeof(size_t)),
        .segment_count = y->taps * runs * pieces,
        .depth = run * channels / pieces,
    };
    for (size_t i = 0; patches->segments && i < patches->segment_count; i++) {
        const size_t tap = i / pieces;
        const size_t pixel = (tap / runs * y->dilation * patches->width) + (tap % runs * x->dilation);
        patches->segments[i] = (pixel * geometry->channels) + (i % pieces);
    }
    return patches->segments != NULL;
}

// The pixel under an output's first tap.
static size_t corner(const cpu_patches *patches, size_t pixel) {
    const cpu_geometry *g = &patches->geometry;
    const size_t row = pixel / g->x.output;
    const size_t top = (row / g->y.output * patches->height) + (row % g->y.output * g->y.stride);
    return ulna_size_add(ulna_size_mul(top, patches->width), pixel % g->x.output * g->x.stride);
}

static size_t band_end(const cpu_patches *patches, size_t last_pixel) {
    const cpu_geometry *g = &patches->geometry;
    const size_t reach = ((cpu_window_span(&g->y) - 1) * patches->width) + cpu_window_span(&g->x);
    return ulna_size_add(corner(patches, last_pixel), reach);
}

static size_t starts_size(size_t count) {
    return ulna_round_up(count * sizeof(size_t), ULNA_CACHE_LINE);
}

size_t ulna_cpu_patches_scratch(const cpu_patches *patches, size_t first_pixel, size_t count) {
    if (!patches->is_padded) {
        return patches->is_pointwise ? 0 : starts_size(count);
    }
    const size_t pixels = band_end(patches, first_pixel + count - 1) - corner(patches, first_pixel);
    const size_t bytes = ulna_size_mul(pixels, patches->geometry.channels * sizeof(float));
    return ulna_size_add(starts_size(count), ulna_round_up(bytes, ULNA_CACHE_LINE));
}

// Copies the padded image's pixels from `first` up to `end`.
static void copy_band(const cpu_patches *patches, const float *input, size_t first, size_t end,
                      float *band) {
    const cpu_geometry *g = &patches->geometry;
    const size_t pixel_size = g->channels * sizeof(float);
    size_t left = first % patches->width;
    for (size_t row = first / patches->width; first < end; row++, left = 0) {
        const size_t count = ulna_min_size(patches->width - left, end - first);
        const size_t y = (row % patches->height) - g->y.pad;
        const size_t before = left < g->x.pad ? ulna_min_size(g->x.pad - left, count) : 0;
        const size_t x = left + before - g->x.pad;
        size_t inside = 0;
        if (y < g->y.input && x < g->x.input) {
            const size_t from = ((((row / patches->height) * g->y.input) + y) * g->x.input) + x;
            inside = ulna_min_size(g->x.input - x, count - before);
            memcpy(band + (before * g->channels), input + (from * g->channels),
                   inside * pixel_size);
        }
        memset(band, 0, before * pixel_size);
        memset(band + ((before + inside) * g->channels), 0, (count - before - inside) * pixel_size);
        band += count * g->channels;
        first += count;
    }
}

cpu_rows ulna_cpu_gather_patches(const cpu_patches *patches, const float *input, size_t first_pixel,
                                 size_t count, void *scratch) {
    const cpu_geometry *g = &patches->geometry;
    cpu_rows rows = {input,         NULL, g->channels, patches->segments, patches->segment_count,
                     patches->depth};
    if (patches->is_pointwise) {
        rows.data += first_pixel * g->channels;
        return rows;
    }
    size_t origin = 0;
    if (patches->is_padded) {
        float *band = (float *)((char *)scratch + starts_size(count));
        origin = corner(patches, first_pixel);
        copy_band(patches, input, origin, band_end(patches, first_pixel + count - 1), band);
        rows.data = band;
    }
    size_t *starts = scratch;
    for (size_t i = 0; i < count;) {
        const size_t row_end = i + g->x.output - ((first_pixel + i) % g->x.output);
        size_t start = (corner(patches, first_pixel + i) - origin) * g->channels;
        for (; i < ulna_min_size(row_end, count); i++, start += g->x.stride * g->channels) {
            starts[i] = start;
        }
    }
    rows.starts = starts;
    rows.stride = patches->width >= g->x.output * g->x.stride ? g->x.stride * g->channels : 0;
    return rows;
}
