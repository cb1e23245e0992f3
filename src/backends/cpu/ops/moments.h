// Normalising over any axes, for layers whose sets are not short rows.
#ifndef ULNA_CPU_OPS_MOMENTS_H
#define ULNA_CPU_OPS_MOMENTS_H

#include "backends/cpu/ops/lines.h"

#include <ulna/ops/normalizing.h>

// The layer's inputs are `x`, and a scale and a bias that broadcast to it or are NULL.
typedef struct cpu_normalization {
    ulna_norm norm;
    float epsilon;
    int32_t first, end; // adjacent axes of `x` that each set spans
    // The lines along those, in any shape, and a bit for each of its axes that a set also spans.
    ulna_shape lines;
    uint32_t joined_axes;
} cpu_normalization;

ulna_status ulna_cpu_plan_moments(cpu_plan *plan, const cpu_normalization *how);
void ulna_cpu_run_moments(const cpu_tasks *tasks);

#endif
