// The kernel of Normalize, of which GroupNorm is a case.
#ifndef ULNA_OPS_NORMALIZING_STATISTICS_H
#define ULNA_OPS_NORMALIZING_STATISTICS_H

#include "graph/op.h"

#include <ulna/ops/normalizing.h>

// How to see the call's inputs: the values, then an optional scale and bias.
typedef struct ulna_normalizing {
    ulna_norm norm;
    float epsilon;
    ulna_shape values;
    ulna_shape sets; // the same, with size 1 on the axes that statistics are taken over
    ulna_shape scale, bias;
} ulna_normalizing;

// Checks all but the shapes, and gives the output the input's.
ulna_status ulna_normalizing_infer(const ulna_op_call *call, float epsilon);
size_t ulna_normalizing_scratch_size(const ulna_normalizing *how);
void ulna_normalizing_run(const ulna_op_call *call, const ulna_normalizing *how);

#endif
