// A fused group: a head, such as a convolution, with its prologue and its epilogue. The registry
// parses, packs and plans the group, and the head's implementation sees only a cpu_input and a
// cpu_output.
#ifndef ULNA_CPU_FUSION_GROUP_H
#define ULNA_CPU_FUSION_GROUP_H

#include "backends/cpu/fusion/epilogue.h"
#include "backends/cpu/fusion/prologue.h"

#define CPU_MAX_GROUP_LAYERS (CPU_MAX_PROLOGUE_LAYERS + 1 + CPU_MAX_EPILOGUE_LAYERS)

typedef struct cpu_group {
    const ulna_layer *head;
    cpu_prologue prologue;
    cpu_epilogue epilogue;
} cpu_group;

// The longest group of free layers around a head with that `fusion`.
cpu_group ulna_cpu_grow_group(const cpu_fuser *fuser, const ulna_layer *head, unsigned fusion);

// Returns how many layers there are.
size_t ulna_cpu_list_group(const cpu_group *group, const ulna_layer **layers);

// The first layer of a body, from `position` on, that is no part of a prologue; or the last.
const ulna_layer *ulna_cpu_find_head(const ulna_subgraph *body, size_t position);

// Reads the group that starts at `*position` of a Fused layer's body, and moves that past it.
bool ulna_cpu_read_next_group(const cpu_model *model, const ulna_subgraph *body, size_t *position,
                              unsigned fusion, cpu_group *group);

// False unless the layer is a head by itself, or a Fused layer of exactly one group.
bool ulna_cpu_read_group(const cpu_model *model, const ulna_layer *layer, unsigned fusion,
                         cpu_group *group);

// The constants of its prologue and epilogue. The size is a multiple of 64.
size_t ulna_cpu_group_size(const cpu_group *group);
ulna_status ulna_cpu_pack_group(const cpu_preparation *job, const cpu_group *group, void *to);

struct cpu_planned_group {
    cpu_prologue prologue;
    cpu_planned_epilogue epilogue;
    const ulna_tensor *sums, *result, *residual; // the first is the head's own output
    size_t pitch;                                // from one row of the result to the next

    // A residual is fused even if some of its sizes are unknown. In a plan where it broadcasts, the
    // head writes to the shared scratch, and the post-ops from the residual on take a last phase.
    bool is_deferred;
    size_t deferred_start; // in the shared scratch
    cpu_phase deferred_phase;
};

void ulna_cpu_plan_group(const cpu_model *model, const cpu_group *group, const void *packed,
                         cpu_planned_group *planned);

// For the group that makes a step's output: lets it write over its residual, or into a Concat.
void ulna_cpu_plan_output(const cpu_group *group, ulna_step *step, cpu_planned_group *planned);

// Adds to the plan's shared scratch if the group is deferred.
void ulna_cpu_plan_deferred(cpu_planned_group *planned, cpu_plan *plan);
void ulna_cpu_run_deferred(const cpu_tasks *tasks);

#endif
