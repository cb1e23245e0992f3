// The implementations, and which of them gets a layer.
#ifndef ULNA_OPENCL_REGISTRY_H
#define ULNA_OPENCL_REGISTRY_H

#include "backends/opencl/implementation.h"

// In the order in which they are asked: of two that could take a layer, the quicker comes first.
// X(name) stands for the record ulna_opencl_name.
// clang-format off
#define OPENCL_IMPLEMENTATIONS(X)                                                                  \
    /* conv/ and gemm/ */                                                                          \
    X(excite) X(depthwise) X(conv) X(conv_transpose) X(weight_only) X(matmul)                      \
    /* Element-wise */                                                                             \
    X(elementwise)                                                                                 \
    /* Pooling, reducing and normalising */                                                        \
    X(pool) X(reduce) X(arg_reduce) X(softmax) X(normalize) X(group_norm) X(local_response)        \
    /* Sequences */                                                                                \
    X(attention) X(rotary)                                                                         \
    /* Moving and resampling */                                                                    \
    X(grid_sample) X(nearest_resize) X(linear_resize) X(pad) X(concat) X(gather) X(copy)
// clang-format on

#define OPENCL_DECLARE(name) extern const opencl_implementation ulna_opencl_##name;
OPENCL_IMPLEMENTATIONS(OPENCL_DECLARE)
#undef OPENCL_DECLARE

// The one that gets the layer, or NULL and why. `reason` may be NULL.
const opencl_implementation *ulna_opencl_choose(const opencl_model *model, const ulna_layer *layer,
                                                ulna_error *reason);

// Refuses a layer with a tensor of more than OPENCL_MOST_ELEMENTS, or than fits in a buffer.
ulna_status ulna_opencl_check_sizes(const opencl_model *model, const ulna_layer *layer,
                                    ulna_error *error);

#endif
