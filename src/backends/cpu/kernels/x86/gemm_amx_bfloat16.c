// GEMM on AMX with bfloat16 weights. It rounds float32 rows as it stages them, and adds in float32.
// Targets: amx
#include "backends/cpu/kernels/generic/store.h"

#define STAGED STAGED_BFLOAT16
#define HEADER_SIZE 0
#define DOT AMX_DOT_BFLOAT16
#include "backends/cpu/kernels/x86/amx_squares.h"

#include <math.h>

// ---- Running

static void stage_square(const cpu_gemm_call *call, size_t first, size_t end) {
    stage_rows(STAGED, call, first, end);
}

// Intel's vdpbf16ps would take twice as long.
VEC_INLINE vi32 add_dot(vi32 sums, vi32 x, vi32 weights) {
    return (vi32)vf32_add_widened_products((vf32)sums, x, weights);
}

VEC_INLINE vi32 add_sums(vi32 a, vi32 b) {
    return (vi32)((vf32)a + (vf32)b);
}

VEC_INLINE bool begin_store(const cpu_gemm_call *call, summed *done) {
    const float *bias = call->store.bias;
    VEC_EACH(v, SIDE_VECTORS) {
        done->bias[v] = bias ? vi32_load(bias + done->at.column + (v * VEC_LANES)) : (vi32){0};
    }
    return true;
}

VEC_INLINE void store_two_rows(const cpu_gemm_call *call, const summed *done, bool is_plain) {
    const square at = done->at;
    VEC_EACH(i, 2 * SIDE_VECTORS) {
        const size_t r = done->stored + (i / SIDE_VECTORS);
        const size_t v = i % SIDE_VECTORS;
        if (is_plain || (r < at.rows && v * VEC_LANES < at.columns)) {
            store_float_sums(&call->store, call->out.data,
                             ((at.row + r) * call->out.stride) + at.column + (v * VEC_LANES),
                             is_plain ? VEC_LANES : at.columns - (v * VEC_LANES),
                             (vf32)add_sums(done->sums[r][v], done->bias[v]));
        }
    }
}

// ---- Packing

static double cost(const cpu_gemm_problem *problem) {
    return problem->weights.type == ULNA_BFLOAT16 && problem->may_round && problem->weights.depth
               ? squares_cost(problem)
               : INFINITY;
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    const size_t dots = staged_layout_of(STAGED, panel->depth).chunks * AMX_ROWS;
    for (size_t column = 0; column < tiles_across(panel->columns) * AMX_ROWS; column += VEC_LANES) {
        for (size_t first = 0; first < dots; first += VEC_LANES) {
            vf32 loaded[VEC_LANES];
            load_dots(panel, STAGED, first, column, loaded);
            for (size_t i = 0; i < VEC_LANES; i++) {
                vu8_store((char *)to + dot_place(panel, first + i, column), (vu8)loaded[i]);
            }
        }
    }
    return (cpu_packed_panel){packed_size(panel)};
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "bf16_tiles",
     AMX_MICROKERNEL,
     .input = ULNA_FLOAT32,
     .weights = ULNA_BFLOAT16,
     .sums = ULNA_FLOAT32,
     .cost = cost,
     .pack = pack},
    {0},
};
