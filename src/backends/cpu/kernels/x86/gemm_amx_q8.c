// 8-bit GEMM on AMX. It multiplies the rows as unsigned bytes by the weights as signed ones, and
// takes both zero points out of the sums as it stores them.
// Targets: amx
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/simd/amx.h"

#include <math.h>

typedef struct panel_header {
    // For up to two tiles of columns.
    _Alignas(64) vi32 column_sums[2 * AMX_ROWS / VEC_LANES]; // of distances from the zero points
    vi32 zero_points[2 * AMX_ROWS / VEC_LANES];              // of the signed weights
    uint32_t has_zero_points;
} panel_header;

#define STAGED STAGED_BYTES
#define HEADER_SIZE sizeof(panel_header)
#define DOT AMX_DOT_BYTES
#include "backends/cpu/kernels/x86/amx_squares.h"

// Whether the weights, as signed bytes, have a zero point of 0.
VEC_INLINE bool is_symmetric(cpu_scale_format format) {
    return !format.has_zero_points && format.zero_point == cpu_code_offset(ULNA_INT8);
}

// ---- Running

// A staged row's sum, by which the weights' zero points are taken out, is in its spare chunk.
VEC_INLINE uint32_t *row_sum(const cpu_gemm_call *call, size_t row) {
    const staged_layout layout = staged_layout_of(STAGED, whole_depth(&call->a));
    return (uint32_t *)((uint8_t *)call->scratch + (row * layout.stride) +
                        (layout.chunks * CHUNK_SIZE));
}

static void stage_square(const cpu_gemm_call *call, size_t first, size_t end) {
    stage_rows(STAGED, call, first, end);
    if (is_symmetric(call->scale_format)) {
        return;
    }
    const staged_layout layout = staged_layout_of(STAGED, whole_depth(&call->a));
    for (size_t row = first; row < end; row++) {
        const x86_vector *bytes = (void *)((uint8_t *)call->scratch + (row * layout.stride));
        vi32 sums = {0};
        for (size_t i = 0; i < layout.chunks * CHUNK_SIZE / VEC_BYTES; i++) {
            sums += (vi32)X86(sad_epu8)(bytes[i], (x86_vector){0});
        }
        *row_sum(call, row) = (uint32_t)vf32_sum(vi32_to_float(sums)); // below 2^24, so exact
    }
}

VEC_INLINE vi32 add_dot(vi32 sums, vi32 x, vi32 weights) {
    return vi32_add_byte_products(sums, x, weights);
}

VEC_INLINE vi32 add_sums(vi32 a, vi32 b) {
    return vi32_add(a, b);
}

VEC_INLINE bool has_bytes(const cpu_store *store) {
    return store->type != ULNA_FLOAT32 && store->type != ULNA_INT32;
}

VEC_INLINE bool begin_store(const cpu_gemm_call *call, summed *done) {
    const panel_header *header = (const panel_header *)done->at.panel;
    const int32_t *bias = call->store.bias;
    VEC_EACH(v, SIDE_VECTORS) {
        const size_t column = done->at.column + (v * VEC_LANES);
        const vu32 excess = (vu32)header->column_sums[v] * call->encoding.zero_point;
        done->bias[v] = (vi32)((bias ? (vu32)vi32_load(bias + column) : (vu32){0}) - excess);
        done->scales[v] = call->store.scales ? vf32_load(call->store.scales + column) : (vf32){0};
    }
    return has_bytes(&call->store) && !header->has_zero_points;
}

// One vector of sums that do not become bytes.
VEC_INLINE void store_wide(const cpu_gemm_call *call, size_t row, size_t column, vi32 sums,
                           vf32 scales) {
    const cpu_store *store = &call->store;
    const size_t at = (row * call->out.stride) + column;
    if (store->type == ULNA_INT32) {
        vi32_store((int32_t *)call->out.data + at, sums);
        return;
    }
    scales *= store->input_scale;
    if (store->row_encodings) {
        const cpu_row_encoding encoding = store->row_encodings[row];
        const vu32 weights = (vu32)vi32_load(store->column_sums + column);
        sums = (vi32)((vu32)sums - (weights * (uint32_t)encoding.zero_point));
        scales *= encoding.scale;
    }
    const vf32 values = vi32_to_float(sums) * scales;
    store_float_sums(store, call->out.data, at, call->out.columns - column,
                     values + vf32_load(store->offsets + column));
}

VEC_INLINE void store_two_rows(const cpu_gemm_call *call, const summed *done, bool is_plain) {
    const panel_header *header = (const panel_header *)done->at.panel;
    const size_t row = done->at.row + done->stored;
    const size_t rows = is_plain ? 2 : done->at.rows - done->stored;
    const size_t columns = is_plain ? SIDE : done->at.columns;
    vi32 sums[2][SIDE_VECTORS];
    VEC_EACH(i, 2 * SIDE_VECTORS) {
        const size_t v = i / 2;
        sums[i % 2][v] = vi32_add(done->sums[done->stored + (i % 2)][v], done->bias[v]);
    }
    if (!is_plain && header->has_zero_points) {
        VEC_EACH(i, 2 * SIDE_VECTORS) {
            const vu32 excess = (vu32)header->zero_points[i / 2] * *row_sum(call, row + (i % 2));
            sums[i % 2][i / 2] = (vi32)((vu32)sums[i % 2][i / 2] - excess);
        }
    }
    if (!is_plain && !has_bytes(&call->store)) {
        VEC_EACH(i, 2 * SIDE_VECTORS) {
            const size_t r = i / SIDE_VECTORS;
            const size_t v = i % SIDE_VECTORS;
            if (r < rows && v * VEC_LANES < columns) {
                store_wide(call, row + r, done->at.column + (v * VEC_LANES), sums[r][v],
                           done->scales[v]);
            }
        }
        return;
    }
    const vec_rounding rounding = vec_rounding_of(call->store.rounding);
    uint8_t *to = (uint8_t *)call->out.data + (row * call->out.stride) + done->at.column;
    VEC_EACH(half, SIDE_VECTORS / 2) {
        const size_t column = 2 * half * VEC_LANES;
        vf32 scaled[4];
        VEC_EACH(i, 4) {
            const size_t v = (2 * half) + (i % 2);
            scaled[i] = vi32_to_float(sums[i / 2][v]) * done->scales[v];
        }
        if (!half || column < columns) {
            vu8_store_pieces(to + column, call->out.stride, vu8_round(scaled, &rounding), 2, rows,
                             ulna_min_size(columns - column, VEC_BYTES / 2));
        }
    }
}

// ---- Packing

// What a row takes more than in VNNI's kernel, as measured on Emerald Rapids: to be staged, and,
// with zero points in the weights, to be summed and for each vector that is stored.
#define ROW_CYCLES 24.0
#define ROW_SUM_CYCLES 25.0
#define ZERO_POINT_CYCLES 3.0

static double cost(const cpu_gemm_problem *problem) {
    const cpu_weights *weights = &problem->weights;
    if (!cpu_are_bytes(weights) || !weights->depth || weights->depth > CPU_MOST_BYTE_DEPTH) {
        return INFINITY;
    }
    const double zero_points =
        ROW_SUM_CYCLES + ((double)tiles_across(weights->columns) * ZERO_POINT_CYCLES);
    return squares_cost(problem) + ROW_CYCLES +
           (is_symmetric(cpu_scale_format_of(weights)) ? 0 : zero_points);
}

// Of the four signed bytes in each lane.
VEC_INLINE vi32 byte_sums(vi32 dot) {
    const x86_vector pairs = X86(maddubs_epi16)((x86_vector)vu8_splat(1), (x86_vector)dot);
    return (vi32)X86(madd_epi16)(pairs, (x86_vector)vi16_splat(1));
}

// An unsigned weight is 128 lower as a signed one. So is the padding of the depth, which meets
// zeros.
static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    panel_header *header = memset(to, 0, sizeof *header);
    const int32_t shift = panel->type == ULNA_UINT8 ? 128 : 0;
    const size_t dots = staged_layout_of(STAGED, panel->depth).chunks * AMX_ROWS;
    for (size_t column = 0; column < tiles_across(panel->columns) * AMX_ROWS; column += VEC_LANES) {
        vi32 sums = vi32_splat(shift * (int32_t)((4 * dots) - panel->depth));
        for (size_t first = 0; first < dots; first += VEC_LANES) {
            vf32 loaded[VEC_LANES];
            load_dots(panel, STAGED, first, column, loaded);
            for (size_t i = 0; i < VEC_LANES; i++) {
                const vu8 dot = (vu8)loaded[i] ^ (uint8_t)shift;
                vu8_store((char *)to + dot_place(panel, first + i, column), dot);
                sums += byte_sums((vi32)dot);
            }
        }
        vi32 zero_points = {0};
        for (size_t i = 0; i < VEC_LANES && column + i < panel->columns; i++) {
            const size_t index = cpu_scale_index(panel, 0, column + i);
            zero_points[i] = ulna_zero_point_at(panel->quantization, index) - shift;
            header->has_zero_points |= zero_points[i] != 0;
        }
        header->zero_points[column / VEC_LANES] = zero_points;
        header->column_sums[column / VEC_LANES] = sums - (zero_points * (int32_t)panel->depth);
    }
    return (cpu_packed_panel){packed_size(panel)};
}

const cpu_microkernel CPU_MICROKERNELS[] = {
    {.name = "q8_tiles",
     AMX_MICROKERNEL,
     .input = ULNA_UINT8,
     .weights = ULNA_INT8,
     .sums = ULNA_INT32,
     .cost = cost,
     .pack = pack},
    {0},
};
