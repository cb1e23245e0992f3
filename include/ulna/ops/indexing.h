// Layers that read or write at positions that come from data. Indexes are of any plain integer
// type. A negative one counts from the end, and one outside its axis fails the run with
// ULNA_INVALID_DATA.
#ifndef ULNA_OPS_INDEXING_H
#define ULNA_OPS_INDEXING_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_gather_desc {
    int32_t axis;
    int32_t batch_dims; // leading axes that `x` and the indexes share; negative: from their rank
} ulna_gather_desc;

// Replaces an axis of `x` with the axes of `indices`, so a scalar index removes it. A table with a
// scale for each index of that axis, or for each block, gives float32.
static inline const ulna_tensor *ulna_add_gather(ulna_network *network, const char *name,
                                                 const ulna_tensor *x, const ulna_tensor *indices,
                                                 const ulna_gather_desc *desc) {
    const ulna_tensor *inputs[] = {x, indices};
    return ulna_add_op(network, ULNA_OP_GATHER, name, desc, sizeof *desc, inputs, 2);
}

typedef struct ulna_gather_nd_desc {
    int32_t batch_dims;
} ulna_gather_nd_desc;

// The last axis of `indices` holds positions in the axes of `x` that follow the shared
// `batch_dims`. It is replaced with the axes that those positions leave open.
static inline const ulna_tensor *ulna_add_gather_nd(ulna_network *network, const char *name,
                                                    const ulna_tensor *x,
                                                    const ulna_tensor *indices,
                                                    int32_t batch_dims) {
    const ulna_gather_nd_desc desc = {batch_dims};
    const ulna_tensor *inputs[] = {x, indices};
    return ulna_add_op(network, ULNA_OP_GATHER_ND, name, &desc, sizeof desc, inputs, 2);
}

typedef struct ulna_gather_elements_desc {
    int32_t axis;
} ulna_gather_elements_desc;

// Shaped like `indices`: on axis 1, output[i][j][k] = x[i][indices[i][j][k]][k].
static inline const ulna_tensor *ulna_add_gather_elements(ulna_network *network, const char *name,
                                                          const ulna_tensor *x,
                                                          const ulna_tensor *indices,
                                                          int32_t axis) {
    const ulna_gather_elements_desc desc = {axis};
    const ulna_tensor *inputs[] = {x, indices};
    return ulna_add_op(network, ULNA_OP_GATHER_ELEMENTS, name, &desc, sizeof desc, inputs, 2);
}

// How an update meets the element that is there. Updates are applied in their order.
typedef enum ulna_scatter_function {
    ULNA_SCATTER_UPDATE = 0,
    ULNA_SCATTER_ADD = 1,
    ULNA_SCATTER_SUB = 2,
    ULNA_SCATTER_MUL = 3,
    ULNA_SCATTER_MIN = 4,
    ULNA_SCATTER_MAX = 5,
} ulna_scatter_function;

typedef struct ulna_scatter_nd_desc {
    ulna_scatter_function function;
} ulna_scatter_nd_desc;

// A copy of `x` with `updates`, of the same encoding, applied where a GatherNd would read them.
// The layer's inputs are the updates, the indexes, `x` and a shape; one of the last two is NULL.
static inline const ulna_tensor *ulna_add_scatter_nd(ulna_network *network, const char *name,
                                                     const ulna_tensor *x,
                                                     const ulna_tensor *indices,
                                                     const ulna_tensor *updates,
                                                     ulna_scatter_function function) {
    const ulna_scatter_nd_desc desc = {function};
    const ulna_tensor *inputs[] = {updates, indices, x};
    return ulna_add_op(network, ULNA_OP_SCATTER_ND, name, &desc, sizeof desc, inputs, 3);
}

// The same, starting from real zeros of that shape.
static inline const ulna_tensor *
ulna_add_scatter_nd_into_zeros(ulna_network *network, const char *name, const ulna_tensor *shape,
                               const ulna_tensor *indices, const ulna_tensor *updates,
                               ulna_scatter_function function) {
    const ulna_scatter_nd_desc desc = {function};
    const ulna_tensor *inputs[] = {updates, indices, NULL, shape};
    return ulna_add_op(network, ULNA_OP_SCATTER_ND, name, &desc, sizeof desc, inputs, 4);
}

typedef struct ulna_scatter_elements_desc {
    int32_t axis;
    ulna_scatter_function function;
} ulna_scatter_elements_desc;

// A copy of `x` with `updates` applied where a GatherElements would read them.
static inline const ulna_tensor *ulna_add_scatter_elements(ulna_network *network, const char *name,
                                                           const ulna_tensor *x,
                                                           const ulna_tensor *indices,
                                                           const ulna_tensor *updates,
                                                           const ulna_scatter_elements_desc *desc) {
    const ulna_tensor *inputs[] = {x, indices, updates};
    return ulna_add_op(network, ULNA_OP_SCATTER_ELEMENTS, name, desc, sizeof *desc, inputs, 3);
}

typedef struct ulna_one_hot_desc {
    int32_t axis;        // of the output
    bool wrap_negatives; // a negative index counts from the end; otherwise it matches nothing
} ulna_one_hot_desc;

// Inserts an axis of size `depth` (one int32 or int64) that holds `on` at each index and `off`
// elsewhere. Those two are single elements of the output's encoding. An index outside the axis is
// no error here: it leaves all `off`.
static inline const ulna_tensor *ulna_add_one_hot(ulna_network *network, const char *name,
                                                  const ulna_tensor *indices,
                                                  const ulna_tensor *depth, const ulna_tensor *on,
                                                  const ulna_tensor *off,
                                                  const ulna_one_hot_desc *desc) {
    const ulna_tensor *inputs[] = {indices, depth, on, off};
    return ulna_add_op(network, ULNA_OP_ONE_HOT, name, desc, sizeof *desc, inputs, 4);
}

// The positions of the elements that are not zero, in row-major order, as int64 [found, rank].
static inline const ulna_tensor *ulna_add_non_zero(ulna_network *network, const char *name,
                                                   const ulna_tensor *x) {
    return ulna_add_op(network, ULNA_OP_NON_ZERO, name, NULL, 0, &x, 1);
}

typedef struct ulna_unique_desc {
    bool sorted;     // ascending; otherwise in order of first appearance
    bool along_axis; // compares whole slices of `axis`; otherwise the elements of flattened `x`
    int32_t axis;
} ulna_unique_desc;

// Writes four outputs and returns the first: the distinct items, and as int64 lists, where each
// first appears in `x`, which of them each item of `x` is, and how often each appears.
static inline const ulna_tensor *ulna_add_unique(ulna_network *network, const char *name,
                                                 const ulna_tensor *x, const ulna_unique_desc *desc,
                                                 const ulna_tensor *outputs[4]) {
    const ulna_layer_spec spec = {ULNA_OP_UNIQUE, name, desc, sizeof *desc, &x, 1, 4, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

ULNA_END_DECLS

#endif
