// Dot products, which convolutions and matrix products share: the types that they take (input,
// weights, bias), and how a sum becomes an output element.
#ifndef ULNA_OPS_MATRIX_DOT_PRODUCT_H
#define ULNA_OPS_MATRIX_DOT_PRODUCT_H

#include "graph/op.h"
#include "semantics/dynamic.h"

// An element of an operand, or a sum.
typedef union ulna_number {
    double real;
    int64_t integer; // less its zero point
} ulna_number;

typedef struct ulna_dot_product {
    const ulna_tensor *x, *weights, *bias, *y;
    bool as_integers;
    ulna_dynamic_scope scope;
    ulna_quantization dynamic; // of the float `x`, or of the row of it in hand
} ulna_dot_product;

// `channel_axis` is the weights' axis of output channels, or -1 if they have none.
ulna_status ulna_check_dot_product(const ulna_op_call *call, int32_t channel_axis,
                                   int64_t channels);
ulna_dot_product ulna_dot_product_of(const ulna_op_call *call, int32_t channel_axis);

// For a layer that quantises its input, unless `scope` says that it does not.
ulna_status ulna_check_dynamic(const ulna_op_call *call, ulna_dynamic_scope scope,
                               int32_t channel_axis);
void ulna_make_dynamic(ulna_dot_product *dot, ulna_dynamic_scope scope);

// Turns a loaded row or image of such an input into integers, and gives its quantisation. Spans
// are only rounded.
ulna_quantization ulna_round_input(const ulna_dot_product *dot, ulna_number *numbers, size_t count);

// Whether the weights are integers that have one scale for the whole of each output channel.
bool ulna_weights_scale_by_channel(const ulna_tensor *weights, int32_t channel_axis);

// Loads `count` adjacent elements of `x` or `weights`, to every `stride`th place of `numbers`.
void ulna_load_operand(const ulna_dot_product *dot, const ulna_tensor *operand, size_t first,
                       size_t count, ulna_number *numbers, size_t stride);

// A sum starts as {0}.
static inline void ulna_accumulate(const ulna_dot_product *dot, const ulna_number *x,
                                   const ulna_number *weights, size_t count, ulna_number *sum) {
    if (dot->as_integers) {
        uint64_t total = (uint64_t)sum->integer; // wraps around
        for (size_t i = 0; i < count; i++) {
            total += (uint64_t)x[i].integer * (uint64_t)weights[i].integer;
        }
        sum->integer = (int64_t)total;
        return;
    }
    double lanes[4] = {sum->real}; // so that an addition need not wait for the one before
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        lanes[0] += x[i].real * weights[i].real;
        lanes[1] += x[i + 1].real * weights[i + 1].real;
        lanes[2] += x[i + 2].real * weights[i + 2].real;
        lanes[3] += x[i + 3].real * weights[i + 3].real;
    }
    for (; i < count; i++) {
        lanes[0] += x[i].real * weights[i].real;
    }
    sum->real = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

// Adds the bias, scales, and stores the result as element `index` of the output.
void ulna_store_sum(const ulna_dot_product *dot, ulna_number sum, size_t channel, size_t index);

#endif
