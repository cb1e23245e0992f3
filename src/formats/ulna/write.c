// Writing a .ulna file: the encoded network, then what backends have packed for it.
#include "base/errors.h"
#include "base/sizes.h"
#include "formats/ulna/layout.h"
#include "graph/signatures.h"
#include "optimize/placement/cache.h"
#include "os/file.h"

#include <string.h>
#include <ulna/formats.h>

static ulna_error describe_backends(const ulna_model *model) {
    ulna_error text = {0};
    ulna_error_append(&text, "Ulna %s", ulna_version());
    for (size_t i = 0; i < model->provider_count; i++) {
        const ulna_provider *provider = model->providers[i];
        if (provider->table->prepare || provider->table->rewrite) {
            ulna_error_append(&text, "; %s: %s", provider->table->name, provider->device.identity);
        }
    }
    return text;
}

static ulna_list all_entries(ulna_optimizer *first) {
    ulna_list all = {0};
    for (size_t i = 0; i <= first->other_count; i++) {
        const ulna_optimizer *optimizer = i ? &first->others[i - 1] : first;
        for (size_t j = 0; optimizer->model && j < optimizer->compiled.count; j++) {
            ulna_graph_append_in(first->network, &first->scratch, &all,
                                 optimizer->compiled.items[j]);
        }
    }
    return all;
}

// A file as the pieces that are written one after another. The first is its header.
typedef struct draft {
    ulna_saved_header header;
    ulna_bytes *parts;
    size_t part_count;
} draft;

// Returns its offset.
static uint64_t append(draft *file, ulna_bytes part) {
    const uint64_t offset = file->header.file_size;
    file->parts[file->part_count++] = part;
    file->header.file_size += part.size;
    return offset;
}

// Fills in a row for each entry. Bytes that several entries share are appended once.
static void append_packed(ulna_optimizer *optimizer, draft *file, const ulna_list *entries,
                          ulna_saved_entry *rows) {
    static const char padding[ULNA_CACHE_LINE];
    ulna_map rows_by_bytes = {.arena = &optimizer->scratch};
    for (size_t i = 0; i < entries->count; i++) {
        const ulna_packed *packed = entries->items[i];
        const ulna_bytes *bytes = &packed->prepared.bytes;
        const ulna_bytes key = {bytes, sizeof *bytes};
        const ulna_saved_entry *earlier = ulna_map_get(&rows_by_bytes, key);
        const uint64_t offset = earlier ? earlier->offset : append(file, *bytes);
        rows[i] = ulna_saved_entry_of(packed->file_key, &packed->prepared, offset);
        if (!earlier) {
            append(file, (ulna_bytes){padding,
                                      ulna_round_up(bytes->size, ULNA_CACHE_LINE) - bytes->size});
            ulna_graph_remember(optimizer->network, &rows_by_bytes, key, &rows[i]);
        }
    }
}

// The packed weights, then their table, then the note.
static void append_entries(ulna_optimizer *optimizer, draft *file, const ulna_list *entries) {
    const ulna_error note = describe_backends(optimizer->model);
    const size_t rows_size = entries->count * sizeof(ulna_saved_entry);
    const size_t note_size = strlen(note.message) + 1;
    ulna_saved_entry *rows = (void *)ULNA_SCRATCH_NEW(optimizer, char, rows_size + note_size);
    if (!rows) {
        return;
    }
    append_packed(optimizer, file, entries, rows);
    memcpy(rows + entries->count, note.message, note_size);
    const ulna_bytes table = {rows, rows_size + note_size};
    ulna_saved_header *header = &file->header;
    header->table_offset = append(file, table);
    header->table_checksum = ulna_checksum(table);
    header->entry_count = entries->count;
    header->note_offset = header->table_offset + rows_size;
    header->unpacked_digest = ulna_digest_unpacked(optimizer);
    header->header_checksum = ulna_header_checksum(header);
}

static void write_packed(ulna_optimizer *optimizer, const ulna_blob *encoded, const char *path) {
    const ulna_list entries = all_entries(optimizer);
    // The header, the rest of `encoded` and the table; and each entry's bytes and padding.
    draft file = {.header = *(const ulna_saved_header *)encoded->data,
                  .parts = ULNA_SCRATCH_NEW(optimizer, ulna_bytes, 3 + (2 * entries.count))};
    if (!ulna_optimizer_ok(optimizer)) {
        return;
    }
    file.parts[file.part_count++] = (ulna_bytes){&file.header, sizeof file.header};
    file.parts[file.part_count++] = (ulna_bytes){(const char *)encoded->data + sizeof file.header,
                                                 encoded->size - sizeof file.header};
    if (entries.count) {
        append_entries(optimizer, &file, &entries);
    }
    if (ulna_optimizer_ok(optimizer)) {
        ulna_write_file(path, file.parts, file.part_count, true, optimizer->error);
    }
}

static void warn_of_failed_signatures(ulna_optimizer *optimizer) {
    for (size_t i = 1; i < ulna_signature_count(optimizer->network); i++) {
        const ulna_signature *signature = ulna_signature_at(optimizer->network, i);
        if (signature->reason) {
            ulna_warn(optimizer, "signature '%s' cannot run: %s", signature->name,
                      signature->reason);
        }
    }
}

// Optimises the encoded network just as loading it will, so that the entries' keys match.
static ulna_status pack(const ulna_family *source, const ulna_model_options *options,
                        const ulna_blob *encoded, const char *path, ulna_error *error) {
    ulna_network *network = NULL;
    ULNA_TRY(ulna_network_read_memory(source->runtime, (ulna_bytes){encoded->data, encoded->size},
                                      NULL, &network, error));
    network->family->options = source->options;
    ulna_optimizer optimizer = {.options = *options, .is_compiling = true};
    // Simplifying made layers whose shapes nobody declared.
    network->family->options.require_shapes = optimizer.options.require_shapes = false;
    ULNA_TRY(ulna_begin_optimizing(&optimizer, network, error));
    optimizer.saved.unchecked = (ulna_bytes){0}; // it has never left this process
    ulna_optimize_signatures(&optimizer, ULNA_PHASE_PLACE);
    if (ulna_optimizer_ok(&optimizer)) {
        warn_of_failed_signatures(&optimizer);
        write_packed(&optimizer, encoded, path);
    }
    return ulna_end_optimizing(&optimizer, NULL, error);
}

ulna_status ulna_compile_sized(const ulna_network *network, const ulna_model_options *options,
                               size_t size, const char *path, ulna_error *error) {
    ulna_optimizer optimizer = {0};
    ULNA_TRY(ulna_begin_on_copy(&optimizer, network, options, size, error));
    ulna_check_constants(&optimizer); // even with `keep_mapped`
    ulna_optimize_signatures(&optimizer, ULNA_PHASE_SIMPLIFY);
    optimizer.saved.is_specialized = true;
    ulna_blob *encoded = NULL;
    if (ulna_optimizer_ok(&optimizer)) {
        ulna_encode_network(optimizer.network, &optimizer.saved, &encoded, optimizer.error);
    }
    ulna_status status = ulna_end_optimizing(&optimizer, NULL, error);
    if (status == ULNA_OK && encoded) {
        status = pack(network->family, &optimizer.options, encoded, path, error);
    }
    ulna_blob_release(encoded);
    return status;
}

ulna_status ulna_network_save(const ulna_network *network, const char *path, ulna_error *error) {
    ULNA_TRY(ulna_network_status(network, error));
    const ulna_saved source = ulna_saved_of(network);
    ulna_blob *encoded = NULL;
    ulna_status status = ulna_encode_network(network, &source, &encoded, error);
    if (status == ULNA_OK) {
        status = ulna_write_file(path, &(ulna_bytes){encoded->data, encoded->size}, 1, true, error);
    }
    ulna_blob_release(encoded);
    return status;
}
