// Pooling. A work-item makes LANES channels of one pixel. The host defines INPUT and VOLUME. For
// FOLD_INTEGERS, `factors` has one for each count of taps.
#include "folding.cl"

kernel void pool(const pool_parameters p, TENSOR(input), TENSOR(factors), EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    int image = get_global_id(0);
    const int channel = peel(&image, p.channel_tiles) * LANES;
    const int left = peel(&image, p.x.output) * p.x.stride - p.x.pad;
    const int top = peel(&image, p.y.output) * p.y.stride - p.y.pad;
    const int front = VOLUME ? peel(&image, p.z.output) * p.z.stride - p.z.pad : 0;
    if (image >= p.images) {
        return;
    }
    totals total = (TOTAL)p.folding.identity;
    int count = 0;
    const int taps = (VOLUME ? p.z.taps.value : 1) * p.y.taps.value * p.x.taps.value;
#pragma unroll 9
    for (int tap = 0; tap < taps; tap++) {
        int rest = tap;
        const int x = left + peel(&rest, p.x.taps) * p.x.dilation;
        const int y = top + (VOLUME ? peel(&rest, p.y.taps) : rest) * p.y.dilation;
        const int z = front + rest * p.z.dilation;
        const bool is_inside = (!VOLUME || is_within(z, p.z.input)) & is_within(y, p.y.input) &
                               is_within(x, p.x.input);
        const uint plane = VOLUME ? (uint)image * p.z.input + z : image;
        const uint pixel = (plane * p.y.input + y) * p.x.input + x;
        const reals stored =
            LOAD_IF(is_inside, INPUT, LANES, AT(input), pixel * p.channels + channel);
        total = is_inside ? fold(total, term(p.folding, stored)) : total;
        count += (!VOLUME || is_within(z - p.counted_z.first, p.counted_z.length)) &
                 is_within(y - p.counted_y.first, p.counted_y.length) &
                 is_within(x - p.counted_x.first, p.counted_x.length);
    }
    const float factor = FOLD == FOLD_INTEGERS ? RAW(float, 1, AT(factors), count)
                                               : (p.is_mean ? 1.0f / count : 1.0f);
    store_results(&last, count ? conclude(p.folding, total, factor) : (reals)0.0f,
                  get_global_id(0) * LANES);
}
