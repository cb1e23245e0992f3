// Element-wise layers with no other before them: a tail alone, which loads all its inputs.
#include "tail.cl"

kernel void elementwise(const int count, TAIL_PARAMETERS) {
    const tail last = TAKE_TAIL;
    const int index = get_global_id(0) * LANES;
    if (index < count) {
        finish(&last, (reals)0.0f, index);
    }
}
