#include "optimize/placement/cache.h"

#include "base/checksum.h"
#include "graph/values.h"
#include "os/file.h"

#include <inttypes.h>
#include <string.h>

// A file in the cache folder is this, in the machine's own byte order, and then the entry's bytes.
typedef struct header {
    char magic[8];
    uint64_t checksum; // of `entry`
    ulna_saved_entry entry;
} header;

_Static_assert(sizeof(header) % ULNA_CACHE_LINE == 0, "the bytes after it must stay aligned");

static const char magic[8] = {'U', 'L', 'N', 'A', 'C', 'C', 'H', '3'};

static void entry_path(const ulna_optimizer *optimizer, ulna_hash key, char path[ULNA_PATH_MAX]) {
    (void)snprintf(path, ULNA_PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".prepared",
                   optimizer->options.cache_folder, key.high, key.low);
}

// Gives the entry its own copy of the bytes that it points at, and returns their checksum.
static uint64_t copy_in(ulna_optimizer *optimizer, ulna_packed *packed) {
    const ulna_bytes source = packed->prepared.bytes;
    void *copy = ulna_graph_check(optimizer->network, ulna_store_allocate(packed, source.size));
    return copy ? ulna_copy_with_checksum(copy, source) : 0;
}

static void point_at(const ulna_saved_entry *entry, const char *start, ulna_packed *packed) {
    packed->prepared =
        (ulna_prepared){{start + entry->offset, (size_t)entry->size}, entry->packed_inputs};
    memcpy(packed->prepared.kernel, entry->kernel, sizeof entry->kernel);
}

// The bytes that `packed` points at lie in `file`, or else in the caller's memory. That is not
// ours to keep, even with `keep_mapped`. `packed` is left empty if a copy shows damage.
static void load_entry(ulna_optimizer *optimizer, const ulna_saved_entry *entry, ulna_blob *file,
                       ulna_packed *packed) {
    const ulna_bytes stored = packed->prepared.bytes;
    if (file && optimizer->options.keep_mapped) {
        packed->memory = ulna_blob_retain(file);
        return;
    }
    if (copy_in(optimizer, packed) != entry->checksum) {
        ulna_store_empty(packed);
    }
    ulna_blob_evict(file, stored.data, stored.size);
}

// Bytes that will be copied are checked then.
static bool is_intact(const ulna_blob *file, ulna_hash key, bool keep_mapped) {
    const header *head = file->data;
    return file->size >= sizeof *head && memcmp(head->magic, magic, sizeof magic) == 0 &&
           head->checksum == ulna_checksum((ulna_bytes){&head->entry, sizeof head->entry}) &&
           memcmp(&head->entry.key, &key, sizeof key) == 0 && head->entry.offset == sizeof *head &&
           head->entry.size == file->size - sizeof *head &&
           (!keep_mapped || head->entry.checksum ==
                                ulna_checksum((ulna_bytes){head + 1, file->size - sizeof *head}));
}

static void load_file(ulna_optimizer *optimizer, ulna_hash key, ulna_packed *packed) {
    char path[ULNA_PATH_MAX];
    entry_path(optimizer, key, path);
    ulna_blob *file = NULL;
    if (ulna_blob_map_file(optimizer->scratch.allocator, path, &file, NULL) == ULNA_OK &&
        is_intact(file, key, optimizer->options.keep_mapped)) {
        const ulna_saved_entry *entry = &((const header *)file->data)->entry;
        point_at(entry, file->data, packed);
        load_entry(optimizer, entry, file, packed);
    }
    if (packed->memory) {
        ulna_pool *pool = optimizer->pool;
        ulna_store_share(packed, pool, ulna_pool_by_content(pool, packed->prepared.bytes));
    }
    ulna_blob_release(file);
}

static void store_file(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared) {
    if (optimizer->cache_is_readonly) {
        return;
    }
    header head = {.entry = ulna_saved_entry_of(key, prepared, sizeof head)};
    memcpy(head.magic, magic, sizeof magic);
    head.checksum = ulna_checksum((ulna_bytes){&head.entry, sizeof head.entry});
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
        ulna_graph_remember(optimizer->network, entries, (ulna_bytes){entry, sizeof key}, entry);
    }
    return ulna_map_get(entries, (ulna_bytes){&key, sizeof key});
}

static void load_saved(ulna_optimizer *optimizer, ulna_hash key, ulna_packed *packed) {
    const ulna_saved_entry *entry = find_saved(optimizer, key);
    if (!entry) {
        return;
    }
    const char *start = optimizer->saved.file.data;
    point_at(entry, start, packed);
    ulna_pooled *copy = ulna_pool_by_source(optimizer->pool, packed->prepared.bytes);
    if (!ulna_is_pooled(copy)) {
        load_entry(optimizer, entry, ulna_graph_file_holding(optimizer->network, start), packed);
    }
    ulna_store_share(packed, optimizer->pool, copy);
    if (!packed->memory && ulna_optimizer_ok(optimizer)) {
        ulna_fail_as_damaged(
            optimizer, "the .ulna file is damaged: its packed weights do not match their checksum");
    }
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
