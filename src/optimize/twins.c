#include "optimize/twins.h"

#include "optimize/cache.h"

// A layer without one is packed in about the time that its key would take.
static bool has_large_constant(const ulna_layer *layer) {
    bool found = false;
    for (size_t i = 0; !found && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        found = input && input->is_constant && ulna_tensor_bytes(input) >= ULNA_LARGE_CONSTANT;
    }
    for (size_t i = 0; !found && layer->body && i < layer->body->layer_count; i++) {
        found = has_large_constant(layer->body->layers[i]);
    }
    return found;
}

void ulna_find_twins(ulna_optimizer *optimizer, ulna_network *network) {
    ulna_map firsts = {.arena = &optimizer->scratch};
    for (const ulna_node *node = network->first; node && ulna_graph_ok(network);
         node = node->next) {
        ulna_assignment *assignment = ulna_assignment_of(node);
        const ulna_layer *layer = &node->layer;
        if (!assignment->provider || assignment->is_prepared ||
            !assignment->provider->table->prepare || !has_large_constant(layer)) {
            continue;
        }
        const ulna_cache_request request = {assignment->provider, &(ulna_subgraph){1, &layer}};
        const ulna_hash key = ulna_cache_key(optimizer, &request, ULNA_BY_ADDRESS);
        assignment->twin = ulna_map_get(&firsts, (ulna_bytes){&key, sizeof key});
        if (!assignment->twin) {
            const ulna_bytes kept = {ulna_arena_copy(firsts.arena, &key, sizeof key), sizeof key};
            ulna_graph_check(
                network, kept.data && ulna_map_set(&firsts, kept, assignment) ? assignment : NULL);
        }
    }
}
