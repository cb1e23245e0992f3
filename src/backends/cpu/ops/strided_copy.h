// The stages that plan and run a moving layer as strided copies between its tensors.
#ifndef ULNA_CPU_OPS_STRIDED_COPY_H
#define ULNA_CPU_OPS_STRIDED_COPY_H

#include "backends/cpu/partition.h"
#include "semantics/strided_copy.h"

ulna_status ulna_cpu_plan_copies(cpu_plan *plan);
// The same for a layer whose copies are not those of ulna_visit_copies().
ulna_status ulna_cpu_plan_visited_copies(cpu_plan *plan, void (*visit_copies)(const ulna_layer *,
                                                                              ulna_copy_visitor));
void ulna_cpu_run_copies(const cpu_tasks *tasks);

// One piece of a walk whose operands are the target and the source. `ends` gives only where those
// start, and the size of an element.
cpu_copy ulna_cpu_piece_copy(const cpu_walk *walk, size_t index, cpu_copy ends);

// For any layer whose output is a rearrangement of its first input's bytes.
ulna_status ulna_cpu_supports_moving(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason);

#endif
