#include "optimize/cache.h"

#include "base/file.h"
#include "graph/values.h"
#include "model/saved.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

// In the machine's own byte order, and a multiple of the alignment that prepared bytes have.
typedef struct header {
    char magic[8];
    uint64_t size, packed_inputs;
    char kernel[64];
    uint64_t unused[3];
    ulna_hash checksum; // of the key, the fields above and the bytes
} header;

_Static_assert(sizeof(header) % ULNA_CACHE_LINE == 0, "the bytes after it must stay aligned");

static const char magic[8] = "ULNACCH1";

static void entry_path(const ulna_optimizer *optimizer, ulna_hash key, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".prepared",
                   optimizer->options.cache_folder, key.high, key.low);
}

static ulna_hash checksum(ulna_hash key, const header *head, const void *bytes) {
    ulna_hash_bytes(&key, head, offsetof(header, checksum));
    ulna_hash_bytes(&key, bytes, (size_t)head->size);
    return key;
}

static bool is_whole(const ulna_blob *file, ulna_hash key) {
    const header *head = file->data;
    if (file->size < sizeof *head || memcmp(head->magic, magic, sizeof magic) != 0 ||
        head->size != file->size - sizeof *head) {
        return false;
    }
    const ulna_hash sum = checksum(key, head, head + 1);
    return sum.low == head->checksum.low && sum.high == head->checksum.high;
}

static ulna_blob *load_file(ulna_optimizer *optimizer, ulna_hash key, ulna_prepared *prepared) {
    char path[PATH_MAX];
    entry_path(optimizer, key, path);
    ulna_blob *file = NULL;
    if (ulna_blob_map_file(optimizer->scratch.allocator, path, &file, NULL) ||
        !is_whole(file, key)) {
        ulna_blob_release(file);
        return NULL;
    }
    const header *head = file->data;
    *prepared = (ulna_prepared){{head + 1, (size_t)head->size}, head->packed_inputs};
    memcpy(prepared->kernel, head->kernel, sizeof head->kernel);
    return file;
}

static void store_file(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared) {
    if (optimizer->cache_is_readonly) {
        return;
    }
    header head = {.size = prepared->bytes.size, .packed_inputs = prepared->packed_inputs};
    memcpy(head.magic, magic, sizeof magic);
    memcpy(head.kernel, prepared->kernel, sizeof head.kernel);
    head.checksum = checksum(key, &head, prepared->bytes.data);
    char path[PATH_MAX];
    entry_path(optimizer, key, path);
    const ulna_bytes parts[] = {{&head, sizeof head}, prepared->bytes};
    ulna_error error;
    if (ulna_make_folder(optimizer->options.cache_folder, &error) ||
        ulna_write_file(path, parts, 2, false, &error)) {
        optimizer->cache_is_readonly = true;
        ulna_warn(optimizer, "the cache is not being updated: %s", error.message);
    }
}

static const ulna_saved_entry *find_saved(ulna_optimizer *optimizer, ulna_hash key) {
    const ulna_bytes table = optimizer->network->family->saved.table;
    const bool is_first = !optimizer->saved.arena;
    optimizer->saved.arena = &optimizer->scratch;
    for (size_t at = 0; is_first && at < table.size; at += sizeof(ulna_saved_entry)) {
        ulna_saved_entry *entry =
            ulna_arena_copy(&optimizer->scratch, (const char *)table.data + at, sizeof *entry);
        if (!entry ||
            !ulna_map_set(&optimizer->saved, (ulna_bytes){&entry->key, sizeof key}, entry)) {
            return ulna_graph_check(optimizer->network, NULL);
        }
    }
    return ulna_map_get(&optimizer->saved, (ulna_bytes){&key, sizeof key});
}

static ulna_blob *copy_to_blob(ulna_optimizer *optimizer, ulna_bytes *bytes) {
    ulna_blob *blob = ulna_graph_check(optimizer->network,
                                       ulna_blob_create(optimizer->scratch.allocator, bytes->size));
    if (blob && bytes->size) {
        memcpy(blob->data, bytes->data, bytes->size);
    }
    bytes->data = blob ? blob->data : NULL;
    return blob;
}

// A mapped file's bytes are used where they lie; the caller's memory is not ours to keep.
static ulna_blob *load_saved(ulna_optimizer *optimizer, ulna_hash key, ulna_prepared *prepared) {
    const ulna_saved_entry *entry = find_saved(optimizer, key);
    if (!entry) {
        return NULL;
    }
    const char *start = optimizer->network->family->saved.file.data;
    *prepared = (ulna_prepared){{start + entry->offset, (size_t)entry->size}, entry->packed_inputs};
    memcpy(prepared->kernel, entry->kernel, sizeof entry->kernel);
    ulna_blob *file = ulna_graph_file_holding(optimizer->network, start);
    return file ? ulna_blob_retain(file) : copy_to_blob(optimizer, &prepared->bytes);
}

static bool uses_folder(const ulna_optimizer *optimizer, const ulna_cache_request *request) {
    return optimizer->options.cache_folder && !optimizer->packing &&
           (request->is_rewrite || !request->provider->device.cheap_prepare);
}

ulna_blob *ulna_cache_load(ulna_optimizer *optimizer, const ulna_cache_request *request,
                           ulna_prepared *prepared) {
    ulna_blob *blob = NULL;
    if (optimizer->network->family->saved.table.size) {
        blob = load_saved(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_PLACE), prepared);
    }
    if (!blob && uses_folder(optimizer, request)) {
        blob = load_file(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_CONTENT), prepared);
    }
    return blob;
}

static void collect(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared,
                    ulna_blob *blob) {
    ulna_packed *packed = ULNA_GRAPH_NEW(optimizer->network, ulna_packed, 1);
    ulna_keep(optimizer, optimizer->packing, packed);
    if (ulna_optimizer_ok(optimizer)) {
        *packed = (ulna_packed){key, *prepared};
        packed->blob =
            blob ? ulna_blob_retain(blob) : copy_to_blob(optimizer, &packed->prepared.bytes);
    }
}

void ulna_cache_store(ulna_optimizer *optimizer, const ulna_cache_request *request,
                      const ulna_prepared *prepared, ulna_blob *blob) {
    const ulna_saved *saved = &optimizer->network->family->saved;
    optimizer->model->report.cache_misses += saved->table.size || uses_folder(optimizer, request);
    if (saved->table.size && !optimizer->has_repacked) {
        optimizer->has_repacked = true;
        ulna_warn(optimizer,
                  "the file's packed weights (%s) do not fit %s (%s) with these options and "
                  "input shapes, so they are packed again; compile it again to start at once",
                  saved->packed_for, request->provider->table->name,
                  request->provider->device.identity);
    }
    if (optimizer->packing) {
        collect(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_PLACE), prepared, blob);
    }
    if (uses_folder(optimizer, request)) {
        store_file(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_CONTENT), prepared);
    }
}
