// Constants, and who owns their bytes: the arena, a blob, a mapped file or the caller.
#include "base/sizes.h"
#include "graph/values.h"

#include <string.h>

enum { LARGEST_IN_ARENA = 512 }; // anything larger can be freed once it is packed

static ulna_value *new_constant(ulna_network *network, const char *name,
                                const ulna_tensor_info *info) {
    ulna_value *value = ulna_graph_new_value(network, name, info);
    if (value && (!info || !ulna_shape_is_known(&info->shape))) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL, "constant '%s' needs a known shape",
                        value->tensor.name);
        return NULL;
    }
    if (value) {
        value->tensor.is_constant = true;
    }
    return value;
}

static bool give_bytes(ulna_value *value) {
    ulna_network *network = value->network;
    const size_t size = ulna_tensor_bytes(&value->tensor);
    value->is_borrowed = false;
    if (size <= LARGEST_IN_ARENA) {
        value->blob = NULL;
        value->tensor.data = ULNA_GRAPH_NEW(network, char, size);
    } else {
        const ulna_allocator *allocator = ulna_graph_arena(network)->allocator;
        value->blob = ulna_graph_check(network, ulna_blob_create(allocator, size));
        value->tensor.data = value->blob ? value->blob->data : NULL;
    }
    return value->tensor.data != NULL;
}

const ulna_tensor *ulna_graph_new_constant(ulna_network *network, const char *name,
                                           const ulna_tensor_info *info) {
    ulna_value *value = new_constant(network, name, info);
    if (!value || !give_bytes(value)) {
        return NULL;
    }
    memset(value->tensor.data, 0, ulna_tensor_bytes(&value->tensor));
    return &value->tensor;
}

// A piece at a time, so that a large table is never in memory twice. Before a large one, the whole
// file is evicted: each page fault on a small constant may have mapped megabytes.
static void copy_out(char *to, const ulna_blob *file, const char *from, size_t size) {
    enum { PIECE = 2 * 1024 * 1024 };
    if (file && size > 2 * (size_t)PIECE) {
        ulna_blob_evict(file, file->data, file->size);
    }
    for (size_t done = 0; done < size; done += PIECE) {
        const size_t piece = ulna_min_size(PIECE, size - done);
        memcpy(to + done, from + done, piece);
        ulna_blob_evict(file, from, done + piece);
    }
}

void ulna_graph_own_constant(ulna_value *value, bool keep_mapped) {
    ulna_blob *file = value->blob;
    if (value->is_borrowed || (file && (file->is_piped || (file->is_mapped && !keep_mapped)))) {
        const void *data = value->tensor.data;
        const size_t size = ulna_tensor_bytes(&value->tensor);
        if (give_bytes(value)) {
            copy_out(value->tensor.data, file, data, size);
        }
        ulna_blob_release(file);
    }
}

void ulna_graph_share_constant(ulna_value *value, const ulna_value *source) {
    ulna_blob *old = value->blob;
    value->blob = ulna_blob_retain(source->blob);
    ulna_blob_release(old);
    value->is_borrowed = source->is_borrowed;
    value->tensor.data = source->tensor.data;
}

ulna_blob *ulna_graph_file_holding(const ulna_network *network, const void *data) {
    const ulna_list *files = &network->family->files;
    for (size_t i = files->count; i-- > 0;) {
        if (ulna_blob_contains(files->items[i], data)) {
            return files->items[i];
        }
    }
    return NULL;
}

const ulna_tensor *ulna_borrow_constant(ulna_network *network, const char *name,
                                        const ulna_tensor_info *info, const void *data,
                                        size_t size) {
    ulna_value *value = new_constant(network, name, info);
    if (!value) {
        return NULL;
    }
    ulna_tensor *tensor = &value->tensor;
    if (size != ulna_tensor_bytes(tensor) || (size && !data)) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL,
                        "constant '%s' has %zu bytes, but %s%s needs %zu", tensor->name,
                        data ? size : 0, ulna_type_name(tensor->type),
                        ulna_shape_text(&tensor->shape).text, ulna_tensor_bytes(tensor));
        return NULL;
    }
    tensor->data = (void *)data;
    value->blob = ulna_blob_retain(ulna_graph_file_holding(network, data));
    value->is_borrowed = !value->blob;
    if (!size || (uintptr_t)data % ulna_divide_up(ulna_type_bits(tensor->type), 8)) {
        ulna_graph_own_constant(value, false);
    }
    return ulna_graph_ok(network) ? tensor : NULL;
}

const ulna_tensor *ulna_add_constant(ulna_network *network, const char *name,
                                     const ulna_tensor_info *info, const void *data, size_t size) {
    const ulna_tensor *tensor = ulna_borrow_constant(network, name, info, data, size);
    if (tensor) {
        ulna_graph_own_constant(ulna_value_of(tensor), false);
    }
    return ulna_graph_ok(network) ? tensor : NULL;
}

const ulna_tensor *ulna_graph_adopt_constant(ulna_network *network, const ulna_tensor *tensor) {
    const ulna_value *source = ulna_value_of(tensor);
    const bool is_related = source->network->family == network->family;
    const ulna_tensor_info info = ulna_info_of(tensor);
    ulna_value *value = is_related ? ulna_graph_new_value(network, NULL, NULL)
                                   : new_constant(network, tensor->name, &info);
    if (!value) {
        return NULL;
    }
    if (is_related) { // its name and scales are in our arena already
        value->tensor = (ulna_tensor){.name = tensor->name,
                                      .type = tensor->type,
                                      .shape = tensor->shape,
                                      .quantization = tensor->quantization,
                                      .typical_shape = tensor->shape,
                                      .index = value->tensor.index,
                                      .is_constant = true};
    }
    value->tensor.data = tensor->data;
    value->blob = ulna_blob_retain(source->blob);
    value->is_borrowed = source->is_borrowed || (!is_related && !source->blob);
    return &value->tensor;
}

void ulna_graph_drop_data(ulna_value *value) {
    if (value->blob || value->is_borrowed) {
        ulna_blob_evict(value->blob, value->tensor.data, ulna_tensor_bytes(&value->tensor));
        ulna_blob_release(value->blob);
        value->blob = NULL;
        value->is_borrowed = false;
        value->tensor.data = NULL;
    }
}

void ulna_graph_sweep(ulna_network *network) {
    ulna_list *orphans = &network->family->orphans;
    for (; orphans->count; orphans->count--) {
        ulna_value *value = orphans->items[orphans->count - 1];
        if (!value->uses) {
            ulna_graph_drop_data(value);
        }
    }
}

ulna_status ulna_graph_keep_file(ulna_network *network, ulna_blob *file, ulna_bytes *bytes,
                                 ulna_error *error) {
    ulna_family *family = network->family;
    if (!ulna_list_append(&family->files, &family->arena, file)) {
        ulna_blob_release(file);
        return ulna_out_of_memory(error);
    }
    *bytes = (ulna_bytes){file->data, file->size};
    return ULNA_OK;
}

ulna_status ulna_graph_map_file(ulna_network *network, const char *path, ulna_bytes *bytes,
                                ulna_error *error) {
    ulna_blob *file = NULL;
    ULNA_TRY(ulna_blob_map_file(ulna_graph_arena(network)->allocator, path, &file, error));
    return ulna_graph_keep_file(network, file, bytes, error);
}

ulna_status ulna_graph_check_files(const ulna_network *network, ulna_error *error) {
    const ulna_list *files = &network->family->files;
    for (size_t i = 0; i < files->count; i++) {
        ULNA_TRY(ulna_blob_check_unchanged(files->items[i], error));
    }
    return ULNA_OK;
}
