// The sampling of a deformable convolution.
#ifndef ULNA_SEMANTICS_DEFORM_H
#define ULNA_SEMANTICS_DEFORM_H

#include <ulna/ops/sampling.h>

// Writes the pixels of `y` from `first` up to `end`, counted through the batch. The tensors are a
// DeformSample layer's, and all float32.
void ulna_sample_deformed(const ulna_deform_sample_desc *desc, const ulna_tensor *const *inputs,
                          const ulna_tensor *y, size_t first, size_t end);

#endif
