// Normalize along the last axes, where a row fits in the registers of the work-items that share it:
// ROW_VECTORS each. The host defines the types INPUT, SCALE and BIAS, and IN_A_WARP if NVIDIA's
// lanes can exchange their sums directly.
#include "epilogue.cl"
#include "sharing.cl"
#include "statistics.h"

static inline float sum_row(share mine, local float *room, reals values) {
    float sum = sum_lanes(values);
#if IN_A_WARP
    for (int bit = 1; bit < mine.parts; bit *= 2) {
        sum += exchange(sum, bit);
    }
#else
    COMBINE(mine, room, sum, PLUS);
#endif
    return sum;
}

kernel void normalize_rows(const normalize_parameters p, TENSOR(input), TENSOR(scale), TENSOR(bias),
                           EPILOGUE_PARAMETERS) {
    local float room[SHARING_GROUP];
    const epilogue last = TAKE_EPILOGUE;
    const share mine = take_share(p.lines.sharing);
    const int length = mine.exists ? p.lines.length : 0;
    const int start = mine.task * length;
#define EACH_VECTOR(i, at)                                                                         \
    _Pragma("unroll") for (int i = 0, at = mine.part * LANES; i < ROW_VECTORS;                     \
                           i++, at += mine.parts * LANES)

    // Values are measured from the first, so that a large mean costs their sum no precision.
    const float origin = LOAD_IF(p.is_centred && mine.exists, INPUT, 1, AT(input), start);
    reals values[ROW_VECTORS];
    EACH_VECTOR(i, at) {
        values[i] = LOAD_IF(at < length, INPUT, LANES, AT(input), start + at);
    }
    reals sums = 0.0f;
    EACH_VECTOR(i, at) {
        values[i] -= at < length ? origin : 0.0f;
        sums += values[i];
    }
    const float total = sum_row(mine, room, sums);
    const float mean = p.is_centred ? total / p.lines.length : 0.0f;
    sums = 0.0f;
    EACH_VECTOR(i, at) {
        values[i] -= at < length ? mean : 0.0f;
        sums = mad(values[i], values[i], sums);
    }
    const float variance = sum_row(mine, room, sums) / p.lines.length + p.epsilon;
    const float factor = variance == 0 ? 0 : 1 / sqrt(variance);
    EACH_VECTOR(i, at) {
        const int within = at < length ? at : 0;
        const reals gain =
            LOAD_IF(p.scale.exists, SCALE, LANES, AT(scale), within) + (float)!p.scale.exists;
        const reals shift = LOAD_IF(p.bias.exists, BIAS, LANES, AT(bias), within);
        values[i] = mad(values[i] * factor, gain, shift);
    }
    EACH_VECTOR(i, at) {
        if (at < length) {
            store_results(&last, values[i], start + at);
        }
    }
}
