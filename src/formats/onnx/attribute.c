// A node's attributes, with a record of which ones its mapping has asked for.
#include "base/half.h"
#include "formats/onnx/importer.h"

#define MAX_ATTRIBUTES 1024

static const char *const type_names[] = {
    [ATTRIBUTE_FLOAT] = "a float",
    [ATTRIBUTE_INT] = "an integer",
    [ATTRIBUTE_STRING] = "a string",
    [ATTRIBUTE_TENSOR] = "a tensor",
    [ATTRIBUTE_GRAPH] = "a graph",
    [ATTRIBUTE_FLOATS] = "a list of floats",
    [ATTRIBUTE_INTS] = "a list of integers",
    [ATTRIBUTE_STRINGS] = "a list of strings",
    [ATTRIBUTE_SPARSE_TENSOR] = "a sparse tensor",
    [ATTRIBUTE_TYPE_PROTO] = "a type",
};

static ulna_onnx_attribute *find(const ulna_onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (ulna_proto_equals(node->attributes[i].name, name)) {
            return &node->attributes[i];
        }
    }
    return NULL;
}

// Within a function, an attribute may stand for one of the caller's, or else for a default.
static ulna_proto resolve(const ulna_onnx_scope *scope, ulna_proto attribute) {
    const ulna_proto reference =
        scope->arguments ? ulna_proto_child(attribute, ATTRIBUTE_REFERENCE) : (ulna_proto){0};
    if (!reference.bytes.size) {
        return attribute;
    }
    const ulna_proto *given = ulna_map_get(scope->arguments, reference.bytes);
    return given && ulna_onnx_spend(scope->importer, given->bytes.size) ? *given : (ulna_proto){0};
}

void ulna_onnx_read_attributes(ulna_onnx_node *node) {
    const size_t count = ulna_proto_count(node->message, NODE_ATTRIBUTES);
    if (count > MAX_ATTRIBUTES) {
        ulna_graph_fail(node->network, ULNA_LIMIT_EXCEEDED, "it has more than %d attributes",
                        MAX_ATTRIBUTES);
        return;
    }
    node->attributes = ULNA_ONNX_NEW(node, ulna_onnx_attribute, count);
    ulna_proto rest = node->message;
    for (ulna_proto each; node->attributes && ulna_proto_next(&rest, NODE_ATTRIBUTES, &each);) {
        const ulna_proto name = ulna_proto_child(each, ATTRIBUTE_NAME);
        const ulna_proto message = resolve(node->scope, each);
        if (message.bytes.data) {
            node->attributes[node->attribute_count++] = (ulna_onnx_attribute){
                name, message, ulna_proto_integer(message, ATTRIBUTE_TYPE, 0)};
        }
    }
}

// Call it before a refusal that no input could have averted.
static void mark_unheard_of(ulna_onnx_node *node) {
    node->is_unheard_of |= ulna_graph_ok(node->network);
}

void ulna_onnx_refuse_unused(ulna_onnx_node *node) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (!node->attributes[i].is_used) {
            mark_unheard_of(node);
            REFUSE(node, "the attribute '%s' is not supported at opset %lld",
                   ulna_onnx_text(node->scope->importer, node->attributes[i].name),
                   (long long)node->opset);
        }
    }
}

bool ulna_onnx_has(const ulna_onnx_node *node, const char *name) {
    return find(node, name) != NULL;
}

void ulna_onnx_ignore(ulna_onnx_node *node, const char *name) {
    ulna_onnx_attribute *attribute = find(node, name);
    if (attribute) {
        attribute->is_used = true;
    }
}

static int64_t attribute_type(const ulna_onnx_attribute *attribute) {
    return attribute ? attribute->type : 0;
}

// The attribute's message, which is absent if the attribute is, or has another type.
static ulna_proto take(ulna_onnx_node *node, const char *name, ulna_onnx_attribute_type type) {
    ulna_onnx_attribute *attribute = find(node, name);
    if (attribute && attribute_type(attribute) == type) {
        attribute->is_used = true;
        return attribute->message;
    }
    if (attribute) {
        REJECT(node, "the attribute '%s' must be %s", name, type_names[type]);
    }
    return (ulna_proto){.damaged = node->message.damaged};
}

static ulna_proto need_message(ulna_onnx_node *node, const char *name,
                               ulna_onnx_attribute_type type) {
    const ulna_proto message =
        ulna_onnx_message(node->scope->importer, take(node, name, type), ATTRIBUTE_FIELD(type));
    if (!message.bytes.data) {
        REJECT(node, "the attribute '%s' is missing", name);
    }
    return message;
}

// INT32_MIN is kept out too, so that a mapping may negate what it gets.
static int32_t need_int32(ulna_onnx_node *node, const char *name, int64_t value) {
    if (value <= INT32_MIN || value > INT32_MAX) {
        REJECT(node, "the attribute '%s' is out of range at %lld", name, (long long)value);
        return 0;
    }
    return (int32_t)value;
}

int64_t ulna_onnx_int64(ulna_onnx_node *node, const char *name, int64_t fallback) {
    const ulna_proto message = take(node, name, ATTRIBUTE_INT);
    return message.bytes.data ? ulna_proto_integer(message, ATTRIBUTE_FIELD(ATTRIBUTE_INT), 0)
                              : fallback;
}

int32_t ulna_onnx_int(ulna_onnx_node *node, const char *name, int32_t fallback) {
    return need_int32(node, name, ulna_onnx_int64(node, name, fallback));
}

float ulna_onnx_float(ulna_onnx_node *node, const char *name, float fallback) {
    const ulna_proto message = take(node, name, ATTRIBUTE_FLOAT);
    return message.bytes.data ? ulna_proto_float(message, ATTRIBUTE_FIELD(ATTRIBUTE_FLOAT))
                              : fallback;
}

const char *ulna_onnx_string(ulna_onnx_node *node, const char *name, const char *fallback) {
    const ulna_proto message = take(node, name, ATTRIBUTE_STRING);
    const ulna_proto string = ulna_proto_child(message, ATTRIBUTE_FIELD(ATTRIBUTE_STRING));
    return message.bytes.data ? ulna_onnx_text(node->scope->importer, string) : fallback;
}

int ulna_onnx_choice(ulna_onnx_node *node, const char *name, const char *const *choices) {
    const char *given = ulna_onnx_string(node, name, choices[0]);
    for (int i = 0; choices[i]; i++) {
        if (strcmp(given, choices[i]) == 0) {
            return i;
        }
    }
    mark_unheard_of(node);
    REFUSE(node, "%s '%s' is not supported", name, given);
    return 0;
}

ulna_type ulna_onnx_type(ulna_onnx_node *node, const char *name, ulna_type fallback) {
    const bool is_named = node->opset < 6 && attribute_type(find(node, name)) == ATTRIBUTE_STRING;
    const int64_t code = is_named ? ulna_onnx_element_code(ulna_onnx_string(node, name, ""))
                                  : ulna_onnx_int64(node, name, 0);
    const ulna_type type = ulna_onnx_element_type(code);
    if (code && !type) {
        mark_unheard_of(node);
        REFUSE(node, "the type %s is not supported", ulna_onnx_element_name(code));
    }
    return type ? type : fallback;
}

static ulna_proto_numbers take_list(ulna_onnx_node *node, const char *name,
                                    ulna_onnx_attribute_type type) {
    return (ulna_proto_numbers){take(node, name, type), ATTRIBUTE_FIELD(type),
                                type == ATTRIBUTE_INTS ? ULNA_WIRE_VARINT : ULNA_WIRE_FIXED32};
}

static bool has_room(ulna_onnx_node *node, const char *name, size_t count, size_t capacity) {
    if (count == capacity) {
        REFUSE(node, "the attribute '%s' has more than %zu values", name, capacity);
    }
    return count < capacity;
}

size_t ulna_onnx_ints(ulna_onnx_node *node, const char *name, int32_t *values, size_t capacity) {
    ulna_proto_numbers list = take_list(node, name, ATTRIBUTE_INTS);
    size_t count = 0;
    uint64_t value = 0;
    while (ulna_proto_next_number(&list, &value) && has_room(node, name, count, capacity)) {
        values[count++] = need_int32(node, name, (int64_t)value);
    }
    return count;
}

size_t ulna_onnx_floats(ulna_onnx_node *node, const char *name, float *values, size_t capacity) {
    ulna_proto_numbers list = take_list(node, name, ATTRIBUTE_FLOATS);
    size_t count = 0;
    uint64_t bits = 0;
    while (ulna_proto_next_number(&list, &bits) && has_room(node, name, count, capacity)) {
        values[count++] = ulna_bits_float((uint32_t)bits);
    }
    return count;
}

size_t ulna_onnx_strings(ulna_onnx_node *node, const char *name, const char **values,
                         size_t capacity) {
    ulna_proto rest = take(node, name, ATTRIBUTE_STRINGS);
    size_t count = 0;
    ulna_proto string;
    while (ulna_proto_next(&rest, ATTRIBUTE_FIELD(ATTRIBUTE_STRINGS), &string) &&
           has_room(node, name, count, capacity)) {
        values[count++] = ulna_onnx_text(node->scope->importer, string);
    }
    return count;
}

static const ulna_tensor *list_constant(ulna_onnx_node *node, ulna_proto_numbers list) {
    const ulna_tensor_info info = {list.type == ULNA_WIRE_VARINT ? ULNA_INT64 : ULNA_FLOAT32,
                                   {1, {(int64_t)ulna_proto_count_numbers(list)}}};
    return ulna_onnx_read_numbers(node->network, "", &info, list);
}

const ulna_tensor *ulna_onnx_constant(ulna_onnx_node *node, const char *name) {
    const int64_t type = attribute_type(find(node, name));
    if (type == ATTRIBUTE_INTS || type == ATTRIBUTE_FLOATS) {
        return list_constant(node, take_list(node, name, (ulna_onnx_attribute_type)type));
    }
    if (type == ATTRIBUTE_FLOAT) {
        return ulna_add_float(node->network, ulna_onnx_float(node, name, 0));
    }
    if (type == ATTRIBUTE_INT) {
        return integer(node, ulna_onnx_int64(node, name, 0));
    }
    if (type == ATTRIBUTE_SPARSE_TENSOR) {
        return ulna_onnx_read_sparse(node->scope,
                                     need_message(node, name, ATTRIBUTE_SPARSE_TENSOR));
    }
    const ulna_proto message = take(node, name, ATTRIBUTE_TENSOR);
    const ulna_proto tensor =
        ulna_onnx_message(node->scope->importer, message, ATTRIBUTE_FIELD(ATTRIBUTE_TENSOR));
    return message.bytes.data ? ulna_onnx_read_tensor(node->scope, tensor) : NULL;
}

const ulna_tensor *ulna_onnx_parameter(ulna_onnx_node *node, const char *name, int64_t since,
                                       size_t input) {
    if (node->opset >= since) {
        return node->inputs[input];
    }
    if (node->inputs[input]) {
        return REJECT(node, "'%s' is an attribute before opset %lld, not an input", name,
                      (long long)since);
    }
    return ulna_onnx_constant(node, name);
}

ulna_proto ulna_onnx_type_attribute(ulna_onnx_node *node, const char *name) {
    return need_message(node, name, ATTRIBUTE_TYPE_PROTO);
}

ulna_proto ulna_onnx_graph(ulna_onnx_node *node, const char *name) {
    return need_message(node, name, ATTRIBUTE_GRAPH);
}
