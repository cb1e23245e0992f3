// Weights that lie outside the file, in groups that the caller finds by name.
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"

// Gives no data for a buffer that is packed, or that the caller does not have.
static ulna_bytes find(ulna_tflite_reader *reader, ulna_flat_table buffer, ulna_flat_vector groups,
                       const ulna_read_options *options) {
    const ulna_flat_table group =
        ulna_flat_table_at(groups, (uint32_t)ulna_flat_int(buffer, EXTERNAL_GROUP, 0));
    ulna_tflite_check_fields(reader, buffer, "ExternalBuffer", EXTERNAL_FIELDS);
    ulna_tflite_check_fields(reader, group, "ExternalBufferGroup", GROUP_FIELDS);
    const char *name = ulna_flat_text(group, GROUP_NAME);
    if (*ulna_flat_text(buffer, EXTERNAL_PACKING) || !ulna_tflite_ok(reader)) {
        return (ulna_bytes){0};
    }
    ulna_flat_file whole = {options->find_external_data(options->user, name)};
    if (!whole.bytes.data) {
        return (ulna_bytes){0};
    }
    const ulna_bytes data = ulna_flat_span(&whole, ulna_flat_ulong(buffer, EXTERNAL_OFFSET),
                                           ulna_flat_ulong(buffer, EXTERNAL_LENGTH));
    if (whole.is_damaged) {
        ulna_graph_fail(reader->root, ULNA_INVALID_MODEL,
                        "an external buffer is not within the %zu bytes of '%s'", whole.bytes.size,
                        name);
    }
    return data;
}

void ulna_tflite_find_externals(ulna_tflite_reader *reader, ulna_flat_table model,
                                const ulna_read_options *options) {
    reader->externals.arena = &reader->arena;
    if (!options->find_external_data) {
        return;
    }
    const ulna_flat_vector groups = ulna_flat_tables(model, MODEL_EXTERNAL_GROUPS);
    const ulna_flat_vector buffers = ulna_flat_tables(model, MODEL_EXTERNAL_BUFFERS);
    for (size_t i = 0; i < buffers.count && ulna_tflite_ok(reader); i++) {
        const ulna_flat_table buffer = ulna_flat_table_at(buffers, i);
        const int32_t id = ulna_flat_int(buffer, EXTERNAL_ID, 0);
        ulna_bytes *data = ulna_graph_check(
            reader->root,
            ulna_map_record(&reader->externals, (ulna_bytes){&id, sizeof id}, sizeof *data));
        if (data) {
            *data = find(reader, buffer, groups, options);
            ulna_flat_allow(&reader->file, data->size);
        }
    }
}

ulna_bytes ulna_tflite_external(const ulna_tflite_reader *reader, int32_t id) {
    const ulna_bytes *data = ulna_map_get(&reader->externals, (ulna_bytes){&id, sizeof id});
    return data ? *data : (ulna_bytes){0};
}
