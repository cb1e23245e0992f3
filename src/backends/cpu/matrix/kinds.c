// The kinds of float32 convolutions and matrix products.
#include "backends/cpu/kind.h"

const cpu_kind *const ulna_cpu_matrix_kinds[] = {
    NULL,
};
