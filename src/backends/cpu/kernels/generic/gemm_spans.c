// Float32 rows, rounded to 8 bits a span at a time, times weights of 4 or 8 bits, in integers.
//
// The weights of one span stay in half the registers while every row goes past them. So they are
// unpacked once for any number of rows, and one row reads the panel from its start to its end. A
// span of 32 takes eight dots and two multiply-adds: one for the row's scale, and one for the
// weights', which adds the result to the row's totals in the level-1 cache.
//
// For each block of the depth, a panel has the header of block_scales.h and then its spans. A span
// is some lines of NR words, one for each column. A word has the unsigned codes of one dot of 8
// bits, or in the low and the high halves of its bytes those of two dots of 4.
//
//     scratch: float32 totals [row][NR]   rounded_span [span][row]
//
// Targets: portable avx2 avxvnni avx512 avx512vnni neon neondot
#include "backends/cpu/kernels/generic/block_scales.h"
#include "backends/cpu/kernels/generic/span_rounding.h"
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/simd/dot/spans.h"
#include "base/memory.h"

#include <math.h>

enum {
    DOT = 4,
    MOST_DOTS = ULNA_LONG_SPAN / DOT,
    VECTORS = VEC_REGISTERS / 2 / MOST_DOTS,
    NR = VECTORS * VEC_LANES,
    LINE_SIZE = VECTORS * VEC_BYTES,
    MR = VEC_TUNED ? 4 : 1, // so that no dot waits for the one before
    // Unpacking a span costs what one row does, and the totals fill a quarter of a level-1 cache.
    BLOCK_ROWS = 64,
    // What one core reads while it waits for memory twice: 20 bytes a nanosecond, for 200.
    PREFETCH_DISTANCE = 4096,
};

// Both are constants wherever rows are multiplied.
typedef struct span_shape {
    size_t bits, length;
} span_shape;

VEC_INLINE size_t span_lines(span_shape shape) {
    return shape.length * shape.bits / 32;
}

// ---- Running

// Where a target takes only codes of 4 bits, those of 8 are multiplied a half at a time.
VEC_INLINE size_t code_parts(span_shape shape) {
    return shape.bits > SPAN_CODE_BITS ? 2 : 1;
}

typedef struct span_weights {
    vu8 codes[2][MOST_DOTS][VECTORS]; // by part, the highest first
    vf32 scales[VECTORS];
} span_weights;

VEC_INLINE void unpack_codes(span_shape shape, const uint8_t *lines, span_weights *to) {
    VEC_EACH(line, span_lines(shape)) {
        VEC_EACH(v, VECTORS) {
            const vu8 bytes = span_arrange(vu8_load(lines + (line * LINE_SIZE) + (v * VEC_BYTES)));
            const vu8 low = bytes & 15;
            const vu8 high = (vu8)((vu32)bytes >> 4) & 15;
            if (shape.bits == 4) {
                to->codes[0][2 * line][v] = low;
                to->codes[0][(2 * line) + 1][v] = high;
            } else {
                to->codes[0][line][v] = code_parts(shape) == 1 ? bytes ^ SPAN_BYTE_SHIFT : high;
                to->codes[1][line][v] = low;
            }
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
            *sum = part ? *sum : vi32_splat(x[i / VECTORS].start);
            partial[i / VECTORS][i % VECTORS] = span_begin(*sum);
        }
        VEC_EACH(dot, shape.length / DOT) {
            VEC_EACH(r, rows) {
                VEC_EACH(v, VECTORS) {
                    partial[r][v] =
                        span_add(partial[r][v], weights->codes[part][dot][v], x[r].steps, dot);
                }
            }
        }
        VEC_EACH(r, rows) {
            VEC_EACH(v, VECTORS) {
                sums[r][v] = is_high ? vi32_add(sums[r][v], span_end(partial[r][v], (vi32){0}) * 16)
                                     : span_end(partial[r][v], sums[r][v]);
            }
        }
    }
    VEC_EACH(r, rows) {
        const vf32 scale = vf32_splat(x[r].scale);
        const vf32 offset = vf32_splat(x[r].offset);
        VEC_EACH(v, VECTORS) {
            vf32 *total = &totals[(r * VECTORS) + v];
            *total = vf32_fma(scale_sums(sums[r][v], scale, offset), weights->scales[v], *total);
        }
    }
}

// The codes' zero point, as the rounded spans take it out. Where each block has its own, the
// difference from this is taken out afterwards.
VEC_INLINE int32_t shared_zero_point(const cpu_block_format *format, size_t bits) {
    return format->has_zero_points ? 1 << (bits - 1) : format->zero_point;
}

static void apply_zero_points(const cpu_gemm_call *call, size_t bits, const uint8_t *header,
                              const rounded_span *x) {
    const cpu_block_format *format = &call->blocks;
    vf32 offsets[VECTORS];
    VEC_EACH(v, VECTORS) {
        offsets[v] = ((float)shared_zero_point(format, bits) -
                      load_block_zero_points(format, header, NR, v)) *
                     load_block_scales(format, header, v);
    }
    vf32 *totals = call->scratch;
    for (const rounded_span *end = x + call->out.rows; x < end; x++, totals += VECTORS) {
        const vf32 total = vf32_splat(x->total);
        VEC_EACH(v, VECTORS) {
            totals[v] = vf32_fma(total, offsets[v], totals[v]);
        }
    }
}

VEC_INLINE rounded_span *rounded_spans(const cpu_gemm_call *call) {
    return (rounded_span *)((vf32 *)call->scratch + (call->out.rows * VECTORS));
}

// Prefetching runs on into the next panel, and past the last into the next layer's weights.
VEC_INLINE void multiply_panel(const cpu_gemm_call *call, span_shape shape) {
    const cpu_block_format format = call->blocks;
    const size_t rows = call->out.rows;
    const size_t depth = call->a.depth;
    const rounded_span *x = rounded_spans(call);
    vf32 *totals = call->scratch;
    const uint8_t *next = call->panel;
    uintptr_t fetched = (uintptr_t)next;
    for (size_t k = 0; k < depth;) {
        const uint8_t *header = next;
        next += block_header_size(&format, NR);
        for (const size_t end = ulna_min_size(k + format.depth, depth); k < end;
             k += shape.length, x += rows) {
            span_weights weights;
            VEC_EACH(v, VECTORS) {
                weights.scales[v] = load_block_scales(&format, header, v);
            }
            unpack_codes(shape, next, &weights);
            next += span_lines(shape) * LINE_SIZE;
            for (; fetched < (uintptr_t)next; fetched += ULNA_CACHE_LINE) {
                vec_prefetch(fetched + PREFETCH_DISTANCE);
            }
            size_t row = 0;
            for (; MR > 1 && row + MR <= rows; row += MR) {
                multiply_tile(shape, &weights, x + row, MR, totals + (row * VECTORS));
            }
            VEC_ROLLED
            for (; row < rows; row++) {
                multiply_tile(shape, &weights, x + row, 1, totals + (row * VECTORS));
            }
            if (format.has_zero_points) {
                apply_zero_points(call, shape.bits, header, x);
            }
        }
    }
}

static void begin_totals(const cpu_gemm_call *call) {
    const float *bias = call->store.bias;
    vf32 first[VECTORS];
    VEC_EACH(v, VECTORS) {
        first[v] = bias ? vf32_load(bias + (v * VEC_LANES)) : (vf32){0};
    }
    vf32 *totals = call->scratch;
    for (size_t row = 0, rows = call->out.rows; row < rows; row++) {
        VEC_EACH(v, VECTORS) {
            totals[(row * VECTORS) + v] = first[v];
        }
    }
}

static void store_totals(const cpu_gemm_call *call) {
    const cpu_store store = call->store;
    const cpu_block out = call->out;
    const vf32 *totals = call->scratch;
    for (size_t row = 0; row < out.rows; row++) {
        VEC_EACH(v, VECTORS) {
            const size_t column = v * VEC_LANES;
            if (column < out.columns) {
                store_float_sums(&store, out.data, (row * out.stride) + column,
                                 out.columns - column, totals[(row * VECTORS) + v]);
            }
        }
    }
}

VEC_INLINE void run(const cpu_gemm_call *call, size_t bits) {
    const size_t length = ulna_span_length(call->blocks.depth, call->a.depth);
    if (!call->is_staged) {
        const int32_t shift = bits == 8 ? SPAN_BYTE_SHIFT : 0;
        round_spans(&call->a, call->out.rows, length,
                    shared_zero_point(&call->blocks, bits) - shift, rounded_spans(call));
    }
    begin_totals(call);
    if (length == ULNA_LONG_SPAN) {
        multiply_panel(call, (span_shape){bits, ULNA_LONG_SPAN});
    } else {
        multiply_panel(call, (span_shape){bits, ULNA_SHORT_SPAN});
    }
    store_totals(call);
}

static void run_int4(const cpu_gemm_call *call) {
    run(call, 4);
}

static void run_int8(const cpu_gemm_call *call) {
    run(call, 8);
}

static size_t scratch_size(size_t depth, size_t rows) {
    return ulna_size_mul(rows, LINE_SIZE +
                                   (ulna_divide_up(depth, ULNA_SHORT_SPAN) * sizeof(rounded_span)));
}

// ---- Packing

static span_shape shape_of(const cpu_weights *panel) {
    return (span_shape){ulna_type_bits(panel->type),
                        ulna_span_length(panel->block_depth, panel->depth)};
}

static size_t packed_size(const cpu_weights *panel) {
    const cpu_block_format format = cpu_block_format_of(panel);
    const span_shape shape = shape_of(panel);
    return ulna_size_add(
        ulna_size_mul(ulna_divide_up(panel->depth, format.depth), block_header_size(&format, NR)),
        ulna_size_mul(ulna_divide_up(panel->depth, shape.length), span_lines(shape) * LINE_SIZE));
}

// The stored numbers of one column from depth `k` on, the first in the lowest bits.
static uint32_t gather_word(const cpu_weights *panel, size_t bits, size_t k, size_t column) {
    const uint8_t *data = panel->data;
    uint32_t word = 0;
    for (size_t shift = 0; shift < 32 && k < panel->depth; shift += bits, k++) {
        const size_t i = panel->first + (k * panel->depth_stride) + (column * panel->column_stride);
        word |= (uint32_t)(bits == 8 ? data[i] : (data[i / 2] >> (i % 2 * 4)) & 15) << shift;
    }
    return word;
}

// Exchanges the bits under the mask with those `distance` higher.
VEC_INLINE vu32 swap_bits(vu32 words, uint32_t mask, int distance) {
    const vu32 changes = (words ^ (words >> distance)) & mask;
    return words ^ changes ^ (changes << distance);
}

// Files mostly have the depth last, and then a word of theirs becomes one of the panel's.
static void pack_line(const cpu_weights *panel, size_t bits, size_t k, uint8_t *line) {
    const size_t halving = bits == 4; // from numbers to bytes
    const size_t first = panel->first + k;
    const size_t stride = panel->column_stride;
    uint32_t words[NR] = {0};
    if (panel->depth_stride == 1 && !((first | stride) & halving) &&
        k + (DOT << halving) <= panel->depth) {
        const uint8_t *from = (const uint8_t *)panel->data + (first >> halving);
        for (size_t column = 0; column < panel->columns; column++, from += stride >> halving) {
            memcpy(&words[column], from, sizeof *words);
        }
    } else {
        for (size_t column = 0; column < panel->columns; column++) {
            words[column] = gather_word(panel, bits, k, column);
        }
    }
    const uint32_t flip =
        (uint32_t)cpu_code_offset(panel->type) * (bits == 4 ? 0x11111111 : 0x01010101);
    VEC_EACH(v, VECTORS) {
        const vu32 codes = (vu32)vu8_load(words + (v * VEC_LANES)) ^ flip;
        vu8_store(line + (v * VEC_BYTES),
                  (vu8)(bits == 4 ? swap_bits(swap_bits(codes, 0xFF00, 8), 0x00F000F0, 4) : codes));
    }
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    const cpu_block_format format = cpu_block_format_of(panel);
    const span_shape shape = shape_of(panel);
    uint8_t *next = to;
    for (size_t block = 0, k = 0; k < panel->depth; block++) {
        memset(next, 0, block_header_size(&format, NR));
        pack_block_header(panel, block, NR, next);
        next += block_header_size(&format, NR);
        const size_t end =
            ulna_round_up(ulna_min_size(k + format.depth, panel->depth), shape.length);
        for (; k < end; k += 32 / shape.bits, next += LINE_SIZE) {
            pack_line(panel, shape.bits, k, next);
        }
    }
    return (cpu_packed_panel){(size_t)(next - (uint8_t *)to)};
}

// ---- The records

// At two instructions a cycle. Where sums are of 16 bits, a dot takes two.
static double cycles_with(const cpu_weights *weights, size_t bits) {
    if (ulna_type_bits(weights->type) != bits) {
        return INFINITY;
    }
    const span_shape shape = shape_of(weights);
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

#define RECORD(type_name, format)                                                                  \
    {                                                                                              \
        .name = "spans_" #type_name, .features = CPU_FEATURES, .input = ULNA_FLOAT32,              \
        .weights = (format), .sums = ULNA_INT32, .rounds_spans = true, .mr = MR, .nr = NR,         \
        .kr = DOT, .lanes = NR, .block_rows = BLOCK_ROWS, .cost = cost_##type_name,                \
        .packed_size = packed_size, .scratch_size = scratch_size, .pack = pack,                    \
        .run = run_##type_name                                                                     \
    }

const cpu_microkernel CPU_MICROKERNELS[] = {
    RECORD(int4, ULNA_UINT4), RECORD(int8, ULNA_UINT8), {0}};
