// Sums that are too wide for the 8-bit kernels, or that become outputs of other types.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/bytes.h"

enum { CHUNK = 64 };

// Only the weights of a damaged file can make a sum wrap around.
static void multiply_words(const int16_t *restrict x, const int16_t *restrict weights,
                           int32_t *restrict sums, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sums[i] = (int32_t)((uint32_t)sums[i] + (uint32_t)(x[i] * weights[i]));
    }
}

// Both parts of a sum are exact in a double, so it is rounded once, to float32.
static void scale_sums(const cpu_sums *job, size_t first, size_t count, float *restrict steps) {
    const int32_t *sums = job->sums + first;
    const float *factors = job->factors + first;
    const double *totals = job->totals ? job->totals + first : NULL;
    for (size_t i = 0; i < count; i++) {
        steps[i] = (totals ? (float)(totals[i] + sums[i]) : (float)sums[i]) * factors[i];
    }
}

static void store_rounded(const cpu_sums *job, size_t first, size_t count, const float *steps) {
    const vf32 low = vf32_splat((float)(job->low - job->zero_point));
    const vf32 high = vf32_splat((float)(job->high - job->zero_point));
    int32_t stored[CHUNK];
    for (size_t i = 0; i < count; i += VEC_LANES) {
        const vf32 bounded = vf32_min(vf32_max(vf32_load(steps + i), low), high);
        vi32_store(stored + i, vf32_to_nearest(bounded) + job->zero_point);
    }
    if (job->type == ULNA_INT16) {
        int16_t *to = (int16_t *)job->output + first;
        for (size_t i = 0; i < count; i++) {
            to[i] = (int16_t)stored[i];
        }
        return;
    }
    uint8_t *to = (uint8_t *)job->output + first;
    for (size_t i = 0; i < count; i++) {
        to[i] = (uint8_t)stored[i];
    }
}

// A whole number modulo 2^32. Unlike a cast, this is defined for any value.
VEC_INLINE int32_t wrap_to_int32(double whole) {
    const double shifted = whole + 0x1.8p52;
    uint64_t bits = 0;
    memcpy(&bits, &shifted, sizeof bits);
    return (int32_t)bits;
}

static void finish_sums(const cpu_sums *job) {
    if (job->type == ULNA_INT32) {
        for (size_t i = 0; i < job->count; i++) {
            ((int32_t *)job->output)[i] = wrap_to_int32(job->totals[i] + job->sums[i]);
        }
    } else if (job->type == ULNA_FLOAT32) {
        float *to = job->output;
        scale_sums(job, 0, job->count, to);
        for (size_t i = 0; i < job->count; i++) {
            to[i] += job->addends[i];
        }
    } else {
        float steps[CHUNK] = {0};
        for (size_t first = 0; first < job->count; first += CHUNK) {
            const size_t count = ulna_min_size(CHUNK, job->count - first);
            scale_sums(job, first, count, steps);
            store_rounded(job, first, count, steps);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->integer.multiply_words = multiply_words;
    kernels->integer.finish_sums = finish_sums;
}
