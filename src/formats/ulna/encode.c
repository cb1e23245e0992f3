// Turning a network into the bytes of a .ulna file. It goes over the network twice: to measure,
// and to write.
#include "base/sizes.h"
#include "formats/ulna/layout.h"
#include "graph/fields.h"
#include "graph/signatures.h"
#include "graph/values.h"

#include <string.h>

typedef struct encoder {
    unsigned char *graph, *data; // NULL while measuring
    size_t graph_size, data_size;
    ulna_arena arena;
    ulna_map offsets; // from a constant's bytes to where they are, as bodies share them
    ulna_map equals;  // the same by content, as each signature computes constants of its own
    ulna_error *error;
    ulna_status status;
} encoder;

// The tensors of one network that have been written.
typedef struct numbering {
    size_t *numbers; // by index; 0 for not yet
    size_t count;
} numbering;

static void put_raw(encoder *out, const void *bytes, size_t size) {
    if (out->graph && size) {
        memcpy(out->graph + out->graph_size, bytes, size);
    }
    out->graph_size += size;
}

static void put_integer(encoder *out, int64_t value) {
    uint64_t bits = ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
    do {
        const unsigned char byte = (unsigned char)((bits & 0x7F) | (bits > 0x7F ? 0x80 : 0));
        put_raw(out, &byte, 1);
        bits >>= 7;
    } while (bits);
}

static void put_count(encoder *out, size_t count) {
    put_integer(out, (int64_t)count);
}

static void put_bytes(encoder *out, const void *bytes, size_t size) {
    put_count(out, size);
    put_raw(out, bytes, size);
    put_raw(out, "", 1);
}

static void put_text(encoder *out, const char *text) {
    put_bytes(out, text, text ? strlen(text) : 0);
}

static void put_shape(encoder *out, const ulna_shape *shape) {
    put_integer(out, shape->rank);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        put_integer(out, shape->dims[axis]);
    }
}

static void put_info(encoder *out, const ulna_tensor *tensor, const ulna_shape *shape) {
    const ulna_quantization *quantization = &tensor->quantization;
    const size_t count = quantization->count;
    put_integer(out, tensor->type);
    put_shape(out, shape);
    put_raw(out, &quantization->scale, sizeof(float));
    put_integer(out, quantization->zero_point);
    put_bytes(out, quantization->scales, count * sizeof(float));
    if (count) {
        put_bytes(out, quantization->zero_points,
                  quantization->zero_points ? count * sizeof(int32_t) : 0);
        put_integer(out, quantization->axis);
        put_integer(out, quantization->block_size);
    }
}

static void put_tensor(encoder *out, numbering *seen, const ulna_tensor *tensor) {
    const ulna_value *value = ulna_value_of(tensor);
    const bool has_info = !tensor->producer || value->is_encoded;
    const bool is_declared = tensor->producer && value->declared;
    const bool is_incidental = tensor->producer && ulna_node_of(tensor->producer)->is_incidental;
    put_text(out, tensor->name);
    put_integer(out, (has_info ? ULNA_SAVED_INFO : 0) | (is_declared ? ULNA_SAVED_DECLARED : 0) |
                         (value->hinted ? ULNA_SAVED_HINTED : 0) |
                         (tensor->dim_names ? ULNA_SAVED_DIM_NAMES : 0) |
                         (is_incidental ? ULNA_SAVED_INCIDENTAL : 0));
    if (has_info) {
        put_info(out, tensor,
                 value->declared && !tensor->producer ? value->declared : &tensor->shape);
    }
    if (is_declared) {
        put_shape(out, value->declared);
    }
    if (value->hinted) {
        put_shape(out, value->hinted);
    }
    for (int32_t axis = 0; tensor->dim_names && axis < ULNA_MAX_RANK; axis++) {
        put_text(out, tensor->dim_names[axis]);
    }
    seen->numbers[tensor->index] = ULNA_SAVED_FIRST_TENSOR + seen->count++;
}

// Where bytes that have not been seen at this address go.
static void place_data(encoder *out, ulna_bytes source, size_t *offset) {
    const size_t *equal = ulna_map_get(&out->equals, source);
    if (equal) {
        *offset = *equal;
        return;
    }
    *offset = ulna_round_up(out->data_size, source.size < ULNA_CACHE_LINE ? 8 : ULNA_CACHE_LINE);
    out->data_size = ulna_size_add(*offset, source.size);
    if (out->equals.arena && !ulna_map_set(&out->equals, source, offset)) {
        out->status = ulna_out_of_memory(out->error);
    }
}

static void put_data(encoder *out, const ulna_tensor *constant) {
    const ulna_bytes source = {constant->data, ulna_tensor_bytes(constant)};
    struct {
        bool is_placed;
        size_t offset;
    } *place = ulna_map_record(&out->offsets, (ulna_bytes){&source, sizeof source}, sizeof *place);
    if (!place) {
        out->status = ulna_out_of_memory(out->error);
        return;
    }
    if (!place->is_placed) {
        place->is_placed = true;
        place_data(out, source, &place->offset);
    }
    if (out->data && source.size) {
        memcpy(out->data + place->offset, source.data, source.size);
    }
    put_count(out, place->offset);
}

static void put_operand(encoder *out, numbering *seen, const ulna_tensor *tensor) {
    if (!tensor || seen->numbers[tensor->index]) {
        put_count(out, tensor ? seen->numbers[tensor->index] : ULNA_SAVED_NO_TENSOR);
        return;
    }
    put_count(out, ULNA_SAVED_NEW_CONSTANT);
    put_tensor(out, seen, tensor);
    put_data(out, tensor);
}

static void put_network(encoder *out, const ulna_network *network);

static void put_desc(encoder *out, const ulna_node *node) {
    size_t bodies = 0;
    ULNA_EACH_FIELD(field, node->def) {
        put_text(out, field->name);
        if (field->kind == ULNA_FIELD_BODY) {
            put_network(out, ulna_node_body(node, bodies++));
        } else {
            const ulna_bytes content = ulna_field_content(field, node->layer.desc);
            put_bytes(out, content.data, content.size);
        }
    }
    put_text(out, "");
}

static void put_layer(encoder *out, numbering *seen, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op == ULNA_OP_PRECOMPILED) {
        out->status =
            ULNA_FAIL(out->error, ULNA_UNSUPPORTED,
                      "layer '%s' holds a backend's own code, which is not portable", layer->name);
    }
    put_integer(out, layer->op);
    put_text(out, layer->name);
    put_text(out, node->backend_hint);
    put_count(out, layer->origin_count);
    for (size_t i = 0; i < layer->origin_count; i++) {
        put_text(out, layer->origins[i].op);
        put_text(out, layer->origins[i].name);
        put_count(out, layer->origins[i].index);
    }
    put_desc(out, node);
    put_count(out, layer->input_count);
    for (size_t i = 0; i < layer->input_count; i++) {
        put_operand(out, seen, layer->inputs[i]);
    }
    put_count(out, layer->output_count);
    for (size_t i = 0; i < layer->output_count; i++) {
        put_tensor(out, seen, layer->outputs[i]);
    }
}

static void put_ports(encoder *out, numbering *seen, const ulna_list *ports,
                      void (*put)(encoder *, numbering *, const ulna_tensor *)) {
    put_count(out, ports->count);
    for (size_t i = 0; i < ports->count; i++) {
        const ulna_port *port = ports->items[i];
        put_integer(out, port->id);
        put_text(out, port->name);
        put(out, seen, port->tensor);
    }
}

static void put_network(encoder *out, const ulna_network *network) {
    numbering seen = {ULNA_NEW(&out->arena, size_t, network->values.count)};
    if (!seen.numbers) {
        out->status = ulna_out_of_memory(out->error);
        return;
    }
    put_ports(out, &seen, &network->inputs, put_tensor);
    put_ports(out, &seen, &network->states, put_tensor);
    put_count(out, network->node_count);
    for (const ulna_node *node = network->first; node; node = node->next) {
        put_layer(out, &seen, node);
    }
    put_ports(out, &seen, &network->outputs, put_operand);
    for (size_t i = 0; i < network->states.count; i++) {
        put_operand(out, &seen, ulna_boundary_at(&network->states, i)->initial);
        put_operand(out, &seen, ulna_boundary_at(&network->states, i)->next);
    }
}

// A network has its size in front, so that a reader can skip it.
static void put_signature(encoder *out, const ulna_signature *signature) {
    put_text(out, signature->name);
    put_integer(out, signature->status);
    if (!signature->network) {
        put_text(out, signature->reason);
        return;
    }
    uint64_t size = 0;
    put_raw(out, &size, sizeof size);
    const size_t start = out->graph_size;
    put_network(out, signature->network);
    size = out->graph_size - start;
    if (out->graph) {
        memcpy(out->graph + start - sizeof size, &size, sizeof size);
    }
}

static void put_graph(encoder *out, const ulna_network *network) {
    const ulna_list *metadata = &network->family->metadata;
    out->graph_size = 0;
    put_count(out, metadata->count);
    for (size_t i = 0; i < metadata->count; i++) {
        const ulna_metadata *entry = metadata->items[i];
        put_text(out, entry->key);
        put_bytes(out, entry->value.data, entry->value.size);
    }
    const size_t signatures = ulna_signature_count(network);
    if (!signatures) {
        put_network(out, network);
        return;
    }
    put_count(out, signatures);
    for (size_t i = 0; i < signatures; i++) {
        put_signature(out, ulna_signature_at(network, i));
    }
}

static ulna_saved_header header_for(const encoder *out, const ulna_family *family,
                                    const ulna_saved *source) {
    const size_t data_offset =
        ulna_round_up(sizeof(ulna_saved_header) + out->graph_size, ULNA_CACHE_LINE);
    const size_t data_size = ulna_round_up(out->data_size, ULNA_CACHE_LINE);
    ulna_saved_header header = {
        .version = ULNA_SAVED_VERSION,
        .flags = (source->is_specialized ? ULNA_SAVED_SPECIALIZED : 0) |
                 (family->options.allow_expanded_dims ? ULNA_SAVED_EXPANDED_DIMS : 0) |
                 (family->signatures.count ? ULNA_SAVED_SIGNATURES : 0),
        .file_size = ulna_size_add(data_offset, data_size),
        .graph_size = out->graph_size,
        .data_offset = data_offset,
        .data_size = data_size,
    };
    memcpy(header.magic, ULNA_SAVED_MAGIC, sizeof header.magic);
    return header;
}

static void put_file(encoder *out, const ulna_network *network, ulna_saved_header header,
                     unsigned char *file) {
    memset(file, 0, (size_t)header.file_size);
    out->graph = file + sizeof header;
    out->data = file + header.data_offset;
    put_graph(out, network);
    header.graph_checksum = ulna_checksum((ulna_bytes){out->graph, out->graph_size});
    header.data_checksum = ulna_checksum((ulna_bytes){out->data, (size_t)header.data_size});
    header.header_checksum = ulna_header_checksum(&header);
    memcpy(file, &header, sizeof header);
}

ulna_status ulna_encode_network(const ulna_network *network, const ulna_saved *source,
                                ulna_blob **encoded, ulna_error *error) {
    *encoded = NULL;
    ULNA_TRY(ulna_graph_check_files(network, error));
    ULNA_TRY(ulna_check_saved_constants(network, source, error));
    const ulna_family *family = network->family;
    encoder out = {
        .arena.allocator = family->arena.allocator, .offsets.arena = &out.arena, .error = error};
    out.equals.arena = family->signatures.count > 1 ? &out.arena : NULL;
    put_graph(&out, network);
    const ulna_saved_header header = header_for(&out, family, source);
    if (out.status == ULNA_OK) {
        *encoded = ulna_blob_create(out.arena.allocator, (size_t)header.file_size);
        out.status = *encoded ? ULNA_OK : ulna_out_of_memory(error);
    }
    if (*encoded) {
        put_file(&out, network, header, (*encoded)->data);
    }
    ulna_arena_free(&out.arena);
    return out.status == ULNA_OK ? ulna_graph_check_files(network, error) : out.status;
}
