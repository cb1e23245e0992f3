// Preparing layers: each backend packs its layers' weights into the weight store.
#include "base/sizes.h"
#include "graph/origins.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/placement/cache.h"
#include "optimize/placement/placement.h"
#include "optimize/placement/tied.h"

enum { HUGE_TABLE = 4 << 20 }; // bytes

static bool needs_preparing(const ulna_node *node) {
    return ulna_provider_of(node) && !ulna_assignment_of(node)->is_prepared;
}

// Whether what is prepared follows from the layer's key, and so can be shared and cached.
static bool is_reusable(const ulna_node *node) {
    return ulna_provider_of(node)->table->prepare && node->layer.op != ULNA_OP_PRECOMPILED;
}

// ---- Entries of the weight store

// A layer with no constant of so many bytes is packed in about the time that its key would take, so
// it shares nothing. The cells of an unrolled recurrence must share, or they overflow the cache.
#define WORTH_SHARING 4096

static bool has_large_constant(const ulna_layer *layer) {
    bool found = false;
    for (size_t i = 0; !found && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        found = input && input->is_constant && ulna_tensor_bytes(input) >= WORTH_SHARING;
    }
    for (size_t i = 0; !found && layer->body && i < layer->body->layer_count; i++) {
        found = has_large_constant(layer->body->layers[i]);
    }
    return found;
}

// Packing seldom makes weights smaller, so a slab of this size is filled. The scales of blocks take
// at least 16 bits each.
static size_t weight_bytes(const ulna_layer *layer) {
    const bool multiplies = layer->op == ULNA_OP_CONV || layer->op == ULNA_OP_MATMUL;
    size_t size = 0;
    if (multiplies && layer->inputs[1]->is_constant) {
        const ulna_quantization *scales = &layer->inputs[1]->quantization;
        size = ulna_tensor_bytes(layer->inputs[1]) + (scales->block_size ? 2 * scales->count : 0);
    }
    for (size_t i = 0; layer->body && i < layer->body->layer_count; i++) {
        size = ulna_size_add(size, weight_bytes(layer->body->layers[i]));
    }
    return size;
}

// Gives equal layers one entry, and returns about how many bytes the new entries will take.
static size_t claim_shared_entries(ulna_optimizer *optimizer, const ulna_network *network) {
    size_t size = 0;
    for (const ulna_node *node = network->first; node; node = node->next) {
        if (!needs_preparing(node) || !is_reusable(node)) {
            continue;
        }
        ulna_assignment *assignment = ulna_assignment_of(node);
        const ulna_layer *layer = &node->layer;
        if (has_large_constant(layer)) {
            const ulna_cache_request request = {assignment->provider, &(ulna_subgraph){1, &layer}};
            const ulna_hash key = ulna_cache_key(optimizer, &request, ULNA_BY_ADDRESS);
            assignment->packed = ulna_store_claim(&optimizer->model->store, &key);
            ulna_graph_check(optimizer->network, assignment->packed);
        }
        if (!assignment->packed || assignment->packed->users == 1) {
            size = ulna_size_add(size, weight_bytes(layer));
        }
    }
    return size;
}

// ---- One layer

// Hands the layer's entry to its backend, which checks it and may attach a handle.
static ulna_status adopt(const ulna_node *node, ulna_error *error) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    const ulna_provider *provider = assignment->provider;
    ulna_prepared *prepared = &assignment->prepared;
    *prepared = assignment->packed->prepared;
    if (provider->table->adopt) {
        ULNA_TRY(provider->table->adopt(provider->context, &node->layer, prepared,
                                        ulna_blank_error(error)));
        assignment->is_adopted = true;
    }
    prepared->kernel[sizeof prepared->kernel - 1] = '\0';
    assignment->is_prepared = true;
    return ULNA_OK;
}

// Fills the layer's entry from the cache, or else has its backend pack it, and adopts it.
static ulna_status fill_entry(ulna_optimizer *optimizer, const ulna_node *node, ulna_error *error) {
    const ulna_assignment *assignment = ulna_assignment_of(node);
    const ulna_provider *provider = assignment->provider;
    const ulna_layer *layer = &node->layer;
    const ulna_cache_request request = {provider, &(ulna_subgraph){1, &layer}};
    ulna_packed *packed = assignment->packed;
    ulna_store_empty(packed); // an equal layer may have failed half-way
    if (is_reusable(node) && ulna_cache_load(optimizer, &request, packed) &&
        adopt(node, error) == ULNA_OK) {
        optimizer->model->report.cache_hits++;
        packed->is_ready = true;
        return ULNA_OK;
    }
    ulna_store_empty(packed);
    ULNA_TRY(ulna_network_status(optimizer->network, error));
    if (provider->table->prepare) {
        ULNA_TRY(provider->table->prepare(provider->context, layer, &packed->prepared,
                                          ulna_blank_error(error)));
    }
    if (packed->memory && !packed->prepared.handle) {
        ulna_pool *pool = optimizer->pool;
        ulna_store_share(packed, pool, ulna_pool_by_content(pool, packed->prepared.bytes));
    }
    ULNA_TRY(adopt(node, error));
    packed->prepared = assignment->prepared;
    packed->prepared.handle = NULL; // each layer has its own
    if (is_reusable(node)) {
        ulna_cache_store(optimizer, &request, packed);
    }
    packed->is_ready = packed->memory != NULL;
    return ULNA_OK;
}

static ulna_status prepare_layer(ulna_optimizer *optimizer, ulna_node *node, ulna_error *error) {
    ulna_assignment *assignment = ulna_assignment_of(node);
    if (node->def->flags & ULNA_VIEW) {
        assignment->is_prepared = true;
        return ULNA_OK;
    }
    if (assignment->packed && assignment->packed->is_ready) {
        if (adopt(node, error) == ULNA_OK) {
            return ULNA_OK;
        }
        ulna_unprepare(assignment); // it gets an entry of its own
    }
    if (!assignment->packed) {
        assignment->packed = ulna_store_claim(&optimizer->model->store, NULL);
    }
    return assignment->packed ? fill_entry(optimizer, node, error) : ulna_out_of_memory(error);
}

// ---- Substitutions. Until it is prepared, a backend's replacement is the body of a Fused layer,
// the wrapper, whose assignment keeps the `original` layers in case that fails.

static bool is_wrapper(const ulna_node *node) {
    const ulna_network *original = ulna_assignment_of(node)->original;
    return original && original != ulna_node_body(node, 0);
}

// Its layers stay with the backend that built it, if that supports them. The next round places the
// others.
static ulna_status prepare_replacement(ulna_optimizer *optimizer, const ulna_node *wrapper,
                                       ulna_error *error) {
    const ulna_provider *provider = ulna_provider_of(wrapper);
    for (ulna_node *node = ulna_node_body(wrapper, 0)->first; node; node = node->next) {
        ulna_assignment *assignment = ulna_need_assignment(optimizer, node);
        ULNA_NEED_MEMORY(assignment, error);
        ulna_node_set_origins(node, wrapper->origins);
        assignment->banned = ulna_assignment_of(wrapper)->banned;
        if (node->def->flags & (ULNA_ENGINE_OP | ULNA_READS_SHAPES)) {
            continue;
        }
        const bool is_its_own =
            node->layer.op == ULNA_OP_PRECOMPILED || node->layer.op == ULNA_OP_FUSED;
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

// Puts the replacement's layers in the wrapper's place, for good.
static void commit_replacement(ulna_optimizer *optimizer, ulna_node *wrapper) {
    ulna_network *network = wrapper->network;
    const ulna_node *before = wrapper->previous;
    const ulna_node *after = wrapper->next;
    ulna_graph_discard(ulna_assignment_of(wrapper)->original);
    ulna_inline(wrapper, ulna_node_body(wrapper, 0), 0);
    if (!ulna_graph_ok(network) || (before && !before->network)) {
        return;
    }
    for (const ulna_node *node = before ? before->next : network->first; node != after;
         node = node->next) {
        ulna_free_packed_inputs(optimizer, node);
    }
}

// Takes a layer from the backend that failed to prepare it. If that had fused or substituted it,
// the original layers come back.
static void give_back(ulna_optimizer *optimizer, ulna_node *node, const char *reason) {
    const ulna_provider *provider = ulna_provider_of(node);
    ulna_network *original = ulna_assignment_of(node)->original;
    ulna_warn(optimizer, "backend '%s' could not prepare layer '%s': %s", provider->table->name,
              node->layer.name, reason);
    ulna_ban(optimizer, node, provider, reason);
    if (!original) {
        return;
    }
    for (const ulna_node *inner = ulna_node_body(node, 0)->first; inner; inner = inner->next) {
        if (ulna_assignment_of(inner)) {
            ulna_unprepare(ulna_assignment_of(inner));
        }
    }
    for (ulna_node *old = original->first; old; old = old->next) {
        ulna_ban(optimizer, old, provider, reason);
    }
    ulna_inline(node, original, 0);
    ulna_graph_discard(original);
}

// ---- Networks

static void prepare_node(ulna_optimizer *optimizer, ulna_node *node) {
    ulna_error why;
    const ulna_status status = is_wrapper(node) ? prepare_replacement(optimizer, node, &why)
                                                : prepare_layer(optimizer, node, &why);
    if (status == ULNA_OUT_OF_MEMORY || !ulna_optimizer_ok(optimizer)) {
        ulna_graph_check(optimizer->network, NULL);
    } else if (status != ULNA_OK) {
        give_back(optimizer, node, why.message);
    } else if (is_wrapper(node)) {
        commit_replacement(optimizer, node);
    } else {
        ulna_free_packed_inputs(optimizer, node);
    }
    ulna_graph_sweep(optimizer->network);
}

// Gives a Gather the entry of the product that is tied to it, which is prepared first. Returns
// about how many bytes that took.
static size_t tie_table(ulna_optimizer *optimizer, const ulna_node *gather, ulna_node *product) {
    const ulna_assignment *owner = ulna_assignment_of(product);
    const bool is_new = owner->packed && !owner->packed->is_ready;
    if (needs_preparing(product)) {
        prepare_node(optimizer, product);
    }
    if (owner->is_prepared && owner->packed) {
        ulna_unprepare(ulna_assignment_of(gather));
        ulna_assignment_of(gather)->packed = owner->packed;
        owner->packed->users++;
    }
    return is_new ? weight_bytes(&product->layer) : 0;
}

// Makes room for a table of megabytes: each page fault in reading the file may have mapped as much.
static void evict_file_of(const ulna_tensor *table) {
    const ulna_blob *file = ulna_value_of(table)->blob;
    if (file && ulna_tensor_bytes(table) >= HUGE_TABLE) {
        ulna_blob_evict(file, file->data, file->size);
    }
}

// Tables come before the slab, which has no room for them, and before the other weights: one may
// be a third of its model, and is in memory twice while it is packed. Returns about how many bytes
// their tied products took.
static size_t prepare_tables(ulna_optimizer *optimizer, const ulna_network *network) {
    ulna_map products = ulna_find_tied_products(optimizer, network);
    size_t size = 0;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = node->next) {
        if (node->layer.op == ULNA_OP_GATHER && needs_preparing(node) &&
            has_large_constant(&node->layer)) {
            evict_file_of(node->layer.inputs[0]);
            ulna_node *product = ulna_product_tied_to(&products, node);
            size += product ? tie_table(optimizer, node, product) : 0;
            prepare_node(optimizer, node);
        }
    }
    return size;
}

static bool prepare_network(ulna_optimizer *optimizer, ulna_network *network) {
    bool has_unplaced = false;
    for (const ulna_node *node = network->first; node; node = node->next) {
        for (ulna_network *body = ulna_control_body(node, 0); ulna_optimizer_ok(optimizer) && body;
             body = body->next) {
            has_unplaced |= prepare_network(optimizer, body);
        }
    }
    const size_t claimed = claim_shared_entries(optimizer, network);
    const size_t expected = claimed - ulna_min_size(claimed, prepare_tables(optimizer, network));
    // Most of what a later signature packs is in the pool already, and must be freed again.
    ulna_store_expect(&optimizer->model->store, optimizer->first ? 0 : expected);
    ulna_node *next = NULL;
    for (ulna_node *node = network->first; node && ulna_graph_ok(network); node = next) {
        next = node->next;
        if (needs_preparing(node)) {
            prepare_node(optimizer, node);
        }
    }
    for (const ulna_node *node = network->first; node; node = node->next) {
        has_unplaced |= !ulna_assignment_of(node) || !ulna_assignment_of(node)->is_placed;
    }
    return has_unplaced;
}

bool ulna_prepare(ulna_optimizer *optimizer) {
    ulna_store *store = &optimizer->model->store;
    // Keys know large constants by their addresses. Preparing frees such constants but makes none,
    // so a key holds from here to the end; a later round's rewrites could use an address again.
    store->shared = (ulna_map){.arena = store->shared.arena};
    const bool has_unplaced =
        ulna_optimizer_ok(optimizer) && prepare_network(optimizer, optimizer->network);
    ulna_store_expect(store, 0);
    return has_unplaced;
}
