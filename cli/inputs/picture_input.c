// Works out from an input's shape and type how it wants a picture.
#include "inputs/picture_input.h"

#include "inputs/pixel_scaling.h"
#include "terminal.h"
#include "ultralytics.h"

#include <math.h>
#include <stdlib.h>

typedef struct picture_layout {
    int height_axis; // the width's is the next
    int channels;
    bool channels_first;
} picture_layout;

enum { LETTERBOX_GREY = 114 }; // as in Ultralytics' training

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

bool takes_picture(const ulna_tensor *input) {
    ulna_shape shape = input->shape;
    picture_layout layout;
    // Sound comes as [1, samples, 1] or [1, 1, samples].
    return find_layout(&shape, &layout) && shape.dims[layout.height_axis] != 1 &&
           shape.dims[layout.height_axis + 1] != 1;
}

picture_placement placement_of_array(const ulna_shape *shape) {
    ulna_shape copy = *shape;
    picture_layout layout;
    if (!find_layout(&copy, &layout) || ulna_shape_count(shape) == 0 ||
        ulna_shape_count(shape) > INT32_MAX) {
        return (picture_placement){0};
    }
    const int width = (int)shape->dims[layout.height_axis + 1];
    const int height = (int)shape->dims[layout.height_axis];
    return (picture_placement){{width, height}, {width, height}, {0, 0}, {width, height}};
}

static void fill(array *values, const picture *image, const picture_placement *placement,
                 const picture_layout *layout, const pixel_scaling *scaling) {
    static const uint8_t margin[] = {LETTERBOX_GREY, LETTERBOX_GREY, LETTERBOX_GREY, 255};
    const int width = placement->input_size[0];
    const size_t area = (size_t)width * (size_t)placement->input_size[1];
    const size_t pixel_stride = layout->channels_first ? 1 : (size_t)layout->channels;
    const size_t channel_stride = layout->channels_first ? area : 1;
    for (size_t i = 0; i < area; i++) {
        const int x = ((int)i % width) - placement->start[0];
        const int y = ((int)i / width) - placement->start[1];
        const bool is_inside = x >= 0 && x < image->width && y >= 0 && y < image->height;
        const uint8_t *pixel = is_inside ? picture_pixel(image, x, y) : margin;
        for (int c = 0; c < layout->channels && c < 4; c++) {
            const double value =
                (pixel[c] - for_channel(&scaling->mean, c)) / for_channel(&scaling->std, c);
            const size_t index = (i * pixel_stride) + ((size_t)c * channel_stride);
            (scaling->stored ? array_store : array_store_real)(values, index, value);
        }
    }
}

static ulna_fit default_fit(const job *work) {
    static const ulna_fit fits[] = {[NOT_ULTRALYTICS] = ULNA_FIT_STRETCH,
                                    [ULTRALYTICS_YOLO] = ULNA_FIT_LETTERBOX,
                                    [ULTRALYTICS_DETR] = ULNA_FIT_STRETCH,
                                    [ULTRALYTICS_CLASSIFIER] = ULNA_FIT_CROP};
    return fits[ultralytics_family_of(work)];
}

// `size` is the input's height and width. Those that the model leaves open become the ones that
// it was exported for, or else the picture's own.
static ulna_status place(const job *work, const picture *image, ulna_fit fit, int64_t size[2],
                         picture_placement *placement, ulna_error *error) {
    int64_t usual[2] = {image->height, image->width};
    ultralytics_size(work, usual);
    size[0] = size[0] < 0 ? usual[0] : size[0];
    size[1] = size[1] < 0 ? usual[1] : size[1];
    double extent[2] = {(double)size[1], (double)size[0]};
    if (fit != ULNA_FIT_STRETCH) {
        const double scale = (fit == ULNA_FIT_CROP ? fmax : fmin)(extent[0] / image->width,
                                                                  extent[1] / image->height);
        extent[0] = fmax(nearbyint(image->width * scale), 1);
        extent[1] = fmax(nearbyint(image->height * scale), 1);
    }
    const uint64_t most = max_picture_pixels(&work->given->limits);
    if (size[0] == 0 || size[1] == 0 || (uint64_t)size[0] > most / (uint64_t)size[1] ||
        extent[0] * extent[1] > (double)most) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "a picture cannot be resized for an input of %lldx%lld: it must have 1 to "
                         "%llu pixels (max_picture_pixels)",
                         (long long)size[1], (long long)size[0], (unsigned long long)most);
    }
    *placement = (picture_placement){
        .picture_size = {image->width, image->height},
        .input_size = {(int)size[1], (int)size[0]},
        .start = {((int)size[1] - (int)extent[0]) / 2, ((int)size[0] - (int)extent[1]) / 2},
        .extent = {(int)extent[0], (int)extent[1]},
    };
    return ULNA_OK;
}

static const char *describe_fit(const picture_placement *placement) {
    const int *size = placement->input_size;
    if (placement->extent[0] < size[0] || placement->extent[1] < size[1]) {
        return "letterboxed to";
    }
    if (placement->extent[0] > size[0] || placement->extent[1] > size[1]) {
        return "cropped to";
    }
    return placement->picture_size[0] == size[0] && placement->picture_size[1] == size[1]
               ? "kept at"
               : "resized to";
}

ulna_status picture_to_input(const file_content *file, const ulna_port *port, const job *work,
                             array *values, picture_placement *placement, ulna_error *error) {
    const arguments *given = work->given;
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
    pixel_scaling scaling;
    ULNA_TRY(choose_scaling(work, port, layout.channels, layout.channels_first, &scaling, error));
    picture image = {0};
    ULNA_TRY(
        picture_decode(file, layout.channels, max_picture_pixels(&given->limits), &image, error));
    ulna_status status = place(work, &image, default_fit(work),
                               &values->shape.dims[layout.height_axis], placement, error);
    if (status == ULNA_OK) {
        status = picture_resize(&image, placement->extent[0], placement->extent[1], error);
    }
    if (status == ULNA_OK) {
        status = array_allocate(values, error);
    }
    if (status == ULNA_OK) {
        static const char *const colours[] = {[1] = "grey", [3] = "RGB", [4] = "RGBA"};
        fill(values, &image, placement, &layout, &scaling);
        print_note("input '%s': %dx%d %s%s%s, %s %dx%d %s%s, %s", port->name,
                   placement->picture_size[0], placement->picture_size[1], picture_format(file),
                   image.orientation > 1 ? ", turned upright" : "",
                   image.flattened ? ", laid on white" : "", describe_fit(placement),
                   placement->input_size[0], placement->input_size[1], colours[layout.channels],
                   layout.channels_first && layout.channels > 1 ? ", channels first" : "",
                   scaling.description);
    }
    free(image.pixels);
    return status;
}

ulna_status picture_defaults(const job *work, ulna_frame_options *frame, ulna_error *error) {
    const ulna_port *port = ulna_model_input(work->model, 0);
    ulna_shape shape = port ? port->tensor->shape : (ulna_shape){0};
    picture_layout layout;
    if (!port || !find_layout(&shape, &layout) || *input_metadata(&work->metadata, port, "frame")) {
        return ULNA_OK; // the library says why it refuses
    }
    pixel_scaling scaling;
    ULNA_TRY(choose_scaling(work, port, layout.channels, layout.channels_first, &scaling, error));
    for (int channel = 0; !scaling.stored && channel < 3; channel++) {
        frame->mean[channel] = (float)for_channel(&scaling.mean, channel);
        frame->std[channel] = (float)for_channel(&scaling.std, channel);
    }
    frame->fit = default_fit(work);
    frame->fill = frame->fit == ULNA_FIT_LETTERBOX ? LETTERBOX_GREY : 0;
    int64_t usual[2] = {0};
    ultralytics_size(work, usual);
    const int64_t *size = &shape.dims[layout.height_axis];
    frame->input_height = size[0] < 0 && usual[0] <= INT32_MAX ? (int32_t)usual[0] : 0;
    frame->input_width = size[1] < 0 && usual[1] <= INT32_MAX ? (int32_t)usual[1] : 0;
    print_note("input '%s' takes frames, with %s", port->name, scaling.description);
    return ULNA_OK;
}
