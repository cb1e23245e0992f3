// A pipeline: convolutions and max pools that run together, a few rows at a time, so that the large
// tensors between them never leave the cache. It packs as its units, one after another.
#ifndef ULNA_CPU_MATRIX_PIPELINE_H
#define ULNA_CPU_MATRIX_PIPELINE_H

#include "backends/cpu/matrix/geometry.h"
#include "backends/cpu/matrix/packing.h"

#define CPU_MAX_STAGES 6

typedef enum cpu_role {
    CPU_NO_STAGE,
    CPU_ANY_CONV, // it reads a whole image, so it can only be first
    CPU_POINTWISE,
    CPU_DEPTHWISE,
    CPU_MAX_POOL,
} cpu_role;

typedef struct cpu_stage {
    cpu_role role;
    cpu_unit unit;
    size_t packed_offset; // in floats
} cpu_stage;

typedef struct cpu_pipeline {
    cpu_stage stages[CPU_MAX_STAGES];
    size_t count;
    size_t packed_count;
} cpu_pipeline;

cpu_role ulna_cpu_role(const cpu_model *model, const ulna_layer *head);

// Appends a unit, if it can be the next stage.
bool ulna_cpu_add_stage(const cpu_model *model, cpu_pipeline *pipeline, const cpu_unit *unit);

// The stages with which a Fused layer's body begins.
cpu_pipeline ulna_cpu_read_pipeline(const cpu_model *model, const ulna_layer *layer);

// The kind's `plan` and `run`.
ulna_status ulna_cpu_plan_bands(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                                ulna_error *error);
void ulna_cpu_run_bands(const cpu_tasks *tasks);

#endif
