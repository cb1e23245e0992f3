// Max pooling over a band of rows, for pipelines.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"
#include "base/sizes.h"

#define MAX_TAPS 64

// NaN counts only where there is nothing else.
VEC_INLINE vf32 larger_number(vf32 best, vf32 value) {
#if defined(VEC_AVX512)
    return _mm512_mask_max_ps(best, _mm512_cmp_ps_mask(value, value, _CMP_ORD_Q), best, value);
#elif defined(VEC_NEON)
    return vmaxnmq_f32(best, value);
#else
    const vi32 is_number = vf32_abs(value) <= INFINITY;
    return (vf32)((is_number & (vi32)vf32_max(best, value)) | (~is_number & (vi32)best));
#endif
}

// `count` is a constant for the commonest windows.
VEC_INLINE void pool_pixels(const float *const *taps, size_t count, size_t stride,
                            const cpu_block *out) {
    const cpu_block block = *out;
    for (size_t pixel = 0; pixel < block.rows; pixel++) {
        for (size_t channel = 0; channel < block.columns; channel += VEC_LANES) {
            const size_t lanes = block.columns - channel;
            const size_t at = (pixel * stride) + channel;
            vf32 best = count ? vf32_load_first(taps[0] + at, lanes) : (vf32){0};
#pragma GCC unroll 8
            for (size_t i = 1; i < count; i++) {
                best = larger_number(best, vf32_load_first(taps[i] + at, lanes));
            }
            vf32_store_first((float *)block.data + (pixel * block.stride) + channel, best, lanes);
        }
    }
}

static void pool_row(const cpu_depthwise_band *band, size_t row) {
    const cpu_conv_axis *x = &band->x;
    const size_t channels = band->channels;
    const size_t span = ((x->taps - 1) * x->dilation) + 1;
    for (size_t pixel = 0; pixel < x->output;) {
        const size_t start = (pixel * x->stride) - x->pad;
        const float *taps[MAX_TAPS];
        size_t count = 0;
        for (size_t y = 0; y < band->y.taps; y++) {
            const float *input = band->inputs[(row * band->y.stride) + y];
            for (size_t at = start; input && at != start + span - 1 + x->dilation;
                 at += x->dilation) {
                if (at < x->input) {
                    taps[count++] = input + (at * channels);
                }
            }
        }
        // Windows that lie wholly within the row differ only by an offset.
        const bool is_inside = start < x->input && span <= x->input - start;
        const size_t alike = is_inside ? ((x->input - start - span) / x->stride) + 1 : 1;
        const cpu_block out = {band->out + (((row * x->output) + pixel) * channels),
                               ulna_min_size(alike, x->output - pixel), channels, channels};
        if (count == 4) {
            pool_pixels(taps, 4, x->stride * channels, &out);
        } else if (count == 9) {
            pool_pixels(taps, 9, x->stride * channels, &out);
        } else {
            pool_pixels(taps, count, x->stride * channels, &out);
        }
        pixel += out.rows;
    }
}

static void max_pool(const cpu_depthwise_band *band) {
    for (size_t row = 0; row < band->rows; row++) {
        pool_row(band, row);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->max_pool_rows = max_pool;
}
