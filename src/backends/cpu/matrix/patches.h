// The rows of a convolution as a matrix product: one for each output pixel, made of the runs of
// input that its window covers. They are read where they lie. Only if the window leaves the image,
// or a source makes it, is the band that some pixels need copied, once, with its padding spelled
// out. A band of planes is laid out as [row][channel][column].
#ifndef ULNA_CPU_MATRIX_PATCHES_H
#define ULNA_CPU_MATRIX_PATCHES_H

#include "backends/cpu/matrix/geometry.h"
#include "backends/cpu/matrix/source.h"

typedef struct cpu_patches {
    cpu_geometry geometry;
    bool is_pointwise, is_copied, is_planar;
    size_t height, width; // of the image that the rows point into
    size_t *segments;
    size_t segment_count, depth;
} cpu_patches;

// `source` may be NULL. False if there is no memory.
bool ulna_cpu_plan_patches(const cpu_model *model, ulna_step *step, const cpu_geometry *geometry,
                           const cpu_source *source, cpu_patches *patches);

// The input, if it is read from its start to its end.
static inline ulna_bytes cpu_streamed_bytes(const cpu_input *input, const cpu_geometry *g) {
    const bool streams =
        !input->source || (!input->source->is_planar && input->source->part_count == 1);
    return (ulna_bytes){input->data, streams ? cpu_input_bytes(g) : 0};
}

// Pixels are numbered through the whole batch. The bytes are a multiple of a cache line.
size_t ulna_cpu_patches_scratch(const cpu_patches *patches, size_t first_pixel, size_t count);

// Puts in the scratch what those pixels need.
void ulna_cpu_gather_patches(const cpu_model *model, const cpu_patches *patches,
                             const cpu_input *input, size_t first_pixel, size_t count,
                             void *scratch);

// The rows of the first group, once they are gathered.
cpu_rows ulna_cpu_patch_rows(const cpu_patches *patches, const cpu_input *input, size_t first_pixel,
                             size_t count, const void *scratch);

#endif
