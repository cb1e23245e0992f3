// What the mapping of an NNAPI operation is given.
//
// A mapping's operands already fit its signature. It calls the public builder and fills in
// `outputs` with new tensors, which are then encoded and declared as the model says. Errors stick
// to the network, and become the operation's verdict.
#ifndef ULNA_FORMATS_NNAPI_MAPPING_H
#define ULNA_FORMATS_NNAPI_MAPPING_H

#include "formats/nnapi/table.h"

#define ULNA_NNAPI_SLOTS 64 // `inputs` and `outputs` reach at least this far

struct ulna_nnapi_op {
    struct ulna_nnapi_converter *converter;
    ulna_network *network;
    const ulna_nnapi_graph *graph;
    const ulna_nnapi_operation *operation;
    int variant; // from the mapping's row
    int form;    // which of the signature's forms it has
    size_t input_count, output_count;
    const ulna_tensor **inputs; // NULL where omitted, and for a graph
    const ulna_tensor **outputs;
    const ulna_tensor_info *declared; // of each output
    size_t next;                      // the input that the next scalar is read from
    bool is_channels_first;
};

typedef ulna_nnapi_op ulna_lowering;
#include "formats/lowering.h"

static inline const ulna_nnapi_operand *ulna_nnapi_input(const ulna_nnapi_op *op, size_t index) {
    return &op->graph->operands[op->operation->inputs.indices[index]];
}

// Scalars are read in order, from `next` on, which starts at the first of them. One past the last
// input gives `fallback`, and one that is not constant is refused.
double ulna_nnapi_scalar(ulna_nnapi_op *op, double fallback);

static inline int32_t next_int(ulna_nnapi_op *op) {
    return (int32_t)ulna_nnapi_scalar(op, 0);
}

static inline float next_float(ulna_nnapi_op *op) {
    return (float)ulna_nnapi_scalar(op, 0);
}

static inline bool next_bool(ulna_nnapi_op *op) {
    return ulna_nnapi_scalar(op, 0) != 0;
}

// It is 1 past the last input.
static inline int32_t next_positive(ulna_nnapi_op *op, const char *what) {
    return need_positive(op, what, (int32_t)ulna_nnapi_scalar(op, 1));
}

// Makes the first output from `y`: encoded as declared, then activated unless the function is 0.
void ulna_nnapi_activate(ulna_nnapi_op *op, const ulna_tensor *y, ulna_unary_desc activation);

// Reads the layout, and gives the first input with its channels last. The first output is then
// moved back to that layout.
const ulna_tensor *ulna_nnapi_image(ulna_nnapi_op *op);

// A new tensor with the values of `x` in the first output's encoding, unless `x` has it already.
const ulna_tensor *ulna_nnapi_like_output(ulna_nnapi_op *op, const ulna_tensor *x);

// NNAPI has no tensors of rank 0: such a result has the shape [1].
const ulna_tensor *ulna_nnapi_at_least_a_list(ulna_nnapi_op *op, const ulna_tensor *y);

// Converts the graph at that input; NULL if the network has failed.
ulna_network *ulna_nnapi_body(ulna_nnapi_op *op, size_t index);

#endif
