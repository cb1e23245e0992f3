// The layers from a frame to a model's input. All their sums are exact in float32, in any order, so
// every backend gives the same bits.
#include "formats/frames/frames.h"

#include <math.h>
#include <ulna/ops.h>

#define NAMED(name) "frame/" name
#define INTEGERS(network, ...)                                                                     \
    ulna_add_integers(network, (const int64_t[]){__VA_ARGS__},                                     \
                      sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static const ulna_tensor *add_floats(ulna_network *network, ulna_shape shape, const float *values) {
    return ulna_add_constant(network, NULL, &(ulna_tensor_info){ULNA_FLOAT32, shape}, values,
                             (size_t)ulna_shape_count(&shape) * sizeof *values);
}

// Colours are multiples of 2^-14, so that a sum of bytes times them fits 24 bits.
static float coarse(double weight) {
    return (float)(rint(weight * 0x1p14) * 0x1p-14);
}

// A plane without its padding, as [1, rows, pixels, size].
static const ulna_tensor *add_plane(ulna_network *network, const ulna_frame_recipe *recipe,
                                    const ulna_tensor *x, size_t plane, int64_t size) {
    const int64_t rows = plane ? (recipe->given.height + 1) / 2 : recipe->given.height;
    const int64_t stride = recipe->strides[plane];
    const int64_t offset = plane ? recipe->given.chroma_offset : 0;
    const int64_t row_bytes = recipe->row_bytes[plane];
    int64_t first_row = plane && stride == ULNA_UNKNOWN ? recipe->given.height : offset / stride;
    if (recipe->shape.rank == 1) {
        x = ulna_add_slice_by_size(network, NAMED("plane"), x, INTEGERS(network, offset),
                                   INTEGERS(network, rows * stride));
        x = ulna_add_reshape(network, NAMED("rows"), x, INTEGERS(network, rows, stride), NULL);
        first_row = 0;
    }
    if (recipe->shape.rank < 3) {
        x = ulna_add_slice_by_size(network, NAMED("unpad"), x, INTEGERS(network, first_row, 0),
                                   INTEGERS(network, rows, row_bytes));
    }
    return ulna_add_reshape(network, NAMED("pixels"), x,
                            INTEGERS(network, 1, rows, row_bytes / size, size), NULL);
}

// The cropped pixels, with `count` of their channels from `first` on, or backwards from it.
static const ulna_tensor *add_crop(ulna_network *network, const ulna_frame_recipe *recipe,
                                   const ulna_tensor *x, int64_t first, int64_t count) {
    const ulna_rectangle crop = recipe->crop;
    return ulna_add_slice(network, NAMED("crop"), x, INTEGERS(network, crop.top, crop.left, first),
                          INTEGERS(network, crop.top + crop.height, crop.left + crop.width,
                                   count < 0 ? INT64_MIN : first + count),
                          INTEGERS(network, 1, 2, 3), INTEGERS(network, 1, 1, count < 0 ? -1 : 1));
}

static const ulna_tensor *add_resize(ulna_network *network, const ulna_frame_recipe *recipe,
                                     const ulna_tensor *x) {
    return ulna_add_resize(network, NAMED("resize"), x,
                           INTEGERS(network, recipe->place.height, recipe->place.width), NULL, NULL,
                           &(ulna_resize_desc){{2, {1, 2}}, ULNA_SAMPLE_LINEAR, ULNA_HALF_PIXEL});
}

// The clamp also keeps the scaling from being folded into the weights, whose sums are exact.
static const ulna_tensor *add_colours(ulna_network *network, const ulna_tensor *x,
                                      const ulna_tensor *weights, const ulna_tensor *biases) {
    x = ulna_add_matmul(network, NAMED("colour"), x, weights, biases, NULL);
    return ulna_add_unary(network, NAMED("clamp"), x, &(ulna_unary_desc){ULNA_CLAMP, 0, 255});
}

// This and add_from_yuv() give the resized picture as float32 from 0 to 255, in the input's
// channels.
static const ulna_tensor *add_from_rgb(ulna_network *network, const ulna_frame_recipe *recipe,
                                       const ulna_tensor *x) {
    const ulna_pixel_format format = recipe->given.format;
    const int64_t channels = format == ULNA_PIXELS_GREY ? 1 : 3;
    const bool is_bgr = format == ULNA_PIXELS_BGR || format == ULNA_PIXELS_BGRA;
    const bool wants_bgr = recipe->given.bgr_input && recipe->channels == 3;
    const bool reverses = channels == 3 && is_bgr != wants_bgr;
    x = add_plane(network, recipe, x, 0, ulna_pixel_bytes(format));
    x = add_crop(network, recipe, x, reverses ? 2 : 0, reverses ? -channels : channels);
    x = ulna_add_cast(network, NAMED("float"), add_resize(network, recipe, x), ULNA_FLOAT32);
    if (channels == recipe->channels) {
        return x;
    }
    const float luma[] = {coarse(0.299), coarse(0.587), coarse(0.114)};
    const ulna_tensor *weights = add_floats(network, (ulna_shape){2, {channels, recipe->channels}},
                                            channels == 3 ? luma : (const float[]){1, 1, 1});
    return add_colours(network, x, weights, NULL);
}

// Every other byte, as [1, rows, pairs, 2]. It shares no tensor with Y, since one that has two
// readers would have to be made.
static const ulna_tensor *add_packed_chroma(ulna_network *network, const ulna_frame_recipe *recipe,
                                            const ulna_tensor *x) {
    const int64_t rows = recipe->given.height;
    const int64_t row_bytes = recipe->row_bytes[0];
    int64_t first = recipe->given.format == ULNA_PIXELS_YUYV;
    if (recipe->shape.rank == 2) {
        x = ulna_add_slice_by_size(network, NAMED("unpad"), x, INTEGERS(network, 0, first),
                                   INTEGERS(network, rows, row_bytes - 1));
        first = 0;
    }
    x = ulna_add_slice(network, NAMED("chroma"), x, INTEGERS(network, first),
                       INTEGERS(network, INT64_MAX), INTEGERS(network, -1), INTEGERS(network, 2));
    return ulna_add_reshape(network, NAMED("pixels"), x,
                            INTEGERS(network, 1, rows, row_bytes / 4, 2), NULL);
}

// Y, and if the input has colour, the U and V that each pixel shares with its neighbours.
static const ulna_tensor *add_yuv_bytes(ulna_network *network, const ulna_frame_recipe *recipe,
                                        const ulna_tensor *frame) {
    const ulna_pixel_format format = recipe->given.format;
    const bool has_planes = ulna_has_two_planes(format);
    const int64_t first_luma = format == ULNA_PIXELS_UYVY;
    const ulna_tensor *luma = add_plane(network, recipe, frame, 0, ulna_pixel_bytes(format));
    luma = add_crop(network, recipe, luma, first_luma, 1);
    if (recipe->channels == 1) {
        return luma;
    }
    const ulna_tensor *chroma = has_planes ? add_plane(network, recipe, frame, 1, 2)
                                           : add_packed_chroma(network, recipe, frame);
    const ulna_tensor *scales =
        add_floats(network, (ulna_shape){1, {2}}, (const float[]){has_planes ? 2 : 1, 2});
    chroma = ulna_add_resize(network, NAMED("repeat"), chroma, NULL, scales, NULL,
                             &(ulna_resize_desc){{2, {1, 2}}});
    const ulna_tensor *parts[] = {luma, add_crop(network, recipe, chroma, 0, 2)};
    return ulna_add_concat(network, NAMED("yuv"), parts, 2, 3);
}

// Colours are converted and clamped before they are blended, as in a decoder's output.
static const ulna_tensor *add_from_yuv(ulna_network *network, const ulna_frame_recipe *recipe,
                                       const ulna_tensor *frame) {
    const ulna_frame_options *given = &recipe->given;
    const double red = given->bt709 ? 0.2126 : 0.299; // the parts that they have in Y
    const double blue = given->bt709 ? 0.0722 : 0.114;
    const double green = 1 - red - blue;
    const double gain = given->full_range ? 2 : 2 * 255.0 / 224;
    const double from_u[] = {0, -gain * (1 - blue) * blue / green, gain * (1 - blue)};
    const double from_v[] = {gain * (1 - red), -gain * (1 - red) * red / green, 0};
    const float black = given->full_range ? 0 : 16;
    const int64_t channels = recipe->channels;
    float weights[3][3];
    float biases[3];
    for (int64_t i = 0; i < channels; i++) {
        const int64_t colour = given->bgr_input ? 2 - i : i;
        const bool is_v_first = given->format == ULNA_PIXELS_NV21;
        weights[0][i] = coarse(given->full_range ? 1 : 255.0 / 219);
        weights[1 + is_v_first][i] = channels == 3 ? coarse(from_u[colour]) : 0;
        weights[2 - is_v_first][i] = channels == 3 ? coarse(from_v[colour]) : 0;
        biases[i] = -(black * weights[0][i]) - (128 * (weights[1][i] + weights[2][i]));
    }
    const ulna_shape list = {1, {channels}};
    const ulna_tensor *x =
        ulna_add_cast(network, NAMED("float"), add_yuv_bytes(network, recipe, frame), ULNA_FLOAT32);
    if (!given->full_range) {
        x = ulna_add_binary(
            network, NAMED("black"), ULNA_MAX, x,
            add_floats(network, list, (const float[]){black, -INFINITY, -INFINITY}));
    }
    x = add_colours(network, x,
                    add_floats(network, (ulna_shape){2, {channels, channels}}, *weights),
                    add_floats(network, list, biases));
    return add_resize(network, recipe, x);
}

static const ulna_tensor *add_bars(ulna_network *network, const ulna_frame_recipe *recipe,
                                   const ulna_tensor *x) {
    const ulna_rectangle place = recipe->place;
    const int64_t below = recipe->given.input_height - place.top - place.height;
    const int64_t right = recipe->given.input_width - place.left - place.width;
    return !below && !right ? x
                            : ulna_add_pad(network, NAMED("letterbox"), x,
                                           INTEGERS(network, place.top, place.left, below, right),
                                           ulna_add_float(network, recipe->given.fill),
                                           INTEGERS(network, 1, 2), ULNA_PAD_CONSTANT);
}

static const ulna_tensor *add_scaling(ulna_network *network, const ulna_frame_recipe *recipe,
                                      const ulna_tensor *x) {
    const ulna_shape list = {1, {recipe->channels}};
    float factors[3];
    bool shifts = false;
    bool scales = false;
    for (int32_t i = 0; i < recipe->channels; i++) {
        factors[i] = 1 / recipe->given.std[i];
        shifts |= recipe->given.mean[i] != 0;
        scales |= factors[i] != 1;
    }
    if (shifts) {
        x = ulna_add_binary(network, NAMED("mean"), ULNA_SUB, x,
                            add_floats(network, list, recipe->given.mean));
    }
    return scales ? ulna_add_binary(network, NAMED("std"), ULNA_MUL, x,
                                    add_floats(network, list, factors))
                  : x;
}

const ulna_tensor *ulna_add_frame_layers(ulna_network *network, const ulna_frame_recipe *recipe,
                                         const ulna_tensor *frame) {
    const ulna_tensor *input = recipe->input;
    const ulna_tensor *x =
        (ulna_is_yuv(recipe->given.format) ? add_from_yuv : add_from_rgb)(network, recipe, frame);
    x = add_scaling(network, recipe, add_bars(network, recipe, x));
    const bool counts_ones =
        ulna_type_is_integer(input->type) && (recipe->stores_pixels || !ulna_is_quantized(input));
    if (input->type != ULNA_FLOAT32) { // backends quantise, but few round to plain integers
        const ulna_quantization ones = {1, recipe->stores_pixels && input->type == ULNA_INT8 ? -128
                                                                                             : 0};
        x = ulna_add_convert(network, NAMED("store"), x, input->type,
                             counts_ones ? &ones : &input->quantization);
    }
    if (recipe->is_channels_first) {
        x = ulna_add_transpose(network, NAMED("planes"), x, INTEGERS(network, 0, 3, 1, 2));
    }
    if (x && input->shape.rank < 4) { // with no axis for the batch, or none for the one channel
        const ulna_tensor *dims =
            ulna_add_integers(network, x->shape.dims + 1, (size_t)input->shape.rank);
        x = ulna_add_reshape(network, NAMED("shape"), x, dims, NULL);
    }
    return counts_ones
               ? ulna_add_bitcast(network, NAMED("encoding"), x, input->type, &input->quantization)
               : x;
}
