// ONNX keeps a quantised tensor as plain integers, with its scale and zero point as further
// inputs. Where those are fixed, they become the tensor's quantisation by way of a Bitcast, which
// costs nothing. Where they are not, they take part in arithmetic.
#ifndef ULNA_FORMATS_ONNX_ENCODING_H
#define ULNA_FORMATS_ONNX_ENCODING_H

#include "formats/onnx/mapping.h"

typedef struct ulna_onnx_encoding {
    const ulna_tensor *scale;
    const ulna_tensor *zero_point; // may be NULL
    int32_t axis, block_size;      // where there are several scales
} ulna_onnx_encoding;

// Whether it can be the quantisation of a tensor shaped like `x`.
bool ulna_onnx_is_fixed(const ulna_onnx_encoding *encoding, const ulna_tensor *x);

// The plain integers `x` as a quantised tensor. The encoding must be fixed.
const ulna_tensor *ulna_onnx_label(ulna_onnx_node *node, const ulna_tensor *x,
                                   const ulna_onnx_encoding *encoding);

// Has the layer that has just made `y` round to a fixed encoding, and gives the plain integers.
const ulna_tensor *ulna_onnx_round_to(ulna_onnx_node *node, const ulna_tensor *y,
                                      const ulna_onnx_encoding *encoding, ulna_type type);

// Between plain integers and floats, for any encoding. Quantising divides in the type of `x`.
const ulna_tensor *ulna_onnx_dequantize(ulna_onnx_node *node, const ulna_tensor *x,
                                        const ulna_onnx_encoding *encoding, ulna_type type);
const ulna_tensor *ulna_onnx_quantize(ulna_onnx_node *node, const ulna_tensor *x,
                                      const ulna_onnx_encoding *encoding, ulna_type type);

// The scales or zero points of an encoding, shaped to broadcast to `x`.
const ulna_tensor *ulna_onnx_spread(ulna_onnx_node *node, const ulna_tensor *values,
                                    const ulna_onnx_encoding *encoding, const ulna_tensor *x);

#endif
