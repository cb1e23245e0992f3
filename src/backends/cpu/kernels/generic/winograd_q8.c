// The transforms of Winograd's F(2,3) and F(4,3), in whole numbers. Inputs and weights stay within
// 16 bits. Sums may wrap, which loses nothing: each output is a known multiple of a true sum that
// is known to be small.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"

enum { MAX_SIDE = 6, WORDS = 2 * VEC_LANES };

#define INVERSE_OF_9 954437177U // modulo 2^32

VEC_INLINE void transform_input_line(size_t side, const vi16 d[MAX_SIDE], vi16 *to, size_t stride) {
    if (side == 2) {
        to[0] = d[0] - d[2];
        to[stride] = d[1] + d[2];
        to[2 * stride] = d[2] - d[1];
        to[3 * stride] = d[1] - d[3];
        return;
    }
    const vi16 even = d[4] - d[2];
    const vi16 odd = d[3] - d[1];
    const vi16 even_by_4 = d[4] - (d[2] * 4);
    const vi16 odd_by_4 = d[3] - (d[1] * 4);
    to[0] = ((d[0] - d[2]) * 4) + even;
    to[stride] = even_by_4 + odd_by_4;
    to[2 * stride] = even_by_4 - odd_by_4;
    to[3 * stride] = even + (odd * 2);
    to[4 * stride] = even - (odd * 2);
    to[5 * stride] = d[5] - d[3] - (odd * 4);
}

VEC_INLINE vi16 load_few(const uint8_t *from, size_t count) {
    const vu8 part = vu8_load_part(from, count);
    return vi16_load_u8(&part);
}

static void transform_weights(size_t side, const cpu_winograd_filter *filter) {
    static const int16_t by_2[][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    static const int16_t by_4[][3] = {{6, 0, 0}, {-2, -2, -2}, {-2, 2, -2},
                                      {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};
    const int16_t *down = (side == 2 ? by_2 : by_4)[filter->position / (side + 2)];
    const int16_t *across = (side == 2 ? by_2 : by_4)[filter->position % (side + 2)];
    const vi16 flip = vi16_splat(filter->encoding.flip);
    const vi16 zero_point = vi16_splat(filter->encoding.zero_point);
    for (size_t c = 0; c < filter->channels; c += WORDS) {
        const size_t count = filter->channels - c;
        vi16 sum = {0};
        VEC_ROLLED
        for (size_t tap = 0; tap < 9; tap++) {
            const uint8_t *from = filter->window + (tap * filter->channels) + c;
            const vi16 stored = count < WORDS ? load_few(from, count) : vi16_load_u8(from);
            sum += ((stored ^ flip) - zero_point) * (int16_t)(down[tap / 3] * across[tap % 3]);
        }
        vu8_store(filter->to + c, (vu8)sum);
    }
    if (filter->channels % 2) {
        filter->to[filter->channels] = 0;
    }
}

// `count` channels of one tile. Inputs count from 128, which halves the range of the sums.
VEC_INLINE void transform_input_vector(const cpu_winograd_input *job, size_t side, size_t channel,
                                       size_t count) {
    const vi16 padding = vi16_splat((int16_t)(job->encoding.zero_point - 128));
    vi16 half_done[MAX_SIDE * MAX_SIDE];
    VEC_ROLLED
    for (size_t y = 0; y < side + 2; y++) {
        vi16 row[MAX_SIDE];
        const unsigned present = job->rows >> y & 1 ? job->columns : 0;
        VEC_UNROLL
        for (size_t x = 0; x < side + 2; x++) {
            row[x] = padding;
            if (__builtin_expect(present >> x & 1, 1)) {
                const uint8_t *from =
                    (const uint8_t *)job->image +
                    (job->corner + (y * job->row_stride) + (x * job->channels) + channel);
                const vi16 stored = count < WORDS ? load_few(from, count) : vi16_load_u8(from);
                row[x] = (stored ^ vi16_splat(job->encoding.flip)) - 128;
            }
        }
        transform_input_line(side, row, half_done + y, MAX_SIDE);
    }
    const size_t stride = job->position_stride / WORDS;
    vi16 *to = (vi16 *)((int16_t *)job->to + (channel / WORDS * job->vector_stride));
    VEC_UNROLL
    for (size_t x = 0; x < side + 2; x++) {
        transform_input_line(side, half_done + (x * MAX_SIDE), to + (x * stride),
                             (side + 2) * stride);
    }
}

VEC_INLINE void transform_input_as(cpu_winograd_input job, size_t side) {
    size_t channel = 0;
    for (; channel + WORDS <= job.channels; channel += WORDS) {
        transform_input_vector(&job, side, channel, WORDS);
    }
    if (channel < job.channels) {
        transform_input_vector(&job, side, channel, job.channels % WORDS);
    }
}

static void transform_input(size_t side, const cpu_winograd_input *job) {
    if (side == 2) {
        transform_input_as(*job, 2);
    } else {
        transform_input_as(*job, 4);
    }
}

// It multiplies by 2, or by 24.
VEC_INLINE void transform_output_line(size_t side, const vu32 *m, size_t stride, vu32 *to,
                                      size_t to_stride) {
    if (side == 2) {
        to[0] = m[0] + m[stride] + m[2 * stride];
        to[to_stride] = m[stride] - m[2 * stride] - m[3 * stride];
        return;
    }
    const vu32 near_sum = (m[stride] + m[2 * stride]) * 2;
    const vu32 near_difference = (m[stride] - m[2 * stride]) * 2;
    const vu32 far_sum = m[3 * stride] + m[4 * stride];
    const vu32 far_difference = (m[3 * stride] - m[4 * stride]) * 2;
    to[0] = m[0] + near_sum + far_sum;
    to[to_stride] = near_difference + far_difference;
    to[2 * to_stride] = near_sum + (far_sum * 4);
    to[3 * to_stride] = near_difference + ((far_difference + m[5 * stride]) * 4);
}

VEC_INLINE void transform_output_as(cpu_winograd_output job, size_t side) {
    const vec_rounding rounding = vec_rounding_of(job.store.rounding);
    const size_t stride = job.position_stride / VEC_LANES;
    for (size_t c = 0; c < job.out.columns; c += VEC_LANES) {
        const vu32 *sums = (const vu32 *)((const int32_t *)job.sums + c);
        vu32 half_done[4 * MAX_SIDE];
        VEC_UNROLL
        for (size_t x = 0; x < side + 2; x++) {
            transform_output_line(side, sums + (x * stride), (side + 2) * stride, half_done + x,
                                  MAX_SIDE);
        }
        const size_t width = ulna_min_size(VEC_LANES, job.out.columns - c);
        VEC_UNROLL
        for (size_t y = 0; y < side; y++) {
            vu32 row[4];
            vf32 scaled[4];
            transform_output_line(side, half_done + (y * MAX_SIDE), 1, row, 1);
            VEC_UNROLL
            for (size_t x = 0; x < 4; x++) {
                const vi32 sum =
                    side == 2 ? (vi32)row[x % 2] >> 2 : (vi32)(row[x] * INVERSE_OF_9) >> 6;
                scaled[x] =
                    vi32_to_float(vi32_add(sum, vi32_load((const int32_t *)job.store.bias + c))) *
                    vf32_load(job.store.scales + c);
            }
            if (y < job.height) {
                vu8_store_pieces((uint8_t *)job.out.data + (y * job.row_stride) + c, job.out.stride,
                                 vu8_round(scaled, &rounding), 4, ulna_min_size(side, job.out.rows),
                                 width);
            }
        }
    }
}

static void transform_output(size_t side, const cpu_winograd_output *job) {
    if (side == 2) {
        transform_output_as(*job, 2);
    } else {
        transform_output_as(*job, 4);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->winograd_q8 = (cpu_winograd_q8_kernels){
        .weights = transform_weights, .input = transform_input, .output = transform_output};
}
