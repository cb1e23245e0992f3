// One float32 row times many panels, as a classifier or a decoder has. The few sums of one panel
// would wait for each other, so a panel of each stream is multiplied side by side.
#ifndef ULNA_CPU_GENERIC_GEMM_F32_ROW_H
#define ULNA_CPU_GENERIC_GEMM_F32_ROW_H

#include "backends/cpu/kernels/generic/gemm_f32.h"
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/generic/streams.h"

#define PANEL_COLUMNS ((size_t)GEMM_F32_VECTORS * VEC_LANES)

static bool is_lone_row(const cpu_rows *a, size_t rows) {
    return rows == 1 && a->segment_count == 1;
}

// The whole panels from `first` on that are `apart`.
static void multiply_streams(const cpu_gemm_call *call, size_t first, size_t apart) {
    const cpu_rows *a = &call->a;
    const float *x = (const float *)a->data + (a->starts ? a->starts[0] : 0) + a->segments[0];
    const float *bias = call->store.bias;
    const float *panels[STREAMS];
    vf32 sums[STREAMS][GEMM_F32_VECTORS];
    VEC_EACH(s, STREAMS) {
        const size_t panel = first + (s * apart);
        panels[s] = (const float *)((const char *)call->panel + (panel * call->panel_size));
        VEC_EACH(v, GEMM_F32_VECTORS) {
            sums[s][v] =
                bias ? vf32_load(bias + (panel * PANEL_COLUMNS) + (v * VEC_LANES)) : (vf32){0};
        }
    }
    VEC_ROLLED
    for (size_t k = 0; k < a->depth; k++) {
        const vf32 value = vf32_splat(x[k]);
        VEC_EACH(s, STREAMS) {
            const float *weights = panels[s] + (k * PANEL_COLUMNS);
            prefetch_bytes((const uint8_t *)weights, PREFETCH_DISTANCE,
                           PANEL_COLUMNS * sizeof(float));
            VEC_EACH(v, GEMM_F32_VECTORS) {
                sums[s][v] = vf32_fma(value, vf32_load(weights + (v * VEC_LANES)), sums[s][v]);
            }
        }
    }
    const cpu_store store = call->store;
    VEC_EACH(s, STREAMS) {
        VEC_EACH(v, GEMM_F32_VECTORS) {
            const size_t column = ((first + (s * apart)) * PANEL_COLUMNS) + (v * VEC_LANES);
            store_float_sums(&store, call->out.data, column, VEC_LANES, sums[s][v]);
        }
    }
}

static void multiply_lone_row(const cpu_gemm_call *call) {
    const size_t each = call->out.columns / (STREAMS * PANEL_COLUMNS);
    for (size_t first = 0; first < each; first++) {
        multiply_streams(call, first, each);
    }
    for (size_t panel = STREAMS * each; panel * PANEL_COLUMNS < call->out.columns; panel++) {
        const size_t column = panel * PANEL_COLUMNS;
        cpu_gemm_call rest = *call;
        rest.panel = (const char *)call->panel + (panel * call->panel_size);
        rest.uncached -= ulna_min_size(call->uncached, panel * call->panel_size);
        rest.out.data = (float *)call->out.data + column;
        rest.out.columns = ulna_min_size(PANEL_COLUMNS, call->out.columns - column);
        rest.store = cpu_store_at(&call->store, column, column);
        rest.epilogue = NULL;
        CPU_FOR_TARGET(ulna_cpu_multiply_f32)(&rest);
    }
    if (call->epilogue) {
        call->epilogue(call, &call->out);
    }
}

#endif
