#include "metadata.h"

#include "data/label_json.h"
#include "memory.h"
#include "records.h"

#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILE_BYTES = 4 << 20 };

static void add_entry(metadata *said, size_t position, const ulna_metadata *entry) {
    said->entries = grow_list(said->entries, position, sizeof *said->entries);
    said->entries[position] = entry;
    (void)json_object_set_new_nocheck(said->positions, entry->key,
                                      json_integer((json_int_t)position));
}

// Its name has changed over the years, and the earlier ones hold a Python dictionary.
static void read_record(metadata *said) {
    static const char *const names[] = {"meta.txt", "temp_meta.txt", "metadata.json"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *text = metadata_file(said, names[i]);
        json_t *root = text ? json_from_python(text) : NULL;
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(root, key, value) {
            char *dump = json_dumps(value, JSON_ENCODE_ANY);
            put_text(said->record, key, json_is_string(value) ? json_string_value(value) : dump);
            free(dump);
        }
        json_decref(root);
        free(text);
    }
}

metadata metadata_of_model(const ulna_model *model) {
    metadata said = {NULL, json_object(), json_object()};
    for (size_t i = 0; ulna_model_metadata(model, i); i++) {
        add_entry(&said, i, ulna_model_metadata(model, i));
    }
    read_record(&said);
    return said;
}

metadata metadata_of_network(const ulna_network *network) {
    metadata said = {NULL, json_object(), json_object()};
    for (size_t i = 0; ulna_network_metadata(network, i); i++) {
        add_entry(&said, i, ulna_network_metadata(network, i));
    }
    read_record(&said);
    return said;
}

void metadata_free(metadata *said) {
    free(said->entries);
    json_decref(said->positions);
    json_decref(said->record);
    *said = (metadata){0};
}

ulna_bytes metadata_bytes(const metadata *said, const char *key) {
    const json_t *position = json_object_get(said->positions, key);
    return position && said->entries ? said->entries[json_integer_value(position)]->value
                                     : (ulna_bytes){"", 0};
}

const char *metadata_text(const metadata *said, const char *key) {
    const char *recorded = get_text(said->record, key);
    return *recorded ? recorded : metadata_bytes(said, key).data;
}

// Frees the key.
static ulna_bytes look_up(const metadata *said, char *key) {
    const ulna_bytes value = metadata_bytes(said, key);
    free(key);
    return value;
}

const char *input_fact(const metadata *said, const ulna_port *port, const char *key) {
    return look_up(said, format_text("input.%s.%s", port->name, key)).data;
}

const char *output_fact(const metadata *said, const ulna_port *port, const char *key) {
    return look_up(said, format_text("output.%s.%s", port->name, key)).data;
}

char *metadata_file(const metadata *said, const char *name) {
    const ulna_bytes stored = look_up(said, format_text("file.%s", name));
    if (stored.size && stored.size <= MOST_FILE_BYTES) {
        return format_text("%s", (const char *)stored.data);
    }
    const ulna_bytes deflated = look_up(said, format_text("deflated.%s", name));
    if (!deflated.size || deflated.size > MOST_FILE_BYTES) {
        return NULL;
    }
    // stb looks two bytes ahead, where a zlib stream has its checksum, and fails if they are
    // absent.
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
