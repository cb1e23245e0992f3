// Joins up to four parts, a word to each work-item. The host defines WORD.
#include "moving.h"
#include "prelude.cl"

kernel void concat(const concat_parameters p, TENSOR(a), TENSOR(b), TENSOR(c), TENSOR(d),
                   OUTPUT_TENSOR(output)) {
    int row = get_global_id(0);
    if (row >= p.count) {
        return;
    }
    const int column = peel(&row, p.width);
    global const char *const parts[CONCAT_PARTS] = {AT(a), AT(b), AT(c), AT(d)};
    global const char *part = parts[0];
    int from = row * p.ends[0] + column;
#pragma unroll
    for (int i = 1; i < CONCAT_PARTS; i++) {
        if (column >= p.ends[i - 1]) {
            part = parts[i];
            from = row * (p.ends[i] - p.ends[i - 1]) + column - p.ends[i - 1];
        }
    }
    SET_RAW(WORD, 1, AT(output), row * p.row + p.first + column, RAW(WORD, 1, part, from));
}
