// Pooling. A work-item makes LANES channels of one pixel. The host defines INPUT and MAXIMUM.
#include "pool.h"
#include "tail.cl"

kernel void pool(const pool_parameters p, TENSOR(input), TAIL_PARAMETERS) {
    const tail last = TAKE_TAIL;
    int image = get_global_id(0);
    const int channel = peel(&image, p.channel_tiles) * LANES;
    const int left = peel(&image, p.x.output) * p.x.stride - p.x.pad;
    const int top = peel(&image, p.y.output) * p.y.stride - p.y.pad;
    if (image >= p.images) {
        return;
    }
    reals found = MAXIMUM ? NAN : 0.0f;
    int count = 0;
#pragma unroll 9
    for (int tap = 0; tap < p.y.taps.value * p.x.taps.value; tap++) {
        int tap_y = tap;
        const int x = left + peel(&tap_y, p.x.taps) * p.x.dilation;
        const int y = top + tap_y * p.y.dilation;
        const bool is_inside = is_within(y, p.y.input) & is_within(x, p.x.input);
        const uint pixel = ((uint)image * p.y.input + y) * p.x.input + x;
        const reals value =
            LOAD_IF(is_inside, INPUT, LANES, AT(input), pixel * p.channels + channel);
        found = MAXIMUM ? (is_inside ? fmax(found, value) : found) : found + value;
        count += is_inside;
    }
    finish(&last, !count ? (reals)0.0f : MAXIMUM ? found : found / count, get_global_id(0) * LANES);
}
