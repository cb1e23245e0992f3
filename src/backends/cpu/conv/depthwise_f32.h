// Float32 windows over each channel alone, some rows of output at a time.
#ifndef ULNA_CPU_CONV_DEPTHWISE_F32_H
#define ULNA_CPU_CONV_DEPTHWISE_F32_H

#include "backends/cpu/fusion/output.h"
#include "backends/cpu/gemm/geometry.h"

// One image. Its row y is at index y % held, so that a band of it can be kept in a ring.
typedef struct cpu_image {
    const float *data;
    size_t held;
} cpu_image;

// The output's rows from `first` up to `end`. `output` stands at the first of them.
typedef struct cpu_window_rows {
    const cpu_geometry *geometry;
    cpu_image input;
    size_t first, end;
    const cpu_output *output;
    size_t image; // of a volume's output; `input` then stands at the start of all
} cpu_window_rows;

// `packed` is what the implementation packs.
void ulna_cpu_depthwise_rows(const cpu_model *model, const cpu_window_rows *rows,
                             const void *packed);
void ulna_cpu_max_pool_rows(const cpu_model *model, const cpu_window_rows *rows);

uint64_t ulna_cpu_depthwise_cycles(const cpu_model *model, const cpu_geometry *geometry);

#endif
