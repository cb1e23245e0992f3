// The kinds of layer, other than the element-wise ones.
#ifndef ULNA_OPENCL_KINDS_H
#define ULNA_OPENCL_KINDS_H

#include "backends/opencl/kind.h"

extern const opencl_kind ulna_opencl_depthwise, ulna_opencl_conv, ulna_opencl_conv_transpose,
    ulna_opencl_matmul;
extern const opencl_kind ulna_opencl_pool;

// Whether a convolution's channels are no whole number of packs, so that it repacks its input.
bool ulna_opencl_conv_copies_input(const opencl_model *model, const ulna_layer *layer);

#endif
