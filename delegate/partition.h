// A partition: nodes of one of LiteRT's subgraphs that run as one model of Ulna's.
//
// The delegate converts no operator itself. It writes a partition as a small TFLite model in
// memory, whose weights stay where LiteRT has them, and Ulna's importer reads that.
#ifndef ULNA_DELEGATE_PARTITION_H
#define ULNA_DELEGATE_PARTITION_H

#include "adapters/macros.h"
#include "flatbuffer.h"
#include "litert.h"

#include <ulna/ulna.h>

// What is kept of a node. All that it points to lasts as long as the subgraph.
typedef struct operation {
    int index; // LiteRT's
    int code, version;
    const char *custom_name;
    litert_node node;
} operation;

typedef struct tensor_list {
    int *indices;
    size_t count;
} tensor_list;

typedef struct partition {
    operation *operations; // in an order in which they can run
    size_t operation_count;
    tensor_list inputs, outputs; // in the order of the model's ports
    tensor_list variables;       // LiteRT's variable tensors, which are the model's states
} partition;

void partition_free(partition *part);

// The importer's result, with the bytes that it borrows.
typedef struct translation {
    ulna_network *network;
    flat_writer model;
} translation;

// ---- translate.c

// `shapes` has one for each input, and may leave sizes open.
ulna_status translate(ulna_runtime *runtime, const litert_context *context, const partition *part,
                      const ulna_shape *shapes, translation *result, ulna_error *error);
void translation_free(translation *self);

// The name of the state that stands for a variable tensor.
typedef struct variable_label {
    char text[24];
} variable_label;

variable_label variable_name(int tensor);

// ---- tensors.c

static inline bool tensor_is_constant(const litert_tensor *tensor) {
    return tensor->allocation_type == LITERT_MMAP_RO;
}

// Why a tensor cannot be handed to the importer, or NULL.
const char *tensor_objection(const litert_context *context, const litert_tensor *tensor);

// The tensor's shape now. Its rank is unknown if Ulna's shapes cannot hold it.
ulna_shape tensor_shape(const litert_tensor *tensor);

// The same, but open where the file says that a size may vary.
ulna_shape tensor_signature(const litert_tensor *tensor);

int tensor_schema_type(const litert_tensor *tensor);
int litert_type_of(ulna_type type);

// ---- builtin_data.c

// Why the operator must stay with LiteRT, whatever the importer would say, or NULL.
const char *operation_objection(const litert_context *context, const operation *op);

// Writes the operator's `builtin_data` as the union of options that begins at that field.
void write_builtin_options(const operation *op, flat_table parent, size_t field);

#endif
