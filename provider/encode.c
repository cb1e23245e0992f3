// Writes nodes, attributes, subgraphs and initialisers as ONNX messages.
#include "provider/encode.h"

#include <stdlib.h>
#include <string.h>

void encoder_free(encoder *self) {
    free(self->messages.data);
    free(self->weights);
}

// ---- Values

void encode_declaration(writer *to, field list, const char *name, const ort_tensor *tensor) {
    const size_t value = begin_message(to, list);
    write_text(to, VALUE_NAME, name);
    if (tensor->element) {
        const size_t type = begin_message(to, VALUE_TYPE);
        const size_t tensor_type = begin_message(to, TYPE_TENSOR);
        write_integer(to, TYPE_ELEMENT, tensor->element);
        if (tensor->shape.rank != ULNA_UNKNOWN) {
            const size_t shape = begin_message(to, TYPE_SHAPE);
            for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
                const size_t dim = begin_message(to, SHAPE_DIM);
                if (tensor->shape.dims[axis] >= 0) {
                    write_integer(to, DIM_VALUE, tensor->shape.dims[axis]);
                }
                end_message(to, dim);
            }
            end_message(to, shape);
        }
        end_message(to, tensor_type);
        end_message(to, type);
    }
    end_message(to, value);
}

static void write_type_and_dims(writer *to, const ort_tensor *tensor) {
    write_integer(to, TENSOR_ELEMENT, tensor->element);
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        write_integer(to, TENSOR_DIM, tensor->shape.dims[axis]);
    }
}

ulna_bytes find_weight(void *weights, const char *location) {
    return ((const ulna_bytes *)weights)[strtoull(location, NULL, 10)];
}

static ulna_status add_weight(encoder *self, ulna_bytes bytes, ulna_error *error) {
    if (self->weight_count == self->weight_capacity) {
        const size_t capacity = (2 * self->weight_capacity) + 64;
        ulna_bytes *grown = realloc(self->weights, capacity * sizeof *grown);
        if (!grown) {
            return OUT_OF_MEMORY(error);
        }
        self->weights = grown;
        self->weight_capacity = capacity;
    }
    char location[24];
    (void)snprintf(location, sizeof location, "%zu", self->weight_count);
    self->weights[self->weight_count++] = bytes;
    writer *to = &self->messages;
    write_integer(to, TENSOR_IS_EXTERNAL, true);
    const size_t entry = begin_message(to, TENSOR_EXTERNAL_DATA);
    write_text(to, ENTRY_KEY, "location");
    write_text(to, ENTRY_VALUE, location);
    end_message(to, entry);
    return ULNA_OK;
}

ulna_status encode_initializer(encoder *self, const OrtValueInfo *value, ulna_error *error) {
    const char *name = NULL;
    const OrtValue *contents = NULL;
    ort_tensor tensor;
    ORT_TRY(self->api, GetValueInfoName(value, &name), error);
    ORT_TRY(self->api, ValueInfo_GetInitializerValue(value, &contents), error);
    if (!contents) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "initialiser '%s' has no value", name);
    }
    ULNA_TRY(ort_read_tensor(self->api, contents, &tensor, error));
    const size_t start = begin_message(&self->messages, GRAPH_INITIALIZER);
    write_text(&self->messages, TENSOR_NAME, name);
    write_type_and_dims(&self->messages, &tensor);
    if (tensor.bytes.size) {
        ULNA_TRY(add_weight(self, tensor.bytes, error));
    }
    end_message(&self->messages, start);
    return ULNA_OK;
}

// ---- Subgraphs

// What to do with each of a list's values, and in which field.
typedef ulna_status value_encoder(encoder *self, field number, const OrtValueInfo *value,
                                  ulna_error *error);

static ulna_status encode_name(encoder *self, field number, const OrtValueInfo *value,
                               ulna_error *error) {
    const char *name = "";
    if (value) {
        ORT_TRY(self->api, GetValueInfoName(value, &name), error);
    }
    write_text(&self->messages, number, name);
    return ULNA_OK;
}

static ulna_status encode_declared(encoder *self, field number, const OrtValueInfo *value,
                                   ulna_error *error) {
    const char *name = NULL;
    ort_tensor tensor;
    if (value) {
        ORT_TRY(self->api, GetValueInfoName(value, &name), error);
        ULNA_TRY(ort_read_declaration(self->api, value, &tensor, error));
        encode_declaration(&self->messages, number, name, &tensor);
    }
    return ULNA_OK;
}

// A subgraph's own initialisers are not inputs of its node, so no run would show a supplied one.
static ulna_status encode_own_constant(encoder *self, field number, const OrtValueInfo *value,
                                       ulna_error *error) {
    (void)number;
    const char *name = NULL;
    bool is_supplied = false;
    ORT_TRY(self->api, GetValueInfoName(value, &name), error);
    ULNA_TRY(supplied_names_find(self->supplied, name, &is_supplied, error));
    if (is_supplied) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "the program supplies its subgraph's initialiser '%s'", name);
    }
    return encode_initializer(self, value, error);
}

static ulna_status encode_outer_constant(encoder *self, field number, const OrtValueInfo *value,
                                         ulna_error *error) {
    (void)number;
    bool is_outer = false;
    bool is_constant = false;
    if (value) {
        ORT_TRY(self->api, ValueInfo_IsFromOuterScope(value, &is_outer), error);
        ORT_TRY(self->api, ValueInfo_IsConstantInitializer(value, &is_constant), error);
    }
    return is_outer && is_constant ? encode_initializer(self, value, error) : ULNA_OK;
}

static ulna_status for_node_values(encoder *self, const OrtNode *node, ort_node_list which,
                                   value_encoder *encode, field number, ulna_error *error) {
    ort_values list;
    ulna_status status = ort_node_values(self->api, node, which, &list, error);
    for (size_t i = 0; status == ULNA_OK && i < list.count; i++) {
        status = encode(self, number, list.items[i], error);
    }
    free(list.items);
    return status;
}

static ulna_status for_graph_values(encoder *self, const OrtGraph *graph, ort_graph_list which,
                                    value_encoder *encode, field number, ulna_error *error) {
    ort_values list;
    ulna_status status = ort_graph_values(self->api, graph, which, &list, error);
    for (size_t i = 0; status == ULNA_OK && i < list.count; i++) {
        status = encode(self, number, list.items[i], error);
    }
    free(list.items);
    return status;
}

static ulna_status encode_inner_node(encoder *self, const OrtNode *node, ulna_error *error) {
    if (self->is_detached) {
        ULNA_TRY(for_node_values(self, node, NODE_INPUTS, encode_outer_constant, GRAPH_INITIALIZER,
                                 error));
    }
    ULNA_TRY(encode_node(self, node, error));
    return for_node_values(self, node, NODE_OUTPUTS, encode_declared, GRAPH_VALUE_INFO, error);
}

static ulna_status encode_graph(encoder *self, const OrtGraph *graph, ulna_error *error) {
    ULNA_TRY(for_graph_values(self, graph, GRAPH_INPUTS, encode_declared, GRAPH_INPUT, error));
    ULNA_TRY(for_graph_values(self, graph, GRAPH_OUTPUTS, encode_declared, GRAPH_OUTPUT, error));
    ULNA_TRY(for_graph_values(self, graph, GRAPH_INITIALIZERS, encode_own_constant,
                              GRAPH_INITIALIZER, error));
    ort_nodes nodes;
    ulna_status status = ort_graph_nodes(self->api, graph, &nodes, error);
    for (size_t i = 0; status == ULNA_OK && i < nodes.count; i++) {
        status = encode_inner_node(self, nodes.items[i], error);
    }
    free(nodes.items);
    return status;
}

// ---- Attributes

static size_t begin_attribute(writer *to, const char *name, field holder) {
    const size_t start = begin_message(to, NODE_ATTRIBUTE);
    write_text(to, ATTRIBUTE_NAME, name);
    write_integer(to, ATTRIBUTE_TYPE, holder - 1);
    return start;
}

static ulna_status encode_subgraphs(encoder *self, const OrtNode *node, ulna_error *error) {
    enum { MOST = 8 }; // If has two, and BeamSearch three
    const OrtGraph *graphs[MOST];
    const char *names[MOST];
    size_t count = 0;
    ORT_TRY(self->api, Node_GetNumSubgraphs(node, &count), error);
    if (count) { // it fails if there are more than MOST
        ORT_TRY(self->api, Node_GetSubgraphs(node, graphs, MOST, names), error);
    }
    for (size_t i = 0; i < count; i++) {
        const size_t attribute = begin_attribute(&self->messages, names[i], ATTRIBUTE_GRAPH);
        const size_t graph = begin_message(&self->messages, ATTRIBUTE_GRAPH);
        ULNA_TRY(encode_graph(self, graphs[i], error));
        end_message(&self->messages, graph);
        end_message(&self->messages, attribute);
    }
    return ULNA_OK;
}

static ulna_status encode_tensor(encoder *self, const OrtOpAttr *attribute, ulna_error *error) {
    OrtValue *value = NULL;
    ORT_TRY(self->api, OpAttr_GetTensorAttributeAsOrtValue(attribute, &value), error);
    ort_tensor tensor;
    const ulna_status status = ort_read_tensor(self->api, value, &tensor, error);
    if (status == ULNA_OK) {
        const size_t start = begin_message(&self->messages, ATTRIBUTE_TENSOR);
        write_type_and_dims(&self->messages, &tensor);
        write_bytes(&self->messages, TENSOR_RAW_DATA, tensor.bytes);
        end_message(&self->messages, start);
    }
    self->api->ReleaseValue(value);
    return status;
}

// Each string of a list ends with a zero, and a lone one does not.
static void write_contents(writer *to, field holder, const void *data, size_t size) {
    if (holder == ATTRIBUTE_STRING) {
        write_bytes(to, holder, (ulna_bytes){data, size});
    } else if (holder == ATTRIBUTE_STRINGS) {
        for (const char *text = data; text < (const char *)data + size; text += strlen(text) + 1) {
            write_text(to, holder, text);
        }
    } else if (holder == ATTRIBUTE_INT || holder == ATTRIBUTE_INTS) {
        for (size_t i = 0; i < size / sizeof(int64_t); i++) {
            write_integer(to, holder, ((const int64_t *)data)[i]);
        }
    } else {
        for (size_t i = 0; i < size / sizeof(float); i++) {
            write_float(to, holder, ((const float *)data)[i]);
        }
    }
}

static ulna_status encode_contents(encoder *self, const OrtOpAttr *attribute, OrtOpAttrType type,
                                   field holder, ulna_error *error) {
    const ort_api *api = self->api;
    size_t size = 0;
    // With no room, it fails and tells the size.
    (void)ort_check(api, api->ReadOpAttr(attribute, type, NULL, 0, &size), NULL);
    if (!size) {
        return ULNA_OK;
    }
    void *data = calloc(size + 1, 1);
    if (!data) {
        return OUT_OF_MEMORY(error);
    }
    const ulna_status status =
        ort_check(api, api->ReadOpAttr(attribute, type, data, size, &size), error);
    if (status == ULNA_OK) {
        write_contents(&self->messages, holder, data, size);
    }
    free(data);
    return status;
}

static ulna_status encode_attribute(encoder *self, const OrtOpAttr *attribute, ulna_error *error) {
    static const field holders[] = {
        [ORT_OP_ATTR_INT] = ATTRIBUTE_INT,       [ORT_OP_ATTR_INTS] = ATTRIBUTE_INTS,
        [ORT_OP_ATTR_FLOAT] = ATTRIBUTE_FLOAT,   [ORT_OP_ATTR_FLOATS] = ATTRIBUTE_FLOATS,
        [ORT_OP_ATTR_STRING] = ATTRIBUTE_STRING, [ORT_OP_ATTR_STRINGS] = ATTRIBUTE_STRINGS,
        [ORT_OP_ATTR_TENSOR] = ATTRIBUTE_TENSOR,
    };
    const char *name = NULL;
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    ORT_TRY(self->api, OpAttr_GetName(attribute, &name), error);
    (void)ort_check(self->api, self->api->OpAttr_GetType(attribute, &type), NULL);
    if (type == ORT_OP_ATTR_GRAPH) {
        return ULNA_OK; // those are asked of the node
    }
    const field holder = (size_t)type < COUNT_OF(holders) ? holders[type] : 0;
    if (!holder) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "ONNX Runtime does not let a provider read the attribute '%s'", name);
    }
    const size_t start = begin_attribute(&self->messages, name, holder);
    ULNA_TRY(holder == ATTRIBUTE_TENSOR ? encode_tensor(self, attribute, error)
                                        : encode_contents(self, attribute, type, holder, error));
    end_message(&self->messages, start);
    return ULNA_OK;
}

static ulna_status encode_attributes(encoder *self, const OrtNode *node, ulna_error *error) {
    size_t count = 0;
    ORT_TRY(self->api, Node_GetNumAttributes(node, &count), error);
    const OrtOpAttr **attributes = calloc(count + 1, sizeof *attributes);
    if (!attributes) {
        return OUT_OF_MEMORY(error);
    }
    ulna_status status =
        ort_check(self->api, self->api->Node_GetAttributes(node, attributes, count), error);
    for (size_t i = 0; status == ULNA_OK && i < count; i++) {
        status = encode_attribute(self, attributes[i], error);
    }
    free(attributes);
    return status;
}

// ---- Nodes and opsets

ulna_status encode_node(encoder *self, const OrtNode *node, ulna_error *error) {
    const char *owner = NULL;
    const char *name = NULL;
    const char *op = NULL;
    const char *domain = NULL;
    ORT_TRY(self->api, Node_GetEpName(node, &owner), error);
    if (owner && *owner) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "%s has it, or a part of it, already", owner);
    }
    ORT_TRY(self->api, Node_GetName(node, &name), error);
    ORT_TRY(self->api, Node_GetOperatorType(node, &op), error);
    ORT_TRY(self->api, Node_GetDomain(node, &domain), error);
    writer *to = &self->messages;
    const size_t start = begin_message(to, GRAPH_NODE);
    write_text(to, NODE_NAME, name);
    write_text(to, NODE_OP_TYPE, op);
    write_text(to, NODE_DOMAIN, domain);
    ULNA_TRY(for_node_values(self, node, NODE_INPUTS, encode_name, NODE_INPUT, error));
    ULNA_TRY(for_node_values(self, node, NODE_OUTPUTS, encode_name, NODE_OUTPUT, error));
    ULNA_TRY(encode_attributes(self, node, error));
    ULNA_TRY(encode_subgraphs(self, node, error));
    end_message(to, start);
    return ULNA_OK;
}

ulna_status encode_opsets(encoder *self, const OrtGraph *graph, ulna_error *error) {
    const ort_api *api = self->api;
    size_t count = 0;
    ORT_TRY(api, Graph_GetNumOperatorSets(graph, &count), error);
    const char **domains = calloc(count + 1, sizeof *domains);
    int64_t *versions = calloc(count + 1, sizeof *versions);
    const ulna_status status =
        domains && versions
            ? ort_check(api, api->Graph_GetOperatorSets(graph, domains, versions, count), error)
            : OUT_OF_MEMORY(error);
    for (size_t i = 0; status == ULNA_OK && i < count; i++) {
        const size_t start = begin_message(&self->messages, MODEL_OPSET);
        write_text(&self->messages, OPSET_DOMAIN, domains[i]);
        write_integer(&self->messages, OPSET_VERSION, versions[i]);
        end_message(&self->messages, start);
    }
    free(domains);
    free(versions);
    return status;
}
