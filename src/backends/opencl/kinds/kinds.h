// The kinds of layer, other than the element-wise ones.
#ifndef ULNA_OPENCL_KINDS_H
#define ULNA_OPENCL_KINDS_H

#include "backends/opencl/kind.h"

extern const opencl_kind ulna_opencl_depthwise, ulna_opencl_conv, ulna_opencl_conv_transpose,
    ulna_opencl_weight_only, ulna_opencl_matmul;
extern const opencl_kind ulna_opencl_pool, ulna_opencl_reduce, ulna_opencl_arg_reduce;
extern const opencl_kind ulna_opencl_softmax, ulna_opencl_normalize, ulna_opencl_group_norm,
    ulna_opencl_local_response, ulna_opencl_attention, ulna_opencl_rotary;
extern const opencl_kind ulna_opencl_nearest_resize, ulna_opencl_linear_resize,
    ulna_opencl_grid_sample, ulna_opencl_pad, ulna_opencl_concat, ulna_opencl_gather,
    ulna_opencl_copy;

// Only for a fused group: a convolution, a unary layer and another convolution that this accepts.
extern const opencl_kind ulna_opencl_excite;
bool ulna_opencl_can_excite(const ulna_layer *first, const ulna_layer *activation,
                            const ulna_layer *second);

// The `host_inputs` of a kind whose other inputs are all parameters.
uint64_t ulna_opencl_all_but_first(const ulna_layer *layer);

// Whether a convolution's channels are no whole number of packs, so that it repacks its input.
bool ulna_opencl_conv_copies_input(const opencl_model *model, const ulna_layer *layer);

#endif
