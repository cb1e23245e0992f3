// An input that is quantised as it comes. It is cut into parts that each have a range of their own:
// the whole, each image, or each row. One phase finds the ranges, and the next rounds the input
// into the shared scratch. A short part does both at once, while it is in the level-1 cache.
#ifndef ULNA_CPU_GEMM_DYNAMIC_INPUT_H
#define ULNA_CPU_GEMM_DYNAMIC_INPUT_H

#include "backends/cpu/gemm/geometry.h"

enum { CPU_MEASURE_PHASE, CPU_ROUND_PHASE, CPU_DYNAMIC_PHASES };

typedef struct cpu_dynamic_input {
    ulna_type type; // uint8, or float32 for the real values that those stand for
    size_t parts, part_length;
    size_t pieces, piece_length;       // of a part; a task is a piece
    size_t ranges_start, values_start; // in the shared scratch, which starts with the encodings
} cpu_dynamic_input;

// Gives the plan those two phases and its shared scratch.
cpu_dynamic_input ulna_cpu_plan_dynamic_input(cpu_plan *plan, const cpu_geometry *geometry,
                                              ulna_type type);

// Runs tasks of either phase.
void ulna_cpu_run_dynamic_input(const cpu_tasks *tasks, const cpu_dynamic_input *input);

// One for each part.
static inline cpu_row_encoding *cpu_dynamic_encodings(const cpu_tasks *tasks) {
    return tasks->shared_scratch;
}

// They have slack behind them, so that every block is read where it lies.
static inline void *cpu_dynamic_values(const cpu_tasks *tasks, const cpu_dynamic_input *input) {
    return (char *)tasks->shared_scratch + input->values_start;
}

#endif
