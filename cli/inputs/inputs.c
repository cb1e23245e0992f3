// Tells the format of each input's file, and hands it to that format's reader.
#include "inputs/inputs.h"

#include "data/npy.h"
#include "data/npz.h"
#include "data/onnx_tensor.h"
#include "inputs/array_input.h"
#include "inputs/flat_input.h"
#include "inputs/frame_input.h"
#include "inputs/random_input.h"
#include "memory.h"
#include "terminal.h"

#include <stdlib.h>

typedef enum file_format { UNKNOWN, NPY, NPZ, ONNX_TENSOR, RAW, TEXT, PICTURE, SOUND } file_format;

// Raw bytes and text have no mark of their own, so a file's name has a say in those.
static file_format format_of(const file_content *file, const ulna_port *port) {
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

static ulna_status read_array(const job *work, const file_content *file, file_format format,
                              const npz_request *wanted, array *values, ulna_error *error) {
    const ulna_port *port = ulna_model_input(work->model, wanted->position);
    if (!work->given->frame && has_scaling_flags(work->given)) {
        print_note("input '%s' is an array; --mean and --std only scale pictures", port->name);
    }
    switch (format) {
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
    return array_to_input(file, port, values, error);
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
    const file_format format = format_of(file, port);
    if (format == UNKNOWN) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is neither a .npy file nor any other that can be read: .npz, an "
                         "ONNX tensor, a JPEG, PNG, BMP, GIF or WebP picture, WAV, FLAC or Ogg "
                         "sound, numbers in UTF-8 text, or raw bytes in a .raw or .bin file",
                         file->path);
    }
    ulna_frame_info frame;
    const bool takes_frames = ulna_model_frame(work->model, index, &frame);
    if (takes_frames && !work->given->frame && has_scaling_flags(work->given)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "input '%s' takes frames, and the model scales them: drop --mean and --std",
            port->name);
    }
    if (format == PICTURE) {
        result->picture = *file;
        return takes_frames
                   ? picture_to_frame(file, index, work, &result->values, &result->placement, error)
                   : picture_to_input(file, port, work, &result->values, &result->placement, error);
    }
    if (format == SOUND) {
        return sound_to_input(file, port, work, &result->values, &result->sound, error);
    }
    const npz_request wanted = {port->name, index, !source->is_shared,
                                max_array_bytes(&work->given->limits)};
    ULNA_TRY(read_array(work, file, format, &wanted, &result->values, error));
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
            ULNA_TRY(random_input(port, &seed, &inputs->items[i].values, error));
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
