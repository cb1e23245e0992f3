// What the mapping of an NNAPI operation is given, and the tables that list the mappings.
//
// A mapping's operands already fit its signature. It calls the public builder and fills in
// `outputs` with new tensors, which are then encoded and declared as the model says. Errors stick
// to the network, and become the operation's verdict.
#ifndef ULNA_FORMATS_NNAPI_MAPPING_H
#define ULNA_FORMATS_NNAPI_MAPPING_H

#include "graph/graph.h"

#include <ulna/nnapi.h>
#include <ulna/ops.h>

// NNAPI's OperandCode.
enum {
    NN_SCALAR_FLOAT32,
    NN_SCALAR_INT32,
    NN_SCALAR_UINT32,
    NN_FLOAT32,
    NN_INT32,
    NN_QUANT8_ASYMM,
    NN_SCALAR_BOOL,
    NN_QUANT16_SYMM,
    NN_FLOAT16,
    NN_BOOL8,
    NN_SCALAR_FLOAT16,
    NN_QUANT8_PER_CHANNEL,
    NN_QUANT16_ASYMM,
    NN_QUANT8_SYMM,
    NN_QUANT8_SIGNED,
    NN_MODEL,
};

// Sets of those.
enum {
    FLOATS = (1 << NN_FLOAT32) | (1 << NN_FLOAT16),
    QUANTS = (1 << NN_QUANT8_ASYMM) | (1 << NN_QUANT8_SIGNED),
    INTS = 1 << NN_INT32,
    BOOLS = 1 << NN_BOOL8,
    REALS = FLOATS | QUANTS,
    NUMBERS = REALS | INTS,
    TENSORS = NUMBERS | BOOLS | (1 << NN_QUANT16_SYMM) | (1 << NN_QUANT16_ASYMM) |
              (1 << NN_QUANT8_SYMM) | (1 << NN_QUANT8_PER_CHANNEL),
};

#define ULNA_NNAPI_SLOTS 64 // `inputs` and `outputs` reach at least this far

typedef struct ulna_nnapi_op {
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
} ulna_nnapi_op;

// A signature is one or more forms, separated by spaces. A form is the inputs, '>' and the outputs:
//
//   T  a tensor of the operation's type, which is one of `types`
//   W  weights: T, or quantised per channel     C  a bias: T for floats, else int32
//   R  boxes: T for floats, else 16-bit         I, B, S, H  int32, bool, symmetric 8 and 16 bits
//   F  a float scalar as wide as T              N  F for floats, else an int32 scalar
//   i, f, b, m  an int32, float32 or bool scalar, or a graph
//   X  any tensor                               A  any tensor or scalar
//   D  any float tensor                         K  a float, int32 or unsigned 8-bit tensor
//
// After a letter, '?' means that it may be omitted; then a number repeats it, and '*' allows any
// number of it. The list may end at a '|'.
typedef struct ulna_nnapi_mapping {
    int32_t code;
    const char *name;
    void (*map)(ulna_nnapi_op *op); // NULL for an operation that Ulna lacks
    const char *signature;
    uint32_t types;
    uint32_t max_rank; // of each T; 0 for no limit
    int variant;       // for a `map` that serves several operations
} ulna_nnapi_mapping;

// Each ends with `{0}`.
extern const ulna_nnapi_mapping ulna_nnapi_control[], ulna_nnapi_elementwise[], ulna_nnapi_matrix[],
    ulna_nnapi_moving[], ulna_nnapi_recurrent[], ulna_nnapi_reducing[], ulna_nnapi_vision[];

#define REFUSE(op, ...) ulna_graph_fail((op)->network, ULNA_UNSUPPORTED, __VA_ARGS__)

// A constant list of int64.
#define LIST(op, ...)                                                                              \
    ulna_add_integers((op)->network, (const int64_t[]){__VA_ARGS__},                               \
                      sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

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

// Refuses a value below 1, and gives 1 for it or past the last input.
int32_t ulna_nnapi_positive(ulna_nnapi_op *op, const char *what);

// A FuseCode. The function is 0 for none.
ulna_unary_desc ulna_nnapi_fused(ulna_nnapi_op *op, int32_t code);

// Makes the first output from `y`: encoded as declared, then activated unless the function is 0.
void ulna_nnapi_activate(ulna_nnapi_op *op, const ulna_tensor *y, ulna_unary_desc activation);

// Reads the layout, and gives the first input with its channels last. The first output is then
// moved back to that layout.
const ulna_tensor *ulna_nnapi_image(ulna_nnapi_op *op);

// A new tensor with the values of `x` in the first output's encoding, unless `x` has it already.
const ulna_tensor *ulna_nnapi_like_output(ulna_nnapi_op *op, const ulna_tensor *x);

// NNAPI has no tensors of rank 0: such a result has the shape [1].
const ulna_tensor *ulna_nnapi_at_least_a_list(ulna_nnapi_op *op, const ulna_tensor *y);

// The size that an axis has in a run, as an int64 list of one.
const ulna_tensor *ulna_nnapi_dim(ulna_nnapi_op *op, const ulna_tensor *x, int64_t axis);

// Converts the graph at that input; NULL if the network has failed.
ulna_network *ulna_nnapi_body(ulna_nnapi_op *op, size_t index);

#endif
