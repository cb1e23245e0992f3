// Looking numbers up in a constant list: through a table, or by a binary search that is spelled out
// in layers.
#ifndef ULNA_FORMATS_ONNX_LOOKUP_H
#define ULNA_FORMATS_ONNX_LOOKUP_H

#include "formats/onnx/mapping.h"

typedef struct ulna_onnx_lookup {
    const ulna_tensor *keys;
    bool last_wins;   // of equal keys
    bool matches_nan; // with a key that is NaN
} ulna_onnx_lookup;

// The int32 position of each element of `x` among the keys, or else the number of keys.
const ulna_tensor *ulna_onnx_look_up(ulna_onnx_node *node, const ulna_tensor *x,
                                     const ulna_onnx_lookup *among);

// What that would give for each of the keys, which are integers. NULL if the network has failed.
const int64_t *ulna_onnx_own_positions(ulna_onnx_node *node, const ulna_onnx_lookup *among);

#endif
