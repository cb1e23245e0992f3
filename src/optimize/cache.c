#include "optimize/cache.h"

#include "base/checksum.h"
#include "graph/values.h"
#include "os/file.h"

#include <inttypes.h>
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

static void entry_path(const ulna_optimizer *optimizer, ulna_hash key, char path[ULNA_PATH_MAX]) {
    (void)snprintf(path, ULNA_PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".prepared",
                   optimizer->options.cache_folder, key.high, key.low);
}

static ulna_hash entry_checksum(ulna_hash key, const header *head, uint64_t of_bytes) {
    ulna_hash_bytes(&key, head, offsetof(header, checksum));
    ulna_hash_integer(&key, of_bytes);
    return key;
}

// Gives the entry its own copy of the bytes that it points at, and returns their checksum.
static uint64_t copy_in(ulna_optimizer *optimizer, ulna_packed *packed) {
    const ulna_bytes source = packed->prepared.bytes;
    void *copy = ulna_graph_check(optimizer->network, ulna_store_allocate(packed, source.size));
    return copy ? ulna_copy_with_checksum(copy, source) : 0;
}

static void read_entry(ulna_optimizer *optimizer, ulna_hash key, ulna_blob *file,
                       ulna_packed *packed) {
    const header *head = file->data;
    if (file->size < sizeof *head || memcmp(head->magic, magic, sizeof magic) != 0 ||
        head->size != file->size - sizeof *head) {
        return;
    }
    packed->prepared = (ulna_prepared){{head + 1, (size_t)head->size}, head->packed_inputs};
    memcpy(packed->prepared.kernel, head->kernel, sizeof head->kernel);
    packed->memory = optimizer->options.keep_mapped ? ulna_blob_retain(file) : NULL;
    const uint64_t of_bytes =
        packed->memory ? ulna_checksum(packed->prepared.bytes) : copy_in(optimizer, packed);
    const ulna_hash sum = entry_checksum(key, head, of_bytes);
    if (sum.low != head->checksum.low || sum.high != head->checksum.high) {
        ulna_store_empty(packed);
    }
}

static void load_file(ulna_optimizer *optimizer, ulna_hash key, ulna_packed *packed) {
    char path[ULNA_PATH_MAX];
    entry_path(optimizer, key, path);
    ulna_blob *file = NULL;
    if (ulna_blob_map_file(optimizer->scratch.allocator, path, &file, NULL) == ULNA_OK) {
        read_entry(optimizer, key, file, packed);
        ulna_blob_release(file);
    }
}

static void store_file(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared) {
    if (optimizer->cache_is_readonly) {
        return;
    }
    header head = {.size = prepared->bytes.size, .packed_inputs = prepared->packed_inputs};
    memcpy(head.magic, magic, sizeof magic);
    memcpy(head.kernel, prepared->kernel, sizeof head.kernel);
    head.checksum = entry_checksum(key, &head, ulna_checksum(prepared->bytes));
    char path[ULNA_PATH_MAX];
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
    const ulna_bytes table = optimizer->saved.table;
    ulna_map *entries = &optimizer->saved_entries;
    const bool is_first = !entries->arena;
    entries->arena = &optimizer->scratch;
    for (size_t at = 0; is_first && at < table.size; at += sizeof(ulna_saved_entry)) {
        ulna_saved_entry *entry =
            ulna_arena_copy(entries->arena, (const char *)table.data + at, sizeof *entry);
        if (!entry || !ulna_map_set(entries, (ulna_bytes){&entry->key, sizeof key}, entry)) {
            return ulna_graph_check(optimizer->network, NULL);
        }
    }
    return ulna_map_get(entries, (ulna_bytes){&key, sizeof key});
}

// The caller's memory is not ours to keep, even with `keep_mapped`.
static void load_saved(ulna_optimizer *optimizer, ulna_hash key, ulna_packed *packed) {
    const ulna_saved_entry *entry = find_saved(optimizer, key);
    if (!entry) {
        return;
    }
    const char *start = optimizer->saved.file.data;
    const ulna_bytes stored = {start + entry->offset, (size_t)entry->size};
    packed->prepared = (ulna_prepared){stored, entry->packed_inputs};
    memcpy(packed->prepared.kernel, entry->kernel, sizeof entry->kernel);
    ulna_blob *file = ulna_graph_file_holding(optimizer->network, start);
    if (file && optimizer->options.keep_mapped) {
        packed->memory = ulna_blob_retain(file);
        return;
    }
    if (copy_in(optimizer, packed) != entry->checksum) {
        ulna_graph_fail(
            optimizer->network, ULNA_INVALID_MODEL,
            "the .ulna file is damaged: its packed weights do not match their checksum");
        ulna_store_empty(packed);
    }
    ulna_blob_evict(file, stored.data, stored.size);
}

static bool uses_folder(const ulna_optimizer *optimizer, const ulna_cache_request *request) {
    return optimizer->options.cache_folder && !optimizer->is_compiling &&
           (request->is_rewrite || !request->provider->device.cheap_prepare);
}

bool ulna_cache_load(ulna_optimizer *optimizer, const ulna_cache_request *request,
                     ulna_packed *packed) {
    if (optimizer->saved.table.size) {
        load_saved(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_PLACE), packed);
    }
    if (packed->memory) {
        return true;
    }
    ulna_check_constants(optimizer); // they are about to be read, even with `keep_mapped`
    if (uses_folder(optimizer, request)) {
        load_file(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_CONTENT), packed);
    }
    return packed->memory != NULL;
}

void ulna_cache_store(ulna_optimizer *optimizer, const ulna_cache_request *request,
                      ulna_packed *packed) {
    const ulna_saved *saved = &optimizer->saved;
    optimizer->model->report.cache_misses += saved->packed_for || uses_folder(optimizer, request);
    if (saved->packed_for && !optimizer->has_repacked) {
        optimizer->has_repacked = true;
        ulna_warn(optimizer,
                  "the file's packed weights (%s) do not fit %s (%s) with these options and "
                  "input shapes, so they are packed again; compile it again to start sooner",
                  saved->packed_for, request->provider->table->name,
                  request->provider->device.identity);
    }
    if (optimizer->is_compiling &&
        ulna_graph_append(optimizer->network, &optimizer->compiled, packed)) {
        packed->users++;
        packed->file_key = ulna_cache_key(optimizer, request, ULNA_BY_PLACE);
        if (!packed->memory) {
            copy_in(optimizer, packed);
        }
    }
    if (uses_folder(optimizer, request)) {
        store_file(optimizer, ulna_cache_key(optimizer, request, ULNA_BY_CONTENT),
                   &packed->prepared);
    }
}
