// Nearest resizing and padding: a word to each work-item. The host defines WORD.
// `filler` has the word for what lies outside the input.
#include "sampling.cl"

kernel void pick(const sampling_parameters p, TENSOR(input), TENSOR(table), TENSOR(filler),
                 OUTPUT_TENSOR(output)) {
    const int index = get_global_id(0);
    if (index >= p.count) {
        return;
    }
    const source found = find_source(&p, AT(table), index);
    int from = found.start;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        from += found.samples[axis].low;
    }
    SET_RAW(WORD, 1, AT(output), index,
            found.is_outside ? RAW(WORD, 1, AT(filler), 0) : RAW(WORD, 1, AT(input), from));
}
