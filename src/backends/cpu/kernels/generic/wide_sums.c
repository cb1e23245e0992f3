// Sums that are too wide for the 8-bit kernels, or that become outputs of other types.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"

enum { CHUNK = 64 };

// Only the weights of a damaged file can make a sum wrap around.
static void add_products(const int16_t *restrict x, const int16_t *restrict weights,
                         int32_t *restrict sums, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sums[i] = (int32_t)((uint32_t)sums[i] + (uint32_t)(x[i] * weights[i]));
    }
}

// Both parts of a sum are exact in a double, so it is rounded once, to float32.
static void scale_sums(const cpu_wide_sums *job, size_t first, size_t count,
                       float *restrict scaled) {
    const int32_t *sums = job->sums + first;
    const float *scales = job->store.scales + first;
    const double *totals = job->totals + first;
    for (size_t i = 0; i < count; i++) {
        scaled[i] = (float)(totals[i] + sums[i]) * scales[i];
    }
}

VEC_INLINE void store_rounded(const cpu_wide_sums *job, size_t first, size_t count,
                              const float *scaled) {
    const cpu_store *store = &job->store;
    const bool has_words = store->type == ULNA_INT16;
    const int32_t zero_point = has_words ? job->zero_point : store->rounding.zero_point;
    const vf32 low =
        vf32_splat((has_words ? store->low : (float)store->rounding.low) - (float)zero_point);
    const vf32 high =
        vf32_splat((has_words ? store->high : (float)store->rounding.high) - (float)zero_point);
    int32_t rounded[CHUNK];
    for (size_t i = 0; i < count; i += VEC_LANES) {
        const vf32 bounded = vf32_min(vf32_max(vf32_load(scaled + i), low), high);
        vi32_store(rounded + i, vf32_to_nearest(bounded) + zero_point);
    }
    if (has_words) {
        int16_t *to = (int16_t *)job->output + first;
        for (size_t i = 0; i < count; i++) {
            to[i] = (int16_t)rounded[i];
        }
        return;
    }
    uint8_t *to = (uint8_t *)job->output + first;
    const uint8_t flip = store->rounding.flip;
    for (size_t i = 0; i < count; i++) {
        to[i] = (uint8_t)rounded[i] ^ flip;
    }
}

VEC_INLINE void store_floats(const cpu_wide_sums *job, size_t first, size_t count,
                             const float *scaled) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        const vf32 offsets = vf32_load(job->store.offsets + first + i);
        store_float_sums(&job->store, job->output, first + i, count - i,
                         vf32_load(scaled + i) + offsets);
    }
}

// A whole number modulo 2^32. Unlike a cast, this is defined for any value.
VEC_INLINE int32_t wrap_to_int32(double whole) {
    const double shifted = whole + 0x1.8p52;
    uint64_t bits = 0;
    memcpy(&bits, &shifted, sizeof bits);
    return (int32_t)bits;
}

static void store_wide_sums(const cpu_wide_sums *job) {
    if (job->store.type == ULNA_INT32) {
        for (size_t i = 0; i < job->count; i++) {
            ((int32_t *)job->output)[i] = wrap_to_int32(job->totals[i] + job->sums[i]);
        }
        return;
    }
    float scaled[CHUNK];
    for (size_t first = 0; first < job->count; first += CHUNK) {
        const size_t count = ulna_min_size(CHUNK, job->count - first);
        vf32_store(scaled + ((count - 1) / VEC_LANES * VEC_LANES), vf32_splat(0));
        scale_sums(job, first, count, scaled);
        if (job->store.type == ULNA_FLOAT32) {
            store_floats(job, first, count, scaled);
        } else {
            store_rounded(job, first, count, scaled);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->add_products_q16 = add_products;
    kernels->store_wide_sums = store_wide_sums;
}
