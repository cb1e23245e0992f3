#include "backends/opencl/kinds/kinds.h"

const opencl_kind *const ulna_opencl_kinds[] = {
    &ulna_opencl_depthwise, &ulna_opencl_conv, &ulna_opencl_conv_transpose,
    &ulna_opencl_matmul,    &ulna_opencl_pool, NULL,
};
