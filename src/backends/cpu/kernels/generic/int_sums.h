// A tile of integer sums, up to DOT_ROWS rows by two vectors: what it starts from, and its store.
#ifndef ULNA_CPU_GENERIC_INT_SUMS_H
#define ULNA_CPU_GENERIC_INT_SUMS_H

#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/dot.h"
#include "base/memory.h"

#define NR ((size_t)2 * VEC_LANES)

// The start of a panel for 8-bit rows. Its weights follow, as [dot][vector][column][weight].
typedef struct panel_header {
    vi32 column_sums[2]; // by which the rows' zero point is taken out of the sums
    uint32_t listed;     // dots whose offsets in a tile are listed after the weights
    uint32_t own;        // for the format
} panel_header;

VEC_INLINE size_t vectors_for(size_t columns) {
    return ulna_divide_up(columns, VEC_LANES);
}

// What sums start from, if staged rows have that zero point. Without a header it must be 0.
VEC_INLINE void find_bias(const cpu_gemm_call *call, const panel_header *header, int32_t zero_point,
                          vi32 bias[2]) {
    VEC_EACH(v, 2) {
        const int32_t *given = call->store.bias;
        bias[v] = given ? vi32_load(given + (v * VEC_LANES)) : (vi32){0};
        if (header) {
            bias[v] = (vi32)((vu32)bias[v] - ((vu32)header->column_sums[v] * (uint32_t)zero_point));
        }
    }
}

// ---- Storing a tile

// Where it goes in the call's output.
typedef struct tile_place {
    size_t row, column, columns;
} tile_place;

VEC_INLINE void store_sums(vi32 sums[DOT_ROWS][2], dot_shape shape, int32_t *to, size_t stride) {
    size_t offset = 0;
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            vi32_store(to + offset + (v * VEC_LANES), sums[r][v]);
        }
        offset = vec_advance(offset, stride);
    }
}

// Four vectors of sums make one of bytes, which holds two or four rows.
VEC_INLINE void store_bytes(vi32 sums[DOT_ROWS][2], dot_shape shape, const cpu_gemm_call *call,
                            tile_place place) {
    uint8_t *to = (uint8_t *)call->out.data + (place.row * call->out.stride) + place.column;
    const vec_rounding rounding = vec_rounding_of(call->store.rounding);
    const vf32 scales[2] = {vf32_load(call->store.scales + place.column),
                            vf32_load(call->store.scales + place.column + VEC_LANES)};
    const size_t stride = call->out.stride;
    const size_t together = 4 / shape.vectors;
    size_t offset = 0;
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows; r += together) {
        vf32 scaled[4];
        VEC_EACH(i, 4) {
            const size_t row = ulna_min_size(r + (i / shape.vectors), shape.rows - 1);
            scaled[i] = vi32_to_float(sums[row][i % shape.vectors]) * scales[i % shape.vectors];
        }
        vu8_store_pieces(to + offset, stride, vu8_round(scaled, &rounding), together,
                         shape.rows - r, place.columns);
        offset = vec_advance(offset, together * stride);
    }
}

VEC_INLINE void store_floats(const int32_t *sums, dot_shape shape, cpu_store store, cpu_block out,
                             tile_place place) {
    const cpu_row_encoding *encodings = store.row_encodings;
    size_t at = (place.row * out.stride) + place.column;
    vf32 scales[2];
    vf32 offsets[2];
    VEC_EACH(v, shape.vectors) {
        scales[v] = vf32_load(store.scales + place.column + (v * VEC_LANES)) * store.input_scale;
        offsets[v] = vf32_load(store.offsets + place.column + (v * VEC_LANES));
    }
    VEC_ROLLED
    for (size_t r = 0; r < shape.rows; r++, sums += NR) {
        vf32 values[2];
        if (encodings) {
            VEC_EACH(v, shape.vectors) {
                const vu32 weights =
                    (vu32)vi32_load(store.column_sums + place.column + (v * VEC_LANES));
                const vu32 excess = weights * (uint32_t)encodings[place.row + r].zero_point;
                values[v] =
                    vi32_to_float((vi32)((vu32)vi32_load(sums + (v * VEC_LANES)) - excess)) *
                    (scales[v] * encodings[place.row + r].scale);
            }
        } else {
            VEC_EACH(v, shape.vectors) {
                values[v] = vi32_to_float(vi32_load(sums + (v * VEC_LANES))) * scales[v];
            }
        }
        VEC_EACH(v, shape.vectors) {
            store_float_sums(&store, out.data, at + (v * VEC_LANES),
                             v + 1 < shape.vectors ? VEC_LANES : place.columns - (v * VEC_LANES),
                             values[v] + offsets[v]);
        }
        at = vec_advance(at, out.stride);
    }
}

// From rows of NR sums. One copy serves every tile. Its arguments all fit in registers, since
// copying structs to the stack would stall each call.
VEC_OUT_OF_LINE void store_float_rows(const int32_t *sums, size_t rows, const cpu_gemm_call *call,
                                      size_t row, size_t column, size_t columns) {
    const tile_place place = {row, column, columns};
    if (columns > VEC_LANES) {
        store_floats(sums, (dot_shape){rows, 2}, call->store, call->out, place);
    } else {
        store_floats(sums, (dot_shape){rows, 1}, call->store, call->out, place);
    }
}

VEC_INLINE void store_tile(vi32 sums[DOT_ROWS][2], dot_shape shape, const cpu_gemm_call *call,
                           tile_place place) {
    if (call->store.type == ULNA_FLOAT32) {
        _Alignas(VEC_BYTES) int32_t rows[DOT_ROWS * NR];
        store_sums(sums, shape, rows, NR);
        store_float_rows(rows, shape.rows, call, place.row, place.column, place.columns);
    } else if (call->store.type == ULNA_INT32) {
        int32_t *to = (int32_t *)call->out.data + (place.row * call->out.stride) + place.column;
        store_sums(sums, shape, to, call->out.stride);
    } else {
        store_bytes(sums, shape, call, place);
    }
}

#endif
