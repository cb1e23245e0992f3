// Copying an operand of a GEMM to scratch, as whole packs in the order that it needs.
#ifndef ULNA_OPENCL_GEMM_REPACK_H
#define ULNA_OPENCL_GEMM_REPACK_H

#include "backends/opencl/implementation.h"
#include "backends/opencl/kernels/repack.h"

typedef struct opencl_repack {
    const ulna_tensor *from;
    opencl_place place;
    ulna_type type; // of the copy
    size_t pack;
    size_t rank;
    struct {
        size_t size, padded_size, stride;
    } axes[REPACK_AXES];
} opencl_repack;

// Adds an axis outside the others. The first is padded to whole packs.
void ulna_opencl_repack_axis(opencl_repack *repack, size_t size, size_t padded_size, size_t stride);

ulna_status ulna_opencl_repack(opencl_planner *planner, const opencl_repack *repack,
                               opencl_place *copy);

#endif
