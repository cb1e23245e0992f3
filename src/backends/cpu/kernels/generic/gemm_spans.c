// Float32 rows, rounded to 8 bits a span at a time, times weights of 4 or 8 bits, in integers.
//
// The weights of one span are unpacked, and every row goes past them in tiles of MR rows by two
// vectors. With 32 registers they stay in half of those, and with 16 in the level-1 cache. One row
// unpacks each vector as it needs it. A span of 32 takes eight dots and two multiply-adds: one for
// the row's scale, and one for the weights', which adds the result to the row's totals in memory.
//
//     scratch: float32 totals [stream][row][NR]   rounded_span [span][row]
//
// Targets: portable avx2 avxvnni avx512 avx512vnni neon neondot
#include "backends/cpu/kernels/generic/span_panels.h"
#include "backends/cpu/kernels/generic/span_rounding.h"
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/generic/streams.h"

#include <math.h>

enum {
    MR = SPAN_TILE_ROWS,
    // Unpacking a span costs what one row does, and the totals fill half of a level-1 cache.
    BLOCK_ROWS = 60,
};

// ---- One span of one panel

typedef struct span_weights {
    const uint8_t *lines;
    vu8 (*unpacked)[MOST_DOTS][VECTORS]; // by part, or NULL
    vf32 scales[VECTORS];
    bool has_offsets;
    vf32 offsets[VECTORS]; // what each column's own zero point adds to its weights
} span_weights;

VEC_INLINE void sum_part(span_shape shape, const span_weights *weights, size_t part,
                         const rounded_span *x, size_t rows, vi32 partial[MR][VECTORS]) {
    VEC_EACH(dot, shape.length / DOT) {
        vu8 codes[VECTORS];
        VEC_EACH(v, VECTORS) {
            codes[v] = weights->unpacked ? weights->unpacked[part][dot][v]
                                         : unpack_codes(shape, weights->lines, part, dot, v);
        }
        VEC_EACH(r, rows) {
            VEC_EACH(v, VECTORS) {
                partial[r][v] = span_add(partial[r][v], codes[v], x[r].quantized, dot);
            }
        }
    }
}

VEC_INLINE void add_to_totals(vi32 sums[MR][VECTORS], const span_weights *weights,
                              const rounded_span *x, size_t rows, vf32 *totals) {
    VEC_EACH(r, rows) {
        const vf32 scale = vf32_splat(x[r].scale);
        const vf32 offset = vf32_splat(x[r].offset);
        VEC_EACH(v, VECTORS) {
            vf32 total = totals[(r * VECTORS) + v];
            if (weights->has_offsets) {
                total = vf32_fma(vf32_splat(x[r].total), weights->offsets[v], total);
            }
            totals[(r * VECTORS) + v] =
                vf32_fma(scale_sums(sums[r][v], scale, offset), weights->scales[v], total);
        }
    }
}

VEC_INLINE void multiply_tile(span_shape shape, const span_weights *weights, const rounded_span *x,
                              size_t rows, vf32 *totals) {
    vi32 sums[MR][VECTORS];
    VEC_EACH(part, code_parts(shape)) {
        const bool is_high = part + 1 < code_parts(shape);
        vi32 partial[MR][VECTORS];
        VEC_EACH(i, rows * VECTORS) {
            vi32 *sum = &sums[i / VECTORS][i % VECTORS];
            *sum = part ? *sum : first_sums(&x[i / VECTORS]);
            partial[i / VECTORS][i % VECTORS] = span_begin(*sum);
        }
        if (part) {
            vec_keep_order(); // or what the first part loaded would be kept, and spilled
        }
        sum_part(shape, weights, part, x, rows, partial);
        VEC_EACH(r, rows) {
            VEC_EACH(v, VECTORS) {
                sums[r][v] = is_high ? vi32_add(sums[r][v], span_end(partial[r][v], (vi32){0}) * 16)
                                     : span_end(partial[r][v], sums[r][v]);
            }
        }
    }
    add_to_totals(sums, weights, x, rows, totals);
}

// Unless they fit their registers. The compiler would keep some there, and spill sums instead.
VEC_INLINE void keep_in_memory(span_shape shape, void *unpacked) {
    if (code_parts(shape) * shape.length / DOT * VECTORS > SPAN_WEIGHT_REGISTERS(shape.bits)) {
        __asm__ volatile("" : "+m"(*(vu8(*)[2 * MOST_DOTS * VECTORS]) unpacked));
    }
}

VEC_INLINE void multiply_rows(span_shape shape, span_weights weights, bool has_offsets,
                              const rounded_span *x, size_t rows, vf32 *totals) {
    vu8 unpacked[2][MOST_DOTS][VECTORS];
    VEC_EACH(part, code_parts(shape)) {
        VEC_EACH(i, shape.length / DOT * VECTORS) {
            unpacked[part][i / VECTORS][i % VECTORS] =
                unpack_codes(shape, weights.lines, part, i / VECTORS, i % VECTORS);
        }
    }
    weights.unpacked = unpacked;
    weights.has_offsets = has_offsets;
    // The sums of a first part take the registers of some rows.
    const size_t tile_rows = ulna_divide_up(MR, code_parts(shape));
    for (; rows >= tile_rows; rows -= tile_rows, x += tile_rows, totals += tile_rows * VECTORS) {
        keep_in_memory(shape, unpacked);
        multiply_tile(shape, &weights, x, tile_rows, totals);
    }
    for (; tile_rows > 3 && rows >= 2; rows -= 2, x += 2, totals += (size_t)2 * VECTORS) {
        keep_in_memory(shape, unpacked);
        multiply_tile(shape, &weights, x, 2, totals);
    }
    VEC_ROLLED
    for (; rows; rows--, x++, totals += VECTORS) {
        keep_in_memory(shape, unpacked);
        multiply_tile(shape, &weights, x, 1, totals);
    }
}

// The codes' zero point, as the rounded spans take it out. Where each block has its own, the
// difference from this is an offset.
VEC_INLINE int32_t shared_zero_point(const cpu_scale_format *format, size_t bits) {
    return format->has_zero_points ? 1 << (bits - 1) : format->zero_point;
}

VEC_INLINE span_weights open_span(const cpu_scale_format *format, size_t bits,
                                  const uint8_t *header, const uint8_t *lines) {
    span_weights weights = {.lines = lines, .has_offsets = format->has_zero_points};
    VEC_EACH(v, VECTORS) {
        weights.scales[v] = load_block_scales(format, header, v);
        if (format->has_zero_points) {
            weights.offsets[v] = ((float)shared_zero_point(format, bits) -
                                  load_block_zero_points(format, header, NR, v)) *
                                 weights.scales[v];
        }
    }
    return weights;
}

// ---- One panel of each stream

VEC_INLINE rounded_span *rounded_spans(const cpu_gemm_call *call) {
    return (rounded_span *)((vf32 *)call->scratch + (STREAMS * call->out.rows * VECTORS));
}

VEC_INLINE void multiply_panels(const cpu_gemm_call *call, span_shape shape, const panel_set *set,
                                bool is_one_row) {
    const cpu_scale_format format = call->scale_format;
    const size_t rows = is_one_row ? 1 : call->out.rows;
    const size_t depth = call->a.depth;
    const size_t count = set->count;
    const rounded_span *x = rounded_spans(call);
    for (size_t k = 0, at = 0; k < depth;) {
        const size_t header_at = at;
        at += block_header_size(&format, NR);
        for (const size_t end = ulna_min_size(k + format.depth, depth); k < end;
             k += shape.length, x += rows, at += span_size(shape)) {
            vf32 *totals = call->scratch;
            VEC_ROLLED
            for (size_t i = 0; i < count; i++, totals += rows * VECTORS) {
                const uint8_t *panel = set->panels[i];
                prefetch_bytes(panel + at, PREFETCH_DISTANCE, span_size(shape) + ULNA_CACHE_LINE);
                const span_weights weights =
                    open_span(&format, shape.bits, panel + header_at, panel + at);
                if (is_one_row) {
                    multiply_tile(shape, &weights, x, 1, totals);
                } else if (weights.has_offsets) { // a branch in each tile would cost 5%
                    multiply_rows(shape, weights, true, x, rows, totals);
                } else {
                    multiply_rows(shape, weights, false, x, rows, totals);
                }
            }
        }
    }
}

// The results' places are fetched meanwhile: they lie a row apart, which no prefetcher follows.
VEC_INLINE void begin_totals(const cpu_gemm_call *call, size_t column, vf32 *totals) {
    const float *bias = call->store.bias;
    vf32 first[VECTORS];
    VEC_EACH(v, VECTORS) {
        first[v] = bias ? vf32_load(bias + column + (v * VEC_LANES)) : (vf32){0};
    }
    const cpu_block out = call->out;
    for (size_t row = 0; row < out.rows; row++) {
        VEC_EACH(v, VECTORS) {
            totals[(row * VECTORS) + v] = first[v];
        }
        VEC_EACH(line, ulna_divide_up(LINE_SIZE, ULNA_CACHE_LINE)) {
            vec_prefetch((uintptr_t)((float *)out.data + (row * out.stride) + column) +
                         (line * ULNA_CACHE_LINE));
        }
    }
}

// `columns` is a constant for whole panels.
VEC_INLINE void store_columns(const cpu_gemm_call *call, size_t first, size_t columns,
                              const vf32 *totals) {
    const cpu_store store = {
        .addend = call->store.addend, .low = call->store.low, .high = call->store.high};
    const cpu_block out = call->out;
    for (size_t row = 0; row < out.rows; row++) {
        VEC_EACH(v, VECTORS) {
            const size_t column = v * VEC_LANES;
            if (column < columns) {
                store_float_sums(&store, out.data, (row * out.stride) + first + column,
                                 columns - column, totals[(row * VECTORS) + v]);
            }
        }
    }
}

VEC_INLINE void store_totals(const cpu_gemm_call *call, size_t first, const vf32 *totals) {
    if (first + NR <= call->out.columns) {
        store_columns(call, first, NR, totals);
    } else {
        store_columns(call, first, call->out.columns - first, totals);
    }
}

// ---- A call

static size_t scratch_size(size_t depth, size_t rows) {
    return ulna_size_mul(rows, ((size_t)STREAMS * LINE_SIZE) +
                                   (ulna_divide_up(depth, ULNA_SHORT_SPAN) * sizeof(rounded_span)));
}

typedef void set_multiplier(const cpu_gemm_call *call, const panel_set *set);

static void run(const cpu_gemm_call *call, span_shape shape, set_multiplier *multiply) {
    start_streams(call, NR);
    if (!call->is_staged) {
        const int32_t shift = (shape.bits == 8) * SPAN_BYTE_SHIFT;
        const span_format format = {shape.length,
                                    shared_zero_point(&call->scale_format, shape.bits) - shift,
                                    shape.bits == 4};
        round_spans(&call->a, call->out.rows, &format, rounded_spans(call));
    }
    vf32 *totals = call->scratch;
    const size_t panel_totals = call->out.rows * VECTORS;
    for (size_t index = 0; index < panel_set_count(call, NR); index++) {
        const panel_set set = panel_set_at(call, NR, index);
        for (size_t i = 0; i < set.count; i++) {
            begin_totals(call, set.columns[i], totals + (i * panel_totals));
        }
        multiply(call, &set);
        for (size_t i = 0; i < set.count; i++) {
            store_totals(call, set.columns[i], totals + (i * panel_totals));
        }
    }
}

// Defines run_NAME(), with a function of its own for one row and for more.
#define RUN(name, bits, length)                                                                    \
    static void row_##name(const cpu_gemm_call *call, const panel_set *set) {                      \
        multiply_panels(call, (span_shape){bits, length}, set, true);                              \
    }                                                                                              \
    static void rows_##name(const cpu_gemm_call *call, const panel_set *set) {                     \
        multiply_panels(call, (span_shape){bits, length}, set, false);                             \
    }                                                                                              \
    static void run_##name(const cpu_gemm_call *call) {                                            \
        run(call, (span_shape){bits, length}, call->out.rows == 1 ? row_##name : rows_##name);     \
    }

RUN(long_int4, 4, ULNA_LONG_SPAN)
RUN(long_int8, 8, ULNA_LONG_SPAN)
RUN(short_int4, 4, ULNA_SHORT_SPAN)
RUN(short_int8, 8, ULNA_SHORT_SPAN)

static bool has_long_spans(const cpu_gemm_call *call) {
    return ulna_span_length(call->scale_format.depth, call->a.depth) == ULNA_LONG_SPAN;
}

static void run_int4(const cpu_gemm_call *call) {
    (has_long_spans(call) ? run_long_int4 : run_short_int4)(call);
}

static void run_int8(const cpu_gemm_call *call) {
    (has_long_spans(call) ? run_long_int8 : run_short_int8)(call);
}

// ---- The records

// At two instructions a cycle. Where sums are of 16 bits, a dot takes two.
static double cycles_with(const cpu_weights *weights, size_t bits) {
    const span_shape shape = shape_of(weights);
    if (shape.bits != bits) {
        return INFINITY;
    }
    const size_t dots = shape.length / DOT * code_parts(shape);
    const size_t instructions = (dots * (SPAN_CODE_BITS == 8 ? 1 : 2)) + 2;
    const size_t vectors = ulna_divide_up(weights->columns, VEC_LANES);
    return (double)ulna_divide_up(weights->depth, shape.length) * (double)(vectors * instructions) /
           2;
}

static double cost_int4(const cpu_gemm_problem *problem) {
    return cycles_with(&problem->weights, 4);
}

static double cost_int8(const cpu_gemm_problem *problem) {
    return cycles_with(&problem->weights, 8);
}

#define RECORD(bits)                                                                               \
    {                                                                                              \
        .name = "spans_int" #bits, .features = CPU_FEATURES, .input = ULNA_FLOAT32,                \
        .weights = ULNA_UINT##bits, .sums = ULNA_INT32, .rounds_spans = true, .mr = MR, .nr = NR,  \
        .kr = DOT, .lanes = NR, .block_rows = BLOCK_ROWS,                                          \
        .takes_many_panels = cpu_takes_all_panels, .unpack_column = unpack_column,                 \
        .cost = cost_int##bits, .packed_size = packed_size, .scratch_size = scratch_size,          \
        .pack = pack, .run = run_int##bits                                                         \
    }

const cpu_microkernel CPU_MICROKERNELS[] = {RECORD(4), RECORD(8), {0}};
