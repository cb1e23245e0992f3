// Converts the description of an Android NNAPI model into a network, and says of each operation
// whether it can run. Types and operations are given by NNAPI's own codes.
#ifndef ULNA_NNAPI_H
#define ULNA_NNAPI_H

#include <ulna/model.h>

ULNA_BEGIN_DECLS

typedef struct ulna_nnapi_graph ulna_nnapi_graph;

// Where an operand's value comes from.
typedef enum ulna_nnapi_source {
    ULNA_NNAPI_COMPUTED = 0, // it is an input of its graph, or an operation writes it
    ULNA_NNAPI_OMITTED = 1,  // it has none; such an input of the main graph gets no port
    ULNA_NNAPI_INLINE = 2,   // `size` bytes at `data`
    ULNA_NNAPI_POOL = 3,     // `size` bytes at `offset` in the pool with that index
    ULNA_NNAPI_GRAPH = 4,    // `graph`, for IF and WHILE
} ulna_nnapi_source;

typedef struct ulna_nnapi_operand {
    int32_t type;         // an OperandCode
    uint32_t rank;        // 0 for a scalar, and for a tensor of unknown rank
    const uint32_t *dims; // 0 is unknown
    float scale;
    int32_t zero_point;
    const float *channel_scales; // of a per-channel type: one for each index of `channel_axis`
    uint32_t channel_axis;
    ulna_nnapi_source source;
    const void *data;
    size_t pool, offset, size;
    const ulna_nnapi_graph *graph;
} ulna_nnapi_operand;

// Operands, by their indices in a graph.
typedef struct ulna_nnapi_list {
    uint32_t count;
    const uint32_t *indices;
} ulna_nnapi_list;

typedef struct ulna_nnapi_operation {
    int32_t code; // an OperationCode
    ulna_nnapi_list inputs, outputs;
} ulna_nnapi_operation;

struct ulna_nnapi_graph {
    size_t operand_count;
    const ulna_nnapi_operand *operands;
    size_t operation_count;
    const ulna_nnapi_operation *operations; // in an order in which they can run
    ulna_nnapi_list inputs, outputs;
};

// `size` bytes at `data`, or if that is NULL, at `offset` in the file that `fd` is open on.
typedef struct ulna_nnapi_pool {
    const void *data;
    int fd;
    uint64_t offset;
    size_t size;
} ulna_nnapi_pool;

typedef struct ulna_nnapi_model {
    const ulna_nnapi_graph *main;
    size_t pool_count;
    const ulna_nnapi_pool *pools;
    size_t forced_count;
    const size_t *forced; // operations of the main graph that are to count as unsupported
} ulna_nnapi_model;

typedef struct ulna_nnapi_verdict {
    bool supported;
    char reason[255]; // empty if it is supported
} ulna_nnapi_verdict;

// Returns ULNA_OK and the network, ULNA_IO_ERROR if a pool cannot be mapped, ULNA_UNSUPPORTED if
// any operation cannot run, or ULNA_INVALID_MODEL if the graph itself is malformed.
//
// `verdicts` is NULL, or has room for each operation of the main graph. If it is given, the
// backends that `options` lists are asked too. Conversion carries on past an operation that fails.
//
// A port's id is its position in the main graph's list. Constants are read in place, so their bytes
// must stay as they are until the network is freed. Descriptors may be closed at once.
ULNA_API ulna_status ulna_nnapi_convert_sized(ulna_runtime *runtime, const ulna_nnapi_model *model,
                                              size_t model_size, const ulna_model_options *options,
                                              size_t options_size, ulna_nnapi_verdict *verdicts,
                                              ulna_network **network, ulna_error *error);

static inline ulna_status ulna_nnapi_convert(ulna_runtime *runtime, const ulna_nnapi_model *model,
                                             const ulna_model_options *options,
                                             ulna_nnapi_verdict *verdicts, ulna_network **network,
                                             ulna_error *error) {
    return ulna_nnapi_convert_sized(runtime, model, sizeof *model, options, sizeof *options,
                                    verdicts, network, error);
}

// Checks an operand's type, shape and quantisation, and gives them in Ulna's terms.
ULNA_API ulna_status ulna_nnapi_operand_info(const ulna_nnapi_operand *operand,
                                             ulna_tensor_info *info, ulna_error *error);

// Checks the number, types and ranks of an operation's operands, which are `graph`'s. It passes an
// operation that NNAPI defines and Ulna lacks.
ULNA_API ulna_status ulna_nnapi_check_operation(const ulna_nnapi_graph *graph,
                                                const ulna_nnapi_operation *operation,
                                                ulna_error *error);

ULNA_END_DECLS

#endif
