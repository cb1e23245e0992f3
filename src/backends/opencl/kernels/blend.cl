// Linear resizing, LANES elements to each work-item. The host defines INPUT.
#include "epilogue.cl"
#include "sampling.cl"

kernel void blend(const sampling_parameters p, TENSOR(input), TENSOR(table), EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    const int index = get_global_id(0) * LANES;
    if (index >= p.count) {
        return;
    }
    const source found = find_source(&p, AT(table), index);
    // Bit i of a corner picks the high side of axis i. Its low side waits in lows[i] until then.
    reals lows[SAMPLED_AXES];
    reals value;
#pragma unroll
    for (int corner = 0; corner < 1 << AXES; corner++) {
        int from = found.start;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            from += corner >> axis & 1 ? found.samples[axis].high : found.samples[axis].low;
        }
        value = LOAD_IF(!found.is_outside, INPUT, LANES, AT(input), from) - p.zero_point;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++) {
            if (!(corner >> axis & 1)) {
                lows[axis] = value;
                break;
            }
            value = lows[axis] + (value - lows[axis]) * found.samples[axis].fraction;
        }
    }
    store_results(&last, (found.is_outside ? (reals)p.outside : value) * p.factor, index);
}
