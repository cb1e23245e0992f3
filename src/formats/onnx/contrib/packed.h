// Unsigned numbers of 2, 4 or 8 bits, packed into uint8 from the low bits up.
#ifndef ULNA_FORMATS_ONNX_CONTRIB_PACKED_H
#define ULNA_FORMATS_ONNX_CONTRIB_PACKED_H

#include "formats/onnx/mapping.h"

// The numbers in `bytes`, with that shape, as uint4 or uint8.
const ulna_tensor *ulna_onnx_unpack(ulna_onnx_node *node, const ulna_tensor *bytes, int32_t bits,
                                    const ulna_tensor *shape);

// Zero points for scales of that known shape, where each row starts at a new byte. If `packed` is
// NULL there is one, in the middle of the range.
const ulna_tensor *ulna_onnx_unpack_zero_points(ulna_onnx_node *node, const ulna_tensor *packed,
                                                int32_t bits, const ulna_shape *shape);

#endif
