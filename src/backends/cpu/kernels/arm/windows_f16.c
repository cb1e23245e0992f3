// Float16 depthwise convolution and pooling. A depthwise tile is four outputs by two vectors of
// channels.
// Targets: neondot
#include "backends/cpu/kernels/simd/vector/neon_half.h"
#include "backends/cpu/kernels/table.h"

enum { LANES = CPU_HALF_LANES, TILE = CPU_HALF_TILE };

// Past the last channel, vectors move back and repeat some.
VEC_INLINE void convolve_channels(const cpu_half_tile *tile, size_t channel, size_t taps,
                                  size_t spacing) {
    const size_t channels = tile->out.columns;
    const size_t starts[2] = {ulna_min_size(channel, channels - LANES),
                              ulna_min_size(channel + LANES, channels - LANES)};
    const cpu_half *const *pixels = tile->pixels;
    const cpu_half *weights = tile->weights;
    vf16 sums[TILE][2];
    VEC_EACH(i, TILE * 2) {
        sums[i / 2][i % 2] = vf16_load(weights + starts[i % 2]);
    }
    VEC_ROLLED
    for (size_t y = 0; y < tile->rows; y++, pixels += cpu_half_tile_span(taps, spacing)) {
#pragma GCC unroll 5
        for (size_t x = 0; x < taps; x++) {
            weights += channels;
            VEC_EACH(i, TILE * 2) {
                const vf16 input = vf16_load(pixels[(i / 2 * spacing) + x] + starts[i % 2]);
                sums[i / 2][i % 2] =
                    vfmaq_f16(sums[i / 2][i % 2], input, vf16_load(weights + starts[i % 2]));
            }
        }
    }
    VEC_EACH(i, TILE * 2) {
        if (i / 2 < tile->out.rows) {
            vf16_store_first((cpu_half *)tile->out.data + (i / 2 * tile->out.stride) +
                                 starts[i % 2],
                             vf16_clamp(sums[i / 2][i % 2], vf16_round_splat(tile->low),
                                        vf16_round_splat(tile->high)),
                             LANES);
        }
    }
}

// `taps` and `spacing` are constants for the usual windows, whose outputs then share their loads.
VEC_INLINE void convolve(cpu_half_tile tile, size_t taps, size_t spacing) {
    for (size_t channel = 0; channel < tile.out.columns; channel += 2 * LANES) {
        convolve_channels(&tile, channel, taps, spacing);
    }
}

static void depthwise(const cpu_half_tile *tile) {
    if (tile->taps == 3 && tile->spacing == 1) {
        convolve(*tile, 3, 1);
    } else if (tile->taps == 3 && tile->spacing == 2) {
        convolve(*tile, 3, 2);
    } else if (tile->taps == 5 && tile->spacing == 1) {
        convolve(*tile, 5, 1);
    } else {
        convolve(*tile, tile->taps, tile->spacing);
    }
}

// A maximum passes over NaN. An average adds up in float32.
VEC_INLINE vf16 fold_window(const cpu_pool_windows *w, bool averages, const uint8_t *from,
                            size_t count) {
    vf16 largest = vf16_splat(0x7E00); // NaN
    vf32 sums[2] = {{0}};
    for (size_t y = 0; y < w->rows; y++, from += w->row_stride) {
        for (size_t x = 0; x < w->columns; x++) {
            const vf16 tap =
                vf16_load_first((const cpu_half *)(from + (x * w->pixel_stride)), count);
            largest = vmaxnmq_f16(largest, tap);
            sums[0] += vcvt_f32_f16(vget_low_f16(tap));
            sums[1] += vcvt_high_f32_f16(tap);
        }
    }
    return averages ? vcvt_high_f16_f32(vcvt_f16_f32(sums[0] * w->factor), sums[1] * w->factor)
                    : largest;
}

VEC_INLINE void pool(cpu_pool_windows w, bool averages) {
    for (size_t i = 0; i < w.count; i++, w.input += w.input_step, w.output += w.pixel_stride) {
        for (size_t c = 0; c < w.channels; c += LANES) {
            const vf16 result =
                fold_window(&w, averages, w.input + (c * sizeof(cpu_half)), w.channels - c);
            vf16_store_first((cpu_half *)w.output + c, result, w.channels - c);
        }
    }
}

static void max_pool(const cpu_pool_windows *windows) {
    pool(*windows, false);
}

static void average_pool(const cpu_pool_windows *windows) {
    pool(*windows, true);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->depthwise_f16 = depthwise;
    kernels->pool_f16 = (cpu_pool_kernels){max_pool, average_pool};
}
