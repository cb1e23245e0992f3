#include "backends/opencl/gemm/repack.h"

void ulna_opencl_repack_axis(opencl_repack *repack, size_t size, size_t padded_size,
                             size_t stride) {
    if (repack->rank == 0 || padded_size != 1) {
        repack->axes[repack->rank].size = size;
        repack->axes[repack->rank].padded_size = padded_size;
        repack->axes[repack->rank++].stride = stride;
    }
}

ulna_status ulna_opencl_repack(opencl_planner *planner, const opencl_repack *repack,
                               opencl_place *copy) {
    repack_parameters p = {.padding = (float)repack->from->quantization.zero_point};
    size_t count = 1;
    for (size_t axis = 0; axis < repack->rank; axis++) {
        const size_t size = repack->axes[axis].padded_size;
        p.sizes[axis] = ulna_opencl_divisor(axis ? size : size / repack->pack);
        p.limits[axis] = (int)repack->axes[axis].size;
        p.strides[axis] = (int)repack->axes[axis].stride;
        count = ulna_size_mul(count, size);
    }
    if (count > OPENCL_MOST_ELEMENTS) {
        return ULNA_FAIL(planner->error, ULNA_UNSUPPORTED,
                         "'%s' has more than 2^30 elements once it is padded", repack->from->name);
    }
    p.packs = (int)(count / repack->pack);
    *copy = ulna_opencl_scratch(planner, ulna_size_mul(count, ulna_type_bits(repack->type) / 8));
    opencl_call call = {&ulna_opencl_repack_cl, .items = (size_t)p.packs, .group_size = 256};
    ulna_opencl_define(&call, "RANK", (int64_t)repack->rank);
    ulna_opencl_define(&call, "PACK", (int64_t)repack->pack);
    ulna_opencl_define_type(&call, "INPUT", repack->from->type);
    ulna_opencl_define_type(&call, "OUTPUT", repack->type);
    ulna_opencl_define(&call, "NARROWS",
                       ulna_type_bits(repack->type) < ulna_type_bits(repack->from->type));
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, repack->place);
    opencl_pass_output(&call, *copy);
    return ulna_opencl_launch(planner, &call);
}
