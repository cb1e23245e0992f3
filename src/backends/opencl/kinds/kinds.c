#include "backends/opencl/kinds/kinds.h"

const opencl_kind *const ulna_opencl_kinds[] = {
    &ulna_opencl_depthwise,      &ulna_opencl_conv,
    &ulna_opencl_conv_transpose, &ulna_opencl_weight_only,
    &ulna_opencl_matmul,         &ulna_opencl_pool,
    &ulna_opencl_reduce,         &ulna_opencl_arg_reduce,
    &ulna_opencl_softmax,        &ulna_opencl_normalize,
    &ulna_opencl_group_norm,     &ulna_opencl_local_response,
    &ulna_opencl_attention,      &ulna_opencl_rotary,
    &ulna_opencl_grid_sample,    &ulna_opencl_nearest_resize,
    &ulna_opencl_linear_resize,  &ulna_opencl_pad,
    &ulna_opencl_concat,         &ulna_opencl_gather,
    &ulna_opencl_copy,           NULL,
};

uint64_t ulna_opencl_all_but_first(const ulna_layer *layer) {
    (void)layer;
    return ~(uint64_t)1;
}
