// Float32 depthwise convolution. A tile is some neighbouring pixels of one output row, for one
// vector of channels. The window slides along the tile with its row of taps in registers, so each
// input is loaded once for all the outputs that it reaches. Tiles go down the band before they move
// to the next channels, so that the rows which they share are still in the level-1 cache.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/vector.h"
#include "base/sizes.h"

#define TILE 7 // sums; with up to 7 taps and an input, that fits in 16 registers

// A square window. The fields are constants wherever this is used.
typedef struct window {
    size_t taps, stride;
    bool is_narrow; // there are fewer channels than lanes
} window;

// Where a tile stands in its row.
typedef struct place {
    size_t first, count; // of its outputs
    size_t start;        // the input under its first tap; it wraps around if that is in the padding
    uint32_t inside;     // bit i: input start + i is in the image
} place;

VEC_INLINE size_t span_of(window w) {
    return ((TILE - 1) * w.stride) + w.taps;
}

VEC_INLINE vf32 load_channels(const float *from, size_t channels, window w) {
    return w.is_narrow ? vf32_load_masked(from, vec_first(channels)) : vf32_load(from);
}

VEC_INLINE void store_channels(float *to, vf32 value, size_t channels, window w) {
    if (w.is_narrow) {
        vf32_store_masked(to, value, vec_first(channels));
    } else {
        vf32_store(to, value);
    }
}

VEC_INLINE void slide(vf32 sums[TILE], const float *input, size_t at, size_t step,
                      const float *weights, window w, uint32_t inside) {
    vf32 taps[7];
    VEC_EACH(tap, w.taps) {
        taps[tap] = vf32_load(weights + (tap * VEC_LANES));
    }
    VEC_EACH(i, span_of(w)) {
        if (__builtin_expect(inside >> i & 1, 1)) {
            const vf32 value = load_channels(input + at, step, w);
            VEC_EACH(o, TILE) {
                if (i >= o * w.stride && i < (o * w.stride) + w.taps) {
                    sums[o] = vf32_fma(value, taps[i - (o * w.stride)], sums[o]);
                }
            }
        }
        at = vec_advance(at, step);
    }
}

VEC_INLINE void run_column(const cpu_depthwise_band *band, place p, window w) {
    const size_t channels = band->channels;
    const size_t row_floats = band->x.output * channels;
    const size_t rows = band->rows;
    const vf32 low = vf32_splat(band->finish.low);
    const vf32 high = vf32_splat(band->finish.high);
    const float *weights = band->weights;
    for (size_t next = 0; next < channels; next += VEC_LANES) {
        const size_t channel = w.is_narrow ? 0 : ulna_min_size(next, channels - VEC_LANES);
        const vf32 bias = load_channels(band->finish.bias + channel, channels, w);
        float *out = band->out + (p.first * channels) + channel;
        for (size_t row = 0; row < rows; row++, out += row_floats) {
            vf32 sums[TILE];
            VEC_EACH(o, TILE) {
                sums[o] = bias;
            }
#pragma GCC unroll 3
            for (size_t y = 0; y < w.taps; y++) {
                const float *input = band->inputs[(row * w.stride) + y];
                if (__builtin_expect(input != NULL, 1)) {
                    slide(sums, input, (p.start * channels) + channel, channels,
                          weights + (y * w.taps * VEC_LANES), w, p.inside);
                }
            }
            size_t at = 0;
            VEC_EACH(o, TILE) {
                if (o < p.count) {
                    store_channels(out + at, vf32_clamp(sums[o], low, high), channels, w);
                }
                at = vec_advance(at, channels);
            }
        }
        weights += w.taps * w.taps * VEC_LANES;
    }
}

// The commonest places get code with no tests in it.
VEC_INLINE void run_band(const cpu_depthwise_band *band, window w) {
    const int64_t span = (int64_t)span_of(w);
    const uint32_t all = (1U << span) - 1;
    for (size_t first = 0; first < band->x.output; first += TILE) {
        const size_t count = ulna_min_size(TILE, band->x.output - first);
        const int64_t start = (int64_t)(first * w.stride) - (int64_t)band->x.pad;
        const int64_t before = ulna_clamp_int(-start, 0, span);
        const int64_t until = ulna_clamp_int((int64_t)band->x.input - start, before, span);
        const uint32_t inside = (1U << until) - (1U << before);
        const uint32_t half = (uint32_t)w.taps / 2;
        const uint32_t middle = (all >> half) & (all << half);
        if (VEC_TUNED && !w.is_narrow && (inside & middle) == middle && count == TILE) {
            run_column(band, (place){first, TILE, (size_t)start, inside | middle}, w);
        } else {
            run_column(band, (place){first, count, (size_t)start, inside}, w);
        }
    }
}

// Any window, dilation and number of channels, a pixel at a time.
static void run_any_row(const cpu_depthwise_band *band, size_t row) {
    const cpu_conv_axis x = band->x;
    const size_t channels = band->channels;
    const size_t lanes = ulna_min_size(channels, VEC_LANES);
    const float *const *inputs = band->inputs + (row * band->y.stride);
    const vf32 low = vf32_splat(band->finish.low);
    const vf32 high = vf32_splat(band->finish.high);
    for (size_t pixel = 0; pixel < x.output; pixel++) {
        float *out = band->out + (((row * x.output) + pixel) * channels);
        const float *weights = band->weights;
        for (size_t next = 0; next < channels; next += lanes) {
            const size_t channel = ulna_min_size(next, channels - lanes);
            vf32 sum = vf32_load_first(band->finish.bias + channel, lanes);
            for (size_t y = 0; y < band->y.taps; y++, weights += x.taps * VEC_LANES) {
                size_t input = (pixel * x.stride) - x.pad;
                for (size_t tap = 0; inputs[y] && tap < x.taps; tap++, input += x.dilation) {
                    if (input < x.input) {
                        const float *from = inputs[y] + (input * channels) + channel;
                        sum = vf32_fma(vf32_load_first(from, lanes),
                                       vf32_load(weights + (tap * VEC_LANES)), sum);
                    }
                }
            }
            vf32_store_first(out + channel, vf32_clamp(sum, low, high), lanes);
        }
    }
}

#define SLIDING(name, ...)                                                                         \
    static void name(const cpu_depthwise_band *band) {                                             \
        run_band(band, (window){__VA_ARGS__});                                                     \
    }

SLIDING(narrow_3_by_1, 3, 1, true)
SLIDING(narrow_3_by_2, 3, 2, true)
SLIDING(slide_3_by_1, 3, 1)
SLIDING(slide_3_by_2, 3, 2)
#if VEC_TUNED
SLIDING(slide_5_by_1, 5, 1)
SLIDING(slide_5_by_2, 5, 2)
SLIDING(slide_7_by_1, 7, 1)
SLIDING(slide_7_by_2, 7, 2)
#endif

typedef void band_kernel(const cpu_depthwise_band *band);

static band_kernel *sliding_kernel(const cpu_depthwise_band *band) {
    static band_kernel *const kernels[2][8][2] = {
        [false][3] = {slide_3_by_1, slide_3_by_2},
        [true][3] = {narrow_3_by_1, narrow_3_by_2},
#if VEC_TUNED
        [false][5] = {slide_5_by_1, slide_5_by_2},
        [false][7] = {slide_7_by_1, slide_7_by_2},
#endif
    };
    const cpu_conv_axis *x = &band->x;
    const bool is_square = x->taps == band->y.taps && x->stride == band->y.stride;
    const bool slides = is_square && x->taps < 8 && x->stride <= 2 && x->dilation == 1;
    return slides ? kernels[band->channels < VEC_LANES][x->taps][x->stride - 1] : NULL;
}

static void depthwise(const cpu_depthwise_band *band) {
    band_kernel *const kernel = sliding_kernel(band);
    if (kernel) {
        kernel(band);
        return;
    }
    for (size_t row = 0; row < band->rows; row++) {
        run_any_row(band, row);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.depthwise = depthwise;
}
