// Layers that relabel a tensor's bytes, which costs nothing in a run, and layers about shapes.
// A shape or a list of axes is an int32 or int64 tensor, constant or not.
#ifndef ULNA_OPS_SHAPING_H
#define ULNA_OPS_SHAPING_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

static inline const ulna_tensor *ulna_add_identity(ulna_network *network, const char *name,
                                                   const ulna_tensor *x) {
    return ulna_add_op(network, ULNA_OP_IDENTITY, name, NULL, 0, &x, 1);
}

typedef struct ulna_reshape_desc {
    // A 0 in the shape stands for the input's dimension at that position, unless only a real 0
    // would fit an empty input.
    bool zero_copies;
} ulna_reshape_desc;

// One entry of `shape` may be -1, for whatever is left. `desc` may be NULL. An axis that has a
// scale for each index must come through whole.
static inline const ulna_tensor *ulna_add_reshape(ulna_network *network, const char *name,
                                                  const ulna_tensor *x, const ulna_tensor *shape,
                                                  const ulna_reshape_desc *desc) {
    const ulna_tensor *inputs[] = {x, shape};
    return ulna_add_op(network, ULNA_OP_RESHAPE, name, desc, sizeof *desc, inputs, 2);
}

// Removes axes of size 1: those listed, or all of them if `axes` is NULL.
static inline const ulna_tensor *ulna_add_squeeze(ulna_network *network, const char *name,
                                                  const ulna_tensor *x, const ulna_tensor *axes) {
    const ulna_tensor *inputs[] = {x, axes};
    return ulna_add_op(network, ULNA_OP_SQUEEZE, name, NULL, 0, inputs, 2);
}

// Inserts axes of size 1. `axes`, a list or a scalar, says where they are in the output.
static inline const ulna_tensor *ulna_add_unsqueeze(ulna_network *network, const char *name,
                                                    const ulna_tensor *x, const ulna_tensor *axes) {
    const ulna_tensor *inputs[] = {x, axes};
    return ulna_add_op(network, ULNA_OP_UNSQUEEZE, name, NULL, 0, inputs, 2);
}

typedef struct ulna_bitcast_desc {
    ulna_type type;
} ulna_bitcast_desc;

// The same bytes under another type and quantisation (which may be NULL): how plain integers gain
// or lose a scale. A narrower type adds a last axis and a wider one removes it, so complex64 [n]
// is float32 [n, 2].
static inline const ulna_tensor *ulna_add_bitcast(ulna_network *network, const char *name,
                                                  const ulna_tensor *x, ulna_type type,
                                                  const ulna_quantization *quantization) {
    const ulna_bitcast_desc desc = {type};
    const ulna_tensor *y = ulna_add_op(network, ULNA_OP_BITCAST, name, &desc, sizeof desc, &x, 1);
    return ulna_encode_as(network, y, type, quantization);
}

// Of Shape and Rank.
typedef struct ulna_shape_desc {
    ulna_type type; // of the output: int32 or int64; 0 means int64
} ulna_shape_desc;

// The list of all the dimensions.
static inline const ulna_tensor *ulna_add_shape(ulna_network *network, const char *name,
                                                const ulna_tensor *x, ulna_type type) {
    const ulna_shape_desc desc = {type};
    return ulna_add_op(network, ULNA_OP_SHAPE, name, &desc, sizeof desc, &x, 1);
}

// The number of dimensions, as a scalar.
static inline const ulna_tensor *ulna_add_rank(ulna_network *network, const char *name,
                                               const ulna_tensor *x, ulna_type type) {
    const ulna_shape_desc desc = {type};
    return ulna_add_op(network, ULNA_OP_RANK, name, &desc, sizeof desc, &x, 1);
}

// start, start + step, ... up to but not including `limit`. Each is one number, of one type.
static inline const ulna_tensor *ulna_add_range(ulna_network *network, const char *name,
                                                const ulna_tensor *start, const ulna_tensor *limit,
                                                const ulna_tensor *step) {
    const ulna_tensor *inputs[] = {start, limit, step};
    return ulna_add_op(network, ULNA_OP_RANGE, name, NULL, 0, inputs, 3);
}

ULNA_END_DECLS

#endif
