// Products with so few columns that a tile would leave most of its lanes empty, such as a
// detector's heads and a mask's last layer. The lanes go along the depth instead, and are summed at
// the end.
#ifndef ULNA_CPU_FLOAT_THIN_H
#define ULNA_CPU_FLOAT_THIN_H

#include "backends/cpu/kernels/vector.h"
#include "base/sizes.h"

#define THIN_WEIGHTS 1024 // of one column, on the stack
#define THIN_ROWS 4
#define THIN_SUM_COST 28 // of summing lanes and storing, in multiplications

static bool is_thin(const cpu_strip *strip) {
    const cpu_rows *a = &strip->a;
    const size_t vectors = a->segment_count * ulna_divide_up(a->depth, VEC_LANES);
    return strip->out.columns < VEC_LANES && vectors * VEC_LANES <= THIN_WEIGHTS &&
           strip->out.columns * ((3 * vectors) + THIN_SUM_COST) < a->segment_count * a->depth;
}

// Each segment starts on a whole vector.
static void gather_column(const cpu_strip *strip, size_t column, float *to) {
    const size_t depth = strip->a.depth;
    const float *from = strip->panel + column;
    for (size_t segment = 0; segment < strip->a.segment_count; segment++) {
        vf32_store(to + ((depth - 1) / VEC_LANES * VEC_LANES), (vf32){0});
        for (size_t k = 0; k < depth; k++, from += VEC_LANES) {
            to[k] = *from;
        }
        to += ulna_round_up(depth, VEC_LANES);
    }
}

// Past the last row, that one is read again.
VEC_INLINE void sum_thin_rows(const cpu_strip *strip, size_t first, const float *weights,
                              vf32 sums[THIN_ROWS]) {
    const cpu_rows *a = &strip->a;
    const float *rows[THIN_ROWS];
    VEC_EACH(r, THIN_ROWS) {
        const size_t row = ulna_min_size(first + r, strip->out.rows - 1);
        rows[r] = a->data + (a->starts ? a->starts[row] : row * a->stride);
        sums[r] = (vf32){0};
    }
    for (size_t segment = 0; segment < a->segment_count; segment++) {
        for (size_t k = 0; k < a->depth; k += VEC_LANES, weights += VEC_LANES) {
            VEC_EACH(r, THIN_ROWS) {
                const vf32 values =
                    vf32_load_first(rows[r] + a->segments[segment] + k, a->depth - k);
                sums[r] = vf32_fma(values, vf32_load(weights), sums[r]);
            }
        }
    }
}

static void multiply_thin_column(const cpu_strip *strip, size_t column) {
    const cpu_finish finish = strip->finish;
    const float bias = finish.bias ? finish.bias[column] : 0;
    _Alignas(vf32) float weights[THIN_WEIGHTS];
    gather_column(strip, column, weights);
    for (size_t first = 0; first < strip->out.rows; first += THIN_ROWS) {
        vf32 sums[THIN_ROWS];
        sum_thin_rows(strip, first, weights, sums);
        VEC_EACH(r, THIN_ROWS) {
            const size_t at = ((first + r) * strip->out.stride) + column;
            if (first + r < strip->out.rows) {
                float sum = vf32_sum(sums[r]) + bias + (finish.addend ? finish.addend[at] : 0);
                sum = finish.low > sum ? finish.low : sum;
                strip->out.data[at] = finish.high < sum ? finish.high : sum;
            }
        }
    }
}

static void multiply_thin(const cpu_strip *strip) {
    for (size_t column = 0; column < strip->out.columns; column++) {
        multiply_thin_column(strip, column);
    }
    if (strip->finish.activate) {
        strip->finish.activate(&strip->out, &strip->finish);
    }
}

#endif
