// The kinds of quantised layers, and of layers with narrow weights.
#include "backends/cpu/kind.h"

const cpu_kind *const ulna_cpu_integer_kinds[] = {
    NULL,
};
