// Local response normalisation over one or two axes, an element to each work-item. The host defines
// INPUT.
#include "epilogue.cl"
#include "statistics.h"

// The first and last taps that lie within the axis, as distances from the element.
static inline int2 taps_on(response_axis axis, int index, int before, int after) {
    const int position = modulo(divide(index, axis.stride), axis.length);
    return (int2)(-min(before, position), min(after, axis.length.value - 1 - position));
}

kernel void local_response(const local_response_parameters p, TENSOR(input), EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    const int index = get_global_id(0);
    if (index >= p.count) {
        return;
    }
    const int2 rows = taps_on(p.y, index, p.before, p.after);
    const int2 columns = taps_on(p.x, index, p.before, p.after);
    float sum = 0;
    for (int y = rows.lo; y <= rows.hi; y++) {
        for (int x = columns.lo; x <= columns.hi; x++) {
            const float value =
                LOAD(INPUT, 1, AT(input), index + y * p.y.stride.value + x * p.x.stride.value);
            sum = mad(value, value, sum);
        }
    }
    store_results(&last, LOAD(INPUT, 1, AT(input), index) / pow(p.bias + p.alpha * sum, p.beta),
                  index);
}
