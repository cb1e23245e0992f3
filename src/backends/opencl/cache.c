#include "backends/opencl/cache.h"

#include "os/file.h"

#include <inttypes.h>
#include <string.h>

static bool make_path(const opencl_model *model, ulna_hash key, char path[ULNA_PATH_MAX]) {
    ulna_hash_text(&key, model->device->identity);
    return *model->cache && snprintf(path, ULNA_PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".opencl",
                                     model->cache, key.high, key.low) < ULNA_PATH_MAX;
}

// A file starts with this, which ties its contents to its name.
static ulna_hash checksum(const opencl_model *model, ulna_hash key, ulna_bytes bytes) {
    ulna_hash_text(&key, model->device->identity);
    ulna_hash_bytes(&key, bytes.data, bytes.size);
    return key;
}

ulna_blob *ulna_opencl_cache_load(const opencl_model *model, ulna_hash key, ulna_bytes *bytes) {
    char path[ULNA_PATH_MAX];
    ulna_blob *file = NULL;
    if (!make_path(model, key, path) ||
        ulna_blob_map_file(&model->host->allocator, path, &file, NULL) != ULNA_OK) {
        return NULL;
    }
    if (file->size > sizeof key) {
        *bytes = (ulna_bytes){(const char *)file->data + sizeof key, file->size - sizeof key};
        const ulna_hash expected = checksum(model, key, *bytes);
        if (memcmp(file->data, &expected, sizeof expected) == 0) {
            return file;
        }
    }
    ulna_blob_release(file);
    return NULL;
}

void ulna_opencl_cache_store(const opencl_model *model, ulna_hash key, ulna_bytes bytes) {
    char path[ULNA_PATH_MAX];
    if (make_path(model, key, path)) {
        const ulna_hash sum = checksum(model, key, bytes);
        const ulna_bytes parts[] = {{&sum, sizeof sum}, bytes};
        ulna_write_file(path, parts, ULNA_COUNT_OF(parts), false, NULL);
    }
}
