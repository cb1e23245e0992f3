// Pooling over one, two or three spatial axes. Padding is never among a window's values.
#ifndef ULNA_OPS_POOLING_H
#define ULNA_OPS_POOLING_H

#include <ulna/network.h>
#include <ulna/ops/window.h>

ULNA_BEGIN_DECLS

typedef enum ulna_pool_function {
    ULNA_POOL_MAX = 1, // NaN counts only where a window holds nothing else
    ULNA_POOL_AVERAGE,
    ULNA_POOL_RMS, // the root of the mean square: the L2 pooling of TFLite, NNAPI and Arm NN
    ULNA_POOL_LP,  // (sum of |x|^p)^(1/p): ONNX's LpPool
} ulna_pool_function;

typedef struct ulna_pool_desc {
    ulna_pool_function function;
    ulna_layout layout;
    int32_t size[ULNA_MAX_SPATIAL_RANK]; // taps on each spatial axis
    ulna_window window;
    bool global; // one window holds each whole spatial axis; `size` and `window` are left at zero
    // Rounds the output's size up, except that no window starts in the padding after the input.
    bool ceil_mode;
    // A mean's divisor counts padding too, though not what `ceil_mode` adds beyond it.
    bool count_padding;
    float p; // for ULNA_POOL_LP
    // A window may be longer than its padded axis, as in ONNX Runtime. By less than a stride, it
    // gives one result; by less than two, none.
    bool may_overhang;
} ulna_pool_desc;

// A window that lies wholly in the padding gives 0.
static inline const ulna_tensor *ulna_add_pool(ulna_network *network, const char *name,
                                               const ulna_tensor *x, const ulna_pool_desc *desc) {
    return ulna_add_op(network, ULNA_OP_POOL, name, desc, sizeof *desc, &x, 1);
}

// Where each result of ULNA_POOL_MAX comes from, as an int64 index into the flattened spatial axes
// (row * width + column, in two dimensions). The first of equal values wins; an empty window
// gives -1.
static inline const ulna_tensor *ulna_add_max_pool_indices(ulna_network *network, const char *name,
                                                           const ulna_tensor *x,
                                                           const ulna_pool_desc *desc) {
    return ulna_add_op(network, ULNA_OP_MAX_POOL_INDICES, name, desc, sizeof *desc, &x, 1);
}

ULNA_END_DECLS

#endif
