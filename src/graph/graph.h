// A network from the inside: nodes and edges that passes can follow and change.
//
// Passes add layers with the public builder, at a cursor, and then move readers over. Like the
// builder, everything here does nothing once the network has failed, and takes NULL tensors then.
#ifndef ULNA_GRAPH_GRAPH_H
#define ULNA_GRAPH_GRAPH_H

#include "base/blob.h"
#include "base/hash.h"
#include "base/quota.h"
#include "graph/op.h"

typedef struct ulna_node ulna_node;
typedef struct ulna_value ulna_value;

// One reading of a tensor.
typedef struct ulna_use {
    ulna_node *node;          // NULL for a network's output or a state's next value
    const ulna_tensor **slot; // the pointer that names the tensor
    struct ulna_use *previous, *next;
} ulna_use;

// A tensor of a network.
struct ulna_value {
    // `data` is also set where the builder could work out a small tensor from constants and shapes.
    ulna_tensor tensor;
    ulna_network *network;
    size_t id; // for side arrays: its place among all the family's tensors
    ulna_use *uses;
    ulna_blob *blob;            // owns `data`; NULL if that is borrowed or in the arena
    const ulna_shape *declared; // binding
    const ulna_shape *hinted;
    bool is_borrowed;
    bool is_encoded;             // ulna_encode_as() chose its type and quantisation
    struct ulna_boundary *state; // whose value it is as a run starts, if any
    ulna_value *unwrapped; // of a channels-first layer's output: the same before its transpose
    size_t mark;           // scratch for a pass; compare it with a new ulna_graph_stamp()
};

// A layer of a network.
struct ulna_node {
    ulna_layer layer;
    const ulna_op_def *def;
    ulna_network *network; // NULL once erased
    ulna_node *previous, *next;
    ulna_use *uses;      // one for each input
    size_t reader_count; // of all its outputs
    struct ulna_origins *origins;
    const char *backend_hint;
    ulna_blob *blob; // a PreCompiled layer's
    bool is_implied; // the builder added it as a part of another, so nobody could declare its shape
    // A Cast with which a reader's composition returns to the file's type. It need not round.
    bool is_incidental;
    bool is_consequence; // a StandIn that may be one only for what an earlier one left unknown
    void *annotation;    // belongs to the network's owner; a copy within the family shares it
    size_t mark;         // scratch, as for a value
};

// An input, an output, or a state.
typedef struct ulna_boundary {
    ulna_port port;
    const ulna_tensor *initial; // of a state; may be NULL
    const ulna_tensor *next;    // of a state; NULL if it never changes
    ulna_use use;               // of an output's tensor, or of `next`
    ulna_use initial_use;
} ulna_boundary;

// What a network shares with its bodies.
typedef struct ulna_family {
    ulna_runtime *runtime;
    ulna_quota *quota; // behind its arenas, its constants and what its model packs
    ulna_arena arena;
    ulna_arena scratch; // for one step of inference
    ulna_error error;
    bool lacks_rank; // the error is only that, so an importer may try each rank in turn
    ulna_network_options options;
    const char *format;
    bool may_lack_outputs; // as its format allows; anywhere else, that is a mistake
    ulna_bytes annotation; // what its reader left for the layers above; a clone gets a copy
    ulna_list networks;    // all of them, the root first
    ulna_list files;       // mapped blobs that constants may lie in
    ulna_list data_files;  // the paths of external data, as the model's file names them
    ulna_list blobs;       // of PreCompiled layers
    ulna_list orphans;     // constants that have lost their last reader
    ulna_list metadata;
    ulna_list signatures; // of ulna_signature, if it is the first of a file that has any
    size_t value_count;   // ever made
    size_t layer_count;   // now alive
    size_t serial;        // of the next layer that needs a name
    size_t stamp;
    int64_t random_streams; // that an importer has handed out
} ulna_family;

struct ulna_network {
    ulna_family *family;
    size_t depth;
    ulna_network *next; // a body's: the following one of its layer
    bool is_attached;   // a layer has it as its body
    bool is_loose;      // a body that the shapes it gets would break, so it keeps those it declares
    ulna_node *first, *last; // in an order in which they can run
    size_t node_count;
    ulna_list values;                  // by index, erased ones included
    ulna_list inputs, outputs, states; // of ulna_boundary
    ulna_node *cursor;                 // new layers go before it; at the end if NULL
    struct ulna_origins *origins;      // of new layers; NULL if each is its own
    const char *next_name;             // of new layers that are given none
};

// States that a pointer to that member may be cast to a pointer to the whole.
#define ULNA_FIRST_MEMBER(type, member)                                                            \
    _Static_assert(offsetof(type, member) == 0, #member " comes first")

ULNA_FIRST_MEMBER(ulna_value, tensor);
ULNA_FIRST_MEMBER(ulna_node, layer);
ULNA_FIRST_MEMBER(ulna_boundary, port);

static inline ulna_value *ulna_value_of(const ulna_tensor *tensor) {
    return (ulna_value *)tensor;
}

static inline ulna_node *ulna_node_of(const ulna_layer *layer) {
    return (ulna_node *)layer;
}

// The layer that makes `tensor`, if it is of that operator; else NULL.
static inline ulna_node *ulna_producer_if(const ulna_tensor *tensor, ulna_op op) {
    return tensor && tensor->producer && tensor->producer->op == op ? ulna_node_of(tensor->producer)
                                                                    : NULL;
}

// The layer that alone reads `tensor`, once; NULL if there are others, or it is an output.
static inline ulna_node *ulna_sole_reader(const ulna_tensor *tensor) {
    return tensor->reader_count == 1 ? ulna_node_of(tensor->reader) : NULL;
}

static inline ulna_arena *ulna_graph_arena(const ulna_network *network) {
    return &network->family->arena;
}

static inline bool ulna_graph_ok(const ulna_network *network) {
    return network && network->family->error.status == ULNA_OK;
}

static inline size_t ulna_graph_stamp(const ulna_network *network) {
    return ++network->family->stamp;
}

// Sticks an error to the network, unless it has one.
ULNA_PRINTF(3, 4)
void ulna_graph_fail(ulna_network *network, ulna_status status, const char *format, ...);

// Fails the network for a rank that is needed and unknown.
void ulna_graph_lack_rank(ulna_network *network);

// Passes on the result of an allocation, and fails the network if that is NULL.
void *ulna_graph_check(ulna_network *network, void *allocated);
#define ULNA_GRAPH_NEW(network, type, count)                                                       \
    ((type *)ulna_graph_check((network), ULNA_NEW(ulna_graph_arena(network), type, (count))))

// As ulna_arena_copy() and ulna_arena_text(), into the network's arena.
void *ulna_graph_copy(ulna_network *network, const void *data, size_t size);
char *ulna_graph_text(ulna_network *network, const char *text);

// Appends to a list in the network's arena, or in another. A NULL item is a failed allocation.
bool ulna_graph_append(ulna_network *network, ulna_list *list, const void *item);
bool ulna_graph_append_in(ulna_network *network, ulna_arena *arena, ulna_list *list,
                          const void *item);

// As ulna_map_set().
void ulna_graph_remember(ulna_network *network, ulna_map *map, ulna_bytes key, const void *value);

// A copy of a layer's or tensor's name. One name may be handed on to any number of layers, so a
// very long one is cut. On failure the network fails, and this gives "".
const char *ulna_graph_name(ulna_network *network, const char *name);

// Releases each blob of a list, and empties it.
void ulna_release_blobs(ulna_list *blobs);

// ---- For importers

// Maps a file for as long as the network or a borrowed constant within it needs that.
ulna_status ulna_graph_map_file(ulna_network *network, const char *path, ulna_bytes *bytes,
                                ulna_error *error);

// The same for a file's bytes in a blob, which it takes over even if it fails.
ulna_status ulna_graph_keep_file(ulna_network *network, ulna_blob *file, ulna_bytes *bytes,
                                 ulna_error *error);

// Fails if one of those files has been written to since.
ulna_status ulna_graph_check_files(const ulna_network *network, ulna_error *error);

// A constant of zeros, whose `data` the caller fills in before anything reads it.
const ulna_tensor *ulna_graph_new_constant(ulna_network *network, const char *name,
                                           const ulna_tensor_info *info);

// Takes back the layers that were added after `last` (NULL: all of them), and an error that they
// caused, so that an importer can put a StandIn in their place. Running out of memory or past a
// limit stays, and gives false.
bool ulna_graph_roll_back(ulna_network *network, ulna_node *last);

// ---- For passes

// New layers go before `node`, and take its name and origins. NULL goes back to appending.
void ulna_graph_insert_before(ulna_network *network, ulna_node *node);

// Gives all the readers of `old` the tensor `replacement`, which must be made earlier than they
// run. Then erases the layers that this leaves unread, whose origins go to the replacement's layer.
void ulna_graph_replace(const ulna_tensor *old, const ulna_tensor *replacement);

// Erases a layer if nothing reads it, and likewise those before it. An erased layer keeps its
// `next`, so a walk can go on from it; skip any whose `network` is NULL.
void ulna_graph_erase_unread(ulna_node *node);

// Adds a layer like `node`, with the same output encodings, on other inputs and with `desc` unless
// that is NULL. Returns as ulna_add_layer() does.
const ulna_tensor *ulna_graph_add_like(ulna_network *network, const ulna_node *node,
                                       const void *desc, const ulna_tensor *const *inputs,
                                       const ulna_tensor **outputs);

// Records that `node` also does the work of `other`.
void ulna_graph_merge_origins(ulna_node *node, const ulna_node *other);

// The body at `index` among a layer's descriptor's, or NULL.
ulna_network *ulna_node_body(const ulna_node *node, size_t index);

#endif
