// Quantised pooling, searching and resizing.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"
#include "base/half.h"

VEC_INLINE vu8 window_maximum(const cpu_pool_windows *w, const uint8_t *from, size_t count) {
    vu8 largest = vu8_splat(w->rounding.low);
    for (size_t y = 0; y < w->rows; y++, from += w->row_stride) {
        for (size_t x = 0; x < w->columns; x++) {
            const vu8 stored = vu8_load_part(from + (x * w->pixel_stride), count);
            largest = vu8_max(largest, stored ^ w->encoding.flip);
        }
    }
    return vu8_min(largest, vu8_splat(w->rounding.high)) ^ w->rounding.flip;
}

VEC_INLINE vu8 window_average(const cpu_pool_windows *w, const uint8_t *from, size_t count) {
    const vi32 start = vi32_splat(-(int32_t)(w->rows * w->columns) * w->encoding.zero_point);
    vi32 sums[4] = {start, start, start, start};
    for (size_t y = 0; y < w->rows; y++, from += w->row_stride) {
        for (size_t x = 0; x < w->columns; x++) {
            uint8_t bytes[VEC_BYTES];
            vu8_store(bytes, vu8_load_part(from + (x * w->pixel_stride), count) ^ w->encoding.flip);
            VEC_UNROLL
            for (size_t i = 0; i < 4; i++) {
                sums[i] += vi32_load_u8(bytes + (i * VEC_LANES));
            }
        }
    }
    vf32 scaled[4];
    VEC_UNROLL
    for (size_t i = 0; i < 4; i++) {
        scaled[i] = vf32_min(vf32_splat(512), vi32_to_float(sums[i]) * w->factor);
        scaled[i] = vf32_max(vf32_splat(-512), scaled[i]);
    }
    const vec_rounding rounding = vec_rounding_of(w->rounding);
    return vu8_round(scaled, &rounding);
}

VEC_INLINE void pool(cpu_pool_windows w, bool averages) {
    for (size_t i = 0; i < w.count; i++, w.input += w.input_step, w.output += w.pixel_stride) {
        size_t c = 0;
        for (; c + VEC_BYTES <= w.channels; c += VEC_BYTES) {
            vu8_store(w.output + c, averages ? window_average(&w, w.input + c, VEC_BYTES)
                                             : window_maximum(&w, w.input + c, VEC_BYTES));
        }
        const size_t rest = w.channels - c;
        if (rest) {
            const vu8 result = averages ? window_average(&w, w.input + c, rest)
                                        : window_maximum(&w, w.input + c, rest);
            vu8_store_part(w.output + c, result, rest);
        }
    }
}

static void max_pool(const cpu_pool_windows *windows) {
    pool(*windows, false);
}

static void average_pool(const cpu_pool_windows *windows) {
    pool(*windows, true);
}

// A byte and its place make one key. Under this exponent keys are ordered as floats too.
#define KEY_EXPONENT (1 << 30)

// The largest key that each lane meets along a line.
VEC_INLINE vf32 keys_of_line(const uint8_t *x, size_t count, int32_t key_flip, vi32 places) {
    if (count < VEC_LANES) {
        const vi32 keys = (vi32_load_u8_part(x, count) << 16) ^ (places ^ key_flip);
        return (vf32)(keys & (places < (int32_t)count));
    }
    const size_t last = count - VEC_LANES;
    vf32 best = (vf32)((vi32_load_u8(x + last) << 16) ^ ((places + (int32_t)last) ^ key_flip));
    for (size_t start = 0; start < last; start += VEC_LANES, places += VEC_LANES) {
        best = vf32_max(best, (vf32)((vi32_load_u8(x + start) << 16) ^ (places ^ key_flip)));
    }
    return best;
}

// Lane i of the result is the largest of vector i.
VEC_INLINE vf32 largest_of_each(vf32 vectors[VEC_LANES]) {
    VEC_UNROLL
    for (size_t count = VEC_LANES / 2; count > 0; count /= 2) {
        VEC_EACH(i, count) {
            vf32 low;
            vf32 high;
            vf32_zip(vectors[i], vectors[i + count], &low, &high);
            vectors[i] = vf32_max(low, high);
        }
    }
    return vectors[0];
}

static void find_largest(const cpu_block *given, uint8_t flip, bool last, uint32_t *places) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const cpu_block lines = *given;
    const vi32 lanes = vi32_load(numbers);
    const int32_t key_flip = KEY_EXPONENT | (flip << 16) | (last ? 0 : 0xFFFF);
    const uint8_t *line = lines.data;
    size_t done = 0;
    for (; done + VEC_LANES <= lines.rows; done += VEC_LANES) {
        vf32 keys[VEC_LANES];
        VEC_ROLLED
        for (size_t i = 0; i < VEC_LANES; i++, line += lines.stride) {
            keys[i] = keys_of_line(line, lines.columns, key_flip, lanes);
        }
        vi32_store(places + done, ((vi32)largest_of_each(keys) ^ key_flip) & 0xFFFF);
    }
    for (; done < lines.rows; done++, line += lines.stride) {
        const float key = vf32_largest(keys_of_line(line, lines.columns, key_flip, lanes));
        places[done] = (ulna_float_bits(key) ^ (uint32_t)key_flip) & 0xFFFF;
    }
}

static void blend_pixels(const uint8_t *x, cpu_rounding encoding, const cpu_blend *blends,
                         size_t count, size_t channels, float *y) {
    const vec_centring centring = vec_centring_of(encoding);
    for (const cpu_blend *blend = blends; blend < blends + count; blend++, y += channels) {
        for (size_t c = 0; c < channels; c += VEC_LANES) {
            const vf32 low = vf32_load_centred(x + blend->low + c, channels - c, &centring);
            const vf32 high = vf32_load_centred(x + blend->high + c, channels - c, &centring);
            vf32_store(y + c, low + ((high - low) * blend->fraction));
        }
    }
}

static void blend_rows(const float *low, const float *high, float fraction, float factor,
                       cpu_rounding rounding, uint8_t *y, size_t count) {
    const vec_rounding lanes = vec_rounding_of(rounding);
    for (size_t done = 0; done < count; done += VEC_BYTES) {
        vf32 scaled[4];
        VEC_UNROLL
        for (size_t i = 0; i < 4; i++) {
            const vf32 a = vf32_load(low + done + (i * VEC_LANES));
            const vf32 b = vf32_load(high + done + (i * VEC_LANES));
            scaled[i] = (a + ((b - a) * fraction)) * factor;
        }
        vu8_store_part(y + done, vu8_round(scaled, &lanes), ulna_min_size(VEC_BYTES, count - done));
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->pool_q8 = (cpu_pool_kernels){max_pool, average_pool};
    kernels->find_largest = find_largest;
    kernels->blend_pixels = blend_pixels;
    kernels->blend_rows = blend_rows;
}
