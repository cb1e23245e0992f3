// What kernels of every family work on: blocks of a matrix, and what is done to sums as they are
// stored. Strides count elements, unless a comment says bytes.
#ifndef ULNA_CPU_KERNELS_BLOCK_H
#define ULNA_CPU_KERNELS_BLOCK_H

#include <ulna/layer.h>

typedef uint16_t cpu_half; // the bits of a float16

// A rectangle of a row-major matrix.
typedef struct cpu_block {
    void *data;
    size_t rows, columns, stride;
} cpu_block;

// Kernels see 8-bit tensors as unsigned: an int8 value is its stored byte with the top bit flipped,
// and its zero point is 128 higher. The bounds are those of the results that are rounded to it.
typedef struct cpu_rounding {
    uint8_t zero_point, low, high;
    uint8_t flip; // stored = unsigned ^ flip
} cpu_rounding;

// Kernels convert a scaled sum to int32 before they clamp it, so it must be smaller than this.
#define CPU_MOST_SCALED_SUM 0x1.Fp30

// Of 8-bit values that were quantised as they came.
typedef struct cpu_row_encoding {
    float scale;
    int32_t zero_point;
} cpu_row_encoding;

static inline cpu_rounding cpu_dynamic_rounding(cpu_row_encoding encoding) {
    return (cpu_rounding){.zero_point = (uint8_t)encoding.zero_point, .high = UINT8_MAX};
}

// The part of an epilogue that a kernel applies while its sums are in registers, in the order of
// the fields. The pointers stand at the first row and column of the kernel's output.
typedef struct cpu_store {
    ulna_type type;        // of the output; int32 is the sums as they are
    const void *bias;      // for each column, or NULL: int32 for integer sums, else float32
    const float *scales;   // for each column, of integer sums
    float input_scale;     // multiplies those, for a float32 output
    const float *offsets;  // for each column, where integer sums become float32
    const void *addend;    // for a float output, or NULL; it is laid out as the output is
    float low, high;       // the bounds of a float output, or of a stored int16
    cpu_rounding rounding; // of an 8-bit output

    // For a GEMM's float32 output, or NULL: each row's own encoding, in place of the call's. Its
    // zero point times the sum of a column's weights is taken out of each sum.
    const cpu_row_encoding *row_encodings;
    const int32_t *column_sums;
} cpu_store;

// The same for a part of the output that starts `offset` elements on, in that column.
static inline cpu_store cpu_store_at(const cpu_store *whole, size_t offset, size_t column) {
    cpu_store part = *whole;
    const size_t size = whole->type == ULNA_FLOAT16 ? sizeof(cpu_half) : sizeof(float);
    part.bias = whole->bias ? (const int32_t *)whole->bias + column : NULL;
    part.scales = whole->scales ? whole->scales + column : NULL;
    part.offsets = whole->offsets ? whole->offsets + column : NULL;
    part.addend = whole->addend ? (const char *)whole->addend + (offset * size) : NULL;
    return part;
}

#endif
