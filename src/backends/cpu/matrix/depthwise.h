// Windows over each channel alone, some rows of output at a time.
#ifndef ULNA_CPU_MATRIX_DEPTHWISE_H
#define ULNA_CPU_MATRIX_DEPTHWISE_H

#include "backends/cpu/matrix/geometry.h"
#include "backends/cpu/matrix/output.h"

extern const cpu_packer ulna_cpu_depthwise_packer;

// One image. Its row y is at index y % held, so that a band of it can be kept in a ring.
typedef struct cpu_image {
    const float *data;
    size_t held;
} cpu_image;

// Both make the output's rows from `first` up to `end`; `output` stands at the first of them.
void ulna_cpu_depthwise_rows(const cpu_model *model, const cpu_geometry *geometry,
                             const float *weights, cpu_image input, size_t first, size_t end,
                             const cpu_output *output);

void ulna_cpu_max_pool_rows(const cpu_model *model, const cpu_geometry *geometry, cpu_image input,
                            size_t first, size_t end, float *out);

uint64_t ulna_cpu_depthwise_cycles(const cpu_model *model, const cpu_geometry *geometry);

#endif
