// Weight-only GEMM: float32 rows times weights that stay int4, int8, float16 or bfloat16 in memory.
// For a few rows, a tile is two rows by four vectors, and each weight becomes a float in a
// register. For more, the panel is widened into scratch for the float32 microkernel.
//
// For each block of the depth, a panel has the header of block_scales.h, and a line of NR signed
// codes for each depth, padded to a vector. In int4, a byte has a column of an even vector in its
// low half, and of the next vector in its high half.
//
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/block_scales.h"
#include "backends/cpu/kernels/generic/gemm_f32.h"
#include "backends/cpu/kernels/generic/store.h"

#include <math.h>

enum { VECTORS = 4, NR = VECTORS * VEC_LANES, MR = 2, WIDE = GEMM_F32_VECTORS };

// Widening a vector of weights costs about what multiplying two rows by it does. Up to here, doing
// so for every tile beats doing it once through memory.
enum { FEW_ROWS = 2 * MR };

static size_t block_size(ulna_type type, const cpu_block_format *format) {
    const size_t line_size = NR * ulna_type_bits(type) / 8;
    return block_header_size(format, NR) + ulna_round_up(format->depth * line_size, VEC_BYTES);
}

static size_t packed_size(const cpu_weights *panel) {
    const cpu_block_format format = cpu_block_format_of(panel);
    return ulna_size_mul(ulna_divide_up(panel->depth, format.depth),
                         block_size(panel->type, &format));
}

// ---- Running

// One vector of a line. `scales` is its block's, and has behind it what a code of 0 stands for.
VEC_INLINE vf32 widen(ulna_type type, const uint8_t *line, size_t v, const vf32 *scales) {
    if (type == ULNA_FLOAT16 || type == ULNA_BFLOAT16) {
        return vf32_load_floats(type, line, v);
    }
    vi32 code = vi32_load_i8(line + ((type == ULNA_INT4 ? v / 2 : v) * VEC_LANES));
    if (type == ULNA_INT4) {
        code = v % 2 ? code >> 4 : (vi32)((vu32)code << 28) >> 28;
    }
    return vf32_fma(vi32_to_float(code), scales[v], scales[VECTORS + v]);
}

VEC_INLINE void store_tile(const cpu_gemm_call *call, size_t row, size_t rows,
                           vf32 sums[MR][VECTORS]) {
    const float *bias = call->store.bias;
    VEC_EACH(r, rows) {
        VEC_EACH(v, VECTORS) {
            const size_t column = v * VEC_LANES;
            if (column < call->out.columns) {
                store_float_sums(&call->store, call->out.data,
                                 ((row + r) * call->out.stride) + column,
                                 call->out.columns - column,
                                 bias ? sums[r][v] + vf32_load(bias + column) : sums[r][v]);
            }
        }
    }
}

// Multiplies one tile. With no rows, it writes the weights to the scratch instead, as float32
// panels.
VEC_INLINE void walk_panel(const cpu_gemm_call *call, ulna_type type, size_t row, size_t rows) {
    const size_t line_size = NR * ulna_type_bits(type) / 8;
    const size_t depth = call->a.depth * call->a.segment_count;
    const size_t stride = call->a.stride;
    const float *x = (const float *)call->a.data + (row * stride);
    const float middle = (float)cpu_code_offset(type);
    const uint8_t *line = call->panel;
    vf32 *widened = call->scratch;
    vf32 sums[MR][VECTORS] = {{{0}}};
    for (size_t k = 0; k < depth;) {
        vf32 scales[2 * VECTORS];
        VEC_EACH(v, VECTORS) {
            scales[v] = load_block_scales(&call->blocks, line, v);
            scales[VECTORS + v] =
                (middle - load_block_zero_points(&call->blocks, line, NR, v)) * scales[v];
        }
        line += block_header_size(&call->blocks, NR);
        for (const size_t end = ulna_min_size(k + call->blocks.depth, depth); k < end; k++) {
            VEC_EACH(v, VECTORS) {
                const vf32 weight = widen(type, line, v, scales);
                VEC_EACH(r, rows) {
                    sums[r][v] = vf32_fma(vf32_splat(x[(r * stride) + k]), weight, sums[r][v]);
                }
                if (!rows) {
                    widened[(((v / WIDE * depth) + k) * WIDE) + (v % WIDE)] = weight;
                }
            }
            line += line_size;
        }
        line += -(uintptr_t)line % VEC_BYTES;
    }
    store_tile(call, row, rows, sums);
}

// Meanwhile the next panel is prefetched, if there is one to wait for.
static void multiply_widened(const cpu_gemm_call *whole, size_t panel_size) {
    const size_t depth = whole->a.depth * whole->a.segment_count;
    ulna_bytes next = {(const char *)whole->panel + panel_size, panel_size};
    cpu_gemm_call part = *whole;
    part.uncached = 0;
    part.prefetch = whole->uncached > panel_size ? &next : whole->prefetch;
    part.finish = WIDE == VECTORS ? whole->finish : NULL;
    for (size_t column = 0; column < whole->out.columns; column += WIDE * VEC_LANES) {
        vf32 *panel = (vf32 *)whole->scratch + (column / VEC_LANES * depth);
        part.panel = panel;
        part.out.data = (float *)whole->out.data + column;
        part.out.columns = ulna_min_size(WIDE * VEC_LANES, whole->out.columns - column);
        part.store = cpu_store_at(&whole->store, column, column);
        const size_t vectors = ulna_divide_up(part.out.columns, VEC_LANES);
        for (size_t k = 1; vectors < WIDE && k < depth; k++) { // a narrower panel has no gaps
            for (size_t v = 0; v < vectors; v++) {
                panel[(k * vectors) + v] = panel[(k * WIDE) + v];
            }
        }
        CPU_FOR_TARGET(ulna_cpu_multiply_f32)(&part);
    }
    if (whole->finish && !part.finish) {
        whole->finish(whole, &whole->out);
    }
}

VEC_INLINE void run(const cpu_gemm_call *call, ulna_type type) {
    if (call->out.rows > FEW_ROWS || call->a.starts || call->a.segment_count > 1) {
        const size_t blocks =
            ulna_divide_up(call->a.depth * call->a.segment_count, call->blocks.depth);
        walk_panel(call, type, 0, 0);
        multiply_widened(call, blocks * block_size(type, &call->blocks));
        return;
    }
    for (size_t row = 0; row + MR <= call->out.rows; row += MR) {
        walk_panel(call, type, row, MR);
    }
    if (call->out.rows % MR) {
        walk_panel(call, type, call->out.rows - 1, 1);
    }
    if (call->finish) {
        call->finish(call, &call->out);
    }
}

static size_t scratch_size(size_t depth, size_t rows) {
    (void)rows;
    return ulna_size_mul(depth, NR * sizeof(float));
}

// ---- Packing

// Unsigned codes are stored as signed ones, half their range lower.
static ulna_type stored_type(ulna_type type) {
    if (type == ULNA_UINT4 || type == ULNA_UINT8) {
        return type == ULNA_UINT4 ? ULNA_INT4 : ULNA_INT8;
    }
    return type;
}

// One column of one block.
static void pack_column(const cpu_weights *panel, size_t block, size_t column, uint8_t *line) {
    const size_t bits = ulna_type_bits(panel->type);
    const int32_t shift = stored_type(panel->type) == panel->type ? 0 : 1 << (bits - 1);
    const size_t k = block * panel->block_depth;
    const size_t stride = panel->depth_stride;
    const size_t start = panel->first + (k * stride) + (column * panel->column_stride);
    const size_t end = start + (ulna_min_size(panel->block_depth, panel->depth - k) * stride);
    const uint8_t *from = panel->data;
    if (bits == 4) {
        line += (column / (2 * VEC_LANES) * VEC_LANES) + (column % VEC_LANES);
        const unsigned half = column / VEC_LANES % 2 * 4;
        for (size_t i = start; i < end; i += stride, line += NR / 2) {
            *line |= (uint8_t)((((from[i / 2] >> (i % 2 * 4)) ^ shift) & 15) << half);
        }
    } else if (bits == 8) {
        for (size_t i = start; i < end; i += stride, line += NR) {
            line[column] = (uint8_t)(from[i] ^ shift);
        }
    } else {
        for (size_t i = start; i < end; i += stride, line += 2 * NR) {
            memcpy(line + (2 * column), from + (2 * i), 2);
        }
    }
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    const cpu_block_format format = cpu_block_format_of(panel);
    memset(to, 0, packed_size(panel));
    for (size_t block = 0; block * panel->block_depth < panel->depth; block++) {
        uint8_t *header = (uint8_t *)to + (block * block_size(panel->type, &format));
        pack_block_header(panel, block, NR, header);
        for (size_t column = 0; column < panel->columns; column++) {
            pack_column(panel, block, column, header + block_header_size(&format, NR));
        }
    }
    return (cpu_packed_panel){packed_size(panel)};
}

// ---- The records

#define FUNCTIONS(name, format)                                                                    \
    static void run_##name(const cpu_gemm_call *call) {                                            \
        run(call, format);                                                                         \
    }                                                                                              \
    static double cost_##name(const cpu_gemm_problem *problem) {                                   \
        return stored_type(problem->weights.type) == (format) ? gemm_f32_cycles(&problem->weights) \
                                                              : INFINITY;                          \
    }

FUNCTIONS(int4, ULNA_INT4)
FUNCTIONS(int8, ULNA_INT8)
FUNCTIONS(float16, ULNA_FLOAT16)
FUNCTIONS(bfloat16, ULNA_BFLOAT16)

// Widening a panel through memory takes as long as about six rows, which is 1% of a block.
#define RECORD(type_name, format)                                                                  \
    {                                                                                              \
        .name = "f32_" #type_name, .features = CPU_FEATURES, .input = ULNA_FLOAT32,                \
        .weights = (format), .sums = ULNA_FLOAT32, .mr = MR, .nr = NR, .kr = 1, .lanes = NR,       \
        .block_rows = 512, .reads_in_place = true, .cost = cost_##type_name,                       \
        .packed_size = packed_size, .scratch_size = scratch_size, .pack = pack,                    \
        .run = run_##type_name                                                                     \
    }

const cpu_microkernel CPU_MICROKERNELS[] = {
    RECORD(int4, ULNA_INT4),
    RECORD(int8, ULNA_INT8),
    RECORD(float16, ULNA_FLOAT16),
    RECORD(bfloat16, ULNA_BFLOAT16),
    {0},
};
