// Names and their values. A body reads the constants of outer scopes directly, and gets an input
// for any other outer value when it first names it.
#include "formats/onnx/container.h"
#include "formats/onnx/importer.h"
#include "graph/shapes.h"

#include <string.h>

typedef struct binding {
    const ulna_tensor *tensor;
    ulna_proto initializer; // not yet read, while `tensor` is NULL
    ulna_status status;     // of reading it, if that failed
    const char *fault;
    bool is_sparse;
} binding;

ulna_onnx_scope ulna_onnx_inner_scope(ulna_onnx_scope *parent) {
    return (ulna_onnx_scope){.importer = parent->importer,
                             .network = parent->network,
                             .parent = parent,
                             .opsets = parent->opsets,
                             .arguments = parent->arguments,
                             .values = {.arena = &parent->importer->scratch},
                             .declared = {.arena = &parent->importer->scratch}};
}

void *ulna_onnx_copy(ulna_onnx_importer *importer, const void *data, size_t size) {
    return ulna_graph_check(importer->root, ulna_arena_copy(&importer->scratch, data, size));
}

const char *ulna_onnx_text(ulna_onnx_importer *importer, ulna_proto string) {
    const ulna_bytes bytes = string.bytes;
    const char *text = bytes.size ? ulna_onnx_copy(importer, bytes.data, bytes.size) : NULL;
    return text ? text : "";
}

// To merge messages is to join their bytes. Constants may borrow those, so the network keeps them.
ulna_proto ulna_onnx_message(ulna_onnx_importer *importer, ulna_proto owner, uint32_t field) {
    ulna_proto message = {.damaged = owner.damaged};
    size_t size = 0;
    for (ulna_proto rest = owner; ulna_proto_next(&rest, field, &message);) {
        size += message.bytes.size;
    }
    char *joined = size > message.bytes.size ? ULNA_GRAPH_NEW(importer->root, char, size) : NULL;
    if (joined) {
        message.bytes = (ulna_bytes){joined, size};
        for (ulna_proto part; ulna_proto_next(&owner, field, &part); joined += part.bytes.size) {
            memcpy(joined, part.bytes.data, part.bytes.size);
        }
    }
    return message;
}

void ulna_onnx_store(ulna_onnx_importer *importer, ulna_map *map, ulna_bytes key, const void *value,
                     size_t size) {
    ulna_graph_remember(importer->root, map, key, ulna_arena_copy(&importer->scratch, value, size));
}

void ulna_onnx_bind(ulna_onnx_scope *scope, ulna_bytes name, const ulna_tensor *tensor) {
    const binding bound = {tensor};
    if (name.size) {
        ulna_onnx_store(scope->importer, &scope->values, name, &bound, sizeof bound);
    }
}

void ulna_onnx_declare(ulna_onnx_scope *scope, ulna_proto graph) {
    for (ulna_proto rest = graph, sparse;
         ulna_proto_next(&rest, GRAPH_SPARSE_INITIALIZERS, &sparse);) {
        const binding bound = {NULL, sparse, .is_sparse = true};
        const ulna_proto values = ulna_onnx_message(scope->importer, sparse, SPARSE_VALUES);
        const ulna_bytes name = ulna_proto_child(values, TENSOR_NAME).bytes;
        if (name.size) {
            ulna_onnx_store(scope->importer, &scope->values, name, &bound, sizeof bound);
        }
    }
    for (ulna_proto rest = graph, tensor; ulna_proto_next(&rest, GRAPH_INITIALIZERS, &tensor);) {
        const binding bound = {NULL, tensor};
        const ulna_bytes name = ulna_proto_child(tensor, TENSOR_NAME).bytes;
        if (name.size) {
            ulna_onnx_store(scope->importer, &scope->values, name, &bound, sizeof bound);
        }
    }
    static const uint32_t lists[] = {GRAPH_VALUE_INFOS, GRAPH_OUTPUTS};
    for (size_t i = 0; i < ULNA_COUNT_OF(lists); i++) {
        for (ulna_proto rest = graph, value; ulna_proto_next(&rest, lists[i], &value);) {
            const ulna_bytes name = ulna_proto_child(value, VALUE_NAME).bytes;
            const ulna_onnx_declaration declared =
                ulna_onnx_read_declaration(scope->importer, value);
            if (name.size && !declared.is_sequence) {
                ulna_onnx_store(scope->importer, &scope->declared, name, &declared.info,
                                sizeof declared.info);
            }
        }
    }
}

const ulna_tensor *ulna_onnx_body_input(const ulna_onnx_scope *body, const ulna_tensor *tensor) {
    if (!tensor) {
        return NULL;
    }
    const ulna_tensor_info info = {
        tensor->type, ulna_unknown_shape(body->is_rankless ? ULNA_UNKNOWN : tensor->shape.rank)};
    return ulna_add_input(body->network, ULNA_AUTO_ID, NULL, &info);
}

void ulna_onnx_catch_up(ulna_onnx_scope *body) {
    const ulna_list *tensors = &body->closure->tensors;
    for (; body->captured < tensors->count; body->captured++) {
        ulna_onnx_body_input(body, tensors->items[body->captured]);
    }
}

static const ulna_tensor *capture_tensor(ulna_onnx_scope *body, const ulna_tensor *outer) {
    ulna_onnx_importer *importer = body->importer;
    ulna_onnx_closure *closure = body->closure;
    const size_t *known = ulna_map_get(&closure->positions, (ulna_bytes){&outer, sizeof outer});
    const size_t position = known ? *known : closure->tensors.count;
    if (!known) {
        const ulna_bytes key = {ulna_onnx_copy(importer, &outer, sizeof outer), sizeof outer};
        if (!key.data || !ulna_list_append(&closure->tensors, &importer->scratch, outer)) {
            return ulna_graph_check(body->network, NULL);
        }
        ulna_onnx_store(importer, &closure->positions, key, &position, sizeof position);
    }
    ulna_onnx_catch_up(body);
    const ulna_port *input = ulna_network_input(body->network, body->own_inputs + position);
    return input ? input->tensor : NULL;
}

static const ulna_tensor *capture_container(ulna_onnx_scope *body, ulna_onnx_container container) {
    const ulna_tensor **parts =
        ULNA_NEW(&body->importer->scratch, const ulna_tensor *, container.part_count);
    if (!parts) {
        return ulna_graph_check(body->network, NULL);
    }
    for (size_t i = 0; i < container.part_count; i++) {
        parts[i] = ulna_onnx_capture(body, container.parts[i]);
    }
    container.parts = parts;
    container.rank = body->is_rankless ? ULNA_UNKNOWN : container.rank;
    return ulna_onnx_contain(body, &container);
}

const ulna_tensor *ulna_onnx_capture(ulna_onnx_scope *body, const ulna_tensor *outer) {
    if (!outer || !body->closure || outer->is_constant) {
        return outer;
    }
    const ulna_onnx_container *container = ulna_onnx_container_of(outer);
    return container ? capture_container(body, *container) : capture_tensor(body, outer);
}

// One that Ulna cannot read is tried once, however many nodes name it.
static void read_initializer(ulna_onnx_scope *scope, binding *bound) {
    const ulna_error *error = &scope->network->family->error;
    if (bound->fault) {
        ulna_graph_fail(scope->network, bound->status, "%s", bound->fault);
        return;
    }
    bound->tensor = bound->is_sparse ? ulna_onnx_read_sparse(scope, bound->initializer)
                                     : ulna_onnx_read_tensor(scope, bound->initializer);
    if (!bound->tensor) {
        bound->status = error->status;
        bound->fault = ulna_arena_text(&scope->importer->scratch, error->message);
    }
}

const ulna_tensor *ulna_onnx_lookup(ulna_onnx_scope *scope, ulna_proto name) {
    if (!name.bytes.size || !ulna_graph_ok(scope->network)) {
        return NULL;
    }
    binding *bound = ulna_map_get(&scope->values, name.bytes);
    if (bound) {
        if (!bound->tensor && bound->initializer.bytes.data) {
            read_initializer(scope, bound);
        }
        return bound->tensor;
    }
    if (!scope->parent) {
        ulna_graph_fail(scope->network, ULNA_INVALID_MODEL,
                        "no input, initialiser or node gives '%s', unless in a cycle",
                        ulna_onnx_text(scope->importer, name));
        return NULL;
    }
    const ulna_tensor *value = ulna_onnx_capture(scope, ulna_onnx_lookup(scope->parent, name));
    if (ulna_onnx_container_of(value)) { // it may have many parts, so it is captured once
        ulna_onnx_bind(scope, name.bytes, value);
    }
    return value;
}

const ulna_tensor *ulna_onnx_find_output(ulna_onnx_scope *scope, ulna_proto value) {
    const ulna_tensor *tensor = ulna_onnx_lookup(scope, ulna_proto_child(value, VALUE_NAME));
    if (!tensor) {
        ulna_graph_fail(scope->network, ULNA_INVALID_MODEL, "an output of a graph has no value");
    }
    return tensor;
}
