// Layers that scale values by statistics of their neighbours. They take floats and quantised types.
#ifndef ULNA_OPS_NORMALIZING_H
#define ULNA_OPS_NORMALIZING_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_softmax_desc {
    int32_t axis;
    float beta; // multiplies the input first; usually 1
    bool log;
} ulna_softmax_desc;

static inline const ulna_tensor *ulna_add_softmax(ulna_network *network, const char *name,
                                                  const ulna_tensor *x,
                                                  const ulna_softmax_desc *desc) {
    return ulna_add_op(network, ULNA_OP_SOFTMAX, name, desc, sizeof *desc, &x, 1);
}

// Where a divisor is 0, so is the quotient.
typedef enum ulna_norm {
    ULNA_NORM_MEAN_VARIANCE = 1, // (x - mean) / sqrt(variance + epsilon): LayerNorm
    ULNA_NORM_RMS,               // x / sqrt(mean of x^2 + epsilon)
    ULNA_NORM_L2,                // x / max(sqrt(sum of x^2), epsilon)
    ULNA_NORM_L1,                // x / max(sum of |x|, epsilon)
} ulna_norm;

typedef struct ulna_normalize_desc {
    ulna_norm norm;
    ulna_axes axes; // those that the statistics are taken over
    float epsilon;
} ulna_normalize_desc;

// The result is multiplied by `scale`, then `bias` is added. Each broadcasts to `x`, or is NULL.
static inline const ulna_tensor *ulna_add_normalize(ulna_network *network, const char *name,
                                                    const ulna_tensor *x, const ulna_tensor *scale,
                                                    const ulna_tensor *bias,
                                                    const ulna_normalize_desc *desc) {
    const ulna_tensor *inputs[] = {x, scale, bias};
    return ulna_add_op(network, ULNA_OP_NORMALIZE, name, desc, sizeof *desc, inputs, 3);
}

typedef struct ulna_group_norm_desc {
    ulna_layout layout;
    int32_t groups; // 0 means one for each channel, which is instance normalisation
    float epsilon;
} ulna_group_norm_desc;

// ULNA_NORM_MEAN_VARIANCE over the spatial axes and a group of adjacent channels. `scale` and
// `bias` are each [channels], a single value, or NULL.
static inline const ulna_tensor *ulna_add_group_norm(ulna_network *network, const char *name,
                                                     const ulna_tensor *x, const ulna_tensor *scale,
                                                     const ulna_tensor *bias,
                                                     const ulna_group_norm_desc *desc) {
    const ulna_tensor *inputs[] = {x, scale, bias};
    return ulna_add_op(network, ULNA_OP_GROUP_NORM, name, desc, sizeof *desc, inputs, 3);
}

typedef struct ulna_batch_norm_desc {
    ulna_layout layout;
    float epsilon;
} ulna_batch_norm_desc;

// (x - mean) / sqrt(variance + epsilon) * scale + bias, where all but `x` are [channels], and
// `scale` and `bias` may be NULL. The network holds it as a Mul and an Add.
static inline const ulna_tensor *
ulna_add_batch_norm(ulna_network *network, const char *name, const ulna_tensor *x,
                    const ulna_tensor *mean, const ulna_tensor *variance, const ulna_tensor *scale,
                    const ulna_tensor *bias, const ulna_batch_norm_desc *desc) {
    const ulna_tensor *inputs[] = {x, mean, variance, scale, bias};
    return ulna_add_op(network, ULNA_OP_BATCH_NORM, name, desc, sizeof *desc, inputs, 5);
}

typedef struct ulna_local_response_norm_desc {
    ulna_axes axes; // the channel axis to work across channels, or the spatial ones to work within
    int32_t size;   // of the window on each: (size - 1) / 2 before the element, size / 2 after
    float bias, alpha, beta;
} ulna_local_response_norm_desc;

// x / (bias + alpha * the window's sum of x^2)^beta. ONNX's alpha is this one times `size`.
static inline const ulna_tensor *
ulna_add_local_response_norm(ulna_network *network, const char *name, const ulna_tensor *x,
                             const ulna_local_response_norm_desc *desc) {
    return ulna_add_op(network, ULNA_OP_LOCAL_RESPONSE_NORM, name, desc, sizeof *desc, &x, 1);
}

typedef struct ulna_pairwise_coupling_desc {
    int32_t classes;
} ulna_pairwise_coupling_desc;

// [rows, pairs] to [rows, classes]: the chance of each class, from the chance that class i wins
// against class j for each i < j, in the order (0, 1), (0, 2), ... (1, 2), .... It is the second
// method of Wu, Lin and Weng (2004), stopped where LIBSVM stops it.
static inline const ulna_tensor *ulna_add_pairwise_coupling(ulna_network *network, const char *name,
                                                            const ulna_tensor *x, int32_t classes) {
    const ulna_pairwise_coupling_desc desc = {classes};
    return ulna_add_op(network, ULNA_OP_PAIRWISE_COUPLING, name, &desc, sizeof desc, &x, 1);
}

ULNA_END_DECLS

#endif
