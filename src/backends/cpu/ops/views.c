// Layers that only relabel their input. They make no step, so they need no other stage. Taking them
// keeps a partition whole.
#include "backends/cpu/registry.h"

#define VIEW(view, op)                                                                             \
    const cpu_implementation ulna_cpu_##view = {                                                   \
        .name = #view, .ops = {op}, .supports = ulna_cpu_supports_all}

VIEW(identity, ULNA_OP_IDENTITY);
VIEW(reshape, ULNA_OP_RESHAPE);
VIEW(squeeze, ULNA_OP_SQUEEZE);
VIEW(unsqueeze, ULNA_OP_UNSQUEEZE);
VIEW(bitcast, ULNA_OP_BITCAST);
