// Launching the GEMM that convolutions and MatMul come down to.
#ifndef ULNA_OPENCL_GEMM_GEMM_H
#define ULNA_OPENCL_GEMM_GEMM_H

#include "backends/opencl/conv/window.h"
#include "backends/opencl/gemm/weights.h"
#include "backends/opencl/kernels/gemm.h"

typedef struct opencl_gemm {
    opencl_weights weights;
    opencl_window window;
    size_t rows;
    // Groups are a batch of matrices, one after another, rather than runs of a pixel's channels.
    bool is_batched;
    opencl_place input, packed_weights;
} opencl_gemm;

// Sets the layout that the layer's kernel wants.
void ulna_opencl_lay_out_gemm(const opencl_model *model, const ulna_layer *layer,
                              opencl_weights *weights);

ulna_status ulna_opencl_launch_gemm(opencl_planner *planner, const opencl_gemm *gemm);

// Fills in what the portable kernel's call and those for matrix units have in common: all but the
// source, the grid and the tile's own definitions. Returns the number of tiles.
size_t ulna_opencl_describe_gemm(const opencl_planner *planner, const opencl_gemm *gemm,
                                 size_t rows, size_t columns, int lanes, opencl_call *call);
void ulna_opencl_list_nvidia_tiles(const opencl_planner *planner, opencl_choices *choices);

#endif
