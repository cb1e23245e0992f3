// ulna_add_preprocessing(): its options are settled into a recipe, from which layers are built.
#ifndef ULNA_FORMATS_FRAMES_H
#define ULNA_FORMATS_FRAMES_H

#include <ulna/frame.h>

typedef struct ulna_rectangle {
    int32_t left, top, width, height;
} ulna_rectangle;

typedef struct ulna_frame_recipe {
    ulna_frame_options given; // with the input's size, and a mean and a deviation for each channel
    ulna_shape shape;         // of the frame's tensor

    // Of the first plane and the second, in bytes. A stride may be ULNA_UNKNOWN.
    int64_t row_bytes[2], strides[2];

    ulna_rectangle crop;  // the part of the frame that is resized,
    ulna_rectangle place; // and where that goes in the input

    const ulna_tensor *input;
    int32_t channels;
    bool is_channels_first;
    bool stores_pixels; // as they are, whatever real values those stand for
} ulna_frame_recipe;

static inline bool ulna_is_yuv(ulna_pixel_format format) {
    return format >= ULNA_PIXELS_NV12;
}

static inline bool ulna_has_two_planes(ulna_pixel_format format) {
    return format == ULNA_PIXELS_NV12 || format == ULNA_PIXELS_NV21;
}

// In the first plane.
static inline int64_t ulna_pixel_bytes(ulna_pixel_format format) {
    static const uint8_t sizes[] = {3, 3, 4, 4, 1, 1, 1, 2, 2};
    return sizes[format];
}

// Returns what takes the place of the recipe's input.
const ulna_tensor *ulna_add_frame_layers(ulna_network *network, const ulna_frame_recipe *recipe,
                                         const ulna_tensor *frame);

#endif
