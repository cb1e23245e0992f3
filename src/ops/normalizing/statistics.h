// The kernel of Normalize, of which GroupNorm is a case.
#ifndef ULNA_OPS_NORMALIZING_STATISTICS_H
#define ULNA_OPS_NORMALIZING_STATISTICS_H

#include "graph/op.h"

#include <ulna/ops/normalizing.h>

// How to see the call's inputs: the values, then an optional scale and bias.
typedef struct ulna_normalization {
    ulna_norm norm;
    float epsilon;
    ulna_shape values;
    ulna_shape sets; // the same, with size 1 on the axes that statistics are taken over
    ulna_shape scale, bias;
} ulna_normalization;

// Checks all but the shapes, and gives the output the input's.
ulna_status ulna_normalization_infer(const ulna_op_call *call, float epsilon);
size_t ulna_normalization_scratch_size(const ulna_normalization *how);
void ulna_normalization_run(const ulna_op_call *call, const ulna_normalization *how);

#endif
