// A strided copy whose sides are dense along different axes. A group takes a square tile through
// local memory, so that it both reads and writes adjacent words. The host defines WORD and AXES.
#include "moving.h"
#include "prelude.cl"

#define EACH_IN_TILE(index)                                                                        \
    for (int index = get_local_id(0); index < TRANSPOSE_SIDE * TRANSPOSE_SIDE;                     \
         index += get_local_size(0))

kernel void transpose(const copy_parameters p, TENSOR(input), OUTPUT_TENSOR(output)) {
    local WORD tile[TRANSPOSE_SIDE][TRANSPOSE_SIDE + 1]; // a row's words lie in different banks
    int rest = get_group_id(0);
    const int left = peel(&rest, p.axes[0].length) * TRANSPOSE_SIDE;
    const int top = peel(&rest, p.axes[1].length) * TRANSPOSE_SIDE;
    int to = p.to + left * p.axes[0].to + top * p.axes[1].to;
    int from = p.from + left * p.axes[0].from + top;
#pragma unroll
    for (int axis = 2; axis < AXES; axis++) {
        const int position = peel(&rest, p.axes[axis].length);
        to += position * p.axes[axis].to;
        from += position * p.axes[axis].from;
    }
    EACH_IN_TILE (index) {
        const int column = index / TRANSPOSE_SIDE, row = index % TRANSPOSE_SIDE;
        if (left + column < p.columns && top + row < p.rows) {
            tile[column][row] = RAW(WORD, 1, AT(input), from + column * p.axes[0].from + row);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_IN_TILE (index) {
        const int row = index / TRANSPOSE_SIDE, column = index % TRANSPOSE_SIDE;
        if (left + column < p.columns && top + row < p.rows) {
            SET_RAW(WORD, 1, AT(output), to + column * p.axes[0].to + row * p.axes[1].to,
                    tile[column][row]);
        }
    }
}
