// Gather, a word to each work-item. The host defines WORD.
#include "moving.h"
#include "prelude.cl"

kernel void gather(const gather_parameters p, TENSOR(input), TENSOR(indexes), OUTPUT_TENSOR(fault),
                   OUTPUT_TENSOR(output)) {
    int outer = get_global_id(0);
    if (outer >= p.count) {
        return;
    }
    const int inner = peel(&outer, p.inner);
    const int which = peel(&outer, p.indexes);
    const long given = load_integer(AT(indexes), p.index_size,
                                    divide(outer, p.outer_per_batch) * p.indexes.value + which);
    const long index = given < 0 ? given + p.length : given;
    WORD word = 0;
    if (index >= 0 && index < p.length) {
        word = RAW(WORD, 1, AT(input), (outer * p.length + (int)index) * p.inner.value + inner);
    } else {
        SET_RAW(int, 1, AT(fault), 0, 1);
    }
    SET_RAW(WORD, 1, AT(output), get_global_id(0), word);
}
