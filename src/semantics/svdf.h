// An SVDF in integers, as TFLite quantises it: an input, an output and feature weights of 8 bits,
// and a state and time weights of int16 with no zero point.
//
//     a response's steps = (float)(sum of (x - zx) * (w - zw)) * its factor, stored in the state
//     the output's steps = (float)(bias + sum of state * time weight) * its factor
#ifndef ULNA_SEMANTICS_SVDF_H
#define ULNA_SEMANTICS_SVDF_H

#include "semantics/quantized.h"
#include "semantics/recurrent.h"

static inline bool ulna_svdf_takes(const ulna_tensor *tensor, size_t bits) {
    return ulna_is_quantized(tensor) && tensor->quantization.count <= 1 &&
           ulna_type_bits(tensor->type) == bits &&
           (bits == 8 ||
            (tensor->type == ULNA_INT16 && !ulna_zero_point_at(&tensor->quantization, 0)));
}

static inline bool ulna_svdf_is_integer(const ulna_tensor *const *inputs, const ulna_tensor *y) {
    const ulna_tensor *bias = inputs[ULNA_SVDF_BIAS];
    return ulna_svdf_takes(inputs[ULNA_SVDF_X], 8) && ulna_svdf_takes(y, 8) &&
           ulna_svdf_takes(inputs[ULNA_SVDF_FEATURE_WEIGHTS], 8) &&
           ulna_svdf_takes(inputs[ULNA_SVDF_STATE], 16) &&
           ulna_svdf_takes(inputs[ULNA_SVDF_TIME_WEIGHTS], 16) &&
           (!bias || bias->type == ULNA_INT32 || bias->type == ULNA_INT64);
}

static inline float ulna_svdf_scale(const ulna_tensor *const *inputs, size_t input) {
    return ulna_scale_at(&inputs[input]->quantization, 0);
}

typedef struct ulna_svdf_factors {
    float response, output;
} ulna_svdf_factors;

static inline ulna_svdf_factors ulna_svdf_factors_of(const ulna_tensor *const *inputs,
                                                     const ulna_tensor *y) {
    const float state = ulna_svdf_scale(inputs, ULNA_SVDF_STATE);
    return (ulna_svdf_factors){
        ulna_product_factor(ulna_svdf_scale(inputs, ULNA_SVDF_X),
                            ulna_svdf_scale(inputs, ULNA_SVDF_FEATURE_WEIGHTS), state),
        ulna_product_factor(state, ulna_svdf_scale(inputs, ULNA_SVDF_TIME_WEIGHTS),
                            ulna_scale_at(&y->quantization, 0))};
}

// In the units of its sum.
static inline int64_t ulna_svdf_bias(const ulna_tensor *const *inputs, size_t unit) {
    const ulna_tensor *bias = inputs[ULNA_SVDF_BIAS];
    return bias ? ulna_bias_in_sum_units(bias, unit, ulna_svdf_scale(inputs, ULNA_SVDF_STATE),
                                         ulna_svdf_scale(inputs, ULNA_SVDF_TIME_WEIGHTS))
                : 0;
}

#endif
