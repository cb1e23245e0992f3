// The shape rule and kernel of a convolution, which the transposed one shares.
#ifndef ULNA_OPS_MATRIX_CONVOLVING_H
#define ULNA_OPS_MATRIX_CONVOLVING_H

#include "ops/window.h"

typedef struct ulna_convolving {
    const ulna_window *window;
    int32_t groups;
    bool transposed;
} ulna_convolving;

ulna_status ulna_convolving_infer(const ulna_op_call *call, ulna_convolving how);
size_t ulna_convolving_scratch_size(const ulna_op_call *call);
void ulna_convolving_run(const ulna_op_call *call, ulna_convolving how);

// One multiply-add for each weight at each pixel of `swept`.
uint64_t ulna_convolving_macs(const ulna_op_call *call, const ulna_tensor *swept);

// Every output looks at its whole window, even where that gives it nothing to multiply.
uint64_t ulna_convolving_work(const ulna_op_call *call, ulna_convolving how);

#endif
