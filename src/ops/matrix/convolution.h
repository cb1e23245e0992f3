// The shape rule and kernel of a convolution, which the transposed one shares.
#ifndef ULNA_OPS_MATRIX_CONVOLUTION_H
#define ULNA_OPS_MATRIX_CONVOLUTION_H

#include "ops/window.h"
#include "semantics/dynamic.h"

typedef struct ulna_convolution {
    const ulna_window *window;
    int32_t groups;
    bool transposed;
    const int32_t *output_padding; // if so: for each axis
    ulna_dynamic_scope scope;
} ulna_convolution;

ulna_status ulna_convolution_infer(const ulna_op_call *call, ulna_convolution how);
size_t ulna_convolution_scratch_size(const ulna_op_call *call);
void ulna_convolution_run(const ulna_op_call *call, ulna_convolution how);

// One multiply-add for each weight at each pixel of `swept`.
uint64_t ulna_convolution_macs(const ulna_op_call *call, const ulna_tensor *swept);

// Every output looks at its whole window, even where that gives it nothing to multiply.
uint64_t ulna_convolution_work(const ulna_op_call *call, ulna_convolution how);

#endif
