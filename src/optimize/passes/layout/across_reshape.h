// Seeing a transpose through a reshape that follows it.
#ifndef ULNA_OPTIMIZE_PASSES_LAYOUT_ACROSS_RESHAPE_H
#define ULNA_OPTIMIZE_PASSES_LAYOUT_ACROSS_RESHAPE_H

#include "optimize/passes/layout/permutation.h"

// `source`, reshaped to `shape` if `is_reshaped`, and then transposed.
typedef struct ulna_transposed {
    const ulna_tensor *source;
    bool is_reshaped;
    ulna_shape shape;
    ulna_permutation permutation;
} ulna_transposed;

// Whether the tensor comes from a Transpose, or from a reshape that can go before one.
bool ulna_match_transposed(const ulna_tensor *tensor, ulna_transposed *found);

// All but the transpose.
const ulna_tensor *ulna_add_untransposed(ulna_network *network, const ulna_transposed *found);

#endif
