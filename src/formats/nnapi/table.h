// NNAPI's operand types, and the table of its operations with the operands that each takes.
#ifndef ULNA_FORMATS_NNAPI_TABLE_H
#define ULNA_FORMATS_NNAPI_TABLE_H

#include <ulna/nnapi.h>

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

static inline bool ulna_nnapi_is_tensor(int32_t type) {
    return type >= 0 && type < NN_MODEL && (TENSORS >> type & 1);
}

typedef struct ulna_nnapi_op ulna_nnapi_op;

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

// NULL for a code that NNAPI does not define.
const ulna_nnapi_mapping *ulna_nnapi_find_mapping(int32_t code);

#endif
