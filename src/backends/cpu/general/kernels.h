// The kernels of float layers other than convolutions and matrix products, and of moving layers.
// Strides count elements.
#ifndef ULNA_CPU_GENERAL_KERNELS_H
#define ULNA_CPU_GENERAL_KERNELS_H

#include <ulna/ops/elementwise.h>
#include <ulna/ops/sampling.h>

// Rows of elements. A `step` of 0 repeats one along a row.
typedef struct cpu_operand {
    const float *data;
    size_t step, stride;
} cpu_operand;

// The output is dense, and may be either operand.
typedef struct cpu_pairs {
    cpu_operand a, b;
    float *y;
    size_t rows, columns;
} cpu_pairs;

typedef enum cpu_folding {
    CPU_SUM,
    CPU_SQUARED_DEVIATIONS, // from the means that the output holds
    CPU_MIN,
    CPU_MAX,
    CPU_POOL_MAX, // passes over NaN, takes no scale, and needs a window that is not empty
} cpu_folding;

// For each of some output pixels, combines a window of rows and columns of input pixels.
typedef struct cpu_fold {
    cpu_folding folding;
    const float *x;
    size_t channels;
    size_t rows, row_stride, columns, column_stride;
    size_t pixels, pixel_stride; // the output's pixels are `channels` apart
    float scale;
    float *y;
} cpu_fold;

// A row to normalise. The output may be the input.
typedef struct cpu_norm_row {
    const float *x;
    float *y;
    size_t count;
    const float *scale, *bias; // each may be NULL
    bool centred;
    float variance_scale, epsilon, least_divisor;
} cpu_norm_row;

// `length` vectors of `width` adjacent elements, `stride` apart. The output may be the input.
typedef struct cpu_softmax {
    const float *x;
    float *y;
    size_t length, width, stride;
    float beta; // positive
    bool log;
} cpu_softmax;

// Some tokens of one head.
typedef struct cpu_tokens {
    float *data;
    size_t count, depth, stride;
} cpu_tokens;

// At most one of the pointers is set. `key_stride` is 0 or 1.
typedef struct cpu_mask {
    const float *addends;
    const uint8_t *flags;
    size_t query_stride, key_stride;
} cpu_mask;

#define CPU_ATTENTION_CHUNK 64 // keys

typedef struct cpu_attention {
    cpu_tokens queries, keys, values, output;
    cpu_mask mask;
    int64_t reach; // query i sees no key from `reach + i` on
    float scale, softcap;
    // Floats for each key, or if that is more, `attention_queries` for each of a chunk's keys and
    // each element of a key and a value. Every count is rounded up to 16.
    void *scratch;
} cpu_attention;

typedef struct cpu_strides {
    ptrdiff_t row, column;
} cpu_strides;

typedef struct cpu_copy {
    char *to;
    const char *from;
    cpu_strides to_strides, from_strides;
    size_t rows, columns;
    size_t size; // of an element: 1, 2, 4 or 8 bytes
} cpu_copy;

// Dense rows of pairs, from two arrays whose rows are `stride` apart.
typedef struct cpu_zip {
    const float *even, *odd;
    float *to;
    size_t rows, pairs, stride;
} cpu_zip;

// On dense arrays of one type. It returns false, and does nothing, for a function that it lacks.
typedef bool cpu_logic(ulna_binary_function function, const void *first, const void *second,
                       void *y, size_t count);

// Of a transform of length n, root i is i / n of a clockwise turn.
typedef struct cpu_root {
    double real, imaginary;
} cpu_root;

// What the next pass of a Fourier transform splits a length of 2 or more by. Odd factors go first,
// so that the highest frequency of a real signal comes out exactly real.
static inline size_t cpu_first_radix(size_t length) {
    const size_t odd = length >> __builtin_ctzll(length);
    size_t radix = 3;
    while (odd > 1 && odd % radix) {
        radix += 2;
    }
    return odd > 1 ? radix : (length % 4 == 0 ? 4 : 2);
}

typedef struct cpu_general_kernels {
    // `y` may be `x`. Both return false, and do nothing, for a function that they lack.
    bool (*unary)(const ulna_unary_desc *desc, const float *x, float *y, size_t count);
    bool (*binary)(ulna_binary_function function, const cpu_pairs *pairs);

    cpu_logic *logic[ULNA_COMPLEX64 + 1]; // by type, or NULL

    void (*fold)(const cpu_fold *fold);
    float (*fold_row)(cpu_folding folding, const float *x, size_t count); // a sum, min or max
    void (*normalize)(const cpu_norm_row *row);
    void (*softmax)(const cpu_softmax *job);

    size_t attention_queries; // the most that `attend` takes
    void (*attend)(const cpu_attention *job);

    // Each number is `fourier_lanes` real parts and then as many imaginary ones. It returns
    // whichever of the two buffers has the result.
    size_t fourier_lanes;
    double *(*fourier)(const cpu_root *roots, size_t length, double *signals, double *spare);

    // One output pixel of `channels` for each pair of input pixels. A row is a pixel too.
    void (*interpolate)(const float *x, const ulna_resize_pair *pairs, size_t count,
                        size_t channels, float *y);
    void (*copy)(const cpu_copy *copy);
    void (*zip)(const cpu_zip *zip);
} cpu_general_kernels;

#endif
