// Conversions between float32 and 16-bit floats or quantised integers, other than bytes with one
// scale.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/halves.h"
#include "backends/cpu/kernels/table.h"

#include <math.h>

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

static void narrow_to_bfloat16(const float *from, uint16_t *restrict to, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[i] = ulna_float_to_bfloat16(from[i]);
    }
}

static void to_floats(const cpu_cast *given) {
    const cpu_cast job = *given;
    if (job.type == ULNA_FLOAT16) {
        widen_halves(job.other, job.floats, job.count);
        return;
    }
    if (job.type == ULNA_BFLOAT16) {
        const uint16_t *restrict halves = job.other;
        for (size_t i = 0; i < job.count; i++) {
            job.floats[i] = ulna_bfloat16_to_float(halves[i]);
        }
        return;
    }
    const int16_t *restrict from = job.other;
    for (size_t i = 0; i < job.count; i++) {
        job.floats[i] = (float)(from[i] - job.zero_point) * job.scale;
    }
}

// NaN gives `low`.
VEC_INLINE float bounded(float x, float low, float high) {
    const float raised = x > low ? x : low;
    return raised < high ? raised : high;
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

static void from_floats(const cpu_cast *job) {
    if (job->type == ULNA_FLOAT16) {
        narrow_halves(job->floats, job->other, job->count, job->converts);
    } else if (job->type == ULNA_BFLOAT16) {
        narrow_to_bfloat16(job->floats, job->other, job->count);
    } else {
        quantize_words(job);
    }
}

// NaN gives the lower bound.
VEC_INLINE void scale_vector(const cpu_scaling *job, size_t at, size_t lanes, vf32 scales,
                             vi32 zero_points) {
    float *stored = (float *)job->stored + at;
    if (job->quantizes) {
        const vf32 steps = vf32_load_first(job->floats + at, lanes) / scales;
        const vf32 low = vi32_to_float(job->low - zero_points);
        const vf32 high = vi32_to_float(job->high - zero_points);
        const vf32 within = vf32_min(high, vf32_if_less(low, steps, steps, low));
        vf32_store_first(stored, (vf32)(vf32_to_nearest(within) + zero_points), lanes);
    } else {
        const vi32 steps = (vi32)vf32_load_first(stored, lanes) - zero_points;
        vf32_store_first(job->floats + at, vi32_to_float(steps) * scales, lanes);
    }
}

static void scale_runs(const cpu_scaling *given) {
    const cpu_scaling job = *given;
    for (size_t run = 0; run < job.runs; run++) {
        vf32 scales = vf32_splat(job.scales[run]);
        vi32 zero_points = vi32_splat(job.zero_points ? job.zero_points[run] : job.zero_point);
        for (size_t i = 0; i < job.length; i += VEC_LANES) {
            const size_t lanes = job.length - i;
            if (job.each_element) {
                scales = vf32_load_first(job.scales + i, lanes);
            }
            if (job.each_element && job.zero_points) {
                zero_points = (vi32)vf32_load_first((const float *)job.zero_points + i, lanes);
            }
            scale_vector(&job, (run * job.length) + i, lanes, scales, zero_points);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->to_floats = to_floats;
    kernels->from_floats = from_floats;
    kernels->scale_runs = scale_runs;
}
