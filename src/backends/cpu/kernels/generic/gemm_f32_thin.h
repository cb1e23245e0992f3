// GEMMs with so few columns that a tile would leave most of its lanes empty, such as a
// detector's heads and a mask's last layer. The lanes go along the depth instead, and are summed at
// the end.
#ifndef ULNA_CPU_GENERIC_GEMM_F32_THIN_H
#define ULNA_CPU_GENERIC_GEMM_F32_THIN_H

#include "backends/cpu/kernels/generic/gemm_f32.h"

#define THIN_WEIGHTS 1024 // of one column, on the stack
#define THIN_ROWS 4
#define THIN_SUM_COST 28 // of summing lanes and storing, in multiplications

static bool is_thin(const cpu_gemm_call *call) {
    const cpu_rows *a = &call->a;
    const size_t vectors = a->segment_count * ulna_divide_up(a->depth, VEC_LANES);
    return call->out.columns < VEC_LANES && vectors * VEC_LANES <= THIN_WEIGHTS &&
           call->out.columns * ((3 * vectors) + THIN_SUM_COST) < a->segment_count * a->depth;
}

// Each segment starts on a whole vector.
static void gather_column(const cpu_gemm_call *call, size_t column, float *to) {
    const size_t depth = call->a.depth;
    const float *from = (const float *)call->panel + column;
    for (size_t segment = 0; segment < call->a.segment_count; segment++) {
        vf32_store(to + ((depth - 1) / VEC_LANES * VEC_LANES), (vf32){0});
        for (size_t k = 0; k < depth; k++, from += VEC_LANES) {
            to[k] = *from;
        }
        to += ulna_round_up(depth, VEC_LANES);
    }
}

// Past the last row, that one is read again.
VEC_INLINE void sum_thin_rows(const cpu_gemm_call *call, size_t first, const float *weights,
                              vf32 sums[THIN_ROWS]) {
    const cpu_rows *a = &call->a;
    const float *rows[THIN_ROWS];
    VEC_EACH(r, THIN_ROWS) {
        const size_t row = ulna_min_size(first + r, call->out.rows - 1);
        rows[r] = (const float *)a->data + (a->starts ? a->starts[row] : row * a->stride);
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

static void multiply_thin_column(const cpu_gemm_call *call, size_t column) {
    const cpu_store store = call->store;
    const float bias = store.bias ? ((const float *)store.bias)[column] : 0;
    const float *addend = store.addend;
    _Alignas(vf32) float weights[THIN_WEIGHTS];
    gather_column(call, column, weights);
    for (size_t first = 0; first < call->out.rows; first += THIN_ROWS) {
        vf32 sums[THIN_ROWS];
        sum_thin_rows(call, first, weights, sums);
        VEC_EACH(r, THIN_ROWS) {
            const size_t at = ((first + r) * call->out.stride) + column;
            if (first + r < call->out.rows) {
                float sum = vf32_sum(sums[r]) + bias + (addend ? addend[at] : 0);
                sum = store.low > sum ? store.low : sum;
                ((float *)call->out.data)[at] = store.high < sum ? store.high : sum;
            }
        }
    }
}

static void multiply_thin(const cpu_gemm_call *call) {
    for (size_t column = 0; column < call->out.columns; column++) {
        multiply_thin_column(call, column);
    }
    if (call->epilogue) {
        call->epilogue(call, &call->out);
    }
}

#endif
