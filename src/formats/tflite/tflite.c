// Reads a TFLite file: makes a network of the subgraph of each signature.
#include "base/errors.h"
#include "formats/format.h"
#include "formats/tflite/metadata.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"
#include "graph/signatures.h"

#include <string.h>

#define SCHEMA_VERSION 3

static bool recognize(ulna_bytes bytes) {
    return bytes.size >= 8 && memcmp((const char *)bytes.data + 4, "TFL3", 4) == 0;
}

// ---- Signatures

static const char *key_of(ulna_flat_vector signatures, size_t index) {
    return ulna_flat_text(ulna_flat_table_at(signatures, index), SIGNATURE_KEY);
}

static size_t subgraph_of(ulna_flat_table signature) {
    return (uint32_t)ulna_flat_int(signature, SIGNATURE_SUBGRAPH, 0);
}

// With no key, the first; a file without any gives an absent table, which stands for subgraph 0.
static ulna_flat_table find_signature(ulna_tflite_reader *reader, ulna_flat_vector signatures,
                                      const char *key) {
    for (size_t i = 0; i < signatures.count; i++) {
        if (!key || strcmp(key_of(signatures, i), key) == 0) {
            return ulna_flat_table_at(signatures, i);
        }
    }
    if (key) {
        ulna_graph_fail(reader->root, ULNA_INVALID_ARGUMENT,
                        "there is no signature '%s'; the file has%s", key,
                        signatures.count ? "" : " none");
        for (size_t i = 0; i < signatures.count; i++) {
            ulna_error_append(&reader->root->family->error, "%s '%s'", i ? "," : "",
                              key_of(signatures, i));
        }
    }
    return (ulna_flat_table){&reader->file};
}

// The signature's name for each of the subgraph's inputs or outputs, or NULL. A tensor that is
// listed twice takes its names in their order.
static const char **name_ports(ulna_tflite_scope *scope, ulna_flat_vector ports,
                               ulna_flat_vector aliases) {
    ulna_tflite_reader *reader = scope->reader;
    const char **names = ULNA_TFLITE_NEW(reader, const char *, ports.count);
    size_t *waiting = ULNA_TFLITE_NEW(reader, size_t, scope->tensors.count); // a port + 1, or 0
    size_t *behind = ULNA_TFLITE_NEW(reader, size_t, ports.count);
    for (size_t port = ports.count; port-- > 0;) {
        const int64_t tensor = ulna_flat_int_at(ports, port);
        if (ulna_tflite_slot(scope, tensor)) {
            behind[port] = waiting[tensor];
            waiting[tensor] = port + 1;
        }
    }
    for (size_t i = 0; i < aliases.count && ulna_tflite_ok(reader); i++) {
        const ulna_flat_table alias = ulna_flat_table_at(aliases, i);
        ulna_tflite_check_fields(reader, alias, "TensorMap", ALIAS_FIELDS);
        const size_t tensor = (uint32_t)ulna_flat_int(alias, ALIAS_TENSOR, 0);
        if (tensor < scope->tensors.count && waiting[tensor]) {
            names[waiting[tensor] - 1] = ulna_flat_text(alias, ALIAS_NAME);
            waiting[tensor] = behind[waiting[tensor] - 1];
        }
    }
    return names;
}

// Subgraphs that only another signature starts from are left alone.
static void declare_variables(ulna_tflite_reader *reader, ulna_flat_vector signatures,
                              size_t entry) {
    bool *is_entry = ULNA_TFLITE_NEW(reader, bool, reader->subgraphs.count);
    for (size_t i = 0; i < signatures.count && is_entry; i++) {
        const size_t subgraph = subgraph_of(ulna_flat_table_at(signatures, i));
        if (subgraph < reader->subgraphs.count) {
            is_entry[subgraph] = true;
        }
    }
    for (size_t i = 0; i < reader->subgraphs.count && ulna_tflite_ok(reader); i++) {
        if (i == entry || !is_entry[i]) {
            ulna_tflite_declare_variables(reader, i);
        }
    }
}

// ---- The network's boundary

static void add_inputs(ulna_tflite_scope *scope, ulna_flat_vector aliases) {
    const char **names = name_ports(scope, scope->inputs, aliases);
    for (size_t i = 0; i < scope->inputs.count && ulna_tflite_ok(scope->reader); i++) {
        const int64_t index = ulna_flat_int_at(scope->inputs, i);
        const ulna_tflite_tensor tensor = ulna_tflite_describe(scope, index);
        const ulna_tensor *input = ulna_add_input(scope->network, ULNA_AUTO_ID,
                                                  names[i] ? names[i] : tensor.name, &tensor.info);
        ulna_name_tensor(scope->network, input, tensor.name);
        ulna_hint_shape(scope->network, input, &tensor.stored_shape);
        scope->bindings[index] = (ulna_tflite_binding){input, NULL, tensor.obstacle};
    }
}

static void add_outputs(ulna_tflite_scope *scope, ulna_flat_vector aliases) {
    ulna_tflite_reader *reader = scope->reader;
    const char **names = name_ports(scope, scope->outputs, aliases);
    for (size_t i = 0; i < scope->outputs.count && ulna_tflite_ok(reader); i++) {
        const int64_t index = ulna_flat_int_at(scope->outputs, i);
        const ulna_tensor *output = ulna_tflite_resolve(scope, index).tensor;
        const char *name = ulna_tflite_describe(scope, index).name;
        if (!output) {
            ulna_graph_fail(scope->network, ULNA_UNSUPPORTED,
                            "the output '%s' is the handle of a variable", name);
        }
        ulna_add_output(scope->network, ULNA_AUTO_ID, names[i] ? names[i] : name, output);
    }
    for (size_t i = 0; i < reader->effects.count; i++) {
        ulna_add_output(scope->network, ULNA_AUTO_ID, NULL, reader->effects.items[i]);
    }
}

static void add_metadata(ulna_tflite_reader *reader, ulna_flat_vector entries,
                         ulna_flat_vector signatures, size_t subgraph) {
    ulna_bytes description = {0};
    for (size_t i = 0; i < entries.count && ulna_tflite_ok(reader); i++) {
        const ulna_flat_table entry = ulna_flat_table_at(entries, i);
        ulna_tflite_check_fields(reader, entry, "Metadata", METADATA_FIELDS);
        const ulna_bytes value =
            ulna_tflite_buffer(reader, ulna_flat_int(entry, METADATA_BUFFER, 0));
        if (ulna_flat_spend(&reader->file, value.size)) {
            const char *name = ulna_flat_text(entry, METADATA_NAME);
            ulna_add_metadata(reader->root, name, value.data, value.size);
            description = strcmp(name, "TFLITE_METADATA") == 0 ? value : description;
        }
    }
    for (size_t i = 0; i < signatures.count && ulna_tflite_ok(reader); i++) {
        const char *key = key_of(signatures, i);
        ulna_add_metadata(reader->root, "tflite.signature", key, strlen(key));
    }
    ulna_tflite_read_metadata(reader, description, subgraph);
    ulna_tflite_read_archive(reader);
}

static void read_signature(ulna_tflite_reader *reader, ulna_flat_table model,
                           ulna_flat_table signature) {
    reader->codes = ulna_flat_tables(model, MODEL_OPERATOR_CODES);
    reader->subgraphs = ulna_flat_tables(model, MODEL_SUBGRAPHS);
    reader->buffers = ulna_flat_tables(model, MODEL_BUFFERS);
    reader->persistent = ULNA_TFLITE_NEW(reader, ulna_tflite_binding *, reader->subgraphs.count);
    ulna_tflite_check_fields(reader, signature, "SignatureDef", SIGNATURE_FIELDS);
    declare_variables(reader, ulna_flat_tables(model, MODEL_SIGNATURES), subgraph_of(signature));
    ulna_tflite_scope scope;
    if (ulna_tflite_ok(reader) &&
        ulna_tflite_open_scope(&scope, reader, reader->root, (int64_t)subgraph_of(signature))) {
        add_inputs(&scope, ulna_flat_tables(signature, SIGNATURE_INPUTS));
        ulna_tflite_read_operators(&scope);
        add_outputs(&scope, ulna_flat_tables(signature, SIGNATURE_OUTPUTS));
        ulna_tflite_keep_variables(reader);
    }
}

// ---- The file

// Gives the file's root table.
static ulna_flat_table open_reader(ulna_tflite_reader *reader, ulna_network *network,
                                   ulna_bytes bytes) {
    *reader = (ulna_tflite_reader){.root = network,
                                   .arena = {.allocator = ulna_graph_arena(network)->allocator}};
    reader->handles.arena = &reader->arena;
    return ulna_flat_open(&reader->file, bytes);
}

static void close_reader(ulna_tflite_reader *reader) {
    ulna_arena_free(&reader->arena);
    ulna_flat_status(&reader->file, "TFLite", &reader->root->family->error);
}

// They all draw on one allowance. Of two with one name, the first counts.
static void read_other_signatures(ulna_tflite_reader *first, ulna_flat_vector signatures) {
    size_t allowance = first->file.allowance;
    for (size_t i = 1; i < signatures.count && i < ULNA_MAX_SIGNATURES && ulna_tflite_ok(first);
         i++) {
        const char *key = key_of(signatures, i);
        const bool is_new = ulna_find_signature(first->root, key) == SIZE_MAX;
        ulna_signature *signature = is_new ? ulna_add_signature(first->root, key) : NULL;
        if (!signature) {
            continue;
        }
        ulna_tflite_reader reader;
        const ulna_flat_table model = open_reader(&reader, signature->network, first->file.bytes);
        reader.file.allowance = allowance;
        reader.sharing = first->sharing;
        reader.externals = first->externals;
        read_signature(&reader, model,
                       ulna_flat_table_at(ulna_flat_tables(model, MODEL_SIGNATURES), i));
        allowance = reader.file.allowance;
        close_reader(&reader);
        ulna_settle_signature(first->root, signature);
    }
}

static ulna_status read_file(ulna_network *network, ulna_bytes bytes,
                             const ulna_read_options *options, ulna_error *error) {
    network->family->may_lack_outputs = true;
    ulna_tflite_reader reader;
    const ulna_flat_table model = open_reader(&reader, network, bytes);
    const int32_t version = ulna_flat_int(model, MODEL_VERSION, 0);
    if (version != SCHEMA_VERSION) {
        ulna_graph_fail(network, ULNA_UNSUPPORTED,
                        "the file has version %d of the TFLite schema, and Ulna reads version %d",
                        (int)version, SCHEMA_VERSION);
    }
    ulna_tflite_check_fields(&reader, model, "Model", MODEL_FIELDS);
    const ulna_flat_vector signatures = ulna_flat_tables(model, MODEL_SIGNATURES);
    const ulna_flat_table signature = find_signature(&reader, signatures, options->signature);
    if (signatures.count) {
        ulna_add_signature(network, ulna_flat_text(signature, SIGNATURE_KEY));
    }
    ulna_tflite_sharing sharing = {{.arena = &reader.arena}, {.arena = &reader.arena}};
    reader.sharing = !options->signature && signatures.count > 1 ? &sharing : NULL;
    ulna_tflite_find_externals(&reader, model, options);
    read_signature(&reader, model, signature);
    add_metadata(&reader, ulna_flat_tables(model, MODEL_METADATA), signatures,
                 subgraph_of(signature));
    if (reader.sharing) {
        read_other_signatures(&reader, signatures);
    }
    close_reader(&reader);
    return ulna_network_status(network, error);
}

const ulna_format ulna_tflite_format = {"tflite", recognize, read_file, ulna_tflite_list_operators};
