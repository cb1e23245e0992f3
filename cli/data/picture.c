// Pictures, through stb_image and libwebp.
#include "data/picture.h"

#include "data/exif.h"
#include "data/webp.h"
#include "memory.h"

#include <limits.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

// stb replaced its resizer in 2023, and distributions ship one or the other.
#if __has_include(<stb_image_resize2.h>)
#include <stb_image_resize2.h>
#define stbir_resize_uint8 stbir_resize_uint8_linear
#else
#include <stb_image_resize.h>
#endif

const char *picture_format(const file_content *file) {
    if (file_starts_with(file, "\xFF\xD8")) {
        return "JPEG";
    }
    if (file_starts_with(file, "\x89PNG")) {
        return "PNG";
    }
    if (file_starts_with(file, "GIF8")) {
        return "GIF";
    }
    if (file_starts_with(file, "RIFF") && file_has_at(file, 8, "WEBP")) {
        return "WebP";
    }
    return file_starts_with(file, "BM") ? "BMP" : NULL;
}

// stb_image makes up zeros past the end of a file. Feeding it by hand shows when it gets there.
typedef struct feed {
    const file_content *file;
    size_t position;
    bool ran_out;
} feed;

static int feed_read(void *user, char *data, int size) {
    feed *source = user;
    const size_t left = source->file->size - source->position;
    const size_t count = (size_t)size < left ? (size_t)size : left;
    source->ran_out |= size > 0 && left == 0;
    memcpy(data, source->file->bytes + source->position, count);
    source->position += count;
    return (int)count;
}

static void feed_skip(void *user, int count) {
    feed *source = user;
    const size_t left = source->file->size - source->position;
    source->position += (size_t)count < left ? (size_t)count : left;
}

static int feed_is_over(void *user) {
    const feed *source = user;
    return source->position == source->file->size;
}

static bool is_transposed(const picture *image) {
    return image->orientation >= 5;
}

// From RGBA to grey and alpha, with stb_image's weights.
static void turn_grey(picture *image) {
    for (size_t i = 0; i < (size_t)image->width * (size_t)image->height; i++) {
        const uint8_t *from = image->pixels + (i * 4);
        const uint8_t alpha = from[3];
        image->pixels[2 * i] = (uint8_t)(((77 * from[0]) + (150 * from[1]) + (29 * from[2])) >> 8);
        image->pixels[(2 * i) + 1] = alpha;
    }
    image->channels = 2;
}

// Drops the alpha that follows each pixel's channels, by laying the picture on white.
static void flatten(picture *image) {
    const size_t channels = (size_t)--image->channels;
    for (size_t i = 0; i < (size_t)image->width * (size_t)image->height; i++) {
        const uint8_t *from = image->pixels + (i * (channels + 1));
        const int alpha = from[channels];
        image->flattened |= alpha < 255;
        for (size_t c = 0; c < channels; c++) {
            image->pixels[(i * channels) + c] =
                (uint8_t)(255 - ((((255 - from[c]) * alpha) + 127) / 255));
        }
    }
}

ulna_status picture_check_size(const file_content *file, int width, int height, uint64_t max_pixels,
                               ulna_error *error) {
    if ((uint64_t)llabs((long long)width * height) > max_pixels) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "'%s' is %dx%lld, past the limit of %llu pixels (max_picture_pixels); "
                         "scale it down first",
                         file->path, width, llabs(height), (unsigned long long)max_pixels);
    }
    return ULNA_OK;
}

// Gives the sizes as they are stored.
static ulna_status decode_with_stb(const file_content *file, int channels, uint64_t max_pixels,
                                   picture *image, ulna_error *error) {
    static const stbi_io_callbacks callbacks = {feed_read, feed_skip, feed_is_over};
    int width = 0;
    int height = 0;
    if (stbi_info_from_memory((const stbi_uc *)file->bytes, (int)file->size, &width, &height,
                              NULL)) {
        ULNA_TRY(picture_check_size(file, width, height, max_pixels, error));
    }
    feed source = {file};
    int stored_channels = 0;
    uint8_t *pixels =
        stbi_load_from_callbacks(&callbacks, &source, &width, &height, &stored_channels, channels);
    if (source.ran_out ||
        (!pixels && feed_is_over(&source) && strcmp(stbi_failure_reason(), "outofdata") == 0)) {
        free(pixels);
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is cut off: the %s picture ends early",
                         file->path, picture_format(file));
    }
    if (!pixels || width < 1 || height < 1) {
        free(pixels);
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "cannot decode '%s': it is damaged, cut off or a rare kind of %s (%s)",
                         file->path, picture_format(file), stbi_failure_reason());
    }
    *image = (picture){width, height, channels, exif_orientation(file), false, pixels};
    return ULNA_OK;
}

ulna_status picture_decode(const file_content *file, int channels, uint64_t max_pixels,
                           picture *image, ulna_error *error) {
    if (file->size > INT_MAX) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "'%s' is above a picture's limit of 2 GiB",
                         file->path);
    }
    const char *format = picture_format(file);
    const bool drop_alpha = channels < 4 && strcmp(format, "JPEG") != 0;
    ULNA_TRY(strcmp(format, "WebP") == 0
                 ? webp_decode(file, max_pixels, image, error)
                 : decode_with_stb(file, channels + drop_alpha, max_pixels, image, error));
    if (channels == 1 && image->channels == 4) {
        turn_grey(image);
    }
    if (is_transposed(image)) {
        const int height = image->width;
        image->width = image->height;
        image->height = height;
    }
    if (drop_alpha) {
        flatten(image);
    }
    return ULNA_OK;
}

ulna_status picture_resize(picture *image, int width, int height, ulna_error *error) {
    if (width == image->width && height == image->height) {
        return ULNA_OK;
    }
    const bool turned = is_transposed(image);
    uint8_t *pixels = allocate_list((size_t)width * (size_t)height, (size_t)image->channels);
    if (!stbir_resize_uint8(image->pixels, turned ? image->height : image->width,
                            turned ? image->width : image->height, 0, pixels,
                            turned ? height : width, turned ? width : height, 0, image->channels)) {
        free(pixels);
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "not enough memory to resize the picture");
    }
    free(image->pixels);
    image->pixels = pixels;
    image->width = width;
    image->height = height;
    return ULNA_OK;
}

const uint8_t *picture_pixel(const picture *image, int x, int y) {
    static const bool mirrors_x[] = {[2] = true, [3] = true, [6] = true, [7] = true, [8] = false};
    static const bool mirrors_y[] = {[3] = true, [4] = true, [7] = true, [8] = true};
    const size_t across = (size_t)(mirrors_x[image->orientation] ? image->width - 1 - x : x);
    const size_t down = (size_t)(mirrors_y[image->orientation] ? image->height - 1 - y : y);
    const size_t index = is_transposed(image) ? (across * (size_t)image->height) + down
                                              : (down * (size_t)image->width) + across;
    return image->pixels + (index * (size_t)image->channels);
}
