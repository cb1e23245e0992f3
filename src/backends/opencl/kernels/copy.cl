// A strided copy, a word to each work-item. The host defines WORD and AXES.
#include "moving.h"
#include "prelude.cl"

kernel void copy(const copy_parameters p, TENSOR(input), OUTPUT_TENSOR(output)) {
    int rest = get_global_id(0);
    if (rest >= p.count) {
        return;
    }
    int to = p.to;
    int from = p.from;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        const int position = peel(&rest, p.axes[axis].length);
        to += position * p.axes[axis].to;
        from += position * p.axes[axis].from;
    }
    SET_RAW(WORD, 1, AT(output), to, RAW(WORD, 1, AT(input), from));
}
