#include "optimize/passes/shapes/symbols.h"

#include "ops/elements.h"

#include <string.h>

enum { MOST_SOURCES = 8 };

// Past the names that tensors give to sizes.
#define FIRST_BROADCAST_NAME ((int64_t)1 << 48)

typedef struct broadcast_size {
    int64_t name;
    size_t count;
    int64_t sources[2 * MOST_SOURCES]; // ascending; there is room to join two lists
} broadcast_size;

struct ulna_facts {
    ulna_terms dims, elements;
};

void ulna_begin_symbols(ulna_symbols *symbols, ulna_network *network) {
    *symbols = (ulna_symbols){.network = network,
                              .arena.allocator = ulna_graph_arena(network)->allocator,
                              .broadcasts_by_sources.arena = &symbols->arena};
}

static const struct ulna_facts *facts_of(const ulna_symbols *symbols, const ulna_tensor *tensor) {
    return ulna_list_at(&symbols->facts, tensor->index);
}

// A size that has not been traced to another is named after the place where it first appears.
ulna_terms ulna_dim_terms(const ulna_symbols *symbols, const ulna_tensor *tensor) {
    const struct ulna_facts *facts = facts_of(symbols, tensor);
    const bool is_traced = facts && facts->dims.count == tensor->shape.rank;
    ulna_terms dims = {.count = tensor->shape.rank};
    for (int32_t axis = 0; axis < dims.count; axis++) {
        const ulna_term traced = is_traced ? facts->dims.items[axis] : (ulna_term){0};
        if (tensor->shape.dims[axis] >= 0) {
            dims.items[axis] = ulna_number(tensor->shape.dims[axis]);
        } else if (traced.kind != ULNA_TERM_ANY && traced.value >= 0) {
            dims.items[axis] = traced;
        } else {
            dims.items[axis] = ulna_size_named_after(tensor, axis);
        }
    }
    return dims;
}

ulna_terms ulna_element_terms(const ulna_symbols *symbols, const ulna_tensor *tensor) {
    const int64_t count = tensor ? ulna_shape_count(&tensor->shape) : ULNA_UNKNOWN;
    if (count < 0 || count > ULNA_MAX_RANK || tensor->shape.rank > 1 || ulna_is_quantized(tensor) ||
        (tensor->type != ULNA_INT32 && tensor->type != ULNA_INT64 && tensor->type != ULNA_BOOL)) {
        return (ulna_terms){.count = ULNA_UNKNOWN};
    }
    const struct ulna_facts *facts = facts_of(symbols, tensor);
    if (!tensor->data && facts && facts->elements.count == count) {
        return facts->elements;
    }
    ulna_terms elements = {.count = (int32_t)count};
    for (int32_t i = 0; tensor->data && i < elements.count; i++) {
        elements.items[i] = ulna_number(ulna_load_integer(tensor, (size_t)i));
    }
    return elements;
}

void ulna_learn(ulna_symbols *symbols, const ulna_tensor *tensor, const ulna_terms *dims,
                const ulna_terms *elements) {
    ulna_list *list = &symbols->facts;
    while (list->count <= tensor->index) {
        if (!ulna_list_append(list, &symbols->arena, NULL)) {
            ulna_graph_check(symbols->network, NULL);
            return;
        }
    }
    if (!list->items[tensor->index]) {
        list->items[tensor->index] = ULNA_NEW(&symbols->arena, struct ulna_facts, 1);
    }
    struct ulna_facts *facts = ulna_graph_check(symbols->network, list->items[tensor->index]);
    if (facts && dims) {
        facts->dims = *dims;
    }
    if (facts && elements) {
        facts->elements = *elements;
    }
}

static void add_source(broadcast_size *size, int64_t name) {
    size_t place = 0;
    while (place < size->count && size->sources[place] < name) {
        place++;
    }
    if (place == size->count || size->sources[place] != name) {
        memmove(size->sources + place + 1, size->sources + place,
                (size->count++ - place) * sizeof name);
        size->sources[place] = name;
    }
}

static void add_sources(const ulna_symbols *symbols, broadcast_size *size, int64_t name) {
    if (name < FIRST_BROADCAST_NAME) {
        add_source(size, name);
        return;
    }
    const broadcast_size *part = symbols->broadcasts.items[name - FIRST_BROADCAST_NAME];
    for (size_t i = 0; i < part->count; i++) {
        add_source(size, part->sources[i]);
    }
}

bool ulna_zero_implies_zero(const ulna_symbols *symbols, ulna_term size, ulna_term other) {
    if (size.kind != ULNA_TERM_SIZE || other.kind != ULNA_TERM_SIZE) {
        return false;
    }
    broadcast_size both = {0};
    add_sources(symbols, &both, other.value);
    const size_t sources_of_other = both.count;
    add_sources(symbols, &both, size.value);
    return both.count == sources_of_other;
}

static ulna_bytes key_of(const broadcast_size *size) {
    return (ulna_bytes){size->sources, size->count * sizeof *size->sources};
}

ulna_term ulna_broadcast_sizes(ulna_symbols *symbols, ulna_term a, ulna_term b) {
    broadcast_size size = {FIRST_BROADCAST_NAME + (int64_t)symbols->broadcasts.count};
    add_sources(symbols, &size, a.value);
    add_sources(symbols, &size, b.value);
    if (size.count > MOST_SOURCES) {
        return (ulna_term){ULNA_TERM_ANY};
    }
    ulna_map *known = &symbols->broadcasts_by_sources;
    const broadcast_size *found = ulna_map_get(known, key_of(&size));
    if (!found) {
        found = ulna_arena_copy(&symbols->arena, &size, sizeof size);
        if (!ulna_graph_append_in(symbols->network, &symbols->arena, &symbols->broadcasts, found)) {
            return (ulna_term){ULNA_TERM_ANY};
        }
        ulna_graph_remember(symbols->network, known, key_of(found), found);
    }
    return (ulna_term){ULNA_TERM_SIZE, found->name};
}
