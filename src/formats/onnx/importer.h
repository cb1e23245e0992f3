// The importer's own state: the model being read, and the scopes in which names have values.
#ifndef ULNA_FORMATS_ONNX_IMPORTER_H
#define ULNA_FORMATS_ONNX_IMPORTER_H

#include "base/hash.h"
#include "formats/onnx/mapping.h"
#include "formats/onnx/schema.h"

#include <ulna/formats.h>

typedef struct ulna_onnx_importer {
    ulna_network *root;
    ulna_arena scratch;
    const ulna_read_options *options;
    ulna_map data_files; // the paths that the family lists
    ulna_map files;      // real path -> ulna_bytes
    ulna_map mappings;   // "domain:op" -> ulna_onnx_mapping
    ulna_map functions;  // "domain:op:overload" -> ulna_proto
    ulna_map notes;      // tensor -> what hybrid.c knows about it
    ulna_list replaced;  // layers to erase at the end, unless something reads them after all
    uint64_t budget;     // bounds the work that functions and second attempts can cause
    size_t depth;        // of the scopes now open
    bool is_guessing;    // the file did not give the type of a StandIn's output
    bool has_stand_in;
    bool is_located; // the network's error already names its node
    bool damaged;
} ulna_onnx_importer;

// The outer values that the bodies of one If or While layer read, and so get as their last inputs.
typedef struct ulna_onnx_closure {
    ulna_list tensors;
    ulna_map positions; // tensor -> size_t
} ulna_onnx_closure;

// A graph, a subgraph or one call of a function.
struct ulna_onnx_scope {
    ulna_onnx_importer *importer;
    ulna_network *network;
    ulna_onnx_scope *parent;    // whose names are visible here
    ulna_onnx_closure *closure; // NULL if `network` is the parent's
    size_t captured;            // how many of the closure's tensors `network` has inputs for
    size_t own_inputs;          // those before them
    bool is_rankless;           // its inputs declare no rank
    const ulna_map *opsets;     // domain -> int64_t
    const ulna_map *arguments;  // within a function: name -> the caller's attribute, or the default
    ulna_map values;            // name -> binding
    ulna_map declared;          // name -> ulna_tensor_info
};

// ---- scope.c

ulna_onnx_scope ulna_onnx_inner_scope(ulna_onnx_scope *parent);

// Scratch memory, and a string in it. On failure the network fails, and they give NULL and "".
void *ulna_onnx_copy(ulna_onnx_importer *importer, const void *data, size_t size);
const char *ulna_onnx_text(ulna_onnx_importer *importer, ulna_proto string);
// A field that holds one message. If it comes several times, protobuf merges them.
ulna_proto ulna_onnx_message(ulna_onnx_importer *importer, ulna_proto owner, uint32_t field);
// Stores a copy of `value`.
void ulna_onnx_store(ulna_onnx_importer *importer, ulna_map *map, ulna_bytes key, const void *value,
                     size_t size);

// A NULL tensor stands for an optional input that a function's caller left out.
void ulna_onnx_bind(ulna_onnx_scope *scope, ulna_bytes name, const ulna_tensor *tensor);
// Makes a graph's initialisers and declared types known. An initialiser is read on first use.
void ulna_onnx_declare(ulna_onnx_scope *scope, ulna_proto graph);
// NULL for an empty name; fails for one that has no value.
const ulna_tensor *ulna_onnx_lookup(ulna_onnx_scope *scope, ulna_proto name);
// The tensor for a ValueInfoProto among a graph's outputs.
const ulna_tensor *ulna_onnx_find_output(ulna_onnx_scope *scope, ulna_proto value);

// An input of a body for values like `tensor`, whatever their sizes.
const ulna_tensor *ulna_onnx_body_input(const ulna_onnx_scope *body, const ulna_tensor *tensor);
// A tensor or container of the enclosing network, as a body can read it.
const ulna_tensor *ulna_onnx_capture(ulna_onnx_scope *body, const ulna_tensor *outer);
// Gives a body its inputs for all that its closure now holds.
void ulna_onnx_catch_up(ulna_onnx_scope *body);

// ---- tensor.c

// 0 for a TensorProto.DataType that Ulna lacks.
ulna_type ulna_onnx_element_type(int64_t code);
const char *ulna_onnx_element_name(int64_t code);
int64_t ulna_onnx_element_code(const char *name); // in any case; -1 if there is none
const ulna_tensor *ulna_onnx_read_tensor(ulna_onnx_scope *scope, ulna_proto tensor);
// Fails the network, and gives false, unless the numbers are a tensor's dimensions.
bool ulna_onnx_read_shape(ulna_network *network, const char *name, ulna_proto_numbers dims,
                          ulna_shape *shape);
// Each number is one element, a pair of 4-bit ones, or half of a complex one.
const ulna_tensor *ulna_onnx_read_numbers(ulna_network *network, const char *name,
                                          const ulna_tensor_info *info, ulna_proto_numbers numbers);

// What a ValueInfoProto or a TypeProto declares. The type is 0 if it is not one of Ulna's.
typedef struct ulna_onnx_declaration {
    ulna_tensor_info info;
    int64_t element;               // 0 for anything but a tensor, or containers of tensors
    bool is_optional, is_sequence; // the rest is then about the tensors within
    bool is_too_deep;
    ulna_proto dim_names[ULNA_MAX_RANK];
} ulna_onnx_declaration;

ulna_onnx_declaration ulna_onnx_read_type(ulna_onnx_importer *importer, ulna_proto type);
ulna_onnx_declaration ulna_onnx_read_declaration(ulna_onnx_importer *importer, ulna_proto value);

// ---- sparse.c

const ulna_tensor *ulna_onnx_read_sparse(ulna_onnx_scope *scope, ulna_proto sparse);

// ---- external.c

// The `size` bytes of a tensor that is kept in a file of its own.
ulna_bytes ulna_onnx_external_data(ulna_onnx_importer *importer, ulna_proto tensor,
                                   const char *name, size_t size);

// ---- attribute.c

void ulna_onnx_read_attributes(ulna_onnx_node *node);
void ulna_onnx_refuse_unused(ulna_onnx_node *node);

// ---- order.c

typedef struct ulna_onnx_listed_node {
    ulna_proto message;
    size_t index; // in the file's list
} ulna_onnx_listed_node;

// The nodes in that field of a graph or function, each after those that it reads. Linear time.
const ulna_onnx_listed_node *ulna_onnx_sort_nodes(ulna_onnx_scope *scope, ulna_proto owner,
                                                  uint32_t field, size_t *count);

// ---- node.c

const ulna_map *ulna_onnx_read_opsets(ulna_onnx_importer *importer, ulna_proto owner,
                                      uint32_t field);
// Adds the layers for each node in that field of a graph or function.
void ulna_onnx_import_nodes(ulna_onnx_scope *scope, ulna_proto owner, uint32_t field);
// Takes back what was added after `last`, with its error, as ulna_graph_roll_back() does.
bool ulna_onnx_undo(ulna_onnx_scope *scope, ulna_node *last);
// Charges the budget for bytes that may be read again and again. Fails when it runs out.
bool ulna_onnx_spend(ulna_onnx_importer *importer, size_t bytes);

// ---- legacy.c

void ulna_onnx_restate_legacy(ulna_onnx_node *node);

// ---- ranks.c

// Calls the mapping, and calls it again for each rank if it needs one that is unknown.
void ulna_onnx_apply_mapping(ulna_onnx_node *node, const ulna_onnx_mapping *mapping);

// ---- function.c

// "domain:name", or just the name in ONNX's own domain.
const char *ulna_onnx_qualify(ulna_onnx_importer *importer, ulna_proto domain, ulna_proto name);
void ulna_onnx_declare_functions(ulna_onnx_importer *importer, ulna_proto model);
// False if the model has no function for the node.
bool ulna_onnx_call_function(ulna_onnx_node *node);

#endif
