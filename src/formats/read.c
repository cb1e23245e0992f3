// Tells a model's format by its content and hands it to that reader, or says what it is instead.
#include "base/errors.h"
#include "formats/format.h"
#include "optimize/optimizer.h"
#include "os/file.h"
#include "os/float_mode.h"
#include "os/pipe.h"

#include <string.h>
#include <strings.h>

// Arm NN's files and ONNX's have no magic number, so they are tried last.
static const ulna_format *const formats[] = {&ulna_saved_format, &ulna_tflite_format,
                                             &ulna_armnn_format, &ulna_onnx_format};

#define SMALLEST_MODEL 8 // bytes
#define WEB_PAGE "is a web page, not a model: download the raw file instead"

// What people are left with in place of a model, by how it begins.
static const struct {
    const char *start;
    const char *diagnosis;
} mistakes[] = {
    {"version https://git-lfs", "is a Git LFS pointer, not a model: run 'git lfs pull' to get it"},
    {"<!doctype html", WEB_PAGE},
    {"<html", WEB_PAGE},
    {"<?xml", "is an XML document, not a model"},
    {"PK\3\4", "is a zip archive, not a model: unpack it, or export it as TFLite or ONNX"},
    {"\37\213", "is compressed with gzip: unpack it first"},
    {"\211HDF", "is an HDF5 file, such as Keras saves: convert it to TFLite or ONNX"},
};

static bool starts_with(ulna_bytes bytes, const char *text) {
    return bytes.size >= strlen(text) && strncasecmp(bytes.data, text, strlen(text)) == 0;
}

// Text may come after a byte-order mark and blank lines.
static ulna_bytes skip_blanks(ulna_bytes bytes) {
    const char *text = bytes.data;
    size_t start = starts_with(bytes, "\xEF\xBB\xBF") ? 3 : 0;
    while (start < bytes.size && text[start] && strchr(" \t\r\n", text[start])) {
        start++;
    }
    return (ulna_bytes){text + start, bytes.size - start};
}

static const char *diagnose(ulna_bytes bytes) {
    const ulna_bytes text = skip_blanks(bytes);
    for (size_t i = 0; i < ULNA_COUNT_OF(mistakes); i++) {
        if (starts_with(text, mistakes[i].start)) {
            return mistakes[i].diagnosis;
        }
    }
    return bytes.size < SMALLEST_MODEL ? "is cut off: it is too short to be a model" : NULL;
}

static const char *folder_of(ulna_network *network, const char *path) {
    const size_t length = ulna_folder_length(path);
    if (!length) {
        return ".";
    }
    const bool is_root = length == 1 || path[length - 2] == ':'; // which keeps its separator
    return ulna_arena_copy(ulna_graph_arena(network), path, is_root ? length : length - 1);
}

static ulna_status find_data_folder(ulna_network *network, ulna_read_options *options,
                                    ulna_error *error) {
    if (options->data_folder || !options->origin) {
        return ULNA_OK;
    }
    options->data_folder = folder_of(network, options->origin);
    return options->data_folder ? ULNA_OK : ulna_out_of_memory(error);
}

static ulna_status read_bytes(ulna_network *network, ulna_bytes bytes, ulna_read_options *options,
                              ulna_error *error) {
    ULNA_TRY(find_data_folder(network, options, error));
    if (bytes.size == 0) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the file is empty");
    }
    const char *diagnosis = diagnose(bytes);
    for (size_t i = 0; !diagnosis && i < ULNA_COUNT_OF(formats); i++) {
        if (formats[i]->recognize(bytes)) {
            if (options->fed_initializer_count && formats[i] != &ulna_onnx_format) {
                return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                                 "only an ONNX file has initialisers to feed");
            }
            network->family->format = formats[i]->name;
            ULNA_TRY(formats[i]->read(network, bytes, options, error));
            return ulna_network_status(network, error);
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the file %s",
                     diagnosis ? diagnosis : "is not a TFLite, ONNX or Arm NN model");
}

static ulna_status read_path(ulna_network *network, const char *path, ulna_read_options *options,
                             ulna_error *error) {
    ulna_bytes bytes = {0};
    if (ulna_is_pipe(path)) {
        ulna_blob *blob = NULL;
        ULNA_TRY(ulna_blob_read_pipe(ulna_graph_arena(network)->allocator, path, &blob, error));
        ULNA_TRY(ulna_graph_keep_file(network, blob, &bytes, error));
    } else {
        ULNA_TRY(ulna_graph_map_file(network, path, &bytes, error));
        options->origin = path;
    }
    const ulna_status status = read_bytes(network, bytes, options, error);
    return ulna_error_within(error, status, "cannot read '%s'", path);
}

// Reads the file at `path`, or else `bytes`.
static ulna_status read_model(ulna_runtime *runtime, const char *path, ulna_bytes bytes,
                              const ulna_read_options *given, size_t size, ulna_network **network,
                              ulna_error *error) {
    ulna_read_options options;
    ULNA_TRY(ulna_read_struct(&options, sizeof options, given, size, error));
    for (size_t i = 0; i < options.fed_initializer_count; i++) {
        if (!options.fed_initializers || !options.fed_initializers[i]) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "fed initialiser %zu has no name", i);
        }
    }
    ULNA_TRY(ulna_network_create(runtime, NULL, network, error));
    const uint64_t callers_float_mode = ulna_swap_float_mode(ULNA_IEEE_FLOAT_MODE);
    ulna_status status = path ? read_path(*network, path, &options, error)
                              : read_bytes(*network, bytes, &options, error);
    ulna_swap_float_mode(callers_float_mode);
    if (status != ULNA_OK) {
        status = ulna_quota_explain((*network)->family->quota, status, error);
        ulna_network_free(*network);
        *network = NULL;
    }
    return status;
}

ulna_status ulna_network_read_file_sized(ulna_runtime *runtime, const char *path,
                                         const ulna_read_options *options, size_t size,
                                         ulna_network **network, ulna_error *error) {
    *network = NULL;
    if (!path) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the model's path is NULL");
    }
    return read_model(runtime, path, (ulna_bytes){0}, options, size, network, error);
}

ulna_status ulna_network_read_memory_sized(ulna_runtime *runtime, ulna_bytes bytes,
                                           const ulna_read_options *options, size_t size,
                                           ulna_network **network, ulna_error *error) {
    *network = NULL;
    if (!bytes.data && bytes.size) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the model's bytes are NULL");
    }
    return read_model(runtime, NULL, bytes, options, size, network, error);
}

const char *ulna_network_format(const ulna_network *network) {
    return network->family->format;
}

ulna_status ulna_model_load_sized(ulna_runtime *runtime, const char *path,
                                  const ulna_model_options *options, size_t size,
                                  ulna_model **model, ulna_error *error) {
    *model = NULL;
    ulna_optimizer optimizer = {0};
    ULNA_TRY(ulna_read_struct(&optimizer.options, sizeof *options, options, size, error));
    ulna_network *network = NULL;
    ULNA_TRY(ulna_network_read_file(runtime, path, NULL, &network, error));
    ULNA_TRY(ulna_begin_optimizing(&optimizer, network, error));
    ulna_optimize_signatures(&optimizer, ULNA_PHASE_FINISH);
    return ulna_end_optimizing(&optimizer, model, error);
}
