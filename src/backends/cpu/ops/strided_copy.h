// The stages that plan and run a moving layer as strided copies between its tensors.
#ifndef ULNA_CPU_OPS_STRIDED_COPY_H
#define ULNA_CPU_OPS_STRIDED_COPY_H

#include "backends/cpu/partition.h"
#include "semantics/strided_copy.h"

ulna_status ulna_cpu_plan_copies(cpu_plan *plan);
void ulna_cpu_run_copies(const cpu_tasks *tasks);

// One piece of a walk whose operands are the target and the source. `ends` gives only where those
// start, and the size of an element.
void ulna_cpu_copy_piece(const cpu_model *model, const cpu_walk *walk, size_t index, cpu_copy ends);

// For any layer whose output is a rearrangement of its first input's bytes.
ulna_status ulna_cpu_supports_moving(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason);

#endif
