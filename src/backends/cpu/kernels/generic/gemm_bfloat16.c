// GEMM by the vector units' bfloat16 instructions, on rows that it rounds as it stages them.
//
//                    a tile's sums            a panel
//     vdpbf16ps      6 rows by 4 vectors      [dot][column][2 of the depth]
//     bfmmla         8 rows by 2 vectors      [4 of the depth][half of a vector's columns][vector]
//
// bfmmla multiplies two rows by two columns, so on Arm each two staged rows are interleaved.
//
// Targets: avx512bf16 neonbf16
#include "backends/cpu/kernels/generic/lookahead.h"
#include "backends/cpu/kernels/generic/staging.h"
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/generic/weight_dots.h"

#include <math.h>

#if defined(VEC_NEON)
enum { ROWS = 8, VECTORS = 2, KR = 8, LOWEST = 2 };
#define DOT_CYCLES 0.25 // two a cycle, as of multiply-adds, and each does two dots
#else
enum { ROWS = 6, VECTORS = 4, KR = 8, LOWEST = 1 };
#define DOT_CYCLES 0.5 // two a cycle, as on Zen 4 and 5
#endif

// A pass of the loop takes KR of the depth, and the lowest tile has LOWEST rows.
enum { NR = VECTORS * VEC_LANES, PASS_DOTS = KR / 2 };

#define STAGING_CYCLES 3.0 // for a staged vector

typedef struct tile {
    size_t rows, vectors; // constants wherever this is used, so that the sums become registers
    vf32 (*sums)[VECTORS];
} tile;

#if defined(VEC_NEON)

VEC_INLINE vf32 low_halves(vf32 a, vf32 b) {
    return (vf32)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
}

VEC_INLINE vf32 high_halves(vf32 a, vf32 b) {
    return (vf32)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

// The upper row gets the first four of each eight of both, and the lower one the rest.
static void arrange_rows(uint8_t *first, size_t rows, staged_layout layout) {
    for (size_t r = 0; r < rows; r += 2) {
        vf32 *upper = (vf32 *)(first + (r * layout.stride));
        vf32 *lower = (vf32 *)(first + ((r + 1) * layout.stride));
        for (size_t i = 0; i < layout.chunks * CHUNK_SIZE / VEC_BYTES; i++) {
            const vf32 own = upper[i];
            upper[i] = low_halves(own, lower[i]);
            lower[i] = high_halves(own, lower[i]);
        }
    }
}

VEC_INLINE void arrange_dots(vf32 dots[VEC_LANES]) {
    VEC_EACH(i, VEC_LANES / 2) {
        vf32_zip(dots[2 * i], dots[(2 * i) + 1], &dots[2 * i], &dots[(2 * i) + 1]);
    }
}

// Until they are arranged, each two rows of sums have two columns of both rows in a vector.
VEC_INLINE void add_pass(tile t, const uint8_t *a, size_t stride, const vi32 *weights) {
    VEC_EACH(half, 2) {
        VEC_EACH(pair, t.rows / 2) {
            const vu8 x = vu8_load(a + (((2 * pair) + half) * stride));
            VEC_EACH(i, 2 * t.vectors) {
                vf32 *sum = &t.sums[(2 * pair) + (i / t.vectors)][i % t.vectors];
                *sum = vbfmmlaq_f32(*sum, vreinterpretq_bf16_u8(x),
                                    vreinterpretq_bf16_s32(weights[(half * 2 * t.vectors) + i]));
            }
        }
        vec_keep_order();
    }
}

VEC_INLINE void arrange_sums(tile t) {
    VEC_EACH(i, t.rows / 2 * t.vectors) {
        vf32 *upper = &t.sums[i / t.vectors * 2][i % t.vectors];
        vf32 *lower = &t.sums[(i / t.vectors * 2) + 1][i % t.vectors];
        const vf32 left = *upper;
        *upper = low_halves(left, *lower);
        *lower = high_halves(left, *lower);
    }
}

#else

VEC_INLINE void add_pass(tile t, const uint8_t *a, size_t stride, const vi32 *weights) {
    VEC_EACH(dot, PASS_DOTS) {
        VEC_EACH(r, t.rows) {
            int32_t pair = 0;
            memcpy(&pair, a + (r * stride) + (dot * sizeof pair), sizeof pair);
            VEC_EACH(v, t.vectors) {
                t.sums[r][v] = vf32_add_bfloat16_products(t.sums[r][v], vi32_splat(pair),
                                                          weights[(dot * t.vectors) + v]);
            }
        }
        vec_keep_order();
    }
}

#endif

// ---- Running

// Some rows of one panel.
typedef struct part {
    const cpu_gemm_call *call;
    const vi32 *weights;
    size_t row, columns;
    lookahead ahead;
} part;

VEC_INLINE void store_tile(tile t, const part *p) {
    const cpu_store store = p->call->store;
    const cpu_block out = p->call->out;
    const float *bias = store.bias;
    VEC_EACH(r, t.rows) {
        VEC_EACH(v, t.vectors) {
            const size_t column = v * VEC_LANES;
            if (r % LOWEST == 0 || p->row + r < out.rows) {
                store_float_sums(&store, out.data, ((p->row + r) * out.stride) + column,
                                 v + 1 < t.vectors ? VEC_LANES : p->columns - column,
                                 bias ? t.sums[r][v] + vf32_load(bias + column) : t.sums[r][v]);
            }
        }
    }
}

VEC_INLINE void multiply_tile(part *p, size_t rows, size_t vectors) {
    const size_t depth = whole_depth(&p->call->a);
    const size_t stride = staged_layout_of(STAGED_BFLOAT16, depth).stride;
    const uint8_t *a = (const uint8_t *)p->call->scratch + (p->row * stride);
    const vi32 *weights = p->weights;
    lookahead ahead = p->ahead;
    vf32 sums[ROWS][VECTORS];
    const tile t = {rows, vectors, sums};
    VEC_EACH(i, rows * vectors) {
        t.sums[i / vectors][i % vectors] = (vf32){0};
    }
    for (size_t k = 0; k < depth; a += CHUNK_SIZE) {
        look_ahead(&ahead);
#ifndef CPU_COMPACT_KERNELS // unoptimised, GCC cannot annotate a loop with two conditions
        VEC_ROLLED
#endif
        for (size_t at = 0; at < CHUNK_SIZE && k < depth; at += 2 * KR, k += KR) {
            add_pass(t, a + at, stride, weights);
            weights += PASS_DOTS * vectors;
        }
    }
#if defined(VEC_NEON)
    arrange_sums(t);
#endif
    store_tile(t, p);
    p->ahead = ahead;
    p->row += rows;
}

// Whole tiles, and then the lowest that there are.
VEC_INLINE void multiply_rows(part *p, size_t end, size_t vectors) {
    while (p->row + ROWS <= end) {
        multiply_tile(p, ROWS, vectors);
    }
    while (p->row < end) {
        multiply_tile(p, LOWEST, vectors);
    }
}

__attribute__((noinline)) static void multiply_any_width(part *p, size_t end) {
    const size_t vectors = ulna_divide_up(p->columns, VEC_LANES);
    if (vectors == VECTORS) {
        multiply_rows(p, end, VECTORS);
    } else if (VECTORS > 2 && vectors > 2) {
        multiply_rows(p, end, VECTORS - 1);
    } else if (VECTORS > 2 && vectors == 2) {
        multiply_rows(p, end, 2);
    } else {
        multiply_rows(p, end, 1);
    }
}

// The rest of the epilogue follows every four tiles, while their rows are in the level-1 cache.
static void run(const cpu_gemm_call *call) {
    const staged_layout layout = staged_layout_of(STAGED_BFLOAT16, whole_depth(&call->a));
    const size_t rows = call->out.rows;
    const size_t looks = ((rows / ROWS) + ulna_divide_up(rows % ROWS, LOWEST)) * layout.chunks;
    part p = {call, call->panel, .columns = call->out.columns,
              .ahead = plan_lookahead(call, 0, looks)};
    while (p.row < rows) {
        const size_t first = p.row;
        const size_t end = ulna_min_size(first + ((size_t)4 * ROWS), rows);
        if (!call->is_staged) {
            stage_rows(STAGED_BFLOAT16, call, first, end);
#if defined(VEC_NEON)
            arrange_rows((uint8_t *)call->scratch + (first * layout.stride), end - first, layout);
#endif
        }
        multiply_any_width(&p, end);
        if (call->epilogue) {
            float *stored = (float *)call->out.data + (first * call->out.stride);
            call->epilogue(call, &(cpu_block){stored, end - first, p.columns, call->out.stride});
        }
    }
}

static size_t scratch_size(size_t depth, size_t rows) {
    return ulna_size_mul(ulna_round_up(rows, LOWEST),
                         staged_layout_of(STAGED_BFLOAT16, depth).stride);
}

// ---- Packing

static size_t count_dots(const cpu_weights *panel) {
    return ulna_divide_up(panel->depth, KR) * PASS_DOTS;
}

static size_t packed_size(const cpu_weights *panel) {
    return ulna_size_mul(count_dots(panel), ulna_divide_up(panel->columns, VEC_LANES) * VEC_BYTES);
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    const size_t vectors = ulna_divide_up(panel->columns, VEC_LANES);
    const size_t dots = count_dots(panel);
    for (size_t v = 0; v < vectors; v++) {
        for (size_t first = 0; first < dots; first += VEC_LANES) {
            vf32 loaded[VEC_LANES];
            load_dots(panel, STAGED_BFLOAT16, first, v * VEC_LANES, loaded);
#if defined(VEC_NEON)
            arrange_dots(loaded);
#endif
            for (size_t i = 0; i < VEC_LANES && first + i < dots; i++) {
                ((vf32 *)to)[((first + i) * vectors) + v] = loaded[i];
            }
        }
    }
    return (cpu_packed_panel){packed_size(panel)};
}

static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    const double dots = (double)packed_size(weights) / VEC_BYTES;
    return weights->type == ULNA_BFLOAT16 && problem->may_round
               ? (dots * DOT_CYCLES) + ((double)count_dots(weights) / VEC_LANES * STAGING_CYCLES)
               : INFINITY;
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "bf16_dots",
     .features = CPU_FEATURES,
     .input = ULNA_FLOAT32,
     .weights = ULNA_BFLOAT16,
     .sums = ULNA_FLOAT32,
     .mr = ROWS,
     .nr = NR,
     .kr = KR,
     .lanes = VEC_LANES,
     .block_rows = 96,
     .reads_in_place = true,
     .staged_size = STAGED_BFLOAT16,
     .cost = cost,
     .packed_size = packed_size,
     .scratch_size = scratch_size,
     .pack = pack,
     .run = run},
    {0},
};
