// Names for the sizes that only a run will tell, so that the optimiser can see when two are equal.
#ifndef ULNA_OPTIMIZE_PASSES_SHAPES_SYMBOLS_H
#define ULNA_OPTIMIZE_PASSES_SHAPES_SYMBOLS_H

#include "base/hash.h"
#include "graph/graph.h"

// A number, an unknown size (which is never negative), or anything at all.
typedef struct ulna_term {
    enum { ULNA_TERM_ANY, ULNA_TERM_NUMBER, ULNA_TERM_SIZE } kind;
    int64_t value; // the number, or the size's name
} ulna_term;

typedef struct ulna_terms {
    int32_t count; // or ULNA_UNKNOWN
    ulna_term items[ULNA_MAX_RANK];
} ulna_terms;

// What has been learnt in one walk over a network.
typedef struct ulna_symbols {
    ulna_network *network;
    ulna_arena arena;
    ulna_list facts;      // by tensor index
    ulna_list broadcasts; // the sizes that broadcasting made, in the order of their names
    ulna_map broadcasts_by_sources;
} ulna_symbols;

// The caller frees its `arena`.
void ulna_begin_symbols(ulna_symbols *symbols, ulna_network *network);

ulna_terms ulna_dim_terms(const ulna_symbols *symbols, const ulna_tensor *tensor);

// The elements of a list or scalar of integers or bools; an unknown count for any other tensor.
ulna_terms ulna_element_terms(const ulna_symbols *symbols, const ulna_tensor *tensor);

// Either list may be NULL. A dimension that the tensor knows overrules its term.
void ulna_learn(ulna_symbols *symbols, const ulna_tensor *tensor, const ulna_terms *dims,
                const ulna_terms *elements);

// What two unknown sizes broadcast to. It depends only on the set of sizes that went into it, so
// broadcasting with one of them again gives the same name.
ulna_term ulna_broadcast_sizes(ulna_symbols *symbols, ulna_term a, ulna_term b);

// Whether `other` is 0 in every run in which `size` is: it is that size, or was broadcast with it.
bool ulna_zero_implies_zero(const ulna_symbols *symbols, ulna_term size, ulna_term other);

// Both take layers in an order in which they can run.
void ulna_trace_dims(ulna_symbols *symbols, const ulna_node *node);
void ulna_trace_elements(ulna_symbols *symbols, const ulna_node *node);

static inline ulna_term ulna_number(int64_t value) {
    return (ulna_term){ULNA_TERM_NUMBER, value};
}

static inline ulna_term ulna_size_named_after(const ulna_tensor *tensor, int32_t place) {
    return (ulna_term){ULNA_TERM_SIZE, ((int64_t)tensor->index * ULNA_MAX_RANK) + place};
}

static inline bool ulna_surely_equal(ulna_term a, ulna_term b) {
    return a.kind != ULNA_TERM_ANY && a.kind == b.kind && a.value == b.value;
}

static inline bool ulna_terms_equal(const ulna_terms *a, const ulna_terms *b) {
    bool equal = a->count >= 0 && a->count == b->count;
    for (int32_t i = 0; equal && i < a->count; i++) {
        equal = ulna_surely_equal(a->items[i], b->items[i]);
    }
    return equal;
}

#endif
