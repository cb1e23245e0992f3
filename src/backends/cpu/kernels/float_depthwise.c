// Float32 depthwise convolution. A tile is some neighbouring pixels of one output row, for one
// vector of channels. The window slides along the tile with its row of taps in registers, so each
// input is loaded once for all the outputs that it reaches.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/vector.h"
#include "base/sizes.h"

#define TILE 7 // sums; with up to 7 taps and an input, that fits in 16 registers

// `taps` and `stride` are constants wherever this is used.
typedef struct window {
    size_t taps, stride;
} window;

// Where a tile stands in its row.
typedef struct place {
    size_t first, count; // of its outputs
    ptrdiff_t start;     // the input under its first tap, which may be in the padding
    uint32_t inside;     // bit i: input start + i is in the image
} place;

VEC_INLINE void slide(vf32 sums[TILE], const float *input, size_t at, size_t step,
                      const float *weights, window w, uint32_t inside) {
    vf32 taps[7];
    VEC_UNROLL
    for (size_t tap = 0; tap < w.taps; tap++) {
        taps[tap] = vf32_load(weights + (tap * VEC_LANES));
    }
    VEC_UNROLL
    for (size_t i = 0; i < ((TILE - 1) * w.stride) + w.taps; i++, at = vec_advance(at, step)) {
        if (__builtin_expect(inside >> i & 1, 1)) {
            const vf32 value = vf32_load(input + at);
            VEC_UNROLL
            for (size_t o = 0; o < TILE; o++) {
                if (i >= o * w.stride && i < (o * w.stride) + w.taps) {
                    sums[o] = vf32_fma(value, taps[i - (o * w.stride)], sums[o]);
                }
            }
        }
    }
}

VEC_INLINE void run_tile(const cpu_depthwise_row *row, place p, window w) {
    const size_t channels = row->channels;
    const vf32 low = vf32_splat(row->finish.low);
    const vf32 high = vf32_splat(row->finish.high);
    const float *block = row->weights;
    for (size_t next = 0; next < channels; next += VEC_LANES, block += row->taps * VEC_LANES) {
        const size_t channel = ulna_min_size(next, channels - VEC_LANES);
        vf32 sums[TILE];
        VEC_UNROLL
        for (size_t o = 0; o < TILE; o++) {
            sums[o] = vf32_load(row->finish.bias + channel);
        }
        const size_t at = ((size_t)p.start * channels) + channel;
        for (size_t y = 0; y < row->input_count; y++) {
            slide(sums, row->inputs[y], at, channels, block + (y * w.taps * VEC_LANES), w,
                  p.inside);
        }
        if (row->finish.addend) {
            const float *addend = row->finish.addend + (p.first * channels) + channel;
            VEC_UNROLL
            for (size_t o = 0; o < TILE; o++) {
                sums[o] += o < p.count ? vf32_load(addend + (o * channels)) : (vf32){0};
            }
        }
        float *out = row->out + (p.first * channels) + channel;
        VEC_UNROLL
        for (size_t o = 0; o < TILE; o++, out += channels) {
            if (o < p.count) {
                vf32_store(out, vf32_clamp(sums[o], low, high));
            }
        }
    }
}

static void activate_pixels(const cpu_depthwise_row *row, size_t first, size_t count) {
    if (row->finish.activate) {
        const size_t offset = first * row->channels;
        const cpu_block block = {row->out + offset, count, row->channels, row->channels};
        const cpu_finish finish = cpu_finish_at(&row->finish, offset, 0);
        finish.activate(&block, &finish);
    }
}

VEC_INLINE void run_row(const cpu_depthwise_row *row, window w) {
    const int64_t span = (int64_t)(((TILE - 1) * w.stride) + w.taps);
    const uint32_t all = (1U << span) - 1;
    for (size_t first = 0; first < row->x.output; first += TILE) {
        const size_t count = ulna_min_size(TILE, row->x.output - first);
        const ptrdiff_t start = (ptrdiff_t)(first * w.stride) - (ptrdiff_t)row->x.pad;
        const int64_t before = ulna_clamp_int(-start, 0, span);
        const int64_t until = ulna_clamp_int((int64_t)row->x.input - start, before, span);
        const uint32_t inside = (1U << until) - (1U << before);
        if (inside == all && count == TILE) {
            run_tile(row, (place){first, TILE, start, all}, w);
        } else {
            run_tile(row, (place){first, count, start, inside}, w);
        }
        activate_pixels(row, first, count);
    }
}

// Any window, dilation and number of channels, a pixel at a time.
static void run_any_row(const cpu_depthwise_row *row) {
    const cpu_conv_axis x = row->x;
    const size_t channels = row->channels;
    const size_t lanes = ulna_min_size(channels, VEC_LANES);
    const vf32 low = vf32_splat(row->finish.low);
    const vf32 high = vf32_splat(row->finish.high);
    for (size_t pixel = 0; pixel < x.output; pixel++) {
        const float *block = row->weights;
        for (size_t next = 0; next < channels; next += lanes, block += row->taps * VEC_LANES) {
            const size_t channel = ulna_min_size(next, channels - lanes);
            vf32 sum = vf32_load_first(row->finish.bias + channel, lanes);
            for (size_t tap = 0; tap < x.taps; tap++) {
                const size_t input = (pixel * x.stride) + (tap * x.dilation) - x.pad;
                for (size_t y = 0; input < x.input && y < row->input_count; y++) {
                    const float *from = row->inputs[y] + (input * channels) + channel;
                    const vf32 weight = vf32_load(block + (((y * x.taps) + tap) * VEC_LANES));
                    sum = vf32_fma(vf32_load_first(from, lanes), weight, sum);
                }
            }
            const size_t at = (pixel * channels) + channel;
            if (row->finish.addend) {
                sum += vf32_load_first(row->finish.addend + at, lanes);
            }
            vf32_store_first(row->out + at, vf32_clamp(sum, low, high), lanes);
        }
    }
    activate_pixels(row, 0, x.output);
}

#define SLIDING(taps, stride)                                                                      \
    static void slide_##taps##_by_##stride(const cpu_depthwise_row *row) {                         \
        run_row(row, (window){taps, stride});                                                      \
    }

SLIDING(3, 1)
SLIDING(3, 2)
SLIDING(5, 1)
SLIDING(5, 2)
SLIDING(7, 1)
SLIDING(7, 2)

static void depthwise(const cpu_depthwise_row *row) {
    static void (*const sliding[8][2])(const cpu_depthwise_row *) = {
        [3] = {slide_3_by_1, slide_3_by_2},
        [5] = {slide_5_by_1, slide_5_by_2},
        [7] = {slide_7_by_1, slide_7_by_2},
    };
    const cpu_conv_axis *x = &row->x;
    const bool slides = x->taps < 8 && x->stride <= 2 && x->dilation == 1 &&
                        row->channels >= VEC_LANES && sliding[x->taps][x->stride - 1];
    (slides ? sliding[x->taps][x->stride - 1] : run_any_row)(row);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.depthwise = depthwise;
}
