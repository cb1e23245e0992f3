// Layers that read a tensor between its elements.
#ifndef ULNA_OPS_SAMPLING_H
#define ULNA_OPS_SAMPLING_H

#include <math.h>
#include <ulna/network.h>
#include <ulna/ops/window.h>

ULNA_BEGIN_DECLS

typedef enum ulna_interpolation {
    ULNA_SAMPLE_NEAREST = 0,
    ULNA_SAMPLE_LINEAR = 1,
    ULNA_SAMPLE_CUBIC = 2,
} ulna_interpolation;

// Where output index i lies in the input, for a scale s from `in` to `out` elements.
typedef enum ulna_coordinates {
    ULNA_ASYMMETRIC = 0,           // i / s
    ULNA_HALF_PIXEL = 1,           // (i + 0.5) / s - 0.5
    ULNA_ALIGN_CORNERS = 2,        // i * (in - 1) / (out - 1), or 0 if out is 1
    ULNA_PYTORCH_HALF_PIXEL = 3,   // half pixel, but 0 if out is 1
    ULNA_HALF_PIXEL_SYMMETRIC = 4, // half pixel, centred where in * s is not whole
    ULNA_SHIFTED = 5,              // (i + 0.5) / s: TensorFlow's half-pixel centres for nearest
    ULNA_SHIFTED_CORNERS = 6,      // aligned corners at i + 0.5: both of its flags for nearest
    ULNA_CROP = 7,                 // aligned corners of the region, as tf.image.crop_and_resize
} ulna_coordinates;

typedef enum ulna_nearest_rounding {
    ULNA_NEAREST_FLOOR = 0,
    ULNA_NEAREST_CEIL = 1,
    ULNA_NEAREST_HALF_DOWN = 2,
    ULNA_NEAREST_HALF_UP = 3,
    ULNA_NEAREST_BY_SCALE = 4, // ceiling when shrinking and floor when growing, as ONNX's opset 10
} ulna_nearest_rounding;

// With the last two, all the axes share one scale, and the sizes are only bounds.
typedef enum ulna_aspect {
    ULNA_ASPECT_STRETCH = 0,
    ULNA_ASPECT_NOT_LARGER = 1,
    ULNA_ASPECT_NOT_SMALLER = 2,
} ulna_aspect;

typedef struct ulna_resize_desc {
    ulna_axes axes; // {2, {1, 2}} for channels last, {2, {2, 3}} for channels first; none means all
    ulna_interpolation interpolation;
    ulna_coordinates coordinates;
    ulna_nearest_rounding rounding;
    ulna_aspect aspect;
    // Multiplies by the float32 in / out, as TFLite and NNAPI do, instead of dividing by s. The two
    // can round to different neighbours.
    bool by_size_ratio;
    bool antialias;       // linear and cubic filters widen by 1 / s when shrinking
    bool exclude_outside; // taps outside the input get no weight; otherwise the edge repeats
    float cubic_a;        // -0.75 in PyTorch and OpenCV, -0.5 in Pillow and TensorFlow
    float outside_value;  // for ULNA_CROP, where the region leaves the input
} ulna_resize_desc;

// Takes either `sizes` (int32 or int64) or `scales` (float32; sizes round down), with an entry for
// each of the axes. `region`, for ULNA_CROP, is float32 fractions: all the starts, then all the
// ends. Nearest takes any type; the others take floats, quantised tensors and plain integers.
static inline const ulna_tensor *ulna_add_resize(ulna_network *network, const char *name,
                                                 const ulna_tensor *x, const ulna_tensor *sizes,
                                                 const ulna_tensor *scales,
                                                 const ulna_tensor *region,
                                                 const ulna_resize_desc *desc) {
    const ulna_tensor *inputs[] = {x, sizes, scales, region};
    return ulna_add_op(network, ULNA_OP_RESIZE, name, desc, sizeof *desc, inputs, 4);
}

// For backends: one axis of a Resize layer. One that is not `resized` is copied.
typedef struct ulna_resize_axis {
    bool resized;
    int64_t in, out;
    float scale, start, end;
} ulna_resize_axis;

// From the layer's four inputs and its output's shape, all known.
static inline ulna_resize_axis ulna_resize_axis_of(const ulna_resize_desc *desc,
                                                   const ulna_tensor *const *inputs,
                                                   const ulna_shape *output, int32_t axis) {
    const ulna_shape *input = &inputs[0]->shape;
    const int32_t count = desc->axes.count ? desc->axes.count : input->rank;
    ulna_resize_axis result = {false, input->dims[axis], output->dims[axis], 1, 0, 1};
    float shared = 1;
    for (int32_t i = 0; i < count; i++) {
        const int32_t listed = desc->axes.count ? desc->axes.values[i] : i;
        const int32_t other = listed < 0 ? listed + input->rank : listed;
        const float scale =
            inputs[2] ? ((const float *)inputs[2]->data)[i]
                      : (float)ulna_parameter_at(inputs[1], (size_t)i) / (float)input->dims[other];
        if (i == 0 || (desc->aspect == ULNA_ASPECT_NOT_LARGER ? scale < shared : scale > shared)) {
            shared = scale;
        }
        if (other == axis) {
            result.resized = true;
            result.scale = scale;
        }
        if (other == axis && inputs[3] && desc->coordinates == ULNA_CROP) {
            result.start = ((const float *)inputs[3]->data)[i];
            result.end = ((const float *)inputs[3]->data)[count + i];
        }
    }
    if (result.resized && inputs[1] && desc->aspect != ULNA_ASPECT_STRETCH) {
        result.scale = shared;
    }
    result.resized = result.in != result.out || result.scale != 1 || result.start != 0 ||
                     result.end != 1 ||
                     (result.resized && desc->coordinates == ULNA_SHIFTED_CORNERS);
    return result;
}

// Where an output index lies in the input. It may be outside.
static inline float ulna_resize_source(const ulna_resize_desc *desc, const ulna_resize_axis *axis,
                                       int64_t index) {
    const ulna_coordinates mode = desc->coordinates;
    const float in = (float)axis->in;
    const float out = (float)axis->out;
    if (!axis->resized) {
        return (float)index;
    }
    if (mode == ULNA_CROP) {
        const float extent = axis->end - axis->start;
        return axis->out > 1
                   ? (axis->start * (in - 1)) + ((float)index * extent * (in - 1) / (out - 1))
                   : 0.5F * (axis->start + axis->end) * (in - 1);
    }
    if (axis->out == 1 && (mode == ULNA_ALIGN_CORNERS || mode == ULNA_PYTORCH_HALF_PIXEL)) {
        return 0;
    }
    const bool is_centred = mode != ULNA_ASYMMETRIC && mode != ULNA_ALIGN_CORNERS;
    const float at = (float)index + (is_centred ? 0.5F : 0);
    if (axis->out > 1 && (mode == ULNA_ALIGN_CORNERS || mode == ULNA_SHIFTED_CORNERS)) {
        return desc->by_size_ratio ? at * ((in - 1) / (out - 1)) : at * (in - 1) / (out - 1);
    }
    const float scaled = desc->by_size_ratio ? at * (in / out) : at / axis->scale;
    if (mode == ULNA_HALF_PIXEL_SYMMETRIC) {
        const float offset = in / 2 * (1 - (out / (axis->scale * in)));
        return (float)(offset + (desc->by_size_ratio ? scaled : (double)at / axis->scale) - 0.5);
    }
    return mode == ULNA_HALF_PIXEL || mode == ULNA_PYTORCH_HALF_PIXEL ? scaled - 0.5F : scaled;
}

// A whole position, moved into the input.
static inline int64_t ulna_resize_clamp(const ulna_resize_axis *axis, float position) {
    return position >= (float)(axis->in - 1) ? axis->in - 1
                                             : (position > 0 ? (int64_t)position : 0);
}

// The input index that a nearest resize copies. Dividing by a rounded scale can miss a position
// that is exactly half-way, so one within 1e-6 of that is a tie, as in ONNX Runtime.
static inline int64_t ulna_resize_nearest(const ulna_resize_desc *desc,
                                          const ulna_resize_axis *axis, int64_t index) {
    const float source = ulna_resize_source(desc, axis, index);
    const float below = floorf(source);
    const ulna_nearest_rounding rounding = desc->rounding;
    const bool is_ceiling =
        rounding == ULNA_NEAREST_CEIL || (rounding == ULNA_NEAREST_BY_SCALE && axis->scale < 1);
    const float past_half = source - below - 0.5F;
    const float slack = desc->by_size_ratio ? 0 : 1e-6F;
    const bool up = (is_ceiling && source > below) ||
                    (rounding == ULNA_NEAREST_HALF_DOWN && past_half > slack) ||
                    (rounding == ULNA_NEAREST_HALF_UP && past_half >= -slack);
    return axis->resized ? ulna_resize_clamp(axis, up ? below + 1 : below) : index;
}

// Without antialiasing, a linear resize is x[low] + (x[high] - x[low]) * fraction, in float32 and
// along the innermost resized axis first.
typedef struct ulna_resize_pair {
    int64_t low, high;
    float fraction;
} ulna_resize_pair;

static inline ulna_resize_pair ulna_resize_linear(const ulna_resize_desc *desc,
                                                  const ulna_resize_axis *axis, int64_t index) {
    const float source = ulna_resize_source(desc, axis, index);
    const float below = floorf(source);
    const ulna_resize_pair pair = {ulna_resize_clamp(axis, below),
                                   ulna_resize_clamp(axis, ceilf(source)), source - below};
    return pair;
}

// What a grid sample finds outside its input.
typedef enum ulna_grid_padding {
    ULNA_GRID_ZEROS = 0,
    ULNA_GRID_BORDER = 1,
    ULNA_GRID_REFLECTION = 2,
} ulna_grid_padding;

typedef struct ulna_grid_sample_desc {
    ulna_layout layout; // of `x` and the output
    ulna_interpolation interpolation;
    ulna_grid_padding padding;
    bool align_corners; // -1 and 1 are the centres of the corner elements, not their outer edges
} ulna_grid_sample_desc;

// For n spatial axes, `grid` is [batch, output sizes..., n]: for each output element a position
// from -1 to 1, innermost axis first (x, y, z).
static inline const ulna_tensor *ulna_add_grid_sample(ulna_network *network, const char *name,
                                                      const ulna_tensor *x, const ulna_tensor *grid,
                                                      const ulna_grid_sample_desc *desc) {
    const ulna_tensor *inputs[] = {x, grid};
    return ulna_add_op(network, ULNA_OP_GRID_SAMPLE, name, desc, sizeof *desc, inputs, 2);
}

typedef enum ulna_roi_function {
    ULNA_ROI_AVERAGE = 0,  // of each bin's bilinear samples
    ULNA_ROI_MAX = 1,      // of the four weighted terms of all those samples, as ONNX defines it
    ULNA_ROI_MAX_POOL = 2, // of the whole elements in each bin of the rounded box: RoI pooling
} ulna_roi_function;

// Each array is {height, width}.
typedef struct ulna_roi_align_desc {
    ulna_layout layout;
    ulna_roi_function function;
    int32_t output_size[2];
    int32_t samples[2]; // in each bin; 0 takes the bin's size, rounded up
    float scales[2];    // from the boxes' units to elements of `x`
    bool half_pixel;    // boxes move back by half an element; otherwise they are at least 1 by 1
} ulna_roi_align_desc;

// `boxes` is [n, 4] as (x1, y1, x2, y2), and `batches` [n] says which image each is in. The output
// is [n, height, width, channels].
static inline const ulna_tensor *ulna_add_roi_align(ulna_network *network, const char *name,
                                                    const ulna_tensor *x, const ulna_tensor *boxes,
                                                    const ulna_tensor *batches,
                                                    const ulna_roi_align_desc *desc) {
    const ulna_tensor *inputs[] = {x, boxes, batches};
    return ulna_add_op(network, ULNA_OP_ROI_ALIGN, name, desc, sizeof *desc, inputs, 3);
}

typedef struct ulna_deform_sample_desc {
    ulna_window window;
    int32_t taps[2];       // the window's height and width
    int32_t offset_groups; // runs of channels that move together; 0 means 1
} ulna_deform_sample_desc;

// What a deformable convolution multiplies by its weights. Each tap of each window over `x`,
// [batch, height, width, channels], is moved by its offset, sampled linearly among zeros, and
// multiplied by its element of `mask`, which may be NULL. The last axis of `offsets` runs through
// groups, taps and {down, right}, that of `mask` through groups and taps, and that of the output
// through taps and channels. Their other axes are those of the convolution's output.
static inline const ulna_tensor *ulna_add_deform_sample(ulna_network *network, const char *name,
                                                        const ulna_tensor *x,
                                                        const ulna_tensor *offsets,
                                                        const ulna_tensor *mask,
                                                        const ulna_deform_sample_desc *desc) {
    const ulna_tensor *inputs[] = {x, offsets, mask};
    return ulna_add_op(network, ULNA_OP_DEFORM_SAMPLE, name, desc, sizeof *desc, inputs, 3);
}

ULNA_END_DECLS

#endif
