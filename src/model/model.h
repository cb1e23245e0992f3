// A model from the inside: the optimised network, and what was decided for each of its layers.
#ifndef ULNA_MODEL_MODEL_H
#define ULNA_MODEL_MODEL_H

#include "model/provider.h"
#include "model/store.h"
#include "ops/ops.h"

#include <ulna/report.h>

#define ULNA_MAX_PROVIDERS 31 // a mask of them, and of the host, fits 32 bits
#define ULNA_MAX_MEMORIES 16

typedef struct ulna_assignment {
    ulna_packed *packed;           // its entry in the weight store
    ulna_prepared prepared;        // that entry's, with this layer's own handle
    const ulna_provider *provider; // NULL: the engine, if `is_placed`
    bool is_placed, is_rewritten, is_prepared, is_adopted;
    bool is_early;   // planning works out its values
    uint32_t banned; // providers that took it and then failed
    ulna_list refusals;
    ulna_network *original; // what a backend's substitution replaced, until that is prepared
    size_t first_frame;     // of its bodies, among a session's
    size_t position;        // among the report's placements
    ulna_placement placement;
} ulna_assignment;

// A kind of memory with its owner. The first of a model's is the host's, with neither.
typedef struct ulna_memory {
    const ulna_memory_kind *kind;
    const ulna_provider *provider;
} ulna_memory;

struct ulna_model {
    ulna_network *network; // its arena holds all that is pointed to here
    ulna_runtime *runtime;
    // Each signature is a model. The first owns the others, and the providers that they all use.
    ulna_model *first;
    ulna_model **signatures; // of a first that has others; NULL for each that failed
    ulna_model *next;        // of those that did not
    atomic_size_t owners;    // of the first: the caller, and each session
    // Of ulna_boundary: the network's states, and then those that only other signatures have. A
    // state that they share is the same item in each one's list.
    ulna_list states;
    size_t *state_places; // where each of those is in the first's list; NULL in the first
    ulna_provider *providers[ULNA_MAX_PROVIDERS];
    size_t provider_count;
    ulna_memory memories[ULNA_MAX_MEMORIES];
    size_t memory_count;
    size_t alignment; // the largest that a provider asks for
    ulna_store store;
    ulna_list assignments; // all that were ever made
    size_t frame_count;    // the network, and each body of an If or While
    bool allow_expanded_dims, profile;
    bool shows_outputs; // of each layer, by way of either of the next two
    const char *debug_folder;
    void (*on_layer_output)(void *user, const ulna_layer *layer, const ulna_tensor *output);
    void *user;
    ulna_report report;
};

// A model annotates each of its layers with its assignment.
static inline ulna_assignment *ulna_assignment_of(const ulna_node *node) {
    return node->annotation;
}

static inline const ulna_provider *ulna_provider_of(const ulna_node *node) {
    return ulna_assignment_of(node)->provider;
}

static inline size_t ulna_state_place(const ulna_model *model, size_t index) {
    return model->state_places ? model->state_places[index] : index;
}

// Gives back what a backend prepared for a layer.
void ulna_unprepare(ulna_assignment *assignment);

// The same for all of one signature's layers.
void ulna_release_prepared(ulna_model *model);

size_t ulna_memory_index(const ulna_model *model, const ulna_memory_kind *kind);

static inline bool ulna_is_host_visible(const ulna_memory_kind *kind) {
    return !kind || kind->host_visible;
}

// Whether planning needs the value of that input, which is then in host memory. A Fused layer's
// input is a parameter if any layer inside takes it as one.
bool ulna_is_parameter(const ulna_node *node, size_t index);

// The bodies that are optimised and run as networks of their own: those of If and While.
static inline ulna_network *ulna_control_body(const ulna_node *node, size_t index) {
    return node->def->flags & ULNA_ENGINE_OP ? ulna_node_body(node, index) : NULL;
}

#endif
