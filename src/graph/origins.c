#include "graph/origins.h"

#include "base/sizes.h"

#include <string.h>

struct ulna_origin_list {
    size_t count, capacity;
    ulna_origin items[];
};

static struct ulna_origin_list *new_list(ulna_network *network, size_t capacity) {
    struct ulna_origin_list *list = ulna_graph_check(
        network, ulna_arena_allocate(ulna_graph_arena(network), 1,
                                     sizeof *list + (capacity * sizeof(ulna_origin))));
    if (list) {
        list->capacity = capacity;
    }
    return list;
}

struct ulna_origins *ulna_origins_create(ulna_network *network, const ulna_origin *origins,
                                         size_t count) {
    struct ulna_origin_list *list = new_list(network, count);
    for (; list && list->count < count; list->count++) {
        const ulna_origin *origin = &origins[list->count];
        list->items[list->count] =
            (ulna_origin){ulna_graph_name(network, origin->op),
                          ulna_graph_name(network, origin->name), origin->index};
    }
    const struct ulna_origins all = {list, count};
    return ulna_graph_ok(network) ? ulna_graph_copy(network, &all, sizeof all) : NULL;
}

void ulna_node_set_origins(ulna_node *node, struct ulna_origins *origins) {
    if (origins) {
        node->origins = origins;
        node->layer.origins = origins->list->items;
        node->layer.origin_count = origins->count;
    }
}

void ulna_set_origin(ulna_network *network, const ulna_origin *origin) {
    if (ulna_graph_ok(network)) {
        network->origins = origin ? ulna_origins_create(network, origin, 1) : NULL;
        network->next_name = network->origins ? network->origins->list->items[0].name : NULL;
    }
}

// Looks at the recent ones only: a repeat in a very long list costs less than a quadratic search.
static bool has(const struct ulna_origins *origins, const ulna_origin *origin) {
    enum { RECENT = 64 };
    for (size_t i = origins->count - ulna_min_size(origins->count, RECENT); i < origins->count;
         i++) {
        const ulna_origin *known = &origins->list->items[i];
        if (known->index == origin->index && strcmp(known->name, origin->name) == 0) {
            return true;
        }
    }
    return false;
}

static bool append(ulna_network *network, struct ulna_origins *origins, const ulna_origin *origin) {
    const struct ulna_origin_list *list = origins->list;
    if (origins->count != list->count || list->count == list->capacity) {
        origins->list = new_list(network, 2 * (origins->count + 1));
        if (!origins->list) {
            return false;
        }
        memcpy(origins->list->items, list->items, origins->count * sizeof *origin);
    }
    origins->list->items[origins->count++] = *origin;
    origins->list->count = origins->count;
    return true;
}

void ulna_graph_merge_origins(ulna_node *node, const ulna_node *other) {
    if (!node || !other || !ulna_graph_ok(node->network) || node->origins == other->origins) {
        return;
    }
    const bool ours_longer = node->origins->count >= other->origins->count;
    struct ulna_origins merged = ours_longer ? *node->origins : *other->origins;
    const struct ulna_origins *shorter = ours_longer ? other->origins : node->origins;
    const bool is_prefix = shorter->list == merged.list;
    for (size_t i = 0; !is_prefix && i < shorter->count; i++) {
        const ulna_origin *origin = &shorter->list->items[i];
        if (!has(&merged, origin) && !append(node->network, &merged, origin)) {
            return;
        }
    }
    ulna_node_set_origins(node, ulna_graph_copy(node->network, &merged, sizeof merged));
}
