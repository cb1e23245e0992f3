// Sums that are too wide for the 8-bit kernels, or that become outputs of other types.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"

// One for each lane of a vf32, in two registers or in half of one.
typedef double lane_doubles __attribute__((vector_size(8 * VEC_LANES), aligned(8)));
typedef int16_t lane_words __attribute__((vector_size(2 * VEC_LANES)));
typedef uint8_t lane_bytes __attribute__((vector_size(VEC_LANES)));

// The first `count` of VEC_LANES elements of that size.
VEC_INLINE void store_first(void *to, const void *lanes, size_t count, size_t size) {
    if (count >= VEC_LANES) {
        memcpy(to, lanes, VEC_LANES * size);
        return;
    }
    vu8 padded = {0};
    memcpy(&padded, lanes, VEC_LANES * size);
    vu8_store_part(to, padded, count * size);
}

// ---- Depthwise products

VEC_INLINE vi32 load_centred(const cpu_tap_products *job, bool has_bytes, size_t at, size_t count) {
    const size_t size = has_bytes ? 1 : sizeof(int16_t);
    const uint8_t *from = (const uint8_t *)job->input + (at * size);
    vu8 padded;
    if (count < VEC_LANES) {
        padded = vu8_load_part(from, count * size);
        from = (const uint8_t *)&padded;
    }
    return has_bytes ? (vi32_load_u8(from) ^ job->encoding.flip) - job->encoding.zero_point
                     : vi32_load_i16(from);
}

// Only the weights of a damaged file can make a sum wrap around.
VEC_INLINE void add_column(const cpu_tap_products *job, bool has_bytes, size_t channel,
                           size_t count) {
    const vu32 weights = (vu32)vi32_load_i16(job->weights + channel);
    int32_t *sums = (int32_t *)job->sums.data + channel;
    for (size_t pixel = 0; pixel < job->sums.rows; pixel++, sums += job->sums.stride) {
        const vi32 x = load_centred(job, has_bytes, (pixel * job->input_stride) + channel, count);
        vi32_store(sums, vi32_add(vi32_load(sums), (vi32)((vu32)x * weights)));
    }
}

VEC_INLINE void add_columns(cpu_tap_products job, bool has_bytes) {
    size_t channel = 0;
    for (; channel + VEC_LANES <= job.sums.columns; channel += VEC_LANES) {
        add_column(&job, has_bytes, channel, VEC_LANES);
    }
    if (channel < job.sums.columns) {
        add_column(&job, has_bytes, channel, job.sums.columns % VEC_LANES);
    }
}

static void add_tap_products(const cpu_tap_products *job) {
    if (job->has_bytes) {
        add_columns(*job, true);
    } else {
        add_columns(*job, false);
    }
}

// ---- Totals

// It is written to `*total`, as a vector of doubles is too wide to return.
VEC_INLINE void find_total(const cpu_wide_sums *job, size_t row, size_t column,
                           lane_doubles *total) {
    const int32_t *sums = job->sums + (row * job->sums_stride) + column;
    *total = *(const lane_doubles *)(job->totals + (row * job->totals_stride) + column) +
             (__builtin_convertvector(vi32_load(sums), lane_doubles) * job->unit);
}

static void add_wide_sums(const cpu_wide_sums *given, double *totals) {
    const cpu_wide_sums job = *given;
    for (size_t row = 0; row < job.out.rows; row++) {
        for (size_t i = 0; i < job.out.columns; i += VEC_LANES) {
            find_total(&job, row, i, (lane_doubles *)(totals + (row * job.sums_stride) + i));
        }
    }
}

// Whole numbers are taken modulo 2^32, which moves those that int32 cannot hold by at least that.
VEC_INLINE vi32 saturate_to_int32(const lane_doubles *whole) {
    typedef int64_t lane_bits __attribute__((vector_size(8 * VEC_LANES)));
    const vi32 wrapped = __builtin_convertvector((lane_bits)(*whole + 0x1.8p52), vi32);
    const vf32 lost = __builtin_convertvector(*whole, vf32) - vi32_to_float(wrapped);
    const vi32 is_over = lost > 0x1p31F;
    const vi32 is_under = lost < -0x1p31F;
    return (wrapped & ~(is_over | is_under)) | (is_over & INT32_MAX) | (is_under & INT32_MIN);
}

// A total is exact in a double, so it is rounded once, to float32.
VEC_INLINE void store_block(cpu_wide_sums job, ulna_type type) {
    const cpu_store *store = &job.store;
    const bool has_words = type == ULNA_INT16;
    const int32_t zero_point = has_words ? job.zero_point : store->rounding.zero_point;
    const vf32 low =
        vf32_splat((has_words ? store->low : (float)store->rounding.low) - (float)zero_point);
    const vf32 high =
        vf32_splat((has_words ? store->high : (float)store->rounding.high) - (float)zero_point);
    for (size_t row = 0; row < job.out.rows; row++) {
        for (size_t i = 0; i < job.out.columns; i += VEC_LANES) {
            const size_t at = (row * job.out.stride) + i;
            const size_t left = job.out.columns - i;
            lane_doubles total;
            find_total(&job, row, i, &total);
            const vf32 scaled = __builtin_convertvector(total, vf32) * vf32_load(store->scales + i);
            const vi32 rounded =
                vf32_to_nearest(vf32_min(vf32_max(scaled, low), high)) + zero_point;
            if (type == ULNA_INT32) {
                vf32_store_first((float *)job.out.data + at, (vf32)saturate_to_int32(&total), left);
            } else if (type == ULNA_FLOAT32) {
                store_float_sums(store, job.out.data, at, left,
                                 scaled + vf32_load(store->offsets + i));
            } else if (has_words) {
                const lane_words words = __builtin_convertvector(rounded, lane_words);
                store_first((int16_t *)job.out.data + at, &words, left, sizeof(int16_t));
            } else {
                const lane_bytes bytes =
                    __builtin_convertvector(rounded ^ store->rounding.flip, lane_bytes);
                store_first((uint8_t *)job.out.data + at, &bytes, left, 1);
            }
        }
    }
}

static void store_wide_sums(const cpu_wide_sums *job) {
    switch (job->store.type) {
    case ULNA_INT32:
        store_block(*job, ULNA_INT32);
        break;
    case ULNA_FLOAT32:
        store_block(*job, ULNA_FLOAT32);
        break;
    case ULNA_INT16:
        store_block(*job, ULNA_INT16);
        break;
    default:
        store_block(*job, ULNA_UINT8);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->add_tap_products = add_tap_products;
    kernels->add_wide_sums = add_wide_sums;
    kernels->store_wide_sums = store_wide_sums;
}
