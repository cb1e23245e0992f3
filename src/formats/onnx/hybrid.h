// Convolutions and matrix products that quantise their input in each run.
#ifndef ULNA_FORMATS_ONNX_HYBRID_H
#define ULNA_FORMATS_ONNX_HYBRID_H

#include "formats/onnx/encoding.h"

// The floats from which a DynamicQuantizeLinear made `q` and its encoding; NULL if none did.
const ulna_tensor *ulna_onnx_before_quantizing(const ulna_onnx_node *node, const ulna_tensor *q,
                                               const ulna_onnx_encoding *encoding);

// NULL, with no error, unless the weights are a matrix with a fixed encoding.
const ulna_tensor *ulna_onnx_dynamic_product(ulna_onnx_node *node, const ulna_tensor *x,
                                             const ulna_tensor *weights,
                                             const ulna_onnx_encoding *encoding,
                                             const ulna_tensor *bias);

#endif
