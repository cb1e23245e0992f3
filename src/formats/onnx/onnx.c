// Reads an ONNX model: its metadata, its inputs and outputs, and between them its nodes.
#include "formats/format.h"
#include "formats/onnx/container.h"
#include "formats/onnx/importer.h"
#include "graph/context.h"

#include <string.h>

static const ulna_onnx_mapping *const families[] = {
    ulna_onnx_attention,
    ulna_onnx_branching,
    ulna_onnx_convolution,
    ulna_onnx_deformable,
    ulna_onnx_detection,
    ulna_onnx_einsum,
    ulna_onnx_elementwise,
    ulna_onnx_hybrid,
    ulna_onnx_indexing,
    ulna_onnx_looping,
    ulna_onnx_matrix,
    ulna_onnx_moving,
    ulna_onnx_normalizing,
    ulna_onnx_pooling,
    ulna_onnx_quantized,
    ulna_onnx_random,
    ulna_onnx_recurrent,
    ulna_onnx_reducing,
    ulna_onnx_retired,
    ulna_onnx_sampling,
    ulna_onnx_shaping,
    ulna_onnx_sequences,
    ulna_onnx_optionals,
    ulna_onnx_linear_attention,
    ulna_onnx_ngrams,
    ulna_onnx_signal,
    // contrib/
    ulna_onnx_block_quantized,
    ulna_onnx_embedding,
    ulna_onnx_experts,
    ulna_onnx_fused,
    ulna_onnx_grouped_attention,
    ulna_onnx_integer,
    ulna_onnx_multi_head_attention,
    // ml/
    ulna_onnx_ml_encoders,
    ulna_onnx_ml_features,
    ulna_onnx_ml_linear,
    ulna_onnx_ml_svm,
    ulna_onnx_ml_trees,
};

static void list_operators(void (*each)(void *user, const char *name), void *user) {
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_onnx_mapping *mapping = families[i]; mapping->op; mapping++) {
            each(user, mapping->op);
        }
    }
}

static void index_mappings(ulna_onnx_importer *importer) {
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_onnx_mapping *mapping = families[i]; mapping->op; mapping++) {
            const ulna_bytes key = {mapping->op, strlen(mapping->op)};
            ulna_onnx_store(importer, &importer->mappings, key, mapping, sizeof *mapping);
        }
    }
}

// Most writers put fields in order, so a model starts with its IR version, a small number, and
// goes on with another of its fields. One in any other order is told only if it is whole.
static bool recognize(ulna_bytes bytes) {
    const uint8_t *start = bytes.data;
    if (bytes.size >= 3 && start[0] == MODEL_IR_VERSION << 3 && start[1] < 0x80 &&
        ((start[2] & 7) == ULNA_WIRE_BYTES || start[2] == MODEL_VERSION << 3)) {
        return true;
    }
    bool damaged = false;
    const ulna_proto model = {bytes, &damaged};
    return ulna_proto_count(model, MODEL_GRAPH) && ulna_proto_count(model, MODEL_OPSETS) &&
           !damaged;
}

static void read_metadata(ulna_onnx_importer *importer, ulna_proto model, ulna_proto graph) {
    static const char *const keys[] = {[MODEL_PRODUCER_NAME] = "producer_name",
                                       [MODEL_PRODUCER_VERSION] = "producer_version",
                                       [MODEL_DOMAIN] = "domain",
                                       [MODEL_DOC_STRING] = "doc_string"};
    for (uint32_t field = 0; field < ULNA_COUNT_OF(keys); field++) {
        const ulna_bytes value =
            keys[field] ? ulna_proto_child(model, field).bytes : (ulna_bytes){0};
        if (value.size) {
            ulna_add_metadata(importer->root, keys[field], value.data, value.size);
        }
    }
    const long long version = ulna_proto_integer(model, MODEL_VERSION, 0);
    if (version) {
        char text[24];
        const int length = snprintf(text, sizeof text, "%lld", version);
        ulna_add_metadata(importer->root, "model_version", text, (size_t)length);
    }
    const ulna_bytes description = ulna_proto_child(graph, GRAPH_DOC_STRING).bytes;
    if (description.size) {
        ulna_add_metadata(importer->root, "graph_doc_string", description.data, description.size);
    }
    // Even if it is empty: it marks where the file's own keys start, which may be any of the above.
    const ulna_bytes name = ulna_proto_child(graph, GRAPH_NAME).bytes;
    ulna_add_metadata(importer->root, "graph_name", name.size ? name.data : "", name.size);
    for (ulna_proto entry; ulna_proto_next(&model, MODEL_METADATA, &entry);) {
        const char *key = ulna_onnx_text(importer, ulna_proto_child(entry, ENTRY_KEY));
        const ulna_bytes value = ulna_proto_child(entry, ENTRY_VALUE).bytes;
        ulna_add_metadata(importer->root, key, value.size ? value.data : "", value.size);
    }
}

static void name_dims(ulna_onnx_scope *scope, const ulna_tensor *tensor,
                      const ulna_onnx_declaration *declared) {
    const char *dim_names[ULNA_MAX_RANK] = {0};
    bool has_names = false;
    for (int32_t axis = 0; !declared->is_too_deep && axis < declared->info.shape.rank; axis++) {
        if (declared->dim_names[axis].bytes.size) {
            dim_names[axis] = ulna_onnx_text(scope->importer, declared->dim_names[axis]);
            has_names = true;
        }
    }
    if (has_names && tensor && tensor->shape.rank == declared->info.shape.rank) {
        ulna_name_dims(scope->network, tensor, dim_names);
    }
}

// One that is optional must be given all the same.
static const ulna_tensor *add_input(ulna_onnx_scope *scope, const char *name, ulna_proto value) {
    const ulna_onnx_declaration declared = ulna_onnx_read_declaration(scope->importer, value);
    if (!declared.element || declared.is_sequence) {
        return REFUSE(scope, "input '%s' is a sequence or a map, and a model can take only tensors",
                      name);
    }
    if (!declared.info.type) {
        return REFUSE(scope, "input '%s' is of the type %s, which is not supported", name,
                      ulna_onnx_element_name(declared.element));
    }
    if (declared.is_too_deep) {
        return REFUSE(scope, "input '%s' has a rank above %d", name, ULNA_MAX_RANK);
    }
    const ulna_tensor *input = ulna_add_input(scope->network, ULNA_AUTO_ID, name, &declared.info);
    name_dims(scope, input, &declared);
    ulna_onnx_node outside = {scope->network, .scope = scope};
    return declared.is_optional ? ulna_onnx_wrap(&outside, input) : input;
}

// One that is optional fails a run in which it has no value.
static void add_output(ulna_onnx_scope *scope, ulna_proto value) {
    const char *name = ulna_onnx_text(scope->importer, ulna_proto_child(value, VALUE_NAME));
    ulna_onnx_node outside = {scope->network, &scope->importer->scratch, .scope = scope};
    const ulna_tensor *output = ulna_onnx_unwrap(&outside, ulna_onnx_find_output(scope, value));
    if (ulna_onnx_container_of(output)) {
        ulna_graph_fail(scope->network, ULNA_UNSUPPORTED,
                        "output '%s' is a sequence, and a model can give only tensors: end it "
                        "with ConcatFromSequence or SequenceAt",
                        name);
        return;
    }
    ulna_add_output(scope->network, ULNA_AUTO_ID, name, output);
    if (output && output->producer) {
        const ulna_onnx_declaration declared = ulna_onnx_read_declaration(scope->importer, value);
        name_dims(scope, output, &declared);
    }
}

// An input that has an initialiser is a constant, unless the caller means to feed it.
static void read_inputs(ulna_onnx_scope *scope, ulna_proto graph) {
    ulna_onnx_importer *importer = scope->importer;
    const ulna_read_options *options = importer->options;
    ulna_map is_awaited = {.arena = &importer->scratch};
    for (size_t i = 0; i < options->fed_initializer_count; i++) {
        const char *name = options->fed_initializers[i];
        ulna_onnx_store(importer, &is_awaited, (ulna_bytes){name, strlen(name)}, &(bool){true},
                        sizeof(bool));
    }
    for (ulna_proto value; ulna_proto_next(&graph, GRAPH_INPUTS, &value);) {
        const ulna_proto name = ulna_proto_child(value, VALUE_NAME);
        bool *is_fed = name.bytes.size ? ulna_map_get(&is_awaited, name.bytes) : NULL;
        if (!name.bytes.size || !ulna_map_get(&scope->values, name.bytes) || (is_fed && *is_fed)) {
            const char *text = ulna_onnx_text(importer, name);
            ulna_onnx_bind(scope, name.bytes, add_input(scope, text, value));
        }
        if (is_fed) {
            *is_fed = false;
        }
    }
    for (size_t i = 0; i < options->fed_initializer_count; i++) {
        const char *name = options->fed_initializers[i];
        const bool *is_missing = ulna_map_get(&is_awaited, (ulna_bytes){name, strlen(name)});
        if (is_missing && *is_missing) {
            ulna_graph_fail(scope->network, ULNA_INVALID_ARGUMENT,
                            "'%s' cannot be fed, since the graph does not list it as an input",
                            name);
        }
    }
}

static void read_graph(ulna_onnx_scope *scope, ulna_proto graph) {
    ulna_onnx_declare(scope, graph);
    read_inputs(scope, graph);
    ulna_onnx_import_nodes(scope, graph, GRAPH_NODES);
    ulna_set_origin(scope->network, NULL);
    for (ulna_proto rest = graph, value; ulna_proto_next(&rest, GRAPH_OUTPUTS, &value);) {
        add_output(scope, value);
    }
}

static void erase_replaced(const ulna_onnx_importer *importer) {
    for (size_t i = 0; i < importer->replaced.count && ulna_graph_ok(importer->root); i++) {
        ulna_node *node = importer->replaced.items[i];
        if (node->network) {
            ulna_graph_erase_unread(node);
        }
    }
}

// Bytes that may be read more than once: some for each layer allowed, or the file a few times over.
static uint64_t expansion_budget(const ulna_network *network, uint64_t file_size) {
    const uint64_t layers = ulna_runtime_limits(network->family->runtime)->max_layers;
    return (256 * (layers < UINT32_MAX ? layers : UINT32_MAX)) + (8 * file_size);
}

static ulna_status read_model(ulna_network *network, ulna_bytes bytes,
                              const ulna_read_options *options, ulna_error *error) {
    if (options->signature) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "an ONNX file has no signatures");
    }
    ulna_onnx_importer importer = {.root = network,
                                   .scratch = {.allocator = ulna_graph_arena(network)->allocator},
                                   .options = options,
                                   .budget = expansion_budget(network, bytes.size)};
    const ulna_map empty = {.arena = &importer.scratch};
    importer.data_files = empty;
    importer.files = importer.mappings = importer.functions = importer.notes = empty;
    const ulna_proto model = {bytes, &importer.damaged};
    const ulna_proto graph = ulna_onnx_message(&importer, model, MODEL_GRAPH);
    // The opsets follow the graph, so a file that lacks either has lost its end.
    importer.damaged |= !graph.bytes.data || !ulna_proto_count(model, MODEL_OPSETS);
    if (!importer.damaged) {
        ulna_onnx_scope scope = {.importer = &importer,
                                 .network = network,
                                 .opsets = ulna_onnx_read_opsets(&importer, model, MODEL_OPSETS),
                                 .values = empty,
                                 .declared = empty};
        index_mappings(&importer);
        ulna_onnx_declare_functions(&importer, model);
        read_metadata(&importer, model, graph);
        read_graph(&scope, graph);
        erase_replaced(&importer);
    }
    ulna_arena_free(&importer.scratch);
    if (importer.damaged) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the ONNX model is damaged or cut off");
    }
    return ULNA_OK;
}

const ulna_format ulna_onnx_format = {"onnx", recognize, read_model, list_operators};
