// Casts and conversions between float32 and other types, as loops for the compiler to vectorise.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/halves.h"
#include "backends/cpu/kernels/table.h"

#include <math.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EACH(type, statement)                                                                      \
    for (size_t i = 0; i < job.count; i++) {                                                       \
        type *restrict other = job.other;                                                          \
        statement;                                                                                 \
    }                                                                                              \
    break
// NOLINTEND(bugprone-macro-parentheses)

static void widen_halves(const uint16_t *from, float *to, size_t count) {
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vf32_store(to + i, vf32_load_halves(from + i));
    }
    for (; i < count; i++) {
        to[i] = ulna_float16_to_float(from[i]);
    }
}

// Finite values stop at the bound.
VEC_INLINE vf32 saturated(vf32 x, vf32 bound) {
    return vf32_if_less(vf32_abs(x), vf32_splat(INFINITY), vf32_clamp(x, -bound, bound), x);
}

static void narrow_halves(const float *from, uint16_t *to, size_t count, bool saturates) {
    const vf32 bound = vf32_splat(saturates ? ULNA_FLOAT16_MAX : INFINITY);
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vf32_store_halves(to + i, saturated(vf32_load(from + i), bound));
    }
    for (; i < count; i++) {
        to[i] = ulna_float_to_float16(saturated(vf32_splat(from[i]), bound)[0]);
    }
}

static void to_floats(const cpu_cast *given) {
    const cpu_cast job = *given;
    const float scale = job.converts ? job.scale : 1;
    const int32_t zero_point = job.converts ? job.zero_point : 0;
    float *restrict y = job.floats;
    switch (job.type) {
    case ULNA_BOOL:
        EACH(uint8_t, y[i] = (float)(other[i] != 0));
    case ULNA_UINT8:
        EACH(uint8_t, y[i] = other[i]);
    case ULNA_INT8:
        EACH(int8_t, y[i] = other[i]);
    case ULNA_INT16:
        EACH(int16_t, y[i] = (float)(other[i] - zero_point) * scale);
    case ULNA_INT32:
        EACH(int32_t, y[i] = (float)other[i]);
    case ULNA_INT64:
        EACH(int64_t, y[i] = (float)(double)other[i]);
    default:
        widen_halves(job.other, y, job.count);
    }
}

// NaN gives `low`.
VEC_INLINE float bounded(float x, float low, float high) {
    const float raised = x > low ? x : low;
    return raised < high ? raised : high;
}

// Towards zero, and NaN gives 0. The bounds are whole numbers that int32 holds.
VEC_INLINE int32_t cut(float x, float low, float high) {
    return (int32_t)bounded(isnan(x) ? 0 : x, low, high);
}

VEC_INLINE int64_t cut_to_int64(float x) {
    return x >= 0x1p63F ? INT64_MAX : (int64_t)bounded(isnan(x) ? 0 : x, -0x1p63F, 0x1p63F);
}

static void quantize_words(const cpu_cast *given) {
    const cpu_cast job = *given;
    const float low = (float)(INT16_MIN - job.zero_point);
    const float high = (float)(INT16_MAX - job.zero_point);
    int16_t *restrict to = job.other;
    for (size_t i = 0; i < job.count; i++) {
        const float steps = rintf(bounded(job.floats[i] / job.scale, low, high));
        to[i] = (int16_t)((int32_t)steps + job.zero_point);
    }
}

static void from_floats(const cpu_cast *given) {
    const cpu_cast job = *given;
    const float *restrict x = job.floats;
    if (job.converts && job.type == ULNA_INT16) {
        quantize_words(given);
        return;
    }
    switch (job.type) {
    case ULNA_BOOL: // by its bits, since arithmetic takes a denormal number as zero
        EACH(uint8_t, other[i] = ulna_float_bits(x[i]) << 1 != 0);
    case ULNA_UINT8:
        EACH(uint8_t, other[i] = (uint8_t)cut(x[i], 0, UINT8_MAX));
    case ULNA_INT8:
        EACH(int8_t, other[i] = (int8_t)cut(x[i], INT8_MIN, INT8_MAX));
    case ULNA_INT16:
        EACH(int16_t, other[i] = (int16_t)cut(x[i], INT16_MIN, INT16_MAX));
    case ULNA_INT32:
        EACH(int32_t, other[i] = x[i] >= 0x1p31F ? INT32_MAX : cut(x[i], -0x1p31F, 0x1.FFFFFEp30F));
    case ULNA_INT64:
        EACH(int64_t, other[i] = cut_to_int64(x[i]));
    default:
        narrow_halves(x, job.other, job.count, job.converts);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->to_floats = to_floats;
    kernels->from_floats = from_floats;
}
