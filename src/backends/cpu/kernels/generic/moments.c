// The mean and the spread of each column of a short block, in two passes.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/table.h"

#define WIDE 4 // vectors at a time, to hide the latency of each addition

VEC_INLINE vf32 add_deviation(vf32 sum, vf32 deviation, bool squared) {
    return squared ? vf32_fma(deviation, deviation, sum) : sum + vf32_abs(deviation);
}

VEC_INLINE void measure_vectors(const cpu_moments *job, size_t first, size_t vectors,
                                size_t lanes) {
    const float *x = (const float *)job->x.data + first;
    vf32 means[WIDE] = {{0}};
    vf32 spreads[WIDE] = {{0}};
    for (size_t row = 0; job->centred && row < job->x.rows; row++) {
        VEC_EACH(v, vectors) {
            means[v] += vf32_load_first(x + (row * job->x.stride) + (v * VEC_LANES), lanes);
        }
    }
    VEC_EACH(v, vectors) {
        means[v] /= (float)job->x.rows;
    }
    for (size_t row = 0; row < job->x.rows; row++) {
        VEC_EACH(v, vectors) {
            const vf32 value = vf32_load_first(x + (row * job->x.stride) + (v * VEC_LANES), lanes);
            spreads[v] = add_deviation(spreads[v], value - means[v], job->squared);
        }
    }
    VEC_EACH(v, vectors) {
        vf32_store_first(job->means + first + (v * VEC_LANES), means[v], lanes);
        vf32_store_first(job->spreads + first + (v * VEC_LANES), spreads[v], lanes);
    }
}

// The sum of a dense column, or with `deviates` its spread about the mean.
VEC_INLINE float sum_along(const cpu_moments *job, bool deviates, float mean) {
    const float *x = job->x.data;
    const size_t count = job->x.rows;
    vf32 sums[WIDE] = {{0}};
    size_t i = 0;
    for (; i + (WIDE * VEC_LANES) <= count; i += WIDE * VEC_LANES) {
        VEC_EACH(v, WIDE) {
            const vf32 value = vf32_load(x + i + (v * VEC_LANES));
            sums[v] =
                deviates ? add_deviation(sums[v], value - mean, job->squared) : sums[v] + value;
        }
    }
    for (; i < count; i += VEC_LANES) {
        const vf32 value = vf32_load_or(x + i, count - i, mean);
        sums[0] = deviates ? add_deviation(sums[0], value - mean, job->squared) : sums[0] + value;
    }
    return vf32_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void measure(const cpu_moments *given) {
    const cpu_moments job = *given;
    if (job.x.stride == 1) {
        *job.means = job.centred ? sum_along(&job, false, 0) / (float)job.x.rows : 0;
        *job.spreads = sum_along(&job, true, *job.means);
        return;
    }
    size_t first = 0;
    for (; first + (WIDE * VEC_LANES) <= job.x.columns; first += WIDE * VEC_LANES) {
        measure_vectors(&job, first, WIDE, VEC_LANES);
    }
    for (; first < job.x.columns; first += VEC_LANES) {
        measure_vectors(&job, first, 1, job.x.columns - first);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->measure = measure;
}
