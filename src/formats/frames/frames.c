// Checks a frame's options against the input, and keeps what a model needs of them.
#include "formats/frames/frames.h"

#include "base/sizes.h"
#include "graph/values.h"
#include "os/text.h"

#include <math.h>
#include <string.h>

enum { LONGEST_SIDE = 1 << 16 };
#define MOST_BYTES ((int64_t)1 << 40) // of a stride or an offset, so that no size overflows

// The value of the metadata "input.NAME.frame". ulna_model_frame() reads its numbers in this order.
#define DESCRIPTION "%s %dx%d: %dx%d at %d,%d becomes %dx%d at %d,%d of %dx%d"
enum { FRAME = 0, CROP = 2, CROP_AT = 4, PLACE = 6, PLACE_AT = 8, INPUT = 10, NUMBERS = 12 };

// The text of "input.NAME.FACT", if that is the entry's key.
static const char *fact_in(const ulna_metadata *entry, const char *name, const char *fact) {
    const char *rest = entry->key;
    const char *const parts[] = {"input.", name, ".", fact};
    for (size_t i = 0; rest && i < ULNA_COUNT_OF(parts); i++) {
        rest = strncmp(rest, parts[i], strlen(parts[i])) == 0 ? rest + strlen(parts[i]) : NULL;
    }
    return rest && !*rest ? entry->value.data : NULL;
}

static const char *find_fact(const ulna_network *network, const char *name, const char *fact) {
    const char *text = NULL;
    for (size_t i = 0; !text && ulna_network_metadata(network, i); i++) {
        text = fact_in(ulna_network_metadata(network, i), name, fact);
    }
    return text;
}

static bool is_side(int64_t size) {
    return size >= 1 && size <= LONGEST_SIDE;
}

static ulna_status settle_planes(ulna_frame_recipe *recipe, ulna_error *error) {
    ulna_frame_options *given = &recipe->given;
    const bool has_planes = ulna_has_two_planes(given->format);
    const int64_t size = ulna_pixel_bytes(given->format);
    const int64_t even = given->width + (given->width % 2);
    const int64_t width = size == 2 ? even : given->width;
    const int64_t stride = given->stride ? given->stride : width * size;
    const bool is_open = stride == ULNA_UNKNOWN;
    if (!is_open && (stride < width * size || stride > MOST_BYTES)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "a row of %d %s pixels has %lld bytes, so its stride cannot be %lld",
                         given->width, ulna_pixel_format_name(given->format),
                         (long long)(width * size), (long long)stride);
    }
    const int64_t first_end = is_open ? 0 : stride * given->height;
    if (given->chroma_offset && (!has_planes || is_open || given->chroma_offset < first_end ||
                                 given->chroma_offset > MOST_BYTES)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "chroma_offset is for nv12 and nv21 with a known stride, and must be past "
                         "the first plane");
    }
    given->chroma_offset = given->chroma_offset ? given->chroma_offset : first_end;
    recipe->row_bytes[0] = width * size;
    recipe->row_bytes[1] = even;
    recipe->strides[0] = stride;
    recipe->strides[1] = is_open ? stride : ulna_max_int(stride, even);
    const int64_t chroma_rows = has_planes ? (given->height + 1) / 2 : 0;
    if (has_planes && (recipe->strides[1] != stride || given->chroma_offset % stride)) {
        recipe->shape =
            (ulna_shape){1, {given->chroma_offset + (chroma_rows * recipe->strides[1])}};
    } else if (given->stride || size == 1) {
        const int64_t rows = is_open ? given->height : given->chroma_offset / stride;
        recipe->shape = (ulna_shape){2, {rows + chroma_rows, stride}};
    } else {
        recipe->shape = (ulna_shape){3, {given->height, width, size}};
    }
    return ULNA_OK;
}

// A size that the model leaves open is the one asked for, or its usual one, or the frame's.
static bool settle_side(const ulna_tensor *input, int32_t axis, int32_t frame, int32_t *side) {
    const int64_t fixed = input->shape.dims[axis];
    const int64_t usual = input->typical_shape.dims[axis];
    const int64_t size = fixed >= 0 ? fixed : (*side ? *side : (usual > 1 ? usual : frame));
    const bool fits = is_side(size) && (!*side || *side == size);
    *side = fits ? (int32_t)size : 0;
    return fits;
}

static ulna_status settle_layout(ulna_frame_recipe *recipe, const char *name, ulna_error *error) {
    const ulna_tensor *input = recipe->input;
    const int64_t *dims = input->shape.dims;
    const int32_t rank = input->shape.rank;
    const int32_t first = rank == 4;
    const int64_t last = rank > 2 ? dims[rank - 1] : 0;
    const bool is_last = last == 3 || (last == 1 && dims[first] != 3);
    const int64_t channels =
        is_last ? last : (rank > 2 && (first || dims[0] > 0) ? dims[first] : 1);
    recipe->is_channels_first = rank > 2 && !is_last;
    recipe->channels = channels == 3 ? 3 : 1;
    if (rank < 2 || rank > 4 || (rank == 2 && (dims[0] <= 1 || dims[1] <= 1)) ||
        (first && dims[0] != 1 && dims[0] != ULNA_UNKNOWN) || channels != recipe->channels ||
        input->quantization.count ||
        !(ulna_type_is_float(input->type) || ulna_type_is_integer(input->type))) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "input '%s' is %s%s, which is not one picture of 1 or 3 channels", name,
                         ulna_type_name(input->type), ulna_shape_text(&input->shape).text);
    }
    ulna_frame_options *given = &recipe->given;
    const int32_t rows = first + recipe->is_channels_first;
    if (!settle_side(input, rows, given->height, &given->input_height) ||
        !settle_side(input, rows + 1, given->width, &given->input_width)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "input '%s' is %s: its width and height must be from 1 to %d, and only "
                         "open ones can be chosen",
                         name, ulna_shape_text(&input->shape).text, LONGEST_SIDE);
    }
    return ULNA_OK;
}

// A rectangle in the middle of `outer` that is as large as it can be with those proportions.
static ulna_rectangle inscribed(ulna_rectangle outer, ulna_rectangle like) {
    const int64_t width = ((2LL * outer.height * like.width) + like.height) / (2LL * like.height);
    const int64_t height = ((2LL * outer.width * like.height) + like.width) / (2LL * like.width);
    ulna_rectangle inner = {0, 0, (int32_t)ulna_clamp_int(width, 1, outer.width),
                            (int32_t)ulna_clamp_int(height, 1, outer.height)};
    inner.left = (outer.width - inner.width) / 2;
    inner.top = (outer.height - inner.height) / 2;
    return inner;
}

// One number goes for all.
static void read_numbers(const char *text, float numbers[3]) {
    for (size_t i = 0; text && i < 3; i++) {
        char *end = NULL;
        numbers[i] = (float)ulna_parse_real(text, &end);
        text = *end == ',' ? end + 1 : text;
    }
}

static ulna_status settle_scaling(const ulna_network *network, ulna_frame_recipe *recipe,
                                  const char *name, ulna_error *error) {
    float *mean = recipe->given.mean;
    float *std = recipe->given.std;
    const ulna_tensor *input = recipe->input;
    bool is_given = false;
    for (size_t i = 0; i < 3; i++) {
        is_given |= mean[i] != 0 || std[i] != 0;
    }
    const bool takes_pixels = input->type == ULNA_UINT8 ||
                              (ulna_type_is_integer(input->type) && !ulna_is_quantized(input));
    const char *said_mean = find_fact(network, name, "mean");
    const char *said_std = find_fact(network, name, "std");
    if (!is_given && !takes_pixels && (said_mean || said_std)) {
        read_numbers(said_mean, mean);
        read_numbers(said_std ? said_std : "1", std);
    } else if (!is_given && (takes_pixels || input->type == ULNA_INT8)) {
        recipe->stores_pixels = true;
        std[0] = 1;
    } else if (!is_given) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "the model does not say how pixels are scaled for input '%s'; give a "
                         "mean and a std, such as 127.5 and 127.5 for -1 to 1",
                         name);
    }
    const bool has_one_std = std[1] == 0 && std[2] == 0;
    const bool has_one_mean = has_one_std && mean[1] == 0 && mean[2] == 0;
    for (size_t i = 0; i < 3; i++) {
        mean[i] = mean[has_one_mean ? 0 : i];
        std[i] = std[has_one_std ? 0 : i];
        if (!isfinite(mean[i]) || !isnormal(std[i]) ||
            (recipe->channels == 1 && (mean[i] != mean[0] || std[i] != std[0]))) {
            return ULNA_FAIL(
                error, ULNA_INVALID_ARGUMENT,
                "input '%s' needs a finite mean and a std other than 0, either once or "
                "for each of its %d channels",
                name, recipe->channels);
        }
    }
    return ULNA_OK;
}

static ulna_status settle(const ulna_network *network, const ulna_port *port,
                          ulna_frame_recipe *recipe, ulna_error *error) {
    const ulna_frame_options *given = &recipe->given;
    if (find_fact(network, port->name, "frame")) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "input '%s' takes frames already",
                         port->name);
    }
    if (!is_side(given->width) || !is_side(given->height)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "a frame's width and height must be from 1 to %d, not %d and %d",
                         LONGEST_SIDE, given->width, given->height);
    }
    if (!ulna_pixel_format_name(given->format) || (unsigned)given->fit > ULNA_FIT_LETTERBOX) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "there is no such pixel format or fit");
    }
    if (!ulna_is_yuv(given->format) && (given->bt709 || given->full_range)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "bt709 and full_range are for YUV, not %s",
                         ulna_pixel_format_name(given->format));
    }
    recipe->input = port->tensor;
    ULNA_TRY(settle_planes(recipe, error));
    ULNA_TRY(settle_layout(recipe, port->name, error));
    const ulna_rectangle frame = {0, 0, given->width, given->height};
    const ulna_rectangle input = {0, 0, given->input_width, given->input_height};
    recipe->crop = given->fit == ULNA_FIT_CROP ? inscribed(frame, input) : frame;
    recipe->place = given->fit == ULNA_FIT_LETTERBOX ? inscribed(input, frame) : input;
    return settle_scaling(network, recipe, port->name, error);
}

static void describe(ulna_network *network, const char *name, const ulna_frame_recipe *recipe) {
    const ulna_frame_options *given = &recipe->given;
    const ulna_rectangle crop = recipe->crop;
    const ulna_rectangle place = recipe->place;
    ulna_arena *arena = ulna_graph_arena(network);
    const char *key = ulna_graph_check(network, ulna_arena_format(arena, "input.%s.frame", name));
    const char *text = ulna_graph_check(
        network, ulna_arena_format(arena, DESCRIPTION, ulna_pixel_format_name(given->format),
                                   given->width, given->height, crop.width, crop.height, crop.left,
                                   crop.top, place.width, place.height, place.left, place.top,
                                   given->input_width, given->input_height));
    ulna_add_metadata(network, key, text, text ? strlen(text) : 0);
}

ulna_status ulna_add_preprocessing_sized(ulna_network *network, size_t index,
                                         const ulna_frame_options *options, size_t size,
                                         ulna_error *error) {
    ulna_frame_recipe recipe = {0};
    ULNA_TRY(ulna_read_struct(&recipe.given, sizeof recipe.given, options, size, error));
    ULNA_TRY(ulna_network_status(network, error));
    const ulna_port *port = ulna_network_input(network, index);
    if (!port) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "there is no input %zu to take frames",
                         index);
    }
    ULNA_TRY(settle(network, port, &recipe, error));
    const ulna_tensor *frame = ulna_add_input(network, port->id, port->name,
                                              &(ulna_tensor_info){ULNA_UINT8, recipe.shape});
    if (recipe.given.stride == ULNA_UNKNOWN) {
        const int64_t least = recipe.row_bytes[ulna_has_two_planes(recipe.given.format)];
        ulna_hint_shape(network, frame, &(ulna_shape){2, {recipe.shape.dims[0], least}});
    }
    ulna_replace_input(network, index, ulna_add_frame_layers(network, &recipe, frame));
    describe(network, port->name, &recipe);
    void **inputs = network->inputs.items;
    for (size_t i = network->inputs.count - 1; ulna_graph_ok(network) && i > index; i--) {
        void *earlier = inputs[i - 1]; // the new one is last, and goes where the old one was
        inputs[i - 1] = inputs[i];
        inputs[i] = earlier;
    }
    return ulna_network_status(network, error);
}

// False for text that describe() did not write.
static bool read_description(const char *text, ulna_frame_info *info) {
    const size_t length = strcspn(text, " ");
    const char *name = NULL;
    while ((name = ulna_pixel_format_name(info->format)) &&
           (strlen(name) != length || strncmp(text, name, length) != 0)) {
        info->format++;
    }
    int32_t numbers[NUMBERS] = {0};
    text += length;
    for (size_t i = 0; i < NUMBERS; i++) {
        for (text += strcspn(text, "0123456789"); *text >= '0' && *text <= '9'; text++) {
            numbers[i] = (int32_t)ulna_min_int((numbers[i] * 10) + (*text - '0'), LONGEST_SIDE);
        }
    }
    float scales[2];
    float origins[2];
    for (size_t i = 0; i < 2; i++) {
        if (!name || !numbers[FRAME + i] || !numbers[PLACE + i] || !numbers[INPUT + i]) {
            return false;
        }
        scales[i] = (float)numbers[CROP + i] / (float)numbers[PLACE + i];
        origins[i] = (float)numbers[CROP_AT + i] - ((float)numbers[PLACE_AT + i] * scales[i]);
    }
    *info = (ulna_frame_info){.width = numbers[FRAME],
                              .height = numbers[FRAME + 1],
                              .format = info->format,
                              .input_width = numbers[INPUT],
                              .input_height = numbers[INPUT + 1],
                              .left = origins[0],
                              .top = origins[1],
                              .scale_x = scales[0],
                              .scale_y = scales[1]};
    return true;
}

bool ulna_model_frame_sized(const ulna_model *model, size_t index, ulna_frame_info *info,
                            size_t size) {
    const ulna_port *port = ulna_model_input(model, index);
    const char *text = NULL;
    for (size_t i = 0; port && !text && ulna_model_metadata(model, i); i++) {
        text = fact_in(ulna_model_metadata(model, i), port->name, "frame");
    }
    ulna_frame_info found = {0};
    if (!text || port->tensor->type != ULNA_UINT8 || port->tensor->shape.rank < 1 ||
        !read_description(text, &found)) {
        return false;
    }
    memset(info, 0, size);
    memcpy(info, &found, ulna_min_size(size, sizeof found));
    return true;
}
