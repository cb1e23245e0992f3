// Targets: the sets of processor features for which kernels are compiled. kernels/targets.cmake
// lists them.
#ifndef ULNA_CPU_TARGETS_H
#define ULNA_CPU_TARGETS_H

#include "backends/cpu/implementation.h"

typedef struct cpu_target {
    const char *name;
    uint32_t features;
    bool is_usable;     // on this processor
    bool is_on_request; // only its own name turns it on
} cpu_target;

// False past the last. The plainest comes first.
bool ulna_cpu_target_at(size_t index, cpu_target *target);

// Every microkernel of every target, usable or not; NULL past the last.
const cpu_microkernel *ulna_cpu_microkernel_at(size_t index);

// Gives the model the kernels of every target whose features this processor has, and the target
// named `cap` has too. Any other name, such as "auto", leaves out only the targets that
// are on request.
void ulna_cpu_install_kernels(cpu_model *model, const char *cap);

#endif
