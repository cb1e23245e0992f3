// The kinds of float32 convolutions and matrix products, the most particular first.
#include "backends/cpu/matrix/kinds.h"

const cpu_kind *const ulna_cpu_matrix_kinds[] = {
    &ulna_cpu_pipeline,        &ulna_cpu_depthwise, &ulna_cpu_winograd,
    &ulna_cpu_winograd_lean,   &ulna_cpu_conv,      &ulna_cpu_conv_transpose,
    &ulna_cpu_fully_connected, &ulna_cpu_matmul,    NULL,
};
