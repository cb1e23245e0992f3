// JPEG, PNG, BMP, GIF and WebP pictures, decoded to 8 bits a channel. An animation gives its
// first frame.
#ifndef CLI_DATA_PICTURE_H
#define CLI_DATA_PICTURE_H

#include "data/files.h"

#define PICTURE_EXTENSIONS "jpg jpeg jfif png bmp gif webp"

// Sizes and positions are those of the picture held upright, as a viewer shows it.
typedef struct picture {
    int width, height, channels;
    int orientation; // of `pixels`, numbered as in EXIF: 1 is upright
    bool flattened;  // it had transparent parts, which are now white
    uint8_t *pixels; // free() them
} picture;

// "JPEG", "PNG", "BMP", "GIF", "WebP" or NULL.
const char *picture_format(const file_content *file);

// `channels` is 1 for grey, 3 for RGB or 4 for RGBA.
ulna_status picture_decode(const file_content *file, int channels, uint64_t max_pixels,
                           picture *image, ulna_error *error);

// For decoders, before they allocate.
ulna_status picture_check_size(const file_content *file, int width, int height, uint64_t max_pixels,
                               ulna_error *error);

// Stretches it to that size.
ulna_status picture_resize(picture *image, int width, int height, ulna_error *error);

const uint8_t *picture_pixel(const picture *image, int x, int y);

#endif
