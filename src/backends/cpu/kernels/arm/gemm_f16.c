// Float16 GEMM. A panel is [depth][NR]. A tile is 8 rows by two vectors of sums, beside eight
// values of each row and one line of the panel: 26 registers.
// Targets: neondot
#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/vector/neon_half.h"

#include <math.h>

enum { ROWS = 8, LANES = VEC_HALF_LANES, NR = 2 * LANES };

// Sums start again this often and are then added up, which keeps the rounding error of a deep
// product near that of a shallow one.
enum { SLICE = 128 };

// `rows` and `vectors` are constants wherever this is used.
typedef struct tile {
    size_t rows, vectors;
    vf16 sums[ROWS][2];
} tile;

// Up to a vector's worth of depth.
VEC_INLINE void add_products(tile *t, const cpu_half *x, size_t stride, const cpu_half *lines,
                             size_t count) {
    vf16 values[ROWS];
    size_t offset = 0;
    VEC_EACH(r, t->rows) {
        values[r] = vf16_load(x + offset);
        offset += stride;
    }
    VEC_EACH(k, LANES) {
        if (k == count) {
            return;
        }
        VEC_EACH(v, t->vectors) {
            const vf16 weights = vf16_load(lines + (k * NR) + (v * LANES));
            VEC_EACH(r, t->rows) {
                t->sums[r][v] = vf16_fma_lane(weights, values[r], k, t->sums[r][v]);
            }
        }
    }
}

VEC_INLINE void add_slice(tile *t, const cpu_half *x, size_t stride, const cpu_half *lines,
                          size_t depth) {
    for (; depth >= LANES; depth -= LANES, x += LANES, lines += LANES * NR) {
        add_products(t, x, stride, lines, LANES);
    }
    if (depth) {
        add_products(t, x, stride, lines, depth);
    }
}

VEC_INLINE vf16 load_bias(const cpu_store *store, size_t vector) {
    const float *bias = store->bias;
    return bias ? vcvt_high_f16_f32(vcvt_f16_f32(vf32_load(bias + (vector * LANES))),
                                    vf32_load(bias + (vector * LANES) + VEC_LANES))
                : vf16_splat(0);
}

VEC_INLINE void store_tile(const tile *t, const cpu_gemm_call *call, size_t at) {
    const vf16 low = vf16_round_splat(call->store.low);
    const vf16 high = vf16_round_splat(call->store.high);
    const cpu_half *addend = call->store.addend;
    VEC_EACH(r, t->rows) {
        VEC_EACH(v, t->vectors) {
            const size_t count = v + 1 < t->vectors ? LANES : call->out.columns - (v * LANES);
            const vf16 sums =
                addend ? t->sums[r][v] + vf16_load_first(addend + at + (v * LANES), count)
                       : t->sums[r][v];
            vf16_store_first((cpu_half *)call->out.data + at + (v * LANES),
                             vf16_clamp(sums, low, high), count);
        }
        at += call->out.stride;
    }
}

VEC_INLINE void multiply_tile(const cpu_gemm_call *call, size_t row, size_t rows, size_t vectors) {
    const cpu_half *x = (const cpu_half *)call->a.data + (row * call->a.stride);
    const cpu_half *lines = call->panel;
    volatile vf16 totals[ROWS][2]; // in memory, so as to take no registers from the loop
    tile t = {rows, vectors};
    VEC_EACH(i, rows * vectors) {
        t.sums[i / vectors][i % vectors] = load_bias(&call->store, i % vectors);
    }
    for (size_t k = 0;; k += SLICE) {
        add_slice(&t, x + k, call->a.stride, lines + (k * NR),
                  ulna_min_size(SLICE, call->a.depth - k));
        if (k) {
            VEC_EACH(i, rows * vectors) {
                t.sums[i / vectors][i % vectors] += totals[i / vectors][i % vectors];
            }
        }
        if (k + SLICE >= call->a.depth) {
            break;
        }
        VEC_EACH(i, rows * vectors) {
            totals[i / vectors][i % vectors] = t.sums[i / vectors][i % vectors];
            t.sums[i / vectors][i % vectors] = vf16_splat(0);
        }
    }
    store_tile(&t, call, row * call->out.stride);
}

VEC_INLINE void multiply_panel(cpu_gemm_call call, size_t vectors) {
    size_t row = 0;
    for (; row + ROWS <= call.out.rows; row += ROWS) {
        multiply_tile(&call, row, ROWS, vectors);
    }
    if (call.out.rows & 4) {
        multiply_tile(&call, row, 4, vectors);
        row += 4;
    }
    for (; row < call.out.rows; row++) {
        multiply_tile(&call, row, 1, vectors);
    }
}

static void run(const cpu_gemm_call *call) {
    if (call->out.columns > LANES) {
        multiply_panel(*call, 2);
    } else {
        multiply_panel(*call, 1);
    }
}

// Two vectors of multiply-adds a cycle.
static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    const double vectors = (double)weights->depth * (double)ulna_divide_up(weights->columns, LANES);
    return weights->type == ULNA_FLOAT16 ? vectors / 2 : INFINITY;
}

static size_t packed_size(const cpu_weights *panel) {
    return ulna_size_mul(panel->depth, NR * sizeof(cpu_half));
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    memset(to, 0, packed_size(panel));
    for (size_t column = 0; column < panel->columns; column++) {
        const cpu_half *from =
            (const cpu_half *)panel->data + panel->first + (column * panel->column_stride);
        for (size_t k = 0; k < panel->depth; k++) {
            ((cpu_half *)to)[(k * NR) + column] = from[k * panel->depth_stride];
        }
    }
    return (cpu_packed_panel){packed_size(panel)};
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "f16",
     .features = CPU_FEATURES,
     .input = ULNA_FLOAT16,
     .weights = ULNA_FLOAT16,
     .sums = ULNA_FLOAT16,
     .mr = ROWS,
     .nr = NR,
     .kr = 1,
     .lanes = NR,
     .block_rows = 4 * ROWS,
     .cost = cost,
     .packed_size = packed_size,
     .pack = pack,
     .run = run},
    {0},
};
