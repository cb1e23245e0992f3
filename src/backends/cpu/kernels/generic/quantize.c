// Between float32 and 8 bits, with a given encoding or with that of the values' own range.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"
#include "semantics/dynamic.h"

// A product with the divisor's rounded reciprocal, corrected once by its exact remainder, is the
// correctly rounded quotient (Markstein). That needs fused multiply-adds, and no underflow.
VEC_INLINE bool can_multiply_instead(float scale) {
    return VEC_TUNED && scale > 0x1p-60F && scale < 0x1p60F;
}

VEC_INLINE vf32 quotient_by_products(vf32 real, float scale, float reciprocal) {
    const vf32 bound = vf32_splat(512 * scale);
    const vf32 x = vf32_min(vf32_if_less(-bound, real, real, -bound), bound);
    const vf32 estimate = x * reciprocal;
    return vf32_fma(vf32_fma(estimate, vf32_splat(-scale), x), vf32_splat(reciprocal), estimate);
}

// `reciprocal` is 0 if it must divide.
VEC_INLINE vu8 quantize_vector(const float *x, size_t count, float scale, float reciprocal,
                               const vec_rounding *rounding) {
    vf32 scaled[4];
    VEC_EACH(i, 4) {
        const size_t start = i * VEC_LANES;
        const vf32 real = start < count ? vf32_load_first(x + start, count - start) : (vf32){0};
        scaled[i] = reciprocal != 0 ? quotient_by_products(real, scale, reciprocal)
                                    : vf32_scaled_within_range(real, vf32_splat(scale));
    }
    return vu8_round(scaled, rounding);
}

VEC_INLINE void quantize_run(const float *x, float scale, cpu_rounding rounding, uint8_t *y,
                             size_t count) {
    const vec_rounding lanes = vec_rounding_of(rounding);
    const float reciprocal = can_multiply_instead(scale) ? 1 / scale : 0;
    size_t i = 0;
    for (; i + VEC_BYTES <= count; i += VEC_BYTES) {
        vu8_store(y + i, quantize_vector(x + i, VEC_BYTES, scale, reciprocal, &lanes));
    }
    if (i < count) {
        vu8_store_part(y + i, quantize_vector(x + i, count - i, scale, reciprocal, &lanes),
                       count - i);
    }
}

static void quantize(const float *x, float scale, cpu_rounding rounding, uint8_t *y, size_t count) {
    quantize_run(x, scale, rounding, y, count);
}

static void dequantize(const uint8_t *x, float scale, cpu_rounding encoding, float *y,
                       size_t count) {
    const vec_centring centring = vec_centring_of(encoding);
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vf32_store(y + i, vf32_load_centred(x + i, VEC_LANES, &centring) * scale);
    }
    vf32_store_masked(y + i, vf32_load_centred(x + i, count - i, &centring) * scale,
                      vec_first(count - i));
}

// NaN widens nothing.
VEC_INLINE void widen_range(vf32 range[2], vf32 values) {
    range[0] = vf32_if_less(values, range[0], values, range[0]);
    range[1] = vf32_if_less(range[1], values, values, range[1]);
}

VEC_INLINE void range_of(const float *x, size_t count, float range[2]) {
    enum { CHAINS = 4 }; // so that no comparison waits for the one before
    vf32 ranges[CHAINS][2] = {{{0}}};
    size_t i = 0;
    for (; i + (CHAINS * VEC_LANES) <= count; i += CHAINS * VEC_LANES) {
        VEC_EACH(chain, CHAINS) {
            widen_range(ranges[chain], vf32_load(x + i + (chain * VEC_LANES)));
        }
    }
    for (; i < count; i += VEC_LANES) {
        widen_range(ranges[0], vf32_load_first(x + i, count - i));
    }
    range[0] = -vf32_largest(
        -vf32_min(vf32_min(ranges[0][0], ranges[1][0]), vf32_min(ranges[2][0], ranges[3][0])));
    range[1] = vf32_largest(
        vf32_max(vf32_max(ranges[0][1], ranges[1][1]), vf32_max(ranges[2][1], ranges[3][1])));
}

static void find_range(const float *x, size_t count, float range[2]) {
    range_of(x, count, range);
}

// All the encodings of some rows come first, so that their divisions overlap.
static void quantize_rows(const float *x, const cpu_block *y, cpu_row_encoding *encodings) {
    enum { TOGETHER = 4 };
    const size_t length = y->columns;
    for (size_t first = 0; first < y->rows; first += TOGETHER) {
        const size_t end = ulna_min_size(first + TOGETHER, y->rows);
        for (size_t row = first; row < end; row++) {
            float range[2];
            range_of(x + (row * length), length, range);
            const ulna_quantization found = ulna_dynamic_quantization(range[0], range[1]);
            encodings[row] = (cpu_row_encoding){found.scale, found.zero_point};
        }
        for (size_t row = first; row < end; row++) {
            quantize_run(x + (row * length), encodings[row].scale,
                         cpu_dynamic_rounding(encodings[row]),
                         (uint8_t *)y->data + (row * y->stride), length);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->quantize = quantize;
    kernels->dequantize = dequantize;
    kernels->find_range = find_range;
    kernels->quantize_rows = quantize_rows;
}
