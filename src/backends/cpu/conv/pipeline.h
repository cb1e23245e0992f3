// A pipeline: float32 convolutions and max pools that run together, a few rows at a time, so that
// the large tensors between them never leave the cache. Each stage is a fused group.
//
//     packed, for each stage: the group's constants   the columns   the weights
#ifndef ULNA_CPU_CONV_PIPELINE_H
#define ULNA_CPU_CONV_PIPELINE_H

#include "backends/cpu/fusion/group.h"
#include "backends/cpu/gemm/columns.h"

#define CPU_MAX_STAGES 6

typedef enum cpu_role {
    CPU_NO_STAGE,
    CPU_ANY_CONV, // it reads a whole image, so it can only be first
    CPU_POINTWISE,
    CPU_DEPTHWISE,
    CPU_MAX_POOL,
} cpu_role;

static inline bool cpu_role_is_gemm(cpu_role role) {
    return role == CPU_ANY_CONV || role == CPU_POINTWISE;
}

static inline bool cpu_role_is_window(cpu_role role) {
    return role == CPU_DEPTHWISE || role == CPU_MAX_POOL;
}

cpu_role ulna_cpu_role(const cpu_model *model, const ulna_layer *head);
unsigned ulna_cpu_role_fusion(cpu_role role);

typedef struct cpu_stage {
    cpu_role role;
    cpu_group group;
    size_t group_start, own_start; // in the packed bytes
} cpu_stage;

typedef struct cpu_pipeline {
    size_t count;
    size_t packed_size;
    cpu_stage stages[CPU_MAX_STAGES];
} cpu_pipeline;

// Appends a group, if it can be the next stage.
bool ulna_cpu_add_stage(const cpu_model *model, cpu_pipeline *pipeline, const cpu_group *group);

// False unless the Fused layer's body is one pipeline.
bool ulna_cpu_read_pipeline(const cpu_model *model, const ulna_layer *layer,
                            cpu_pipeline *pipeline);

// Those of a stage that is a GEMM, with no data.
cpu_panels ulna_cpu_stage_panels(const cpu_model *model, const ulna_layer *head);

// Fuses a pipeline that starts with the group, if one is worth it. That implementation would run
// the group by itself.
bool ulna_cpu_fuse_pipeline(cpu_fuser *fuser, const cpu_implementation *implementation,
                            const cpu_group *first);

ulna_status ulna_cpu_plan_pipeline(cpu_plan *plan);
void ulna_cpu_run_pipeline(const cpu_tasks *tasks);

#endif
