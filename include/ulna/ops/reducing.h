// Layers that combine or rank the elements along some axes.
#ifndef ULNA_OPS_REDUCING_H
#define ULNA_OPS_REDUCING_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

// Over no elements each gives its identity, such as minus infinity for a maximum; a mean gives NaN,
// or 0 where the type has none. Plain integers wrap around.
typedef enum ulna_reduction {
    ULNA_REDUCE_SUM = 1,
    ULNA_REDUCE_MEAN, // plain integers round towards zero; 0 of no elements
    ULNA_REDUCE_MIN,  // NaN if any element is
    ULNA_REDUCE_MAX,
    ULNA_REDUCE_PRODUCT,
    ULNA_REDUCE_ANY, // these two take bool
    ULNA_REDUCE_ALL,
} ulna_reduction;

typedef struct ulna_reduce_desc {
    ulna_reduction function;
    bool keep_dims; // reduced axes stay, with size 1
} ulna_reduce_desc;

// `axes` is a list or a scalar, and may name an axis twice. NULL means all; an empty list, none.
// Those of a scalar are ignored.
static inline const ulna_tensor *ulna_add_reduce(ulna_network *network, const char *name,
                                                 const ulna_tensor *x, const ulna_tensor *axes,
                                                 const ulna_reduce_desc *desc) {
    const ulna_tensor *inputs[] = {x, axes};
    return ulna_add_op(network, ULNA_OP_REDUCE, name, desc, sizeof *desc, inputs, 2);
}

typedef struct ulna_arg_reduce_desc {
    ulna_reduction function; // ULNA_REDUCE_MIN or ULNA_REDUCE_MAX
    int32_t axis;
    bool keep_dims;
    bool last;            // of equal values the last wins, not the first
    ulna_type index_type; // int32 or int64; 0 means int64
} ulna_arg_reduce_desc;

// The index of the smallest or largest value. NaN wins over any number. A scalar gives 0.
static inline const ulna_tensor *ulna_add_arg_reduce(ulna_network *network, const char *name,
                                                     const ulna_tensor *x,
                                                     const ulna_arg_reduce_desc *desc) {
    return ulna_add_op(network, ULNA_OP_ARG_REDUCE, name, desc, sizeof *desc, &x, 1);
}

typedef struct ulna_cumulate_desc {
    ulna_reduction function; // ULNA_REDUCE_SUM or ULNA_REDUCE_PRODUCT
    bool exclusive;          // each result leaves out its own element
    bool reverse;            // from the end of the axis
} ulna_cumulate_desc;

// Running sums or products. `axis` has one element.
static inline const ulna_tensor *ulna_add_cumulate(ulna_network *network, const char *name,
                                                   const ulna_tensor *x, const ulna_tensor *axis,
                                                   const ulna_cumulate_desc *desc) {
    const ulna_tensor *inputs[] = {x, axis};
    return ulna_add_op(network, ULNA_OP_CUMULATE, name, desc, sizeof *desc, inputs, 2);
}

typedef struct ulna_top_k_desc {
    int32_t axis;
    bool smallest;
    ulna_type index_type; // int32 or int64; 0 means int64
} ulna_top_k_desc;

// The `k` (one element) largest or smallest values, best first, in outputs[0], and their indices in
// outputs[1]. Equal values keep their order, and NaN is larger than any number.
static inline void ulna_add_top_k(ulna_network *network, const char *name, const ulna_tensor *x,
                                  const ulna_tensor *k, const ulna_top_k_desc *desc,
                                  const ulna_tensor *outputs[2]) {
    const ulna_tensor *inputs[] = {x, k};
    const ulna_layer_spec spec = {ULNA_OP_TOP_K, name, desc, sizeof *desc, inputs, 2, 2, NULL};
    ulna_add_layer(network, &spec, outputs);
}

ULNA_END_DECLS

#endif
