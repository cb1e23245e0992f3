// The copies of copy.c that change which axis is dense.
#ifndef ULNA_CPU_GENERIC_TRANSPOSE_H
#define ULNA_CPU_GENERIC_TRANSPOSE_H

#include "backends/cpu/kernels/moving.h"
#include "backends/cpu/kernels/simd/gather.h"
#include "base/sizes.h"

#include <string.h>

VEC_INLINE void transpose_square(const cpu_copy *c, const float *from, float *to, size_t rows,
                                 size_t columns) {
    vf32 square[VEC_LANES];
    VEC_EACH(i, VEC_LANES) {
        square[i] = i < columns ? vf32_load_first(from, rows) : (vf32){0};
        from = vec_opaque(from + (i + 1 < columns ? c->from_strides.column : 0));
    }
    vf32_transpose(square);
    VEC_EACH(i, VEC_LANES) {
        if (i < rows) {
            vf32_store_first(to, square[i], columns);
            to = (float *)vec_opaque(to + (i + 1 < rows ? c->to_strides.row : 0));
        }
    }
}

static void transpose_words(const cpu_copy *job) {
    const cpu_copy c = *job;
    for (size_t row = 0; row < c.rows; row += VEC_LANES) {
        for (size_t column = 0; column < c.columns; column += VEC_LANES) {
            const float *from =
                (const float *)c.from + row + ((ptrdiff_t)column * c.from_strides.column);
            float *to = (float *)c.to + column + ((ptrdiff_t)row * c.to_strides.row);
            if (c.rows - row >= VEC_LANES && c.columns - column >= VEC_LANES) {
                transpose_square(&c, from, to, VEC_LANES, VEC_LANES);
            } else {
                transpose_square(&c, from, to, c.rows - row, c.columns - column);
            }
        }
    }
}

// ---- Elements of one or two bytes go in squares of 16 bytes a side, which every set can shuffle.

#define NARROW_SQUARE 16

typedef uint8_t sixteen_bytes __attribute__((vector_size(NARROW_SQUARE)));
typedef uint16_t eight_halves __attribute__((vector_size(NARROW_SQUARE)));

#if defined(__clang__)
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

// a0 b0 a1 b1 ..., over two vectors.
VEC_INLINE void zip_narrow(sixteen_bytes a, sixteen_bytes b, size_t size, sixteen_bytes to[2]) {
    if (size == 2) {
        to[0] = (sixteen_bytes)SHUFFLE(eight_halves, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        to[1] = (sixteen_bytes)SHUFFLE(eight_halves, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    } else {
        to[0] =
            SHUFFLE(sixteen_bytes, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        to[1] = SHUFFLE(sixteen_bytes, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30,
                        15, 31);
    }
}

VEC_INLINE void transpose_narrow_square(const cpu_copy *c, size_t row, size_t column, size_t size) {
    const size_t side = NARROW_SQUARE / size;
    const char *from = c->from + (((ptrdiff_t)row + ((ptrdiff_t)column * c->from_strides.column)) *
                                  (ptrdiff_t)size);
    char *to =
        c->to + (((ptrdiff_t)column + ((ptrdiff_t)row * c->to_strides.row)) * (ptrdiff_t)size);
    sixteen_bytes lines[NARROW_SQUARE];
    VEC_EACH(i, side) {
        memcpy(&lines[i], from + ((ptrdiff_t)(i * size) * c->from_strides.column), NARROW_SQUARE);
    }
    VEC_EACH(bit, 5 - size) { // of a line's number
        sixteen_bytes zipped[NARROW_SQUARE];
        VEC_EACH(i, side / 2) {
            zip_narrow(lines[i], lines[i + (side / 2)], size, &zipped[2 * i]);
        }
        VEC_EACH(i, side) {
            lines[i] = zipped[i];
        }
    }
    VEC_EACH(i, side) {
        memcpy(to + ((ptrdiff_t)(i * size) * c->to_strides.row), &lines[i], NARROW_SQUARE);
    }
}

// It needs a whole square each way. The last overlaps the one before it.
static void transpose_narrow(const cpu_copy *job) {
    const cpu_copy c = *job;
    const size_t side = NARROW_SQUARE / c.size;
    for (size_t next_row = 0; next_row < c.rows; next_row += side) {
        const size_t row = ulna_min_size(next_row, c.rows - side);
        for (size_t next_column = 0; next_column < c.columns; next_column += side) {
            const size_t column = ulna_min_size(next_column, c.columns - side);
            if (c.size == 1) {
                transpose_narrow_square(&c, row, column, 1);
            } else {
                transpose_narrow_square(&c, row, column, 2);
            }
        }
    }
}

// ---- Two to four rows, such as a picture's channels. With a constant number of them, the compiler
// turns these loops into shuffles.

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FEW_ROWS(type, count)                                                                      \
    static void zip_##type##_##count(const cpu_copy *c) {                                          \
        const type *restrict from = (const type *)c->from;                                         \
        type *restrict to = (type *)c->to;                                                         \
        const ptrdiff_t apart = c->from_strides.column;                                            \
        for (size_t i = 0, rows = c->rows; i < rows; i++) {                                        \
            VEC_EACH(j, count) {                                                                   \
                to[(count * i) + j] = from[(ptrdiff_t)i + ((ptrdiff_t)j * apart)];                 \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void thin_##type##_##count(const cpu_copy *c) {                                         \
        for (ptrdiff_t row = 0; row < (ptrdiff_t)c->rows; row++) {                                 \
            const type *restrict from = (const type *)c->from + (row * c->from_strides.row);       \
            type *restrict to = (type *)c->to + (row * c->to_strides.row);                         \
            for (size_t i = 0, columns = c->columns; i < columns; i++) {                           \
                to[i] = from[count * i];                                                           \
            }                                                                                      \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

FEW_ROWS(uint8_t, 2)
FEW_ROWS(uint8_t, 3)
FEW_ROWS(uint8_t, 4)
FEW_ROWS(uint16_t, 2)
FEW_ROWS(uint16_t, 3)
FEW_ROWS(uint32_t, 2)
FEW_ROWS(uint32_t, 3)
FEW_ROWS(uint32_t, 4)

// For short rows, of which those loops would leave much to their scalar ends.
static void thin_short_rows(const cpu_copy *job) {
    const cpu_copy c = *job;
    const int32_t step = (int32_t)c.from_strides.column;
    for (ptrdiff_t row = 0; row < (ptrdiff_t)c.rows; row++) {
        for (size_t i = 0; i < c.columns; i += VEC_LANES) {
            const int32_t lanes = (int32_t)ulna_min_size(VEC_LANES, c.columns - i);
            const vi32 indexes = (vi32_lane_numbers() * step) | (vi32_lane_numbers() >= lanes);
            vf32 values;
            vf32_gather_between((const float *)c.from + (row * c.from_strides.row) +
                                    (i * (size_t)step),
                                0, ((lanes - 1) * step) + 1, 1, &indexes, &values);
            vf32_store_first((float *)c.to + (row * c.to_strides.row) + i, values, (size_t)lanes);
        }
    }
}

typedef struct few_rows {
    void (*zip)(const cpu_copy *c);  // interleaves that many rows
    void (*thin)(const cpu_copy *c); // takes one of every so many
} few_rows;

// Either may be NULL.
static few_rows few_rows_of(size_t size, ptrdiff_t count) {
#define BOTH(type, count) [count] = { zip_##type##_##count, thin_##type##_##count }
    static const few_rows table[3][5] = {{BOTH(uint8_t, 2), BOTH(uint8_t, 3), BOTH(uint8_t, 4)},
                                         {BOTH(uint16_t, 2), BOTH(uint16_t, 3)},
                                         {BOTH(uint32_t, 2), BOTH(uint32_t, 3), BOTH(uint32_t, 4)}};
#undef BOTH
    return size <= 4 && count >= 0 && count <= 4 ? table[size / 2][count] : (few_rows){0};
}

#endif
