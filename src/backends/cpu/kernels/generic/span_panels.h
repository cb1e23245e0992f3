// The weights of gemm_spans.c, and how they are packed and read.
//
// For each block of the depth, a panel has the header of block_scales.h and then its spans. A span
// is some lines of NR words, one for each column. A word is four bytes of that column as files have
// them, made unsigned: one dot of 8 bits, or in the low and the high halves two dots of 4.
#ifndef ULNA_CPU_GENERIC_SPAN_PANELS_H
#define ULNA_CPU_GENERIC_SPAN_PANELS_H

#include "backends/cpu/kernels/generic/block_scales.h"
#include "backends/cpu/kernels/simd/dot/spans.h"
#include "semantics/dynamic.h"

enum {
    DOT = 4,
    MOST_DOTS = ULNA_LONG_SPAN / DOT,
    VECTORS = 2,
    NR = VECTORS * VEC_LANES,
    LINE_SIZE = VECTORS * VEC_BYTES,
    QUAD_SIZE = 4 * sizeof(uint32_t), // of one column, in the four lines that are made together
};

// Both are constants wherever rows are multiplied.
typedef struct span_shape {
    size_t bits, length;
} span_shape;

VEC_INLINE size_t span_lines(span_shape shape) {
    return shape.length * shape.bits / 32;
}

VEC_INLINE size_t span_size(span_shape shape) {
    return span_lines(shape) * LINE_SIZE;
}

// ---- Unpacking

// Where a target takes only codes of 4 bits, those of 8 are multiplied a half at a time.
VEC_INLINE size_t code_parts(span_shape shape) {
    return shape.bits > SPAN_CODE_BITS ? 2 : 1;
}

// One vector of one dot. The highest part comes first.
VEC_INLINE vu8 unpack_codes(span_shape shape, const uint8_t *lines, size_t part, size_t dot,
                            size_t v) {
    const size_t line = shape.bits == 4 ? dot / 2 : dot;
    const vu8 bytes = span_arrange(vu8_load(lines + (line * LINE_SIZE) + (v * VEC_BYTES)));
    if (shape.bits == 8 && code_parts(shape) == 1) {
        return bytes ^ SPAN_BYTE_SHIFT;
    }
    const bool is_high = shape.bits == 4 ? dot % 2 : !part;
    return is_high ? span_high_halves(bytes) : bytes & 15;
}

static void unpack_column(const cpu_packed_column *column, float *to) {
    const cpu_scale_format format = column->scale_format;
    const size_t bits = ulna_type_bits(column->type);
    const size_t v = column->index / VEC_LANES;
    const size_t lane = column->index % VEC_LANES;
    const uint8_t *line = column->panel;
    for (size_t k = 0; k < column->depth;) {
        const float scale = load_block_scales(&format, line, v)[lane];
        const float zero_point = load_block_zero_points(&format, line, NR, v)[lane];
        line += block_header_size(&format, NR);
        for (const size_t end = ulna_min_size(k + format.depth, column->depth); k < end;
             line += LINE_SIZE) {
            uint32_t word = 0;
            memcpy(&word, line + (column->index * sizeof word), sizeof word);
            for (size_t shift = 0; shift < 32 && k < end; shift += bits) {
                const uint32_t code = (word >> shift) & ((1U << bits) - 1);
                to[k++] = ((float)code - zero_point) * scale;
            }
        }
    }
}

// ---- Packing

static span_shape shape_of(const cpu_weights *panel) {
    return (span_shape){ulna_type_bits(panel->type),
                        ulna_span_length(panel->block_depth, panel->depth)};
}

static size_t packed_size(const cpu_weights *panel) {
    const cpu_scale_format format = cpu_scale_format_of(panel);
    const span_shape shape = shape_of(panel);
    return ulna_size_add(
        ulna_size_mul(ulna_divide_up(panel->depth, format.depth), block_header_size(&format, NR)),
        ulna_size_mul(ulna_divide_up(panel->depth, shape.length), span_size(shape)));
}

// What makes a word of stored numbers unsigned.
VEC_INLINE uint32_t sign_flip(ulna_type type) {
    return (uint32_t)cpu_code_offset(type) * (type == ULNA_INT4 ? 0x11111111 : 0x01010101);
}

// Four lines, from columns that are `stride` bytes apart.
VEC_INLINE void transpose_quad(const uint8_t *from, size_t stride, uint32_t flip, uint8_t *lines) {
    VEC_EACH(v, VECTORS) {
        vu32 words[4];
        span_transpose(from + (v * VEC_LANES * stride), stride, words);
        VEC_EACH(line, 4) {
            vu8_store(lines + (line * LINE_SIZE) + (v * VEC_BYTES), (vu8)(words[line] ^ flip));
        }
    }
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

// The lines from depth `k` to `end`. Files mostly have the depth last, and need only transposing.
static void pack_lines(const cpu_weights *panel, size_t k, size_t end, uint8_t *line) {
    const size_t halving = ulna_type_bits(panel->type) == 4; // from numbers to bytes
    const size_t quad_depth = QUAD_SIZE << halving;
    const uint32_t flip = sign_flip(panel->type);
    const bool has_quads = panel->depth_stride == 1 && panel->columns == NR &&
                           !((panel->first | panel->column_stride) & halving);
    for (; has_quads && k + quad_depth <= ulna_min_size(end, panel->depth); k += quad_depth) {
        transpose_quad((const uint8_t *)panel->data + ((panel->first + k) >> halving),
                       panel->column_stride >> halving, flip, line);
        line += (size_t)4 * LINE_SIZE;
    }
    for (; k < end; k += quad_depth / 4, line += LINE_SIZE) {
        uint32_t words[NR] = {0};
        for (size_t column = 0; column < panel->columns; column++) {
            words[column] = gather_word(panel, 8 >> halving, k, column) ^ flip;
        }
        memcpy(line, words, sizeof words);
    }
}

static cpu_packed_panel pack(const cpu_weights *panel, void *to, void *scratch) {
    (void)scratch;
    const cpu_scale_format format = cpu_scale_format_of(panel);
    const span_shape shape = shape_of(panel);
    uint8_t *next = to;
    for (size_t block = 0, k = 0; k < panel->depth; block++, k += format.depth) {
        memset(next, 0, block_header_size(&format, NR));
        pack_block_header(panel, block, NR, next);
        next += block_header_size(&format, NR);
        const size_t spans =
            ulna_divide_up(ulna_min_size(format.depth, panel->depth - k), shape.length);
        pack_lines(panel, k, k + (spans * shape.length), next);
        next += spans * span_size(shape);
    }
    return (cpu_packed_panel){(size_t)(next - (uint8_t *)to)};
}

#endif
