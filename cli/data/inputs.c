// Reads each input's file, and brings it to the type and shape that the input wants.
#include "data/inputs.h"

#include "data/flat_input.h"
#include "data/frame_input.h"
#include "data/npy.h"
#include "data/npz.h"
#include "data/onnx_tensor.h"
#include "memory.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Puts a batch of 1 in front if that is all that is missing.
static bool fit_shape(ulna_shape *shape, const ulna_shape *wanted) {
    if (shape->rank + 1 == wanted->rank) {
        memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
        shape->dims[0] = 1;
    }
    bool fits = wanted->rank < 0 || shape->rank == wanted->rank;
    for (int32_t axis = 0; fits && axis < wanted->rank; axis++) {
        fits = wanted->dims[axis] < 0 || wanted->dims[axis] == shape->dims[axis];
    }
    return fits;
}

// Floats go into floats or are quantised. Integers change width only if every value survives it;
// given for a float or quantised input they could mean either stored or real values.
static bool can_convert(const array *values, const ulna_tensor *input) {
    if (ulna_type_is_float(values->type)) {
        return ulna_type_is_float(input->type) || ulna_is_quantized(input);
    }
    bool fits = ulna_type_is_integer(values->type) && ulna_type_is_integer(input->type) &&
                !ulna_is_quantized(input);
    for (size_t i = 0, count = array_count(values); fits && i < count; i++) {
        const double value = array_stored(values, i);
        fits = value >= type_lowest(input->type) && value <= type_highest(input->type) &&
               fabs(value) < 0x1p53;
    }
    return fits;
}

static ulna_status fit_array(const file_content *file, const ulna_port *port, array *values,
                             ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    array fitted = {input->type, values->shape, input->quantization, NULL};
    if (!fit_shape(&fitted.shape, &input->shape) ||
        (values->type != input->type && !can_convert(values, input))) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' holds %s%s, but input '%s' wants %s%s%s",
                         file->path, ulna_type_name(values->type),
                         ulna_shape_text(&values->shape).text, port->name,
                         ulna_type_name(input->type), ulna_shape_text(&input->shape).text,
                         ulna_is_quantized(input) ? ", or floats of that shape to quantise" : "");
    }
    if (values->type == input->type) {
        values->shape = fitted.shape;
        return ULNA_OK;
    }
    ULNA_TRY(array_allocate(&fitted, error));
    for (size_t i = 0, count = array_count(values); i < count; i++) {
        array_store_real(&fitted, i, array_stored(values, i));
    }
    print_note("input '%s': %s %s to %s", port->name, ulna_type_name(values->type),
               ulna_is_quantized(input) ? "quantised" : "converted", ulna_type_name(input->type));
    free(values->data);
    *values = fitted;
    return ULNA_OK;
}

typedef enum file_kind { UNKNOWN, NPY, NPZ, ONNX_TENSOR, RAW, TEXT, PICTURE, SOUND } file_kind;

// Raw bytes and text have no mark of their own, so a file's name has a say in those.
static file_kind kind_of(const file_content *file, const ulna_port *port) {
    const bool is_named_raw = has_extension(file->path, "raw bin");
    if (file_starts_with(file, NPY_MAGIC)) {
        return NPY;
    }
    if (is_named_raw && has_size_of(file, port)) {
        return RAW;
    }
    if (file_starts_with(file, "PK\3\4") || file_starts_with(file, "PK\5\6")) {
        return NPZ;
    }
    if (picture_format(file) || sound_format(file)) {
        return picture_format(file) ? PICTURE : SOUND;
    }
    if (has_extension(file->path, "npy npz " PICTURE_EXTENSIONS " " SOUND_EXTENSIONS)) {
        return UNKNOWN;
    }
    if (is_named_raw || has_extension(file->path, "pb")) {
        return is_named_raw ? RAW : ONNX_TENSOR;
    }
    if (is_text(file)) {
        return TEXT;
    }
    if (is_onnx_tensor(file)) {
        return ONNX_TENSOR;
    }
    return has_size_of(file, port) && !has_extension(file->path, "txt csv tsv") ? RAW : UNKNOWN;
}

static ulna_status read_array(const job *work, const file_content *file, file_kind kind,
                              const npz_request *wanted, array *values, ulna_error *error) {
    const ulna_port *port = ulna_model_input(work->model, wanted->position);
    if (!work->given->frame && (work->given->mean.count || work->given->std.count)) {
        print_note("input '%s' is an array; --mean and --std only scale pictures", port->name);
    }
    switch (kind) {
    case RAW:
        return raw_to_input(file, port, values, error);
    case TEXT:
        return text_to_input(file, port, values, error);
    case NPZ:
        ULNA_TRY(npz_parse(file, wanted, values, error));
        break;
    case ONNX_TENSOR:
        ULNA_TRY(onnx_tensor_parse(file, wanted->max_bytes, values, error));
        break;
    default:
        ULNA_TRY(npy_parse(file, values, error));
    }
    return fit_array(file, port, values, error);
}

static void input_free(fed_input *each) {
    free(each->values.data);
    free(each->picture.bytes);
    free(each->sound.clip.samples);
    *each = (fed_input){0};
}

static ulna_status decode(const job *work, size_t index, const input_path *source,
                          const file_content *file, fed_input *result, ulna_error *error) {
    const ulna_port *port = ulna_model_input(work->model, index);
    const file_kind kind = kind_of(file, port);
    if (kind == UNKNOWN) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is neither a .npy file nor any other that can be read: .npz, an "
                         "ONNX tensor, a JPEG, PNG, BMP, GIF or WebP picture, WAV, FLAC or Ogg "
                         "sound, numbers in UTF-8 text, or raw bytes in a .raw or .bin file",
                         file->path);
    }
    ulna_frame_info frame;
    const bool takes_frames = ulna_model_frame(work->model, index, &frame);
    if (takes_frames && !work->given->frame &&
        (work->given->mean.count || work->given->std.count)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "input '%s' takes frames, and the model scales them: drop --mean and --std",
            port->name);
    }
    if (kind == PICTURE) {
        result->picture = *file;
        return takes_frames
                   ? picture_to_frame(file, index, work, &result->values, &result->placement, error)
                   : picture_to_input(file, port, work, &result->values, &result->placement, error);
    }
    if (kind == SOUND) {
        return sound_to_input(file, port, work, &result->values, &result->sound, error);
    }
    const npz_request wanted = {port->name, index, !source->is_shared,
                                max_array_bytes(&work->given->limits)};
    ULNA_TRY(read_array(work, file, kind, &wanted, &result->values, error));
    result->placement =
        takes_frames ? placement_of_frame(&frame) : placement_of_array(&result->values.shape);
    return ULNA_OK;
}

ulna_status input_read(const job *work, size_t index, const input_path *source, fed_input *result,
                       ulna_error *error) {
    input_free(result);
    file_content file;
    ULNA_TRY(file_read(source->path, NPY_MAX_BYTES, &file, error));
    const ulna_status status = decode(work, index, source, &file, result, error);
    if (!result->picture.bytes) {
        free(file.bytes);
    }
    return status;
}

// Wide plain integers are likely to be indexes or counts, so they get only 0 and 1.
// From 0 up to 1, as erand48() gives them, which not every system has.
static double next_random(uint64_t *seed) {
    *seed = ((*seed * 0x5DEECE66DU) + 0xBU) & 0xFFFFFFFFFFFFU;
    return (double)*seed * 0x1p-48;
}

static ulna_status make_random(const ulna_port *port, uint64_t *seed, array *values,
                               ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    const ulna_shape *typical = &input->typical_shape;
    *values = (array){input->type, input->shape.rank < 0 ? *typical : input->shape,
                      input->quantization, NULL};
    ulna_shape *shape = &values->shape;
    if (shape->rank < 0) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "input '%s' has no shape; give it one with --shape, or a file with -i",
                         port->name);
    }
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            const bool known = typical->rank == shape->rank && typical->dims[axis] >= 0;
            shape->dims[axis] = known ? typical->dims[axis] : 1;
        }
    }
    if (!ulna_shape_is_known(&input->shape)) {
        print_note("input '%s': %s taken as %s; --shape sets another", port->name,
                   ulna_shape_text(&input->shape).text, ulna_shape_text(shape).text);
    }
    ULNA_TRY(array_allocate(values, error));
    const bool integer = ulna_type_is_integer(input->type);
    const bool whole_range =
        integer && (ulna_is_quantized(input) || ulna_type_bits(input->type) <= 8);
    const double low =
        whole_range ? type_lowest(input->type) : (integer || input->type == ULNA_BOOL ? 0 : -1);
    const double high = whole_range ? type_highest(input->type) : 1;
    for (size_t i = 0, count = array_numbers(values); i < count; i++) {
        array_store(values, i, low + ((high - low) * next_random(seed)));
    }
    return ULNA_OK;
}

ulna_status inputs_read_paths(const job *work, const input_paths *paths, missing_inputs missing,
                              input_set *inputs, ulna_error *error) {
    const size_t count = ulna_model_input_count(work->model);
    *inputs = (input_set){allocate_list(count, sizeof *inputs->items), count};
    uint64_t seed = 0x300020001U;
    for (size_t i = 0; i < count; i++) {
        const ulna_port *port = ulna_model_input(work->model, i);
        if (paths->series.count && i == paths->series_input) {
            continue;
        }
        if (paths->items[i].path) {
            ULNA_TRY(input_read(work, i, &paths->items[i], &inputs->items[i], error));
        } else if (missing == MISSING_ARE_RANDOM) {
            ULNA_TRY(make_random(port, &seed, &inputs->items[i].values, error));
        } else {
            ulna_error_set(error, ULNA_INVALID_ARGUMENT, "input '%s' needs a file, given with -i",
                           port->name);
            return list_inputs(work->model, error);
        }
    }
    return ULNA_OK;
}

ulna_status inputs_read(const job *work, missing_inputs missing, input_set *inputs,
                        ulna_error *error) {
    *inputs = (input_set){0};
    input_paths paths;
    ulna_status status = input_paths_assign(work, &paths, error);
    if (status == ULNA_OK && paths.series.count) {
        status = ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                           "only 'ulna run' takes a folder, or several files for one input");
    }
    if (status == ULNA_OK) {
        status = inputs_read_paths(work, &paths, missing, inputs, error);
    }
    for (size_t i = 0; status == ULNA_OK && i < inputs->count; i++) {
        if (inputs->items[i].sound.count > 1) {
            print_note("only the first window is used");
        }
    }
    input_paths_free(&paths);
    return status;
}

ulna_status inputs_set(const input_set *inputs, ulna_session *session, ulna_error *error) {
    for (size_t i = 0; i < inputs->count; i++) {
        const array *values = &inputs->items[i].values;
        ULNA_TRY(blame_data(ulna_session_set_input(session, i, values->data, array_bytes(values),
                                                   &values->shape, error)));
    }
    return ULNA_OK;
}

void inputs_free(input_set *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        input_free(&inputs->items[i]);
    }
    free(inputs->items);
}

ulna_status inputs_feed(job *work, missing_inputs missing, ulna_error *error) {
    input_set inputs;
    ulna_status status = inputs_read(work, missing, &inputs, error);
    if (status == ULNA_OK) {
        status = inputs_set(&inputs, work->session, error);
    }
    inputs_free(&inputs);
    return status;
}
