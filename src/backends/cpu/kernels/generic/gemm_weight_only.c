// Weight-only GEMM: float32 rows times weights that stay int4, int8, float16 or bfloat16 in memory.
// For a few rows, a tile is two rows by four vectors, and each weight becomes a float in a
// register. For more, the panel is widened into scratch for the float32 microkernel.
//
// For each block of the depth, a panel has the header of block_scales.h, and a line of NR codes for
// each depth, padded to a vector. Those of 8 bits are signed. Those of 4 are unsigned, and a lane's
// 16 bits have one for each vector, the first lowest.
//
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/block_scales.h"
#include "backends/cpu/kernels/generic/gemm_f32.h"
#include "backends/cpu/kernels/generic/panel_copy.h"
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/generic/streams.h"

#include <math.h>

enum { VECTORS = 4, NR = VECTORS * VEC_LANES, MR = 2, WIDE = GEMM_F32_VECTORS };

// Widening a vector of weights costs about what multiplying two rows by it does. Up to here, doing
// so for every tile beats doing it once through memory.
enum { FEW_ROWS = 2 * MR };

// What a stream reads in its turn, in bytes.
enum { STRETCH_SIZE = 512 };

VEC_INLINE size_t line_size(ulna_type type) {
    return NR * ulna_type_bits(type) / 8;
}

VEC_INLINE size_t block_size(ulna_type type, const cpu_scale_format *format) {
    return block_header_size(format, NR) +
           ulna_round_up(format->depth * line_size(type), VEC_BYTES);
}

static size_t packed_size(const cpu_weights *panel) {
    const cpu_scale_format format = cpu_scale_format_of(panel);
    return ulna_size_mul(ulna_divide_up(panel->depth, format.depth),
                         block_size(panel->type, &format));
}

// ---- Running

// Codes of 4 bits are not shifted down or converted. Masked into the low bits of this float, which
// count ones, those of vector v count in units of 16^v.
#define COUNTING_FLOAT 0x1p23F

VEC_INLINE float code_unit(ulna_type type, size_t v) {
    return type == ULNA_INT4 ? (float)(1 << (4 * v)) : 1;
}

VEC_INLINE bool has_scales(ulna_type type) {
    return type == ULNA_INT4 || type == ULNA_INT8;
}

// A block's header, in those units.
typedef struct block_scales {
    vf32 scales[VECTORS], zero_points[VECTORS];
} block_scales;

VEC_INLINE block_scales load_scales(const cpu_scale_format *format, ulna_type type,
                                    const uint8_t *header) {
    const float zero_code = type == ULNA_INT4 ? COUNTING_FLOAT : (float)INT8_MIN;
    block_scales block = {0};
    VEC_EACH(v, VECTORS) {
        block.scales[v] = load_block_scales(format, header, v) / code_unit(type, v);
        block.zero_points[v] =
            zero_code + (load_block_zero_points(format, header, NR, v) * code_unit(type, v));
    }
    return block;
}

// One vector of a line, less its zero points and before its scale.
VEC_INLINE vf32 load_centred(ulna_type type, const uint8_t *line, size_t v,
                             const block_scales *block) {
    if (type == ULNA_INT4) {
        const vi32 counting = (vi32)vf32_splat(COUNTING_FLOAT);
        // Bit 16 absorbs the sign. Compilers would repeat an OR after each mask.
        const vi32 codes = vi32_load_i16(line) + (counting + (1 << 16));
        return (vf32)(codes & (counting | (15 << (4 * v)))) - block->zero_points[v];
    }
    return type == ULNA_INT8
               ? vi32_to_float(vi32_load_i8(line + (v * VEC_LANES))) - block->zero_points[v]
               : vf32_load_floats(type, line, v);
}

VEC_INLINE vf32 widen(ulna_type type, const uint8_t *line, size_t v, const block_scales *block) {
    const vf32 centred = load_centred(type, line, v, block);
    return has_scales(type) ? centred * block->scales[v] : centred;
}

// Some lines of one block of a panel, and the first row at their depth.
typedef struct stretch {
    const uint8_t *header, *lines;
    size_t length;
    const float *x;
} stretch;

VEC_INLINE void multiply_tile(const cpu_gemm_call *call, ulna_type type, stretch part, size_t row,
                              size_t rows, vf32 totals[FEW_ROWS][VECTORS]) {
    const size_t stride = call->a.stride;
    const float *x = part.x + (row * stride);
    const block_scales block = load_scales(&call->scale_format, type, part.header);
    vf32 sums[MR][VECTORS] = {{{0}}};
    for (size_t k = 0; k < part.length; k++, part.lines += line_size(type)) {
        prefetch_bytes(part.lines, PREFETCH_DISTANCE, line_size(type));
        VEC_EACH(v, VECTORS) {
            const vf32 centred = load_centred(type, part.lines, v, &block);
            VEC_EACH(r, rows) {
                sums[r][v] = vf32_fma(vf32_splat(x[(r * stride) + k]), centred, sums[r][v]);
            }
        }
    }
    VEC_EACH(r, rows) {
        VEC_EACH(v, VECTORS) {
            vf32 *total = &totals[row + r][v];
            *total = has_scales(type) ? vf32_fma(sums[r][v], block.scales[v], *total)
                                      : *total + sums[r][v];
        }
    }
}

static void store_panel(const cpu_gemm_call *call, size_t first, vf32 totals[FEW_ROWS][VECTORS]) {
    const float *bias = call->store.bias;
    for (size_t row = 0; row < call->out.rows; row++) {
        VEC_EACH(v, VECTORS) {
            const size_t column = first + (v * VEC_LANES);
            if (column < call->out.columns) {
                store_float_sums(&call->store, call->out.data, (row * call->out.stride) + column,
                                 call->out.columns - column,
                                 bias ? totals[row][v] + vf32_load(bias + column) : totals[row][v]);
            }
        }
    }
}

VEC_INLINE void multiply_panels(const cpu_gemm_call *call, ulna_type type, const panel_set *set) {
    const size_t rows = call->out.rows;
    vf32 totals[STREAMS][FEW_ROWS][VECTORS] = {{{{0}}}};
    for (size_t k = 0, header_at = 0; k < call->a.depth;
         header_at += block_size(type, &call->scale_format)) {
        size_t at = header_at + block_header_size(&call->scale_format, NR);
        for (const size_t end = ulna_min_size(k + call->scale_format.depth, call->a.depth);
             k < end;) {
            const size_t length = ulna_min_size(STRETCH_SIZE / line_size(type), end - k);
            for (size_t i = 0; i < set->count; i++) {
                const stretch part = {set->panels[i] + header_at, set->panels[i] + at, length,
                                      (const float *)call->a.data + k};
                for (size_t row = 0; row + MR <= rows; row += MR) {
                    multiply_tile(call, type, part, row, MR, totals[i]);
                }
                if (rows % MR) {
                    multiply_tile(call, type, part, rows - 1, 1, totals[i]);
                }
            }
            k += length;
            at += length * line_size(type);
        }
    }
    for (size_t i = 0; i < set->count; i++) {
        store_panel(call, set->columns[i], totals[i]);
    }
}

// Writes the weights to the scratch, as float32 panels.
VEC_INLINE void widen_panel(const cpu_gemm_call *call, ulna_type type) {
    const size_t depth = call->a.depth * call->a.segment_count;
    const uint8_t *header = call->panel;
    vf32 *widened = call->scratch;
    for (size_t k = 0; k < depth; header += block_size(type, &call->scale_format)) {
        const block_scales block = load_scales(&call->scale_format, type, header);
        const uint8_t *line = header + block_header_size(&call->scale_format, NR);
        for (const size_t end = ulna_min_size(k + call->scale_format.depth, depth); k < end; k++) {
            VEC_EACH(v, VECTORS) {
                widened[(((v / WIDE * depth) + k) * WIDE) + (v % WIDE)] =
                    widen(type, line, v, &block);
            }
            line += line_size(type);
        }
    }
}

// Meanwhile the next panel is prefetched, if there is one to wait for.
static void multiply_widened(const cpu_gemm_call *whole) {
    const size_t panel_size = whole->panel_size;
    const size_t depth = whole->a.depth * whole->a.segment_count;
    ulna_bytes next = {(const char *)whole->panel + panel_size, panel_size};
    cpu_gemm_call part = *whole;
    part.uncached = 0;
    part.prefetch = whole->uncached > panel_size ? &next : whole->prefetch;
    part.epilogue = WIDE == VECTORS ? whole->epilogue : NULL;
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
    if (whole->epilogue && !part.epilogue) {
        whole->epilogue(whole, &whole->out);
    }
}

static bool has_few_rows(const cpu_rows *a, size_t rows) {
    return rows <= FEW_ROWS && !a->starts && a->segment_count == 1;
}

VEC_INLINE void run(const cpu_gemm_call *call, ulna_type type) {
    if (!has_few_rows(&call->a, call->out.rows)) {
        widen_panel(call, type);
        multiply_widened(call);
        return;
    }
    start_streams(call, NR);
    for (size_t index = 0; index < panel_set_count(call, NR); index++) {
        const panel_set set = panel_set_at(call, NR, index);
        multiply_panels(call, type, &set);
    }
    if (call->epilogue) {
        call->epilogue(call, &call->out);
    }
}

static size_t scratch_size(size_t depth, size_t rows) {
    (void)rows;
    return ulna_size_mul(depth, NR * sizeof(float));
}

// ---- Packing

// The record's, for either sign.
static ulna_type stored_type(ulna_type type) {
    if (type == ULNA_UINT4 || type == ULNA_UINT8) {
        return type == ULNA_UINT4 ? ULNA_INT4 : ULNA_INT8;
    }
    return type;
}

// One column of one block.
static void pack_column(const cpu_weights *panel, size_t block, size_t column, uint8_t *line) {
    const size_t bits = ulna_type_bits(panel->type);
    const int32_t flip = cpu_code_offset(panel->type) ^ (bits == 8 ? 128 : 0);
    const size_t k = block * panel->block_depth;
    const size_t stride = panel->depth_stride;
    const size_t start = panel->first + (k * stride) + (column * panel->column_stride);
    const size_t end = start + (ulna_min_size(panel->block_depth, panel->depth - k) * stride);
    const uint8_t *from = panel->data;
    if (bits == 4) {
        line += (column % VEC_LANES * 2) + (column / VEC_LANES / 2);
        const unsigned half = column / VEC_LANES % 2 * 4;
        for (size_t i = start; i < end; i += stride, line += NR / 2) {
            *line |= (uint8_t)((((from[i / 2] >> (i % 2 * 4)) ^ flip) & 15) << half);
        }
    } else if (bits == 8) {
        for (size_t i = start; i < end; i += stride, line += NR) {
            line[column] = (uint8_t)(from[i] ^ flip);
        }
    } else {
        for (size_t i = start; i < end; i += stride, line += 2 * NR) {
            memcpy(line + (2 * column), from + (2 * i), 2);
        }
    }
}

VEC_INLINE void store_exact_halves(ulna_type type, vf32 values, uint8_t *to) {
    typedef uint16_t halves __attribute__((vector_size(VEC_BYTES / 2)));
    if (type == ULNA_FLOAT16) {
        vf32_store_halves(to, values);
    } else {
        const halves upper = __builtin_convertvector((vu32)values >> 16, halves);
        memcpy(to, &upper, sizeof upper);
    }
}

// Float32 that 16 bits hold, which has one block, a square at a time.
static void pack_narrowed(const cpu_weights *panel, uint8_t *lines) {
    for (size_t k = 0; k < panel->depth; k += VEC_LANES) {
        cpu_weights part = *panel;
        part.first += k * panel->depth_stride;
        part.depth = ulna_min_size(VEC_LANES, panel->depth - k);
        vf32 floats[VEC_LANES * VECTORS];
        copy_panel(&part, (float *)floats);
        const size_t vectors = ulna_divide_up(panel->columns, VEC_LANES);
        for (size_t i = 0; i < part.depth; i++, lines += line_size(panel->type)) {
            for (size_t v = 0; v < vectors; v++) {
                store_exact_halves(panel->type, floats[(i * vectors) + v],
                                   lines + (v * VEC_BYTES / 2));
            }
        }
    }
}

static void unpack_column(const cpu_packed_column *column, float *to) {
    const cpu_scale_format format = column->scale_format;
    const ulna_type type = column->type;
    const size_t v = column->index / VEC_LANES;
    const size_t lane = column->index % VEC_LANES;
    const uint8_t *header = column->panel;
    for (size_t k = 0; k < column->depth; header += block_size(type, &format)) {
        const block_scales block = load_scales(&format, type, header);
        const uint8_t *line = header + block_header_size(&format, NR);
        for (const size_t end = ulna_min_size(k + format.depth, column->depth); k < end; k++) {
            to[k] = widen(type, line, v, &block)[lane];
            line += line_size(type);
        }
    }
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    const cpu_scale_format format = cpu_scale_format_of(panel);
    memset(to, 0, packed_size(panel));
    for (size_t block = 0; block * panel->block_depth < panel->depth; block++) {
        uint8_t *header = (uint8_t *)to + (block * block_size(panel->type, &format));
        pack_block_header(panel, block, NR, header);
        uint8_t *lines = header + block_header_size(&format, NR);
        if (panel->is_widened) {
            pack_narrowed(panel, lines);
        }
        for (size_t column = 0; !panel->is_widened && column < panel->columns; column++) {
            pack_column(panel, block, column, lines);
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
        .run = run_##type_name, .takes_many_panels = has_few_rows, .unpack_column = unpack_column  \
    }

const cpu_microkernel CPU_MICROKERNELS[] = {
    RECORD(int4, ULNA_INT4),
    RECORD(int8, ULNA_INT8),
    RECORD(float16, ULNA_FLOAT16),
    RECORD(bfloat16, ULNA_BFLOAT16),
    {0},
};
