// Elements of any type, seen as the words that the kernels of kernels/moving.h copy.
#ifndef ULNA_OPENCL_OPS_WORDS_H
#define ULNA_OPENCL_OPS_WORDS_H

#include "backends/opencl/implementation.h"
#include "backends/opencl/kernels/moving.h"
#include "semantics/strided_copy.h"

#define OPENCL_WIDEST_WORD 16

static inline size_t opencl_element_size(const ulna_tensor *tensor) {
    return ulna_type_bits(tensor->type) / 8;
}

// Defines WORD as the widest that divides `bytes`, which may be several sizes or-ed together, and
// returns its size.
size_t ulna_opencl_define_word(opencl_call *call, size_t bytes);

// Fills the widest word with `value`, as the layer's output stores it. NULL is a real zero.
ulna_status ulna_opencl_pack_filler(const opencl_model *model, const ulna_layer *layer,
                                    const ulna_tensor *value, void *packed, ulna_error *error);

#endif
