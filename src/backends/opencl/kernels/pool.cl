// Pooling. A work-item makes LANES channels of one pixel. The host defines INPUT. For FOLD_STEPS,
// `factors` has one for each count of taps.
#include "folding.cl"

kernel void pool(const pool_parameters p, TENSOR(input), TENSOR(factors), EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    int image = get_global_id(0);
    const int channel = peel(&image, p.channel_tiles) * LANES;
    const int left = peel(&image, p.x.output) * p.x.stride - p.x.pad;
    const int top = peel(&image, p.y.output) * p.y.stride - p.y.pad;
    if (image >= p.images) {
        return;
    }
    totals total = (TOTAL)p.folding.identity;
    int count = 0;
#pragma unroll 9
    for (int tap = 0; tap < p.y.taps.value * p.x.taps.value; tap++) {
        int tap_y = tap;
        const int x = left + peel(&tap_y, p.x.taps) * p.x.dilation;
        const int y = top + tap_y * p.y.dilation;
        const bool is_inside = is_within(y, p.y.input) & is_within(x, p.x.input);
        const uint pixel = ((uint)image * p.y.input + y) * p.x.input + x;
        const reals stored =
            LOAD_IF(is_inside, INPUT, LANES, AT(input), pixel * p.channels + channel);
        total = is_inside ? fold(total, term(p.folding, stored)) : total;
        count += is_within(y - p.counted_y.first, p.counted_y.length) &
                 is_within(x - p.counted_x.first, p.counted_x.length);
    }
    const float factor =
        FOLD == FOLD_STEPS ? RAW(float, 1, AT(factors), count) : (p.is_mean ? 1.0f / count : 1.0f);
    store_results(&last, count ? conclude(p.folding, total, factor) : (reals)0.0f,
                  get_global_id(0) * LANES);
}
