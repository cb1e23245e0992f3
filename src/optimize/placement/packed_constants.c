// Freeing a constant as soon as its last reader has packed it, so that weights are never all in
// memory twice.
#include "graph/values.h"
#include "optimize/placement/cache.h"
#include "optimize/placement/placement.h"

bool ulna_is_read_unpacked(const ulna_optimizer *optimizer, const ulna_value *value) {
    const size_t packed =
        value->id < optimizer->counted_ids ? optimizer->packed_readers[value->id] : 0;
    return value->tensor.is_constant && packed < value->tensor.reader_count;
}

// Returns whether that was the constant's last reader.
static bool count_packed_reader(ulna_optimizer *optimizer, const ulna_value *constant) {
    if (constant->id >= optimizer->counted_ids) { // committing a replacement adds tensors
        const size_t length = optimizer->network->family->value_count + optimizer->counted_ids;
        size_t *counts = ULNA_GRAPH_NEW(optimizer->network, size_t, length);
        if (!counts) {
            return false;
        }
        for (size_t i = 0; i < optimizer->counted_ids; i++) {
            counts[i] = optimizer->packed_readers[i];
        }
        optimizer->packed_readers = counts;
        optimizer->counted_ids = length;
    }
    return ++optimizer->packed_readers[constant->id] == constant->tensor.reader_count;
}

// A forged .ulna file may call a constant packed that a kernel goes on to read, so something must
// stay at its address. A small one stays itself; a large one gives way to pages of zeros.
static void replace_by_zeros(ulna_optimizer *optimizer, ulna_value *constant) {
    const size_t size = ulna_tensor_bytes(&constant->tensor);
    if (size < ULNA_LARGE_CONSTANT) {
        return;
    }
    if (!optimizer->zeros || optimizer->zeros->size < size) {
        ulna_blob_release(optimizer->zeros);
        optimizer->zeros = ulna_graph_check(optimizer->network,
                                            ulna_blob_zeros(optimizer->scratch.allocator, size));
    }
    if (optimizer->zeros) {
        ulna_graph_drop_data(constant);
        constant->blob = ulna_blob_retain(optimizer->zeros);
        constant->tensor.data = constant->blob->data;
    }
}

// A backend says which of a layer's inputs it has packed. Inside a Fused layer it packs them all.
// Parameters stay in either case, since planning reads them.
static void free_inputs(ulna_optimizer *optimizer, const ulna_node *node, bool is_inside) {
    const ulna_layer *layer = &node->layer;
    for (size_t i = 0; i < layer->input_count; i++) {
        ulna_value *input = ulna_value_of(layer->inputs[i]);
        const bool is_packed =
            is_inside || ulna_has_bit(ulna_assignment_of(node)->prepared.packed_inputs, i);
        if (!input || !input->tensor.is_constant || !is_packed ||
            ulna_has_bit(node->def->parameter_inputs, i) ||
            !count_packed_reader(optimizer, input)) {
            continue;
        }
        if (is_inside || !optimizer->saved.table.size) {
            ulna_graph_drop_data(input);
        } else {
            replace_by_zeros(optimizer, input);
        }
    }
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        free_inputs(optimizer, ulna_node_of(layer->body->layers[i]), true);
    }
}

void ulna_free_packed_inputs(ulna_optimizer *optimizer, const ulna_node *node) {
    free_inputs(optimizer, node, false);
}
