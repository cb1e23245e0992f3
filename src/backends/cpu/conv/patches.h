// Cuts an 8-bit depthwise convolution into patches that fit the level-1 cache. With a dilation of
// d, every d-th output and input make an undilated convolution.
#ifndef ULNA_CPU_CONV_PATCHES_H
#define ULNA_CPU_CONV_PATCHES_H

#include "backends/cpu/gemm/geometry.h"
#include "backends/cpu/implementation.h"

typedef struct cpu_patch_grid {
    size_t outputs;         // of a patch
    size_t phases, patches; // of the dilation, and in each phase
    size_t cells;           // that a patch reads
} cpu_patch_grid;

typedef struct cpu_patches {
    cpu_geometry geometry;
    cpu_patch_grid y, x;
} cpu_patches;

// Patches of equal size, each with about `cells` at most, and a multiple of so many outputs.
cpu_patch_grid ulna_cpu_divide_axis(const cpu_conv_axis *axis, size_t cells, size_t multiple);

// Returns their phase. If they are too few for the threads, it first gives them fewer rows each.
cpu_phase ulna_cpu_share_patches(const cpu_model *model, cpu_patches *patches, size_t multiple,
                                 uint64_t cycles);

void ulna_cpu_run_patches(const cpu_tasks *tasks, const cpu_patches *patches,
                          void (*convolve)(const cpu_tasks *tasks, const cpu_patch *patch));

#endif
