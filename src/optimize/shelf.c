#include "optimize/shelf.h"

#include "base/sizes.h"

enum { SMALLEST_SHELF = 2 * 1024 * 1024, WORTH_A_SHELF = 4096 };

static size_t weight_bytes(const ulna_layer *layer) {
    const bool multiplies = layer->op == ULNA_OP_CONV || layer->op == ULNA_OP_MATMUL;
    size_t size =
        multiplies && layer->inputs[1]->is_constant ? ulna_tensor_bytes(layer->inputs[1]) : 0;
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        size = ulna_size_add(size, weight_bytes(layer->body->layers[i]));
    }
    return size;
}

// Packing seldom makes weights smaller, so a shelf of their size is filled.
ulna_shelf ulna_shelf_for(const ulna_network *network, const ulna_allocator *allocator) {
    size_t size = 0;
    for (const ulna_node *node = network->first; node; node = node->next) {
        const ulna_provider *provider = ulna_provider_of(node);
        if (provider && provider->table->prepare && !ulna_assignment_of(node)->is_prepared &&
            !ulna_assignment_of(node)->twin) {
            size = ulna_size_add(size, weight_bytes(&node->layer));
        }
    }
    return (ulna_shelf){allocator, .size = size < SMALLEST_SHELF ? 0 : size};
}

void *ulna_shelf_take(ulna_shelf *shelf, size_t size, ulna_blob **owner) {
    const size_t padded = ulna_round_up(size, ULNA_CACHE_LINE);
    const bool fits = padded <= shelf->size - shelf->used;
    if (fits && !shelf->block && size >= WORTH_A_SHELF) {
        shelf->block = ulna_blob_create(shelf->allocator, shelf->size);
    }
    if (!fits || !shelf->block) {
        *owner = ulna_blob_create(shelf->allocator, size);
        return *owner ? (*owner)->data : NULL;
    }
    char *bytes = (char *)shelf->block->data + shelf->used;
    shelf->used += padded;
    *owner = ulna_blob_retain(shelf->block);
    return bytes;
}
