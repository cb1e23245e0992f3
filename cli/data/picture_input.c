// Works out from an input's shape and type how it wants a picture.
#include "data/picture_input.h"

#include "data/picture.h"
#include "terminal.h"

#include <stdlib.h>

typedef struct picture_layout {
    int height_axis; // the width's is the next
    int channels;
    bool channels_first;
} picture_layout;

// value = (pixel - mean) / std
typedef struct pixel_scaling {
    channel_values mean, std;
    bool stored; // the value is stored as it is, not quantised
    const char *description;
} pixel_scaling;

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3 || size == 4;
}

// An unknown batch becomes 1 in `shape`.
static bool find_layout(ulna_shape *shape, picture_layout *layout) {
    int64_t *dims = shape->dims;
    const int rank = shape->rank;
    if (rank == 4 || (rank == 3 && dims[0] < 0 && !is_channel_count(dims[2]))) {
        dims[0] = dims[0] < 0 ? 1 : dims[0];
    }
    if (rank == 2) {
        *layout = (picture_layout){0, 1, false};
        return dims[0] > 1 && dims[1] > 1;
    }
    if (rank < 3 || rank > 4 || (rank == 4 && dims[0] != 1)) {
        return false;
    }
    const int first = rank - 3;
    const int64_t last = dims[rank - 1];
    if (is_channel_count(last) && (last == 3 || dims[first] != 3)) {
        *layout = (picture_layout){first, (int)last, false};
        return true;
    }
    *layout = (picture_layout){first + 1, (int)dims[first], true};
    return is_channel_count(dims[first]);
}

// A file does not say how its model was trained, so this goes by the commonest practice. An 8-bit
// input was calibrated on pictures, so their range is its range. Colour models from Keras, which
// are channels last, take -1 to 1, and those from PyTorch, channels first, ImageNet's statistics.
static pixel_scaling default_scaling(const ulna_tensor *input, const picture_layout *layout) {
    if (input->type == ULNA_INT8) {
        return (pixel_scaling){{{128}, 1}, {{1}, 1}, true, "pixels stored as -128 to 127"};
    }
    if (input->type == ULNA_UINT8 ||
        (ulna_type_is_integer(input->type) && !ulna_is_quantized(input))) {
        return (pixel_scaling){{{0}, 1}, {{1}, 1}, true, "pixels stored as 0 to 255"};
    }
    if (layout->channels != 3) {
        return (pixel_scaling){
            {{0}, 1}, {{255}, 1}, false, "pixels scaled to 0 to 1 (--mean 0 --std 255)"};
    }
    if (layout->channels_first) {
        return (pixel_scaling){{{123.675, 116.28, 103.53}, 3},
                               {{58.395, 57.12, 57.375}, 3},
                               false,
                               "pixels scaled as for ImageNet (--mean 123.675,116.28,103.53 --std "
                               "58.395,57.12,57.375)"};
    }
    return (pixel_scaling){
        {{127.5}, 1}, {{127.5}, 1}, false, "pixels scaled to -1 to 1 (--mean 127.5 --std 127.5)"};
}

static double for_channel(const channel_values *values, int channel) {
    return values->items[values->count > 1 ? channel : 0];
}

static ulna_status given_scaling(const arguments *given, int channels, pixel_scaling *scaling,
                                 ulna_error *error) {
    *scaling =
        (pixel_scaling){given->mean, given->std.count ? given->std : (channel_values){{1}, 1},
                        false, "pixels scaled by --mean and --std"};
    if ((given->mean.count > 1 && given->mean.count != (size_t)channels) ||
        (given->std.count > 1 && given->std.count != (size_t)channels)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "--mean and --std need one number, or one for each of the input's %d channels",
            channels);
    }
    for (int channel = 0; channel < channels; channel++) {
        if (for_channel(&scaling->std, channel) == 0) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "--std cannot be 0");
        }
    }
    if (for_channel(&scaling->std, 0) < 1) {
        print_message("warning", "--mean and --std count in pixels of 0 to 255; multiply figures "
                                 "that are meant for 0 to 1 by 255");
    }
    return ULNA_OK;
}

static void fill(array *values, const picture *image, const picture_layout *layout,
                 const pixel_scaling *scaling) {
    const size_t area = (size_t)image->width * (size_t)image->height;
    const size_t pixel_stride = layout->channels_first ? 1 : (size_t)layout->channels;
    const size_t channel_stride = layout->channels_first ? area : 1;
    for (size_t i = 0; i < area; i++) {
        const uint8_t *pixel = picture_pixel(image, (int)i % image->width, (int)i / image->width);
        for (int c = 0; c < layout->channels; c++) {
            const double value =
                (pixel[c] - for_channel(&scaling->mean, c)) / for_channel(&scaling->std, c);
            const size_t index = (i * pixel_stride) + ((size_t)c * channel_stride);
            (scaling->stored ? array_store : array_store_real)(values, index, value);
        }
    }
}

// Sizes that the model leaves open are the picture's own.
static ulna_status resize_for(array *values, const picture_layout *layout, uint64_t max_pixels,
                              picture *image, ulna_error *error) {
    int64_t *size = &values->shape.dims[layout->height_axis];
    size[0] = size[0] < 0 ? image->height : size[0];
    size[1] = size[1] < 0 ? image->width : size[1];
    if (size[0] == 0 || size[1] == 0 || (uint64_t)size[0] > max_pixels / (uint64_t)size[1]) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "a picture cannot be resized for the shape %s: it must have 1 to %llu "
                         "pixels (max_picture_pixels)",
                         ulna_shape_text(&values->shape).text, (unsigned long long)max_pixels);
    }
    ULNA_TRY(picture_resize(image, (int)size[1], (int)size[0], error));
    return array_allocate(values, error);
}

ulna_status picture_to_input(const file_content *file, const ulna_port *port,
                             const arguments *given, array *values, ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    *values = (array){input->type, input->shape, input->quantization, NULL};
    picture_layout layout = {0};
    if (!find_layout(&values->shape, &layout) ||
        !(ulna_type_is_float(input->type) || ulna_type_is_integer(input->type))) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is a picture, but input '%s' wants %s%s, which is not the shape of "
                         "one picture; give it a .npy file",
                         file->path, port->name, ulna_type_name(input->type),
                         ulna_shape_text(&input->shape).text);
    }
    pixel_scaling scaling = default_scaling(input, &layout);
    if (given->mean.count || given->std.count) {
        ULNA_TRY(given_scaling(given, layout.channels, &scaling, error));
    }
    const uint64_t limit = given->limits.max_picture_pixels;
    // The decoder and the resizer count pixels in an int.
    const uint64_t max_pixels =
        !limit ? PICTURE_MAX_PIXELS : (limit < INT32_MAX ? limit : INT32_MAX);
    picture image = {0};
    ULNA_TRY(picture_decode(file, layout.channels, max_pixels, &image, error));
    const int width = image.width;
    const int height = image.height;
    const ulna_status status = resize_for(values, &layout, max_pixels, &image, error);
    if (status == ULNA_OK) {
        static const char *const colours[] = {[1] = "grey", [3] = "RGB", [4] = "RGBA"};
        fill(values, &image, &layout, &scaling);
        print_note("input '%s': %dx%d %s%s%s, %s %dx%d %s%s, %s", port->name, width, height,
                   picture_format(file), image.orientation > 1 ? ", turned upright" : "",
                   image.flattened ? ", laid on white" : "",
                   width == image.width && height == image.height ? "kept at" : "resized to",
                   image.width, image.height, colours[layout.channels],
                   layout.channels_first && layout.channels > 1 ? ", channels first" : "",
                   scaling.description);
    }
    free(image.pixels);
    return status;
}
