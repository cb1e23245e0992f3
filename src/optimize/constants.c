// Making a model independent of its source: it keeps the constants that are still read, once each.
#include "graph/values.h"
#include "optimize/optimizer.h"
#include "os/mapping.h"

static bool take_pooled(ulna_value *value, const ulna_pooled *place) {
    if (!place || !place->memory) {
        return false;
    }
    ulna_graph_share_constant(
        value, &(ulna_value){.tensor.data = (void *)place->data, .blob = place->memory});
    return true;
}

// Returns false if it gets bytes that an earlier signature has counted.
static bool own_constant(ulna_optimizer *optimizer, ulna_value *value) {
    ulna_pool *pool = optimizer->pool;
    const size_t size = ulna_tensor_bytes(&value->tensor);
    const ulna_blob *file = ulna_graph_file_holding(value->network, value->tensor.data);
    ulna_pooled *copy = file || value->is_borrowed
                            ? ulna_pool_by_source(pool, (ulna_bytes){value->tensor.data, size})
                            : NULL;
    if (take_pooled(value, copy)) {
        return false;
    }
    ulna_graph_own_constant(value, optimizer->options.keep_mapped);
    if (!ulna_optimizer_ok(optimizer)) {
        return false;
    }
    const bool is_heap = value->blob && !value->blob->is_mapped && !value->blob->destroy;
    ulna_pooled *equal =
        is_heap ? ulna_pool_by_content(pool, (ulna_bytes){value->tensor.data, size}) : NULL;
    const bool is_new = !take_pooled(value, equal);
    ulna_pool_fill(pool, equal, value->blob, value->tensor.data);
    ulna_pool_fill(pool, copy, value->blob, value->tensor.data);
    return is_new;
}

// Views, bodies and a file's own tensors may share bytes, which are then copied and counted once.
static void keep_constant(ulna_optimizer *optimizer, ulna_map *kept, ulna_value *value) {
    const ulna_bytes source = {value->tensor.data, ulna_tensor_bytes(&value->tensor)};
    const ulna_value **first =
        ulna_map_record(kept, (ulna_bytes){&source, sizeof source}, sizeof *first);
    if (!first) {
        ulna_graph_check(optimizer->network, NULL);
    } else if (*first) {
        ulna_graph_share_constant(value, *first);
    } else {
        *first = value;
        const bool is_new = own_constant(optimizer, value);
        optimizer->model->report.weight_bytes +=
            is_new && ulna_is_read_unpacked(optimizer, value) ? source.size : 0;
    }
}

static void keep_constants(ulna_optimizer *optimizer) {
    ulna_family *family = optimizer->network->family;
    ulna_map kept = {.arena = &optimizer->scratch};
    for (size_t i = 0; i < family->networks.count; i++) {
        const ulna_network *network = family->networks.items[i];
        for (size_t j = 0; j < network->values.count && ulna_optimizer_ok(optimizer); j++) {
            ulna_value *value = network->values.items[j];
            if (!value->uses) {
                ulna_graph_drop_data(value);
            } else if (value->tensor.is_constant && value->tensor.data) {
                keep_constant(optimizer, &kept, value);
            }
        }
    }
    if (ulna_optimizer_ok(optimizer)) {
        ulna_graph_check_files(optimizer->network, optimizer->error);
    }
    optimizer->saved = (ulna_saved){0};
    ulna_release_blobs(&family->files);
}

// Tensors that are views or copies of each other have the same arrays.
typedef struct block_scales {
    const ulna_quantization *quantization;
    bool is_read;
} block_scales;

static void note_block_scales(ulna_optimizer *optimizer, ulna_map *seen, ulna_list *all,
                              const ulna_value *value) {
    const ulna_quantization *quantization = &value->tensor.quantization;
    const ulna_bytes address = {(const void *)&quantization->scales, sizeof quantization->scales};
    block_scales *scales =
        ulna_graph_check(optimizer->network, ulna_map_record(seen, address, sizeof *scales));
    if (scales && !scales->quantization) {
        scales->quantization = quantization;
        ulna_graph_append_in(optimizer->network, &optimizer->scratch, all, scales);
    }
    if (scales) {
        const ulna_node *producer = ulna_node_of(value->tensor.producer);
        scales->is_read |= value->tensor.is_constant ? ulna_is_read_unpacked(optimizer, value)
                                                     : !producer || producer->network;
    }
}

// In float32, the scales of blocks of 32 are a quarter of the size of 4-bit weights. They lie in
// the network's arena, so only their pages can go. A plug-in was not told that they would.
static void discard_packed_scales(ulna_optimizer *optimizer) {
    const ulna_list *networks = &optimizer->network->family->networks;
    ulna_map seen = {.arena = &optimizer->scratch};
    ulna_list all = {0};
    for (size_t i = 0; i < networks->count; i++) {
        const ulna_list *values = &((const ulna_network *)networks->items[i])->values;
        for (size_t j = 0; j < values->count && ulna_optimizer_ok(optimizer); j++) {
            const ulna_value *value = values->items[j];
            if (value->tensor.quantization.block_size) {
                note_block_scales(optimizer, &seen, &all, value);
            }
        }
    }
    for (size_t i = 0; i < all.count && ulna_optimizer_ok(optimizer); i++) {
        const block_scales *scales = all.items[i];
        const ulna_quantization *quantization = scales->quantization;
        const size_t count = scales->is_read ? 0 : quantization->count;
        ulna_discard_pages(quantization->scales, count * sizeof(float));
        ulna_discard_pages(quantization->zero_points,
                           quantization->zero_points ? count * sizeof(int32_t) : 0);
    }
}

void ulna_settle_constants(ulna_optimizer *optimizer) {
    keep_constants(optimizer);
    if (ulna_optimizer_ok(optimizer) && !ulna_has_plug_ins(optimizer)) {
        discard_packed_scales(optimizer);
    }
}
