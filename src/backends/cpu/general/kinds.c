// The kinds of float layers other than convolutions and matrix products.
#include "backends/cpu/kind.h"

const cpu_kind *const ulna_cpu_general_kinds[] = {
    NULL,
};
