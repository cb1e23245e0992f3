// The sizes of a convolution, always as two-dimensional: one dimension is an image one row high,
// and a matrix product is a 1x1 convolution along a row. In a volume each slice of the output is an
// image, whose window lies in several slices of the input.
#ifndef ULNA_CPU_GEMM_GEOMETRY_H
#define ULNA_CPU_GEMM_GEOMETRY_H

#include "backends/cpu/implementation.h"

typedef struct cpu_geometry {
    size_t batch, channels, outputs, groups;
    cpu_conv_axis y, x;
    bool is_volume; // `batch` then counts the output's slices
    cpu_conv_axis z;
} cpu_geometry;

static inline cpu_conv_axis cpu_pointwise_axis(size_t size) {
    return (cpu_conv_axis){.input = size, .output = size, .taps = 1, .stride = 1, .dilation = 1};
}

static inline bool cpu_is_pointwise_axis(const cpu_conv_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && !axis->pad && axis->output == axis->input;
}

static inline cpu_geometry cpu_product_geometry(size_t rows, size_t depth, size_t columns,
                                                size_t groups) {
    return (cpu_geometry){.batch = 1,
                          .channels = depth,
                          .outputs = columns,
                          .groups = groups,
                          .y = cpu_pointwise_axis(1),
                          .x = cpu_pointwise_axis(rows)};
}

// Of a convolution, or a product with constant weights. While the input's shape is unknown its
// typical shape stands in, and the sizes that even that lacks are 0.
cpu_geometry ulna_cpu_geometry(const ulna_layer *head);

// Whether a window's padding is not absurd to spell out.
ulna_status ulna_cpu_supports_window(const ulna_layer *head, ulna_error *reason);

// Whether each output pixel of a convolution depends on the same pixel of its input alone.
bool ulna_cpu_is_pointwise(const ulna_layer *head);

// The inputs and padding that one output reads, and that all of them do.
static inline size_t cpu_window_span(const cpu_conv_axis *axis) {
    return ((axis->taps - 1) * axis->dilation) + 1;
}

static inline size_t cpu_axis_span(const cpu_conv_axis *axis) {
    return ((axis->output - 1) * axis->stride) + cpu_window_span(axis);
}

static inline size_t cpu_window_slices(const cpu_geometry *g) {
    return g->is_volume ? g->z.taps : 1;
}

static inline size_t cpu_window_taps(const cpu_geometry *g) {
    return cpu_window_slices(g) * g->y.taps * g->x.taps;
}

// Which image of the input lies under that slice of the window, for that image of the output; or
// CPU_PADDING_SLICE.
static inline size_t cpu_input_image(const cpu_geometry *g, size_t image, size_t slice) {
    if (!g->is_volume) {
        return image;
    }
    const size_t z = (image % g->z.output * g->z.stride) + (slice * g->z.dilation) - g->z.pad;
    return z < g->z.input ? (image / g->z.output * g->z.input) + z : CPU_PADDING_SLICE;
}

// Whether each channel has one output of its own.
static inline bool cpu_is_depthwise(const cpu_geometry *g) {
    return g->groups == g->channels && g->groups == g->outputs;
}

// Of one image of the input.
static inline size_t cpu_image_elements(const cpu_geometry *g) {
    return ulna_size_mul(g->y.input * g->x.input, g->channels);
}

static inline size_t cpu_output_pixels(const cpu_geometry *geometry) {
    return geometry->batch * geometry->y.output * geometry->x.output;
}

#endif
