#include "metadata.h"

#include "data/python_literal.h"
#include "memory.h"
#include "records.h"

#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILE_BYTES = 4 << 20 };

static void add_entry(model_metadata *metadata, size_t position, const ulna_metadata *entry) {
    metadata->entries = grow_list(metadata->entries, position, sizeof *metadata->entries);
    metadata->entries[position] = entry;
    (void)json_object_set_new_nocheck(metadata->positions, entry->key,
                                      json_integer((json_int_t)position));
}

// Ultralytics' record has had three names. Under the first two it is a Python dictionary.
static void read_record(model_metadata *metadata) {
    static const char *const names[] = {"meta.txt", "temp_meta.txt", "metadata.json"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *text = metadata_file(metadata, names[i]);
        json_t *root = text ? json_from_python(text) : NULL;
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(root, key, value) {
            char *dump = json_dumps(value, JSON_ENCODE_ANY);
            put_text(metadata->record, key,
                     json_is_string(value) ? json_string_value(value) : dump);
            free(dump);
        }
        json_decref(root);
        free(text);
    }
}

model_metadata metadata_of_model(const ulna_model *model) {
    model_metadata metadata = {NULL, json_object(), json_object()};
    for (size_t i = 0; ulna_model_metadata(model, i); i++) {
        add_entry(&metadata, i, ulna_model_metadata(model, i));
    }
    read_record(&metadata);
    return metadata;
}

model_metadata metadata_of_network(const ulna_network *network) {
    model_metadata metadata = {NULL, json_object(), json_object()};
    for (size_t i = 0; ulna_network_metadata(network, i); i++) {
        add_entry(&metadata, i, ulna_network_metadata(network, i));
    }
    read_record(&metadata);
    return metadata;
}

void metadata_free(model_metadata *metadata) {
    free(metadata->entries);
    json_decref(metadata->positions);
    json_decref(metadata->record);
    *metadata = (model_metadata){0};
}

ulna_bytes metadata_bytes(const model_metadata *metadata, const char *key) {
    const json_t *position = json_object_get(metadata->positions, key);
    return position && metadata->entries ? metadata->entries[json_integer_value(position)]->value
                                         : (ulna_bytes){"", 0};
}

const char *metadata_text(const model_metadata *metadata, const char *key) {
    const char *recorded = get_text(metadata->record, key);
    return *recorded ? recorded : metadata_bytes(metadata, key).data;
}

// Frees the key.
static ulna_bytes look_up(const model_metadata *metadata, char *key) {
    const ulna_bytes value = metadata_bytes(metadata, key);
    free(key);
    return value;
}

const char *input_metadata(const model_metadata *metadata, const ulna_port *port, const char *key) {
    return look_up(metadata, format_text("input.%s.%s", port->name, key)).data;
}

const char *output_metadata(const model_metadata *metadata, const ulna_port *port,
                            const char *key) {
    return look_up(metadata, format_text("output.%s.%s", port->name, key)).data;
}

char *metadata_file(const model_metadata *metadata, const char *name) {
    const ulna_bytes stored = look_up(metadata, format_text("file.%s", name));
    if (stored.size && stored.size <= MOST_FILE_BYTES) {
        return format_text("%s", (const char *)stored.data);
    }
    const ulna_bytes deflated = look_up(metadata, format_text("deflated.%s", name));
    if (!deflated.size || deflated.size > MOST_FILE_BYTES) {
        return NULL;
    }
    // stb reads ahead to where a zlib stream has its checksum, and fails if nothing is there.
    enum { LOOKAHEAD = 4 };
    char *padded = memcpy(allocate(deflated.size + LOOKAHEAD), deflated.data, deflated.size);
    char *text = allocate(MOST_FILE_BYTES + 1);
    const int length = stbi_zlib_decode_noheader_buffer(text, MOST_FILE_BYTES, padded,
                                                        (int)deflated.size + LOOKAHEAD);
    free(padded);
    if (length < 0) {
        free(text);
        return NULL;
    }
    return text;
}
