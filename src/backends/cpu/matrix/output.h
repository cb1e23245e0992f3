// Where the kernel of a unit stores, and what it applies.
//
// A residual is fused even if its dimensions are unknown, since they nearly always turn out to
// match. In a plan where they broadcast instead, the kernel stores plain sums at the start of the
// shared scratch, and the step's last phase does the rest.
#ifndef ULNA_CPU_MATRIX_OUTPUT_H
#define ULNA_CPU_MATRIX_OUTPUT_H

#include "backends/cpu/matrix/packing.h"

typedef struct cpu_output {
    float *data;
    cpu_finish finish;
    size_t pitch; // from one row to the next
} cpu_output;

// Call it before adding to the shared scratch. `overwrites` says that the kernel may store over the
// residual, because it reads each element of it once, before it writes that element.
void ulna_cpu_plan_output(const cpu_unit *unit, bool overwrites, ulna_step *step, cpu_plan *plan);

// For a kernel that heeds the pitch: a Concat after it then need not copy.
static inline void cpu_plan_pitch(cpu_unit *unit, ulna_step *step) {
    unit->pitch = unit->residual ? unit->pitch : cpu_spread_output(step);
}

// False if the tasks were those of that last phase, which are then done.
bool ulna_cpu_open_output(const cpu_unit *unit, const cpu_tasks *tasks, cpu_output *output);

#endif
