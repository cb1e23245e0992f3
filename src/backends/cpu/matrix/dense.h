// A convolution as a product of its patches and its weights, for the kinds that build on it.
#ifndef ULNA_CPU_MATRIX_DENSE_H
#define ULNA_CPU_MATRIX_DENSE_H

#include "backends/cpu/matrix/output.h"
#include "backends/cpu/matrix/patches.h"
#include "backends/cpu/matrix/product.h"

// Each group's panels follow those of the group before.
extern const cpu_packer ulna_cpu_dense_packer;
cpu_panels ulna_cpu_dense_panels(const cpu_model *model, const cpu_geometry *g);

// Tasks go through the panels of each group of each block of pixels.
typedef struct cpu_dense {
    cpu_patches patches;
    cpu_panels panels; // of one group
    size_t block_pixels;
} cpu_dense;

// Sets the plan's first phase and its thread scratch. `source` may be NULL.
ulna_status ulna_cpu_plan_dense(const cpu_model *model, ulna_step *step,
                                const cpu_geometry *geometry, const cpu_source *source,
                                cpu_dense *dense, cpu_plan *plan, ulna_error *error);
void ulna_cpu_run_dense(const cpu_dense *dense, const cpu_tasks *tasks, const cpu_input *input,
                        const float *weights, const cpu_output *output);

#endif
