// Having each backend prepare its layers, and letting go of the constants that it has packed.
#include "graph/origins.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/cache.h"
#include "optimize/place.h"
#include "optimize/shelf.h"
#include "optimize/twins.h"

#include <string.h>

void *ulna_reserve_prepared(ulna_prepared *prepared, size_t size) {
    ulna_assignment *assignment = (ulna_assignment *)prepared;
    ulna_blob_release(assignment->bytes);
    void *data = ulna_shelf_take(assignment->shelf, size, &assignment->bytes);
    prepared->bytes = (ulna_bytes){data, data ? size : 0};
    return data ? memset(data, 0, size) : NULL;
}

static ulna_status adopt(const ulna_node *node, ulna_error *error) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    const ulna_provider *provider = assignment->provider;
    if (provider->table->adopt) {
        ULNA_TRY(
            provider->table->adopt(provider->context, &node->layer, &assignment->prepared, error));
        assignment->is_adopted = true;
    }
    assignment->prepared.kernel[sizeof assignment->prepared.kernel - 1] = '\0';
    assignment->is_prepared = true;
    return ULNA_OK;
}

static bool adopt_from_twin(const ulna_node *node, ulna_error *error) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    const ulna_assignment *twin = assignment->twin;
    if (twin && twin->bytes) {
        assignment->bytes = ulna_blob_retain(twin->bytes);
        assignment->prepared = twin->prepared;
        assignment->prepared.handle = NULL;
        if (adopt(node, error) == ULNA_OK) {
            return true;
        }
        ulna_unprepare(assignment);
    }
    assignment->twin = NULL;
    return false;
}

static ulna_status prepare_layer(ulna_optimizer *optimizer, ulna_node *node, ulna_error *error) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    const ulna_provider *provider = assignment->provider;
    const ulna_backend *table = provider->table;
    if (node->def->flags & ULNA_VIEW) {
        assignment->is_prepared = true;
        return ULNA_OK;
    }
    const ulna_layer *layer = &node->layer;
    const ulna_cache_request request = {provider, &(ulna_subgraph){1, &layer},
                                        .shelf = assignment->shelf};
    const bool is_cached = table->prepare && layer->op != ULNA_OP_PRECOMPILED;
    if (is_cached && adopt_from_twin(node, error)) {
        return ULNA_OK;
    }
    if (is_cached) {
        assignment->bytes = ulna_cache_load(optimizer, &request, &assignment->prepared);
        if (assignment->bytes && adopt(node, error) == ULNA_OK) {
            optimizer->model->report.cache_hits++;
            return ULNA_OK;
        }
        ulna_unprepare(assignment);
        ULNA_TRY(ulna_network_status(optimizer->network, error));
    }
    if (table->prepare) {
        ULNA_TRY(table->prepare(provider->context, &node->layer, &assignment->prepared,
                                ulna_blank_error(error)));
    }
    ULNA_TRY(adopt(node, ulna_blank_error(error)));
    if (is_cached) {
        ulna_cache_store(optimizer, &request, &assignment->prepared, assignment->bytes);
    }
    return ULNA_OK;
}

static void replace_by_zeros(ulna_optimizer *optimizer, ulna_value *constant) {
    const size_t size = ulna_tensor_bytes(&constant->tensor);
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

// A forged file may call a constant packed that a kernel goes on to read, so there must be
// something at its address. A large one would double the model's memory, and gives way to zeros.
static void let_go(ulna_optimizer *optimizer, ulna_value *constant, bool is_certain) {
    if (is_certain || !constant->network->family->saved.table.size) {
        ulna_graph_drop_data(constant);
    } else if (ulna_tensor_bytes(&constant->tensor) >= ULNA_LARGE_CONSTANT) {
        replace_by_zeros(optimizer, constant);
    }
}

static void drop_packed(ulna_optimizer *optimizer, const ulna_node *node, uint64_t packed_inputs,
                        bool all) {
    const ulna_layer *layer = &node->layer;
    for (size_t i = 0; i < layer->input_count; i++) {
        ulna_value *input = ulna_value_of(layer->inputs[i]);
        if (input && input->tensor.is_constant && (all || ulna_has_bit(packed_inputs, i)) &&
            !ulna_has_bit(node->def->parameter_inputs, i) &&
            ++input->packed_readers == input->tensor.reader_count) {
            let_go(optimizer, input, all);
        }
    }
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        drop_packed(optimizer, ulna_node_of(layer->body->layers[i]), 0, true);
    }
}

// Layers of a replacement stay with the backend that built it, if it supports them.
static ulna_status prepare_replacement(ulna_optimizer *optimizer, const ulna_node *wrapper,
                                       ulna_error *error) {
    const ulna_provider *provider = ulna_provider_of(wrapper);
    for (ulna_node *node = ulna_node_body(wrapper, 0)->first; node; node = node->next) {
        ulna_assignment *assignment = ulna_need_assignment(optimizer, node);
        if (!assignment) {
            return ulna_out_of_memory(error);
        }
        ulna_node_set_origins(node, wrapper->origins);
        assignment->shelf = ulna_assignment_of(wrapper)->shelf;
        assignment->banned = ulna_assignment_of(wrapper)->banned;
        const bool is_its_own =
            node->layer.op == ULNA_OP_PRECOMPILED || node->layer.op == ULNA_OP_FUSED;
        if (node->def->flags & (ULNA_ENGINE_OP | ULNA_READS_SHAPES)) {
            continue;
        }
        if (!is_its_own && !ulna_is_supported(optimizer, provider, node, error)) {
            ulna_ban(optimizer, node, provider, error->message);
            continue;
        }
        assignment->provider = provider;
        assignment->is_placed = assignment->is_rewritten = true;
        ULNA_TRY(prepare_layer(optimizer, node, error));
    }
    return ULNA_OK;
}

static void undo(ulna_optimizer *optimizer, ulna_node *node, const ulna_error *why) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    const ulna_provider *provider = assignment->provider;
    ulna_network *original = assignment->original;
    ulna_warn(optimizer, "backend '%s' could not prepare layer '%s': %s", provider->table->name,
              node->layer.name, why->message);
    ulna_ban(optimizer, node, provider, why->message);
    if (!original) {
        return;
    }
    const ulna_network *body = ulna_node_body(node, 0);
    for (const ulna_node *inner = body->first; inner; inner = inner->next) {
        if (ulna_assignment_of(inner)) {
            ulna_unprepare(ulna_assignment_of(inner));
        }
    }
    for (ulna_node *old = original->first; old; old = old->next) {
        ulna_ban(optimizer, old, provider, why->message);
    }
    ulna_inline(node, original, 0);
    ulna_graph_discard(original);
}

static void unwrap(ulna_optimizer *optimizer, ulna_node *wrapper) {
    ulna_network *network = wrapper->network;
    const ulna_node *before = wrapper->previous;
    const ulna_node *after = wrapper->next;
    ulna_graph_discard(ulna_assignment_of(wrapper)->original);
    ulna_inline(wrapper, ulna_node_body(wrapper, 0), 0);
    const bool is_intact = ulna_graph_ok(network) && (!before || before->network);
    for (const ulna_node *node = before ? before->next : network->first; is_intact && node != after;
         node = node->next) {
        drop_packed(optimizer, node, ulna_assignment_of(node)->prepared.packed_inputs, false);
    }
}

bool ulna_prepare(ulna_optimizer *optimizer, ulna_network *network) {
    ulna_find_twins(optimizer, network);
    ulna_shelf shelf = ulna_shelf_for(network, optimizer->scratch.allocator);
    ulna_node *next = NULL;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = next) {
        next = node->next;
        ulna_assignment *assignment = ulna_assignment_of(node);
        if (!assignment->provider || assignment->is_prepared) {
            continue;
        }
        assignment->shelf = &shelf;
        const bool is_wrapper =
            assignment->original && assignment->original != ulna_node_body(node, 0);
        ulna_error why;
        const ulna_status status = is_wrapper ? prepare_replacement(optimizer, node, &why)
                                              : prepare_layer(optimizer, node, &why);
        if (status == ULNA_OUT_OF_MEMORY || !ulna_graph_ok(network)) {
            ulna_graph_check(network, NULL);
        } else if (status != ULNA_OK) {
            undo(optimizer, node, &why);
        } else if (is_wrapper) {
            unwrap(optimizer, node);
        } else {
            drop_packed(optimizer, node, assignment->prepared.packed_inputs, false);
        }
        ulna_graph_sweep(network);
    }
    ulna_blob_release(shelf.block);
    for (const ulna_node *node = network->first; node; node = node->next) {
        if (!ulna_assignment_of(node) || !ulna_assignment_of(node)->is_placed) {
            return true;
        }
    }
    return false;
}
