// The rows of a convolution as a matrix product: one for each output pixel, made of the runs of
// input that its window covers. They are read where they lie. Only if the window leaves the image
// is the band that some pixels need copied, once, with its padding spelled out.
#ifndef ULNA_CPU_MATRIX_PATCHES_H
#define ULNA_CPU_MATRIX_PATCHES_H

#include "backends/cpu/matrix/geometry.h"

typedef struct cpu_patches {
    cpu_geometry geometry;
    bool is_pointwise, is_padded;
    size_t height, width; // of the image that the rows point into
    size_t *segments;
    size_t segment_count, depth;
} cpu_patches;

// False if there is no memory.
bool ulna_cpu_plan_patches(const cpu_model *model, ulna_step *step, const cpu_geometry *geometry,
                           cpu_patches *patches);

// Pixels are numbered through the whole batch. The bytes are a multiple of a cache line.
size_t ulna_cpu_patches_scratch(const cpu_patches *patches, size_t first_pixel, size_t count);

// The rows of the first group.
cpu_rows ulna_cpu_gather_patches(const cpu_patches *patches, const float *input, size_t first_pixel,
                                 size_t count, void *scratch);

#endif
