#include "inputs/frame_input.h"

#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int whole(double number) {
    return (int)fmin(fmax(round(number), -INT32_MAX), INT32_MAX);
}

picture_placement placement_of_frame(const ulna_frame_info *frame) {
    return (picture_placement){
        .picture_size = {frame->width, frame->height},
        .input_size = {frame->input_width, frame->input_height},
        .start = {whole(-frame->left / frame->scale_x), whole(-frame->top / frame->scale_y)},
        .extent = {whole((float)frame->width / frame->scale_x),
                   whole((float)frame->height / frame->scale_y)},
    };
}

// `order` names each byte of a pixel; an alpha is opaque.
static void fill_frame(const picture *image, const char *order, size_t stride, uint8_t *to) {
    const size_t size = strlen(order);
    for (int y = 0; y < image->height; y++) {
        uint8_t *byte = to + ((size_t)y * stride);
        for (size_t i = 0; i < (size_t)image->width * size; i++) {
            const size_t channel = strcspn("rgb", (const char[]){order[i % size], '\0'});
            byte[i] = channel < 3 ? picture_pixel(image, (int)(i / size), y)[channel] : UINT8_MAX;
        }
    }
}

ulna_status picture_to_frame(const file_content *file, size_t index, const job *work, array *values,
                             picture_placement *placement, ulna_error *error) {
    const ulna_port *port = ulna_model_input(work->model, index);
    ulna_frame_info frame;
    ulna_model_frame(work->model, index, &frame);
    const char *format = ulna_pixel_format_name(frame.format);
    const char *order = frame.format == ULNA_PIXELS_GREY ? "r" : format;
    const int64_t row_bytes = frame.width * (int64_t)strlen(order);
    *values = (array){ULNA_UINT8, port->tensor->shape};
    int64_t *dims = values->shape.dims;
    dims[1] = dims[1] < 0 ? row_bytes : dims[1];
    const int64_t stride = ulna_shape_count(&values->shape) / frame.height;
    if (frame.format > ULNA_PIXELS_GREY || stride < row_bytes) {
        return ULNA_FAIL(
            error, ULNA_INVALID_DATA,
            "'%s' is a picture, but input '%s' takes %dx%d %s frames; give it one in a "
            ".raw or .npy file",
            file->path, port->name, frame.width, frame.height, format);
    }
    const uint64_t most = max_picture_pixels(&work->given->limits);
    if ((uint64_t)stride / strlen(order) > most / (uint64_t)frame.height) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "the frames of input '%s' have over %llu pixels (max_picture_pixels)",
                         port->name, (unsigned long long)most);
    }
    picture image = {0};
    ULNA_TRY(picture_decode(file, order[1] ? 3 : 1, most, &image, error));
    *placement = placement_of_frame(&frame);
    placement->picture_size[0] = image.width;
    placement->picture_size[1] = image.height;
    ulna_status status = picture_resize(&image, frame.width, frame.height, error);
    status = status == ULNA_OK ? array_allocate(values, error) : status;
    if (status == ULNA_OK) {
        fill_frame(&image, order, (size_t)stride, values->data);
        print_note("input '%s': %dx%d %s, as a %dx%d %s frame", port->name,
                   placement->picture_size[0], placement->picture_size[1], picture_format(file),
                   frame.width, frame.height, format);
    }
    free(image.pixels);
    return status;
}
