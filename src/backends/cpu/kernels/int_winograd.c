// The transforms of Winograd's F(2,3) and F(4,3), in whole numbers. Inputs and weights stay within
// 16 bits. Sums may wrap, which loses nothing: each output is a known multiple of a true sum that
// is known to be small.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/bytes.h"

enum { MAX_SIDE = 6, WORDS = 2 * VEC_LANES };

#define INVERSE_OF_9 954437177U // modulo 2^32

static void transform_weights(size_t tile, size_t position, const int16_t *taps, size_t channels,
                              int16_t *lines) {
    static const int16_t by_2[][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    static const int16_t by_4[][3] = {{6, 0, 0}, {-2, -2, -2}, {-2, 2, -2},
                                      {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};
    const int16_t *down = (tile == 2 ? by_2 : by_4)[position / (tile + 2)];
    const int16_t *across = (tile == 2 ? by_2 : by_4)[position % (tile + 2)];
    vi16 *to = (vi16 *)lines;
    for (size_t c = 0; c < channels; c++) {
        vi16 sum = {0};
        VEC_EACH(tap, 9) {
            sum += ((const vi16 *)taps)[(tap * channels) + c] *
                   (int16_t)(down[tap / 3] * across[tap % 3]);
        }
        to[c] = sum;
    }
    memset(to + channels, 0, (-channels % CPU_ORDER_WINDOW) * sizeof *to);
}

VEC_INLINE void spread_inputs(size_t tile, const vi16 d[MAX_SIDE], vi16 *to, size_t step) {
    if (tile == 2) {
        to[0] = d[0] - d[2];
        to[step] = d[1] + d[2];
        to[2 * step] = d[2] - d[1];
        to[3 * step] = d[1] - d[3];
        return;
    }
    const vi16 even = d[4] - d[2];
    const vi16 odd = d[3] - d[1];
    const vi16 heavy_even = d[4] - (d[2] * 4);
    const vi16 heavy_odd = d[3] - (d[1] * 4);
    to[0] = ((d[0] - d[2]) * 4) + even;
    to[step] = heavy_even + heavy_odd;
    to[2 * step] = heavy_even - heavy_odd;
    to[3 * step] = even + (odd * 2);
    to[4 * step] = even - (odd * 2);
    to[5 * step] = d[5] - d[3] - (odd * 4);
}

// Without masks, inlining this at each of a tile's inputs would make most of the file's code.
#if !defined(VEC_AVX512)
__attribute__((noinline))
#endif
static vi16
load_few(const uint8_t *from, size_t count) {
    const vu8 part = vu8_load_part(from, count);
    return vi16_load_u8(&part);
}

// `count` channels of one tile. Inputs count from 128, which halves the range of the sums.
VEC_INLINE void transform_input_vector(const cpu_int_winograd_input *job, size_t tile,
                                       size_t channel, size_t count) {
    const vi16 padding = vi16_splat((int16_t)(job->encoding.zero_point - 128));
    vi16 half_done[MAX_SIDE * MAX_SIDE];
    VEC_UNROLL
    for (size_t y = 0; y < tile + 2; y++) {
        vi16 row[MAX_SIDE];
        const unsigned present = job->rows >> y & 1 ? job->columns : 0;
        VEC_UNROLL
        for (size_t x = 0; x < tile + 2; x++) {
            row[x] = padding;
            if (__builtin_expect(present >> x & 1, 1)) {
                const uint8_t *from = job->image + (job->corner + (y * job->row_stride) +
                                                    (x * job->channels) + channel);
                const vi16 stored = count < WORDS ? load_few(from, count) : vi16_load_u8(from);
                row[x] = (stored ^ vi16_splat(job->encoding.flip)) - 128;
            }
        }
        spread_inputs(tile, row, half_done + y, MAX_SIDE);
    }
    const size_t step = job->position_stride / VEC_BYTES;
    vi16 *to = (vi16 *)(job->to + (channel / WORDS * job->vector_stride));
    VEC_UNROLL
    for (size_t x = 0; x < tile + 2; x++) {
        spread_inputs(tile, half_done + (x * MAX_SIDE), to + (x * step), (tile + 2) * step);
    }
}

VEC_INLINE void transform_input_as(cpu_int_winograd_input job, size_t tile) {
    size_t channel = 0;
    for (; channel + WORDS <= job.channels; channel += WORDS) {
        transform_input_vector(&job, tile, channel, WORDS);
    }
    if (channel < job.channels) {
        transform_input_vector(&job, tile, channel, job.channels % WORDS);
    }
}

static void transform_input(size_t tile, const cpu_int_winograd_input *job) {
    if (tile == 2) {
        transform_input_as(*job, 2);
    } else {
        transform_input_as(*job, 4);
    }
}

// It multiplies by 2, or by 24.
VEC_INLINE void gather_sums(size_t tile, const vu32 *m, size_t step, vu32 *to, size_t to_step) {
    if (tile == 2) {
        to[0] = m[0] + m[step] + m[2 * step];
        to[to_step] = m[step] - m[2 * step] - m[3 * step];
        return;
    }
    const vu32 near_sum = (m[step] + m[2 * step]) * 2;
    const vu32 near_difference = (m[step] - m[2 * step]) * 2;
    const vu32 far_sum = m[3 * step] + m[4 * step];
    const vu32 far_difference = (m[3 * step] - m[4 * step]) * 2;
    to[0] = m[0] + near_sum + far_sum;
    to[to_step] = near_difference + far_difference;
    to[2 * to_step] = near_sum + (far_sum * 4);
    to[3 * to_step] = near_difference + ((far_difference + m[5 * step]) * 4);
}

VEC_INLINE void transform_output_as(cpu_int_winograd_output job, size_t tile) {
    const vec_rounding rounding = vec_rounding_of(job.rounding);
    const size_t step = job.position_stride / VEC_BYTES;
    for (size_t c = 0; c < job.channels; c += VEC_LANES) {
        const vu32 *sums = (const vu32 *)(job.sums + c);
        vu32 half_done[4 * MAX_SIDE];
        VEC_UNROLL
        for (size_t x = 0; x < tile + 2; x++) {
            gather_sums(tile, sums + (x * step), (tile + 2) * step, half_done + x, MAX_SIDE);
        }
        const size_t width = ulna_min_size(VEC_LANES, job.channels - c);
        VEC_UNROLL
        for (size_t y = 0; y < tile; y++) {
            vu32 row[4];
            vf32 steps[4];
            gather_sums(tile, half_done + (y * MAX_SIDE), 1, row, 1);
            VEC_UNROLL
            for (size_t x = 0; x < 4; x++) {
                const vi32 sum =
                    tile == 2 ? (vi32)row[x % 2] >> 2 : (vi32)(row[x] * INVERSE_OF_9) >> 6;
                steps[x] = vi32_to_float(vi32_add(sum, vi32_load(job.bias + c))) *
                           vf32_load(job.factors + c);
            }
            if (y < job.rows) {
                vu8_store_pieces(job.output + (y * job.row_stride) + c, job.pixel_stride,
                                 vu8_round(steps, &rounding), 4, ulna_min_size(tile, job.columns),
                                 width);
            }
        }
    }
}

static void transform_output(size_t tile, const cpu_int_winograd_output *job) {
    if (tile == 2) {
        transform_output_as(*job, 2);
    } else {
        transform_output_as(*job, 4);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->integer.winograd_weights = transform_weights;
    kernels->integer.winograd_input = transform_input;
    kernels->integer.winograd_output = transform_output;
}
