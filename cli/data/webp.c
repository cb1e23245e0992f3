#include "data/webp.h"

#ifdef HAS_WEBP

#include "data/exif.h"
#include "memory.h"

#include <stdlib.h>
#include <webp/decode.h>
#include <webp/demux.h>

enum { RGBA = 4 };

static int orientation_of(const WebPDemuxer *parts) {
    WebPChunkIterator exif;
    if (!WebPDemuxGetChunk(parts, "EXIF", 1, &exif)) {
        return 1;
    }
    const int orientation = exif_block_orientation((const char *)exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

// The frame may cover only a part of the canvas; the demuxer has checked that it lies within.
static bool decode_first_frame(const WebPDemuxer *parts, picture *image) {
    WebPIterator frame;
    if (!WebPDemuxGetFrame(parts, 1, &frame)) {
        return false;
    }
    const size_t stride = (size_t)image->width * RGBA;
    const size_t start = ((size_t)frame.y_offset * stride) + ((size_t)frame.x_offset * RGBA);
    const bool is_decoded =
        WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, image->pixels + start,
                           (stride * (size_t)image->height) - start, (int)stride) != NULL;
    WebPDemuxReleaseIterator(&frame);
    return is_decoded;
}

static ulna_status decode(const file_content *file, const WebPDemuxer *parts, uint64_t max_pixels,
                          picture *image, ulna_error *error) {
    *image =
        (picture){(int)WebPDemuxGetI(parts, WEBP_FF_CANVAS_WIDTH),
                  (int)WebPDemuxGetI(parts, WEBP_FF_CANVAS_HEIGHT), RGBA, orientation_of(parts)};
    ULNA_TRY(picture_check_size(file, image->width, image->height, max_pixels, error));
    image->pixels = allocate_list((size_t)image->width * (size_t)image->height, RGBA);
    if (decode_first_frame(parts, image)) {
        return ULNA_OK;
    }
    free(image->pixels);
    image->pixels = NULL;
    return ULNA_FAIL(error, ULNA_INVALID_DATA,
                     "cannot decode '%s': the WebP picture is damaged, or too large for the memory",
                     file->path);
}

ulna_status webp_decode(const file_content *file, uint64_t max_pixels, picture *image,
                        ulna_error *error) {
    const WebPData data = {(const uint8_t *)file->bytes, file->size};
    WebPDemuxer *parts = WebPDemux(&data);
    if (!parts) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "cannot decode '%s': the WebP picture is damaged or cut off", file->path);
    }
    const ulna_status status = decode(file, parts, max_pixels, image, error);
    WebPDemuxDelete(parts);
    return status;
}

#else

ulna_status webp_decode(const file_content *file, uint64_t max_pixels, picture *image,
                        ulna_error *error) {
    (void)max_pixels;
    (void)image;
    return fail_for_library(file, "a WebP picture", "libwebp", error);
}

#endif
