// JPEG, PNG and BMP pictures, decoded to 8 bits a channel.
#ifndef CLI_DATA_PICTURE_H
#define CLI_DATA_PICTURE_H

#include "data/files.h"

#define PICTURE_MAX_PIXELS 250000000 // unless --limit says otherwise

// Sizes and positions are those of the picture held upright, as a viewer shows it.
typedef struct picture {
    int width, height, channels;
    int orientation; // of `pixels`, numbered as in EXIF: 1 is upright
    bool flattened;  // it had transparent parts, which are now white
    uint8_t *pixels; // free() them
} picture;

// "JPEG", "PNG", "BMP" or NULL.
const char *picture_format(const file_content *file);

// `channels` is 1 for grey, 3 for RGB or 4 for RGBA.
ulna_status picture_decode(const file_content *file, int channels, uint64_t max_pixels,
                           picture *image, ulna_error *error);

// Stretches it to that size.
ulna_status picture_resize(picture *image, int width, int height, ulna_error *error);

const uint8_t *picture_pixel(const picture *image, int x, int y);

#endif
