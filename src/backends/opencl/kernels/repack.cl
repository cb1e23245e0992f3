// Copies an operand of a GEMM into whole packs, from any strides. The host defines RANK,
// PACK, the types INPUT and OUTPUT, and NARROWS if it turns floats to halves.
#include "prelude.cl"
#include "repack.h"

kernel void repack(const repack_parameters p, TENSOR(input), OUTPUT_TENSOR(output)) {
    const int pack = get_global_id(0);
    if (pack >= p.packs) {
        return;
    }
    int rest = pack;
    const int first = peel(&rest, p.sizes[0]) * PACK;
    uint offset = 0;
    bool is_inside = true;
#pragma unroll
    for (int axis = 1; axis < RANK; axis++) {
        const int position = peel(&rest, p.sizes[axis]);
        offset += position * p.strides[axis];
        is_inside &= position < p.limits[axis];
    }
    float values[PACK];
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        const bool exists = is_inside && first + i < p.limits[0];
        const float value =
            LOAD_IF(exists, INPUT, 1, AT(input), offset + (first + i) * p.strides[0]);
        const bool overflows = NARROWS && isfinite(value) && fabs(value) > 65504.0f;
        values[i] = !exists ? p.padding : overflows ? copysign(65504.0f, value) : value;
    }
    STORE(OUTPUT, PACK, AT(output), pack * PACK, JOIN(vload, PACK)(0, values));
}
