// Finds an output's inputs in a table that the host has made for each axis that is not merely
// copied, so that positions are the host's own. The host defines AXES, how many there are.
#include "moving.h"
#include "prelude.cl"

typedef struct source {
    int start; // along the axes that are copied
    bool is_outside;
    sample samples[SAMPLED_AXES];
} source;

static inline source find_source(const sampling_parameters *p, global const char *table,
                                 int index) {
    source found;
    found.start = 0;
    found.is_outside = false;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        found.start += peel(&index, p->axes[axis].copied) * p->axes[axis].copied_stride;
        const int position = peel(&index, p->axes[axis].length);
        found.samples[axis] = ((global const sample *)table)[p->axes[axis].first_sample + position];
        found.is_outside |= found.samples[axis].low < 0;
    }
    found.start += index * p->outer_stride;
    return found;
}
