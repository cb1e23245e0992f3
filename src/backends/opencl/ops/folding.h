// What pooling and reductions have in common: a fold, which combines many values into one.
#ifndef ULNA_OPENCL_OPS_FOLDING_H
#define ULNA_OPENCL_OPS_FOLDING_H

#include "backends/opencl/kernels/folding.h"
#include "backends/opencl/ops/sharing.h"

typedef struct opencl_fold {
    int function; // one of the FOLD_ values of kernels/folding.h
    folding folding;
    bool is_mean;
} opencl_fold;

// A fold of real numbers, as it applies to the encoding of the layer's first input.
static inline opencl_fold opencl_fold_for(const ulna_layer *layer, opencl_fold fold) {
    const ulna_tensor *x = layer->inputs[0];
    if (opencl_is_byte(x)) {
        fold.function = fold.function == FOLD_SUM ? FOLD_INTEGERS : fold.function;
        fold.folding.zero_point = (float)x->quantization.zero_point;
    }
    return fold;
}

// Refuses encodings of the layer's first input and output that the fold cannot take.
ulna_status ulna_opencl_check_fold(const ulna_layer *layer, const opencl_fold *fold,
                                   ulna_error *reason);

// What multiplies a total of `count` terms.
float ulna_opencl_fold_factor(const ulna_layer *layer, const opencl_fold *fold, size_t count);

// Folds each line of the layer's first input to one element of its output.
ulna_status ulna_opencl_fold_lines(opencl_planner *planner, const opencl_fold *fold,
                                   const opencl_lines *lines);

#endif
