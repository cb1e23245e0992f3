// Tensors kept in files beside the model. A model may name only files within its own folder, and
// links may lead only there or into the folder where the model's file really lies.
#include "formats/onnx/importer.h"
#include "os/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct place {
    ulna_proto location;
    uint64_t offset, length; // a length of 0 is unstated
} place;

static ulna_status parse_size(const char *text, uint64_t *size, ulna_error *error) {
    char *end = NULL;
    errno = 0;
    *size = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end || errno) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "'%s' is not a number of bytes", text);
    }
    return ULNA_OK;
}

static ulna_status read_place(ulna_onnx_importer *importer, ulna_proto tensor, place *where,
                              ulna_error *error) {
    for (ulna_proto entry; ulna_proto_next(&tensor, TENSOR_EXTERNAL_DATA, &entry);) {
        const ulna_proto key = ulna_proto_child(entry, ENTRY_KEY);
        const ulna_proto value = ulna_proto_child(entry, ENTRY_VALUE);
        if (ulna_proto_equals(key, "location")) {
            where->location = value;
        } else if (ulna_proto_equals(key, "offset")) {
            ULNA_TRY(parse_size(ulna_onnx_text(importer, value), &where->offset, error));
        } else if (ulna_proto_equals(key, "length")) {
            ULNA_TRY(parse_size(ulna_onnx_text(importer, value), &where->length, error));
        }
    }
    return where->location.bytes.size ? ULNA_OK
                                      : ULNA_FAIL(error, ULNA_INVALID_MODEL, "no file is named");
}

static bool climbs(const char *location) {
    size_t depth = 0;
    for (const char *part = location; *part; part += strspn(part, ULNA_PATH_SEPARATORS)) {
        const size_t length = strcspn(part, ULNA_PATH_SEPARATORS);
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            if (depth-- == 0) {
                return true;
            }
        } else if (length != 1 || *part != '.') {
            depth++;
        }
        part += length;
    }
    return strspn(location, ULNA_PATH_SEPARATORS) > 0;
}

static bool lies_within(const char *path, const char *folder) {
    const size_t whole = strlen(folder);
    const size_t length = whole && folder[whole - 1] == '/' ? whole - 1 : whole; // for a root
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

// In Hugging Face's cache, a model and its data are links into one folder of blobs.
static bool lies_beside_model(const char *path, const char *model_path) {
    char real[ULNA_PATH_MAX];
    if (!model_path || !ulna_real_path(model_path, real)) {
        return false;
    }
    *strrchr(real, '/') = '\0';
    return lies_within(path, real);
}

// A path has any number of spellings, and a process only so many mappings.
static ulna_status map_once(ulna_onnx_importer *importer, const char *real_path, ulna_bytes *file,
                            ulna_error *error) {
    const size_t length = strlen(real_path);
    const ulna_bytes *known = ulna_map_get(&importer->files, (ulna_bytes){real_path, length});
    if (known) {
        *file = *known;
        return ULNA_OK;
    }
    const ulna_bytes key = {ulna_onnx_copy(importer, real_path, length), length};
    ULNA_NEED_MEMORY(key.data, error);
    ULNA_TRY(ulna_graph_map_file(importer->root, real_path, file, error));
    ulna_onnx_store(importer, &importer->files, key, file, sizeof *file);
    return ULNA_OK;
}

// By the path that the model spells, since a link on it may later lead elsewhere.
static ulna_status list_once(ulna_onnx_importer *importer, const char *path, ulna_error *error) {
    if (ulna_map_get(&importer->data_files, (ulna_bytes){path, strlen(path)})) {
        return ULNA_OK;
    }
    ulna_family *family = importer->root->family;
    const char *kept = ulna_arena_text(&family->arena, path);
    return kept && ulna_map_set(&importer->data_files, (ulna_bytes){kept, strlen(kept)}, kept) &&
                   ulna_list_append(&family->data_files, &family->arena, kept)
               ? ULNA_OK
               : ulna_out_of_memory(error);
}

static ulna_status map_file(ulna_onnx_importer *importer, const char *location, ulna_bytes *file,
                            ulna_error *error) {
    const ulna_read_options *options = importer->options;
    if (!options->data_folder) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "a model in memory or a pipe has no folder to find '%s' in: set data_folder", location);
    }
    if (climbs(location)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "'%s' is outside the model's folder", location);
    }
    const char *joined =
        ulna_arena_format(&importer->scratch, "%s/%s", options->data_folder, location);
    ULNA_NEED_MEMORY(joined, error);
    char folder[ULNA_PATH_MAX];
    char path[ULNA_PATH_MAX];
    if (!ulna_real_path(options->data_folder, folder) || !ulna_real_path(joined, path)) {
        return ulna_file_error(error, "open", joined);
    }
    if (!lies_within(path, folder) && !lies_beside_model(path, options->origin)) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "'%s' is a link to a file outside the model's folder: copy the file there",
                         location);
    }
    ULNA_TRY(list_once(importer, joined, error));
    return map_once(importer, path, file, error);
}

static ulna_status find_data(ulna_onnx_importer *importer, ulna_proto tensor, size_t size,
                             ulna_bytes *data, ulna_error *error) {
    place where = {0};
    ULNA_TRY(read_place(importer, tensor, &where, error));
    const char *location = ulna_onnx_text(importer, where.location);
    const ulna_read_options *options = importer->options;
    ulna_bytes file = {0};
    if (options->find_external_data) {
        file = options->find_external_data(options->user, location);
    }
    if (!file.data) {
        ULNA_TRY(map_file(importer, location, &file, error));
    }
    const uint64_t length = where.length ? where.length : size;
    if (where.offset > file.size || length > file.size - where.offset) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "'%s' is cut off: it has %zu bytes, and %llu are wanted from offset %llu",
                         location, file.size, (unsigned long long)length,
                         (unsigned long long)where.offset);
    }
    if (length) {
        *data = (ulna_bytes){(const uint8_t *)file.data + where.offset, (size_t)length};
    }
    return ULNA_OK;
}

ulna_bytes ulna_onnx_external_data(ulna_onnx_importer *importer, ulna_proto tensor,
                                   const char *name, size_t size) {
    ulna_bytes data = {0};
    ulna_error error;
    if (find_data(importer, tensor, size, &data, &error) != ULNA_OK) {
        ulna_graph_fail(importer->root, error.status, "the external data of tensor '%s': %s", name,
                        error.message);
    }
    return data;
}
