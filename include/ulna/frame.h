// Preprocessing as part of a model: an input that takes a camera's frames as they are.
#ifndef ULNA_FRAME_H
#define ULNA_FRAME_H

#include <ulna/model.h>

ULNA_BEGIN_DECLS

// Named by the order of their bytes.
typedef enum ulna_pixel_format {
    ULNA_PIXELS_RGB = 0,
    ULNA_PIXELS_BGR = 1,
    ULNA_PIXELS_RGBA = 2, // the fourth byte is ignored
    ULNA_PIXELS_BGRA = 3,
    ULNA_PIXELS_GREY = 4,
    ULNA_PIXELS_NV12 = 5, // a plane of Y, and then one with U and V for every 2 x 2 pixels
    ULNA_PIXELS_NV21 = 6, // the same with V first
    ULNA_PIXELS_YUYV = 7, // Y, U, Y and V for every 2 pixels
    ULNA_PIXELS_UYVY = 8,
} ulna_pixel_format;

// In lower case; NULL for a value that is not a format.
static inline const char *ulna_pixel_format_name(ulna_pixel_format format) {
    static const char names[][5] = {"rgb",  "bgr",  "rgba", "bgra", "grey",
                                    "nv12", "nv21", "yuyv", "uyvy"};
    return (size_t)format < sizeof names / sizeof *names ? names[format] : NULL;
}

// What happens to a frame whose proportions are not the input's.
typedef enum ulna_fit {
    ULNA_FIT_STRETCH = 0,
    ULNA_FIT_CROP = 1,      // its middle fills the input
    ULNA_FIT_LETTERBOX = 2, // all of it lies in the middle of the input, between bars
} ulna_fit;

typedef struct ulna_frame_options {
    int32_t width, height; // in pixels; the only two that must be set
    ulna_pixel_format format;
    ulna_fit fit;
    // Bytes from one row to the next, in each plane. 0 is for rows without padding. With
    // ULNA_UNKNOWN, each run gives it as the last size of the input's shape.
    int64_t stride;
    int64_t chroma_offset; // in bytes, of NV12's second plane; 0 if it follows the first
    bool bt709;            // YUV is BT.709, as in HD video, and not BT.601
    bool full_range;       // YUV goes from 0 to 255, as in JPEG; otherwise white is 235

    bool bgr_input; // the model wants blue first
    uint8_t fill;   // the grey of a letterbox's bars
    // A pixel of 0 to 255 becomes (pixel - mean) / std, by the model's order of channels. A first
    // entry alone goes for all. With none, uint8 and plain integers store the pixels as they are,
    // and other inputs go by the model's metadata. Failing that, int8 stores the pixels less 128,
    // and the rest are refused.
    float mean[3], std[3];
    int32_t input_width, input_height; // if the model leaves them open; by default the frame's
} ulna_frame_options;

// Puts layers in front of an input of one picture, which convert, resize and scale a frame. The
// input keeps its name and position, and becomes uint8: [height, width, bytes of a pixel], or
// [rows, stride] for grey, for NV12 and with a `stride`, or [bytes] if NV12's planes are not in
// whole rows of one length. Options that do not suit the input leave the network as it was.
ULNA_API ulna_status ulna_add_preprocessing_sized(ulna_network *network, size_t index,
                                                  const ulna_frame_options *options, size_t size,
                                                  ulna_error *error);

static inline ulna_status ulna_add_preprocessing(ulna_network *network, size_t index,
                                                 const ulna_frame_options *options,
                                                 ulna_error *error) {
    return ulna_add_preprocessing_sized(network, index, options, sizeof *options, error);
}

// The frames that an input takes, and where the model's own input lies in them: its pixel (x, y) is
// at (left + x * scale_x, top + y * scale_y), both counted from the upper left corner.
typedef struct ulna_frame_info {
    int32_t width, height;
    ulna_pixel_format format;
    int32_t input_width, input_height;
    float left, top, scale_x, scale_y;
} ulna_frame_info;

// False unless ulna_add_preprocessing() made that input, be it before the model was saved.
ULNA_API bool ulna_model_frame_sized(const ulna_model *model, size_t index, ulna_frame_info *info,
                                     size_t size);

static inline bool ulna_model_frame(const ulna_model *model, size_t index, ulna_frame_info *info) {
    return ulna_model_frame_sized(model, index, info, sizeof *info);
}

// Turns a corner of a box, in fractions of the model's own input, into pixels of the frame. One
// that lies outside the frame moves to its edge.
static inline void ulna_point_to_frame(const ulna_frame_info *info, float *x, float *y) {
    const float across = info->left + (*x * (float)info->input_width * info->scale_x);
    const float down = info->top + (*y * (float)info->input_height * info->scale_y);
    *x = across < 0 ? 0 : (across > (float)info->width ? (float)info->width : across);
    *y = down < 0 ? 0 : (down > (float)info->height ? (float)info->height : down);
}

ULNA_END_DECLS

#endif
