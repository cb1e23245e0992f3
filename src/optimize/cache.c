#include "optimize/cache.h"

#include "base/checksum.h"
#include "base/file.h"
#include "graph/values.h"
#include "model/saved.h"
#include "optimize/shelf.h"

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

static const char magic[8] = "ULNACCH2";

static void entry_path(const ulna_optimizer *optimizer, ulna_hash key, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".prepared",
                   optimizer->options.cache_folder, key.high, key.low);
}

static ulna_hash entry_checksum(ulna_hash key, const header *head, uint64_t of_bytes) {
    ulna_hash_bytes(&key, head, offsetof(header, checksum));
    ulna_hash_integer(&key, of_bytes);
    return key;
}

// Points `bytes` at a copy, and returns its checksum. `owner` is NULL if there is no memory.
static uint64_t copy_bytes(ulna_optimizer *optimizer, ulna_shelf *shelf, ulna_bytes *bytes,
                           ulna_blob **owner) {
    ulna_shelf none = {optimizer->scratch.allocator};
    const ulna_bytes source = *bytes;
    void *copy = ulna_shelf_take(shelf ? shelf : &none, source.size, owner);
    bytes->data = ulna_graph_check(optimizer->network, copy);
    return copy ? ulna_copy_with_checksum(copy, source) : 0;
}

static ulna_blob *read_entry(ulna_optimizer *optimizer, const ulna_cache_request *request,
                             ulna_hash key, ulna_blob *file, ulna_prepared *prepared) {
    const header *head = file->data;
    if (file->size < sizeof *head || memcmp(head->magic, magic, sizeof magic) != 0 ||
        head->size != file->size - sizeof *head) {
        return NULL;
    }
    *prepared = (ulna_prepared){{head + 1, (size_t)head->size}, head->packed_inputs};
    memcpy(prepared->kernel, head->kernel, sizeof head->kernel);
    ulna_blob *owner = optimizer->options.keep_mapped ? ulna_blob_retain(file) : NULL;
    const uint64_t of_bytes = owner
                                  ? ulna_checksum(prepared->bytes)
                                  : copy_bytes(optimizer, request->shelf, &prepared->bytes, &owner);
    const ulna_hash sum = entry_checksum(key, head, of_bytes);
    if (sum.low != head->checksum.low || sum.high != head->checksum.high) {
        ulna_blob_release(owner);
        return NULL;
    }
    return owner;
}

static ulna_blob *load_file(ulna_optimizer *optimizer, const ulna_cache_request *request,
                            ulna_prepared *prepared) {
    const ulna_hash key = ulna_cache_key(optimizer, request, ULNA_BY_CONTENT);
    char path[PATH_MAX];
    entry_path(optimizer, key, path);
    ulna_blob *file = NULL;
    if (ulna_blob_map_file(optimizer->scratch.allocator, path, &file, NULL) != ULNA_OK) {
        return NULL;
    }
    ulna_blob *owner = read_entry(optimizer, request, key, file, prepared);
    ulna_blob_release(file);
    return owner;
}

static void store_file(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared) {
    if (optimizer->cache_is_readonly) {
        return;
    }
    header head = {.size = prepared->bytes.size, .packed_inputs = prepared->packed_inputs};
    memcpy(head.magic, magic, sizeof magic);
    memcpy(head.kernel, prepared->kernel, sizeof head.kernel);
    head.checksum = entry_checksum(key, &head, ulna_checksum(prepared->bytes));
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

// The caller's memory is not ours to keep, even with `keep_mapped`.
static ulna_blob *load_saved(ulna_optimizer *optimizer, const ulna_cache_request *request,
                             ulna_prepared *prepared) {
    const ulna_saved_entry *entry =
        find_saved(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_PLACE));
    if (!entry) {
        return NULL;
    }
    const char *start = optimizer->network->family->saved.file.data;
    const ulna_bytes stored = {start + entry->offset, (size_t)entry->size};
    *prepared = (ulna_prepared){stored, entry->packed_inputs};
    memcpy(prepared->kernel, entry->kernel, sizeof entry->kernel);
    ulna_blob *file = ulna_graph_file_holding(optimizer->network, start);
    if (file && optimizer->options.keep_mapped) {
        return ulna_blob_retain(file);
    }
    ulna_blob *owner = NULL;
    const uint64_t checksum = copy_bytes(optimizer, request->shelf, &prepared->bytes, &owner);
    ulna_blob_evict(file, stored.data, stored.size);
    if (owner && checksum != entry->checksum) {
        ulna_graph_fail(
            optimizer->network, ULNA_INVALID_MODEL,
            "the .ulna file is damaged: its packed weights do not match their checksum");
        ulna_blob_release(owner);
        return NULL;
    }
    return owner;
}

static bool uses_folder(const ulna_optimizer *optimizer, const ulna_cache_request *request) {
    return optimizer->options.cache_folder && !optimizer->packing &&
           (request->is_rewrite || !request->provider->device.cheap_prepare);
}

ulna_blob *ulna_cache_load(ulna_optimizer *optimizer, const ulna_cache_request *request,
                           ulna_prepared *prepared) {
    ulna_blob *blob = NULL;
    if (optimizer->network->family->saved.table.size) {
        blob = load_saved(optimizer, request, prepared);
    }
    if (!blob) { // the constants are about to be read, so `keep_mapped` has nothing left to spare
        ulna_check_constants(optimizer);
    }
    if (!blob && uses_folder(optimizer, request)) {
        blob = load_file(optimizer, request, prepared);
    }
    return blob;
}

static void collect(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared,
                    ulna_blob *blob) {
    ulna_packed *packed = ULNA_GRAPH_NEW(optimizer->network, ulna_packed, 1);
    ulna_keep(optimizer, optimizer->packing, packed);
    if (ulna_optimizer_ok(optimizer)) {
        *packed = (ulna_packed){key, *prepared};
        packed->blob = ulna_blob_retain(blob);
        if (!blob) {
            copy_bytes(optimizer, NULL, &packed->prepared.bytes, &packed->blob);
        }
    }
}

void ulna_cache_store(ulna_optimizer *optimizer, const ulna_cache_request *request,
                      const ulna_prepared *prepared, ulna_blob *blob) {
    const ulna_saved *saved = &optimizer->network->family->saved;
    optimizer->model->report.cache_misses += saved->packed_for || uses_folder(optimizer, request);
    if (saved->packed_for && !optimizer->has_repacked) {
        optimizer->has_repacked = true;
        ulna_warn(optimizer,
                  "the file's packed weights (%s) do not fit %s (%s) with these options and "
                  "input shapes, so they are packed again; compile it again to start sooner",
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
