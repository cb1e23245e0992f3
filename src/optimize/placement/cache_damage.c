// Deciding when the constants of a .ulna file must be held to their checksum.
//
// Most of them are weights that the file also has in packed form, and reading those would take a
// third of the time to load. So the file has a digest of all that its model kept beside the packed
// weights. If loading finds every entry and arrives at that digest, the other bytes did not matter.
#include "base/checksum.h"
#include "graph/fields.h"
#include "optimize/placement/cache.h"

enum { CHECKED_AT_ONCE = 4 * 1024 * 1024 }; // bytes, which take under a millisecond

void ulna_fail_as_damaged(ulna_optimizer *optimizer, const char *message) {
    for (; optimizer; optimizer = optimizer->first) {
        ulna_graph_fail(optimizer->network, ULNA_INVALID_MODEL, "%s", message);
    }
}

void ulna_check_constants(ulna_optimizer *optimizer) {
    ulna_optimizer *first = optimizer->first ? optimizer->first : optimizer;
    if (ulna_check_saved_constants(first->network, &first->saved, first->error) != ULNA_OK) {
        ulna_fail_as_damaged(optimizer, first->error->message);
    }
    first->saved.unchecked = (ulna_bytes){0};
}

// Rules decide by the values of such constants, and may then drop them.
static void digest_small_constants(ulna_optimizer *optimizer) {
    const ulna_list *networks = &optimizer->network->family->networks;
    for (size_t i = 0; i < networks->count; i++) {
        const ulna_list *values = &((const ulna_network *)networks->items[i])->values;
        for (size_t j = 0; j < values->count; j++) {
            const ulna_value *value = values->items[j];
            const size_t size = ulna_tensor_bytes(&value->tensor);
            if (value->tensor.is_constant && value->uses && size < ULNA_LARGE_CONSTANT) {
                ulna_hash_bytes(&optimizer->small_constants, value->tensor.data, size);
            }
        }
    }
}

void ulna_check_before_optimizing(ulna_optimizer *optimizer) {
    const ulna_saved *saved = &optimizer->saved;
    const bool is_checked = !optimizer->options.keep_mapped;
    const bool may_be_spared = saved->table.size && saved->unchecked.size > CHECKED_AT_ONCE;
    if (optimizer->is_compiling || (is_checked && may_be_spared)) {
        digest_small_constants(optimizer);
    } else if (is_checked) {
        ulna_check_constants(optimizer);
    }
}

static void digest_network(const ulna_optimizer *optimizer, ulna_hash *digest,
                           const ulna_network *network) {
    for (const ulna_node *node = network->first; node; node = node->next) {
        ulna_hash_integer(digest, node->layer.op);
        ulna_hash_desc(digest, node->def, node->layer.desc);
    }
    for (size_t i = 0; i < network->values.count; i++) {
        const ulna_value *value = network->values.items[i];
        const ulna_tensor *tensor = &value->tensor;
        if (tensor->data && ulna_is_read_unpacked(optimizer, value)) {
            const ulna_bytes bytes = {tensor->data, ulna_tensor_bytes(tensor)};
            ulna_hash_integer(digest, ulna_checksum(bytes));
            ulna_blob_evict(value->blob, bytes.data, bytes.size);
        }
    }
}

uint64_t ulna_digest_unpacked(const ulna_optimizer *optimizer) {
    const ulna_list *networks = &optimizer->network->family->networks;
    ulna_hash digest = optimizer->small_constants;
    for (size_t i = 0; i < networks->count; i++) {
        digest_network(optimizer, &digest, networks->items[i]);
    }
    for (size_t i = 0; i < optimizer->other_count; i++) {
        const ulna_optimizer *other = &optimizer->others[i];
        ulna_hash_integer(&digest, other->model ? ulna_digest_unpacked(other) : 0);
    }
    return digest.low;
}

void ulna_check_after_packing(ulna_optimizer *optimizer) {
    const ulna_saved *saved = &optimizer->saved;
    if (ulna_optimizer_ok(optimizer) && saved->unchecked.size && !optimizer->options.keep_mapped &&
        ulna_digest_unpacked(optimizer) != saved->unpacked_digest) {
        ulna_check_constants(optimizer);
    }
}
