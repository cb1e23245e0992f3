// What rewriting.c asks, to find the layers that a convolution can take as its prologue.
#ifndef ULNA_OPENCL_CONV_PROLOGUES_H
#define ULNA_OPENCL_CONV_PROLOGUES_H

#include "backends/opencl/implementation.h"

// Whether ulna_opencl_excite can run a convolution, a unary layer and another convolution as one.
bool ulna_opencl_can_excite(const ulna_layer *first, const ulna_layer *activation,
                            const ulna_layer *second);

// Whether a convolution's channels are no whole number of packs, so that it repacks its input.
bool ulna_opencl_conv_copies_input(const opencl_model *model, const ulna_layer *layer);

#endif
