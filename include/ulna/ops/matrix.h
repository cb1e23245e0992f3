// Convolutions and matrix products. Weights and biases are ordinary inputs, constant or not.
//
// A float input takes float weights of any width, or quantised ones, which count as their real
// values. A quantised input (8 or 16 bits) takes weights quantised per tensor or per output
// channel, and an int32 or int64 bias: in units of input scale times weight scale, unless it has a
// scale of its own. Plain 8-bit inputs give exact int32 sums. `bias` may be NULL.
#ifndef ULNA_OPS_MATRIX_H
#define ULNA_OPS_MATRIX_H

#include <ulna/network.h>
#include <ulna/ops/window.h>

ULNA_BEGIN_DECLS

typedef struct ulna_conv_desc {
    ulna_layout layout;
    ulna_window window;
    int32_t groups; // 0 means 1; a depthwise convolution has one for each input channel
    // As MatMul's `quantize_a` and `quantize_rows`. A row is a pixel if the layer is pointwise and
    // has one group, and else an image. Since backend version 1.1.
    bool quantize_x, quantize_rows;
} ulna_conv_desc;

// One, two or three spatial axes. Weights are [outputs, taps..., inputs / groups], or with
// channels first [outputs, inputs / groups, taps...]; the bias is [outputs].
static inline const ulna_tensor *ulna_add_conv(ulna_network *network, const char *name,
                                               const ulna_tensor *x, const ulna_tensor *weights,
                                               const ulna_tensor *bias,
                                               const ulna_conv_desc *desc) {
    const ulna_tensor *inputs[] = {x, weights, bias};
    return ulna_add_op(network, ULNA_OP_CONV, name, desc, sizeof *desc, inputs, 3);
}

typedef struct ulna_conv_transpose_desc {
    ulna_layout layout;
    ulna_window window; // its pads are cut from the output; "same" gives input * stride
    int32_t groups;     // 0 means 1
    int32_t output_padding[ULNA_MAX_SPATIAL_RANK]; // added after the end
} ulna_conv_transpose_desc;

// Input i adds tap t to output i * stride + t * dilation - pad. Weights are shaped as for a
// convolution. `output_size`, a list of the spatial sizes or NULL, overrides the computed ones;
// "same" padding is then that of a convolution over an input of that size.
static inline const ulna_tensor *
ulna_add_conv_transpose(ulna_network *network, const char *name, const ulna_tensor *x,
                        const ulna_tensor *weights, const ulna_tensor *bias,
                        const ulna_tensor *output_size, const ulna_conv_transpose_desc *desc) {
    const ulna_tensor *inputs[] = {x, weights, bias, output_size};
    return ulna_add_op(network, ULNA_OP_CONV_TRANSPOSE, name, desc, sizeof *desc, inputs, 4);
}

typedef struct ulna_matmul_desc {
    bool transpose_a, transpose_b; // of the last two axes
    // For a float32 `a` and 8-bit `b`: quantise `a` to uint8 over its own range in each run, as
    // ONNX's DynamicQuantizeLinear does, multiply as integers, then scale and add the float bias.
    bool quantize_a;
    // Allows the same with a range for each row, as TFLite's dynamic-range files do. If `b` has 4
    // bits, or is scaled in blocks of a multiple of 16 along K, every 16 or 32 values of a row have
    // a scale. A backend that refuses is offered the layer without it. It has no effect with other
    // types, a transposed `a` or a batch of `b`. Since backend version 1.1.
    bool quantize_rows;
} ulna_matmul_desc;

// [..., M, K] times [..., K, N] plus a bias of [N], as NumPy's matmul: the leading axes broadcast,
// and an operand of rank 1 is a vector.
static inline const ulna_tensor *ulna_add_matmul(ulna_network *network, const char *name,
                                                 const ulna_tensor *a, const ulna_tensor *b,
                                                 const ulna_tensor *bias,
                                                 const ulna_matmul_desc *desc) {
    const ulna_tensor *inputs[] = {a, b, bias};
    return ulna_add_op(network, ULNA_OP_MATMUL, name, desc, sizeof *desc, inputs, 3);
}

// [..., inputs] to [..., outputs], with weights of [outputs, inputs].
static inline const ulna_tensor *ulna_add_fully_connected(ulna_network *network, const char *name,
                                                          const ulna_tensor *x,
                                                          const ulna_tensor *weights,
                                                          const ulna_tensor *bias) {
    const ulna_matmul_desc desc = {false, true, false, false};
    return ulna_add_matmul(network, name, x, weights, bias, &desc);
}

// Of square matrices: [..., N, N] to [...].
static inline const ulna_tensor *ulna_add_determinant(ulna_network *network, const char *name,
                                                      const ulna_tensor *x) {
    return ulna_add_op(network, ULNA_OP_DETERMINANT, name, NULL, 0, &x, 1);
}

ULNA_END_DECLS

#endif
