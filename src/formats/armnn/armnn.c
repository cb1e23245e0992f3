// Reads a file of Arm NN's serialiser: finds its layers, and puts its ports in order.
#include "base/errors.h"
#include "formats/armnn/reader.h"
#include "formats/armnn/recognize.h"
#include "formats/format.h"

enum { GRAPH_LAYERS, GRAPH_INPUT_IDS, GRAPH_OUTPUT_IDS, GRAPH_VERSIONS, GRAPH_FIELDS };

// Each is 0 or 1. The last does not say which layers have their weights as inputs: they went over
// one at a time.
enum { BINDING_IDS, WEIGHTS_LAYOUT, CONSTANTS_AS_INPUTS, VERSION_FIELDS };

static void check_versions(ulna_network *network, ulna_flat_table versions) {
    static const char names[][24] = {"bindingIdsScheme", "weightsLayoutScheme",
                                     "constantTensorsAsInputs"};
    ulna_armnn_check_fields(network, versions, "FeatureCompatibilityVersions", VERSION_FIELDS);
    for (size_t field = 0; field < VERSION_FIELDS; field++) {
        const uint32_t version = (uint32_t)ulna_flat_int(versions, field, 0);
        if (version > 1) {
            ulna_graph_fail(network, ULNA_UNSUPPORTED, "its %s is %u, and Ulna reads 0 and 1",
                            names[field], version);
        }
    }
}

// Gives false if the key is taken.
static bool claim(ulna_armnn_reader *reader, ulna_map *map, const void *key, size_t size,
                  const ulna_armnn_layer *layer) {
    const ulna_bytes bytes = {key, size};
    if (ulna_map_get(map, bytes)) {
        return false;
    }
    ulna_graph_remember(reader->network, map, bytes, layer);
    return true;
}

static void find_layer(ulna_armnn_reader *reader, ulna_flat_table any, ulna_armnn_layer *layer) {
    enum { ANY_CODE, ANY_LAYER, ANY_FIELDS };
    enum { BINDABLE_BASE, BINDABLE_ID, BINDABLE_FIELDS };
    ulna_network *network = reader->network;
    layer->code = ulna_flat_byte(any, ANY_CODE, 0);
    layer->table = ulna_flat_child(any, ANY_LAYER);
    layer->base = ulna_flat_child(layer->table, LAYER_BASE);
    if (ulna_armnn_is_port(layer)) {
        ulna_armnn_check_fields(network, layer->base, "BindableLayerBase", BINDABLE_FIELDS);
        layer->binding_id = ulna_flat_int(layer->base, BINDABLE_ID, 0);
        layer->base = ulna_flat_child(layer->base, BINDABLE_BASE);
    }
    ulna_armnn_check_fields(network, any, "AnyLayer", ANY_FIELDS);
    ulna_armnn_check_fields(network, layer->base, "LayerBase", BASE_FIELDS);
    layer->index = (uint32_t)ulna_flat_int(layer->base, BASE_INDEX, 0);
    layer->name = ulna_flat_text(layer->base, BASE_NAME);
    layer->input_slots = ulna_flat_tables(layer->base, BASE_INPUTS);
    if (!layer->base.start) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL, "it has no LayerBase");
    } else if (!claim(reader, &reader->by_index, &layer->index, sizeof layer->index, layer)) {
        ulna_graph_fail(network, ULNA_INVALID_MODEL, "an earlier layer also has the index %u",
                        layer->index);
    }
    ulna_error *error = &network->family->error;
    ulna_error_within(error, error->status, "layer %zu", layer->position);
}

typedef struct layer_list {
    ulna_armnn_layer *items;
    size_t count;
    bool by_binding_id; // ports are listed by it, and in the oldest files by their index
} layer_list;

// Arm NN tells ports by their ids, so names may repeat. The later ones then gain their id.
static void read_ports(ulna_armnn_reader *reader, const layer_list *layers, ulna_flat_vector ids,
                       int code) {
    const char *role = code == INPUT_LAYER ? "input" : "output";
    ulna_map by_id = {.arena = &reader->arena};
    ulna_map by_name = {.arena = &reader->arena};
    for (size_t i = 0; i < layers->count && ulna_armnn_ok(reader); i++) {
        const ulna_armnn_layer *layer = &layers->items[i];
        const void *id = layers->by_binding_id ? (const void *)&layer->binding_id : &layer->index;
        if (layer->code == code && !claim(reader, &by_id, id, sizeof(int32_t), layer)) {
            ulna_graph_fail(reader->network, ULNA_INVALID_MODEL, "two %ss have the binding id %d",
                            role, (int)layer->binding_id);
        }
    }
    for (size_t i = 0; i < ids.count && ulna_armnn_ok(reader); i++) {
        const int32_t id = (int32_t)ulna_flat_int_at(ids, i);
        ulna_armnn_layer *layer = ulna_map_get(&by_id, (ulna_bytes){&id, sizeof id});
        if (!layer || layer->is_begun) {
            ulna_graph_fail(reader->network, ULNA_INVALID_MODEL, "it lists the %s %d%s", role,
                            (int)id, layer ? " twice" : ", but has no such layer");
            return;
        }
        if (*layer->name && !claim(reader, &by_name, layer->name, strlen(layer->name), layer)) {
            const char *name =
                ulna_arena_format(&reader->arena, "%s_%d", layer->name, (int)layer->binding_id);
            layer->name = ulna_graph_check(reader->network, (void *)name) ? name : "";
        }
        ulna_armnn_read_layer(reader, layer);
    }
}

static void read_graph(ulna_armnn_reader *reader, ulna_flat_table graph) {
    const ulna_flat_table versions = ulna_flat_child(graph, GRAPH_VERSIONS);
    ulna_armnn_check_fields(reader->network, graph, "SerializedGraph", GRAPH_FIELDS);
    check_versions(reader->network, versions);
    reader->has_old_depthwise = ulna_flat_int(versions, WEIGHTS_LAYOUT, 0) == 0;
    const ulna_flat_vector tables = ulna_flat_tables(graph, GRAPH_LAYERS);
    const layer_list layers = {ULNA_ARMNN_NEW(reader, ulna_armnn_layer, tables.count), tables.count,
                               ulna_flat_int(versions, BINDING_IDS, 0) != 0};
    for (size_t i = 0; i < layers.count && ulna_armnn_ok(reader); i++) {
        layers.items[i].position = i;
        find_layer(reader, ulna_flat_table_at(tables, i), &layers.items[i]);
    }
    read_ports(reader, &layers, ulna_flat_ints(graph, GRAPH_INPUT_IDS), INPUT_LAYER);
    for (size_t i = 0; i < layers.count && ulna_armnn_ok(reader); i++) {
        if (!ulna_armnn_is_port(&layers.items[i])) {
            ulna_armnn_read_layer(reader, &layers.items[i]);
        }
    }
    read_ports(reader, &layers, ulna_flat_ints(graph, GRAPH_OUTPUT_IDS), OUTPUT_LAYER);
}

static ulna_status read_file(ulna_network *network, ulna_bytes bytes,
                             const ulna_read_options *options, ulna_error *error) {
    if (options->signature) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "an Arm NN file has no signatures");
    }
    ulna_armnn_reader reader = {network,
                                .arena = {.allocator = ulna_graph_arena(network)->allocator}};
    reader.by_index.arena = &reader.arena;
    read_graph(&reader, ulna_flat_open(&reader.file, bytes));
    ulna_set_origin(network, NULL);
    ulna_arena_free(&reader.arena);
    return ulna_flat_status(&reader.file, "Arm NN", error);
}

const ulna_format ulna_armnn_format = {"armnn", ulna_armnn_recognize, read_file,
                                       ulna_armnn_list_layers};
