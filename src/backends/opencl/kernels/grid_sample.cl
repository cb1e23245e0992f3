// GridSample. A work-item makes LANES channels of one point. The host defines the types INPUT and
// GRID, the count of spatial AXES, and the TAPS along each: 1 for nearest, 2 for linear, 4 for
// cubic.
#include "epilogue.cl"
#include "grid_sample.h"

// -1 for zero padding.
static inline int source_of(const grid_parameters *p, long index, int length) {
    if (index >= 0 && index < length) {
        return (int)index;
    }
    if (!p->reflects || length == 1) {
        return p->reflects || p->repeats_border ? (index < 0 ? 0 : length - 1) : -1;
    }
    const long period = 2L * (length - p->aligns_corners);
    const long phase = (index % period + period) % period;
    return (int)(phase < length ? phase : period - phase - !p->aligns_corners);
}

static inline float weight_at(float a, float distance) {
    const float d = fabs(distance);
    if (TAPS < 4) {
        return TAPS == 1 ? 1 : 1 - d;
    }
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
}

typedef struct taps {
    int sources[TAPS];
    float weights[TAPS];
} taps;

static inline taps taps_at(const grid_parameters *p, float coordinate, int length) {
    const float position = p->aligns_corners ? (coordinate + 1) * 0.5f * (length - 1)
                                             : ((coordinate + 1) * length - 1) * 0.5f;
    const float finite = fmin(fmax(position, -p->farthest), p->farthest);
    const float base = TAPS == 1 ? rint(finite) : floor(finite);
    taps found;
#pragma unroll
    for (int i = 0; i < TAPS; i++) {
        const int shift = i - (TAPS - 1) / 2;
        found.sources[i] = source_of(p, (long)base + shift, length);
        found.weights[i] = weight_at(p->cubic_a, shift - (finite - base));
    }
    return found;
}

kernel void grid_sample(const grid_parameters p, TENSOR(input), TENSOR(grid), EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    int point = get_global_id(0);
    if (point >= p.count) {
        return;
    }
    const int channel = peel(&point, p.channel_tiles) * LANES;
    taps axes[AXES];
    int choices = 1;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        axes[axis] = taps_at(&p, LOAD(GRID, 1, AT(grid), point * AXES + axis), p.lengths[axis]);
        choices *= TAPS;
    }
    reals sum = 0.0f;
#pragma unroll
    for (int choice = 0; choice < choices; choice++) {
        uint pixel = divide(point, p.points);
        float weight = 1;
        bool exists = true;
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; axis--) {
            const int i = (choice >> (axis * (TAPS / 2))) % TAPS;
            pixel = pixel * p.lengths[axis] + axes[axis].sources[i];
            weight *= axes[axis].weights[i];
            exists &= axes[axis].sources[i] >= 0;
        }
        const uint at = pixel * p.channel_tiles.value * LANES + channel;
        sum = mad((reals)weight, LOAD_IF(exists, INPUT, LANES, AT(input), at), sum);
    }
    store_results(&last, sum, get_global_id(0) * LANES);
}
