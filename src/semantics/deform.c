#include "semantics/deform.h"

#include <string.h>

enum { X, OFFSETS, MASK };
enum { CORNERS = 4, LANES = 4 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

// Some adjacent channels of one picture.
typedef struct picture {
    const float *data;
    int64_t height, width, pixel_stride;
    size_t channels;
} picture;

// The pixels around a point that are inside the picture.
typedef struct corners {
    size_t count;
    const float *pixels[CORNERS];
    float weights[CORNERS];
} corners;

static void find_corners(const picture *from, float down, float right, float gain, corners *found) {
    found->count = 0;
    if (!(down > -1 && down < (float)from->height && right > -1 && right < (float)from->width)) {
        return;
    }
    const int64_t top = down < 0 ? -1 : (int64_t)down;
    const int64_t left = right < 0 ? -1 : (int64_t)right;
    const float row_weights[] = {1 - (down - (float)top), down - (float)top};
    const float column_weights[] = {1 - (right - (float)left), right - (float)left};
#pragma GCC unroll 4
    for (int corner = 0; corner < CORNERS; corner++) {
        const int64_t row = top + (corner / 2);
        const int64_t column = left + (corner % 2);
        if ((uint64_t)row < (uint64_t)from->height && (uint64_t)column < (uint64_t)from->width) {
            found->pixels[found->count] =
                from->data + (((row * from->width) + column) * from->pixel_stride);
            found->weights[found->count++] =
                row_weights[corner / 2] * column_weights[corner % 2] * gain;
        }
    }
}

// Inlined for each `count`, which is that of the corners.
static inline __attribute__((always_inline)) void blend(const corners *from, size_t count,
                                                        size_t channels, float *restrict y) {
    size_t i = 0;
    for (; i + LANES <= channels; i += LANES) {
        lanes sum = *(const lanes *)(from->pixels[0] + i) * from->weights[0];
#pragma GCC unroll 4
        for (size_t corner = 1; corner < count; corner++) {
            sum += *(const lanes *)(from->pixels[corner] + i) * from->weights[corner];
        }
        *(lanes *)(y + i) = sum;
    }
    for (; i < channels; i++) {
        float sum = from->pixels[0][i] * from->weights[0];
        for (size_t corner = 1; corner < count; corner++) {
            sum += from->pixels[corner][i] * from->weights[corner];
        }
        y[i] = sum;
    }
}

static void sample(const picture *from, float down, float right, float gain, float *y) {
    corners found;
    find_corners(from, down, right, gain, &found);
    if (found.count == CORNERS) {
        blend(&found, CORNERS, from->channels, y);
    } else if (found.count) {
        blend(&found, found.count, from->channels, y);
    } else {
        memset(y, 0, from->channels * sizeof *y);
    }
}

// Where the window of that output position starts on an axis.
static int64_t window_start(const ulna_deform_sample_desc *desc, const ulna_tensor *x, int axis,
                            int64_t position) {
    const ulna_pads pads =
        ulna_window_pads(&desc->window, axis, x->shape.dims[1 + axis], desc->taps[axis]);
    return (position * desc->window.strides[axis]) - pads.before;
}

static void sample_pixel(const ulna_deform_sample_desc *desc, const ulna_tensor *const *inputs,
                         const ulna_tensor *y, int64_t pixel) {
    const int64_t *dims = inputs[X]->shape.dims;
    const int64_t *sizes = y->shape.dims;
    const int64_t top = window_start(desc, inputs[X], 0, pixel / sizes[2] % sizes[1]);
    const int64_t left = window_start(desc, inputs[X], 1, pixel % sizes[2]);
    const int64_t image = pixel / (sizes[1] * sizes[2]);
    picture from = {.data = (const float *)inputs[X]->data + (image * dims[1] * dims[2] * dims[3]),
                    .height = dims[1],
                    .width = dims[2],
                    .pixel_stride = dims[3],
                    .channels = (size_t)(dims[3] / desc->offset_groups)};
    const float *offsets = inputs[OFFSETS]->data;
    const float *mask = inputs[MASK] ? inputs[MASK]->data : NULL;
    int64_t point = pixel * desc->offset_groups * desc->taps[0] * desc->taps[1];
    for (size_t group = 0; group < (size_t)desc->offset_groups; group++) {
        float *to = (float *)y->data + (pixel * sizes[3]) + (group * from.channels);
        for (int64_t row = 0; row < desc->taps[0]; row++) {
            const float down = (float)(top + (row * desc->window.dilations[0]));
            for (int64_t column = 0; column < desc->taps[1]; column++, point++, to += dims[3]) {
                const float right = (float)(left + (column * desc->window.dilations[1]));
                sample(&from, down + offsets[2 * point], right + offsets[(2 * point) + 1],
                       mask ? mask[point] : 1, to);
            }
        }
        from.data += from.channels;
    }
}

void ulna_sample_deformed(const ulna_deform_sample_desc *desc, const ulna_tensor *const *inputs,
                          const ulna_tensor *y, size_t first, size_t end) {
    for (size_t pixel = first; pixel < end; pixel++) {
        sample_pixel(desc, inputs, y, (int64_t)pixel);
    }
}
