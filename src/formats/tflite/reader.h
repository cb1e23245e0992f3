// The state of reading one TFLite file. Like the builder's, errors here stick to the network.
#ifndef ULNA_FORMATS_TFLITE_READER_H
#define ULNA_FORMATS_TFLITE_READER_H

#include "base/hash.h"
#include "formats/tflite/mapping.h"

#include <ulna/formats.h>

// A resource variable or a variable tensor. Reading follows its value from operator to operator.
typedef struct ulna_tflite_variable {
    const char *name;
    struct ulna_tflite_shared *shared; // if several signatures are read
    const ulna_tensor *initial;        // what CALL_ONCE gave it
    const ulna_tensor *state;   // made when something first needs the value that a run starts with
    const ulna_tensor *current; // in the graph that is being read; NULL if it has none there
} ulna_tflite_variable;

// What one of the file's tensors stands for. With only `variable`, it is a resource's handle.
typedef struct ulna_tflite_binding {
    const ulna_tensor *tensor;
    ulna_tflite_variable *variable;
    const char *obstacle; // why no operator of Ulna's can take it; `tensor` is then its raw bytes
} ulna_tflite_binding;

// What the readers of several signatures know of each other's variables. Their states are joined by
// name, so each variable of the file has a name of its own.
typedef struct ulna_tflite_sharing {
    ulna_map variables; // by what the file knows them by
    ulna_map names;
} ulna_tflite_sharing;

// One signature's.
typedef struct ulna_tflite_reader {
    ulna_flat_file file;
    ulna_network *root;
    ulna_arena arena;             // for what only the reading needs
    ulna_tflite_sharing *sharing; // NULL if it is the only one
    ulna_flat_vector codes, subgraphs, buffers;
    ulna_map externals;               // the data of external buffers, by their ids
    ulna_list resources;              // the variables that have handles
    ulna_map handles;                 // the same, by container and name
    ulna_list variables;              // all of them
    ulna_tflite_binding **persistent; // the variable tensors of each subgraph, or NULL
    ulna_list effects;                // outputs that keep StandIn layers without any alive
    bool is_initializing;             // within CALL_ONCE
} ulna_tflite_reader;

// One reading of a subgraph into a network.
typedef struct ulna_tflite_scope {
    ulna_tflite_reader *reader;
    ulna_network *network;
    ulna_flat_vector tensors, inputs, outputs, operators;
    ulna_tflite_binding *bindings; // one for each tensor
} ulna_tflite_scope;

// What the file says of a tensor.
typedef struct ulna_tflite_tensor {
    ulna_flat_table table;
    const char *name;
    ulna_tensor_info info; // with the dimensions that may vary left unknown
    ulna_shape stored_shape;
    bool is_resource;
    const char *obstacle; // as in a binding
} ulna_tflite_tensor;

static inline bool ulna_tflite_ok(const ulna_tflite_reader *reader) {
    return ulna_graph_ok(reader->root) && !reader->file.is_damaged;
}

#define ULNA_TFLITE_NEW(reader, type, count)                                                       \
    ((type *)ulna_graph_check((reader)->root, ULNA_NEW(&(reader)->arena, type, (count))))

// ---- builtins.c

// NULL for a code that is newer than this reader.
const char *ulna_tflite_builtin_name(int32_t code);

// ---- known.c

// Words about the first field that a table has beyond the `known` ones, or NULL.
const char *ulna_tflite_unknown_field(ulna_tflite_reader *reader, ulna_flat_table table,
                                      const char *table_name, size_t known);

// Refuses a table that has such a field.
void ulna_tflite_check_fields(ulna_tflite_reader *reader, ulna_flat_table table,
                              const char *table_name, size_t known);

// Fills in `op->options`. Refuses a version, a table or a field that is newer than this reader.
void ulna_tflite_read_options(ulna_tflite_op *op, const char *name, ulna_flat_table code);

// ---- scales.c

// Relabels the inputs, and changes `results`, to the scales that LiteRT's kernel takes them to
// have.
void ulna_tflite_settle_scales(ulna_tflite_op *op, const char *name, ulna_tensor_info *results);

// ---- mapping.c

const ulna_tflite_mapping *ulna_tflite_find_mapping(const char *name, bool is_custom);
void ulna_tflite_list_operators(void (*each)(void *user, const char *name), void *user);

// Gives a mapping's new result the encoding that the file declares.
const ulna_tensor *ulna_tflite_encode(ulna_network *network, const ulna_tensor *y,
                                      const ulna_tensor_info *declared);

// ---- tensors.c

ulna_bytes ulna_tflite_buffer(ulna_tflite_reader *reader, int32_t index);
ulna_bytes ulna_tflite_data(ulna_tflite_reader *reader, ulna_flat_table tensor);
ulna_tflite_tensor ulna_tflite_describe(ulna_tflite_scope *scope, int64_t index);

// Describes a tensor again, as if the file gave it that type.
void ulna_tflite_retype(ulna_tflite_scope *scope, ulna_tflite_tensor *tensor, ulna_type type);

// NULL, and no error, if the file holds no data for it.
const ulna_tensor *ulna_tflite_constant(ulna_tflite_scope *scope, const ulna_tflite_tensor *tensor);

// ---- external.c

void ulna_tflite_find_externals(ulna_tflite_reader *reader, ulna_flat_table model,
                                const ulna_read_options *options);

// Its `data` is NULL if it was not found.
ulna_bytes ulna_tflite_external(const ulna_tflite_reader *reader, int32_t id);

// ---- sparse.c

const ulna_tensor *ulna_tflite_densify(ulna_tflite_scope *scope, const ulna_tflite_tensor *tensor,
                                       ulna_bytes values);

// ---- subgraph.c

// Returns whether reading can go on.
bool ulna_tflite_open_scope(ulna_tflite_scope *scope, ulna_tflite_reader *reader,
                            ulna_network *network, int64_t subgraph);

// Where a tensor's binding is kept; NULL after an error.
ulna_tflite_binding *ulna_tflite_slot(ulna_tflite_scope *scope, int64_t index);

// The binding of a tensor that is read: constants are made, and variable tensors looked up, here.
ulna_tflite_binding ulna_tflite_resolve(ulna_tflite_scope *scope, int64_t index);

// The variable that an input is, or is the handle of; else NULL.
ulna_tflite_variable *ulna_tflite_input_variable(ulna_tflite_op *op, size_t index);

// Makes an output the handle of a variable.
void ulna_tflite_output_handle(ulna_tflite_op *op, size_t index, ulna_tflite_variable *variable);

void ulna_tflite_read_operators(ulna_tflite_scope *scope);

// Whether that entry of `operators` is one that Ulna has no mapping for.
bool ulna_tflite_is_foreign(ulna_tflite_scope *scope, ulna_flat_table table);

// ---- scratch.c

// For each tensor, whether it is scratch memory. NULL after an error.
const bool *ulna_tflite_find_scratch(ulna_tflite_scope *scope);

// ---- variables.c

// Makes states of a subgraph's variable and scratch tensors, which every reading of it then shares.
void ulna_tflite_declare_variables(ulna_tflite_reader *reader, size_t subgraph);

// The variable's value in `network`; NULL, and no error, if it has none. `expected` may be NULL.
const ulna_tensor *ulna_tflite_value(ulna_tflite_variable *variable, ulna_network *network,
                                     const ulna_tensor_info *expected);

void ulna_tflite_assign(ulna_tflite_variable *variable, ulna_network *network,
                        const ulna_tensor *value);

// Hands each variable's last value to the next run.
void ulna_tflite_keep_variables(ulna_tflite_reader *reader);

#endif
