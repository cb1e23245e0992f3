// The jobs of kernels that come in a version for each type of plain number.
#ifndef ULNA_CPU_KERNELS_TYPED_H
#define ULNA_CPU_KERNELS_TYPED_H

#include "backends/cpu/kernels/reducing.h"

#include <ulna/ops/elementwise.h>

// A map may read and write up to the next multiple of this many elements, whatever they hold. Its
// loops then have no remainders, which would be most of their code.
#define CPU_MAP_BATCH ((size_t)64)

// How many copies of one number stand for all the elements of an input that repeats it.
#define CPU_MAP_COPIES (2 * CPU_MAP_BATCH)

// A function of the same element of each of some dense arrays. The output may be an input whose
// elements are as large.
typedef struct cpu_map {
    unsigned function; // an ulna_unary_function, ulna_binary_function, ulna_type or cpu_order
    const void *inputs[3];
    void *output;
    size_t count;
    double alpha, beta; // of a unary function
    // Bit i: input i repeats one number. Only in selection, and in binary functions that do not
    // divide.
    unsigned repeated;
} cpu_map;

static inline bool cpu_divides(unsigned function) {
    return function >= ULNA_DIV && function <= ULNA_TRUNC_MOD;
}

// A unary function that float64 has besides those of layers: (x - alpha) * beta.
#define CPU_RESCALE 0

// It returns false, having written nothing, for a function that it lacks, or for an element that
// it cannot take, such as a divisor of 0.
typedef bool cpu_map_kernel(const cpu_map *map);

// How floats become signed integers of their size, of which the largest is the best.
typedef enum cpu_order {
    CPU_DESCENDING, // NaN is the best
    CPU_ASCENDING,
    CPU_ASCENDING_AFTER_NAN,
} cpu_order;

// A loop around a job, with the elements by which it moves the input and the output.
typedef struct cpu_loop {
    size_t count, x_step, y_step;
} cpu_loop;

// y[c] = scale * the fold of x[t * tap_step + c] over the taps, for each c below `width`. No taps
// give the identity.
typedef struct cpu_line_fold {
    cpu_folding folding; // not CPU_SQUARED_DEVIATIONS
    const void *x;
    void *y;
    size_t width, taps, tap_step;
    cpu_loop loop;
    double scale;     // of a sum of floats
    bool accumulates; // what `y` holds is folded in too, and is not scaled
} cpu_line_fold;

// Running sums or products down `width` adjacent columns.
typedef struct cpu_scan {
    bool multiplies;
    const void *x;
    void *y;
    size_t width, length;
    ptrdiff_t step;
    cpu_loop loop;
    void *totals; // scratch: eight bytes for each column, in whole batches
} cpu_scan;

// Rows of keys, and for each column the best so far and its row, which is of the keys' type too.
typedef struct cpu_column_search {
    cpu_block keys;
    size_t first_row;    // the number of the block's first; with 0, there is no best so far
    bool last;           // of equal keys
    void *best, *places; // both have room for whole vectors
} cpu_column_search;

// Lists the places of the keys that are `least` or more, in order. It may stop once it has
// `enough`.
typedef struct cpu_collection {
    const void *keys;
    size_t count, enough;
    int64_t least;
    size_t *places; // with room for `count`
} cpu_collection;

// Some rows of a matrix times a panel of `plain_panel_bytes` in each row, plus a bias.
typedef struct cpu_plain_product {
    const void *a, *panel;
    size_t a_row_stride, a_depth_stride, panel_stride, depth;
    const void *bias; // or NULL
    cpu_block y;      // no wider than the panel
} cpu_plain_product;

// A streaming kernel adds the product of one or two rows to `y`, and reads the matrix along its
// rows, this many at a time. The depth is a multiple of that, and `y` is whole panels wide.
enum { CPU_STREAMED_ROWS = 4 };

// A type lacks those that are NULL, and then computes in a wider one.
typedef struct cpu_typed_kernels {
    cpu_map_kernel *unary, *binary; // without "greater", and without float32's own functions
    cpu_map_kernel *cast, *order;
    cpu_map_kernel *select; // of the signed integers, which stand for all of their size

    // Bytes have only minima and maxima, float32 has no products, and only floats have
    // CPU_POOL_MAX.
    void (*fold)(const cpu_line_fold *fold);
    void (*scan)(const cpu_scan *scan);
    void (*multiply)(const cpu_plain_product *product);

    // Of int32 and int64.
    void (*search_columns)(const cpu_column_search *search);
    size_t (*collect)(const cpu_collection *collection); // returns how many it has listed
} cpu_typed_kernels;

// Quantises floats to int32 or dequantises them from it, in `runs` of `length` elements. Each run
// has the next scale and zero point; or if `each_element`, each element of the only run has.
typedef struct cpu_scaling {
    float *floats;
    int32_t *stored;
    size_t runs, length;
    bool each_element, quantizes;
    const float *scales;
    const int32_t *zero_points; // or NULL, for `zero_point`
    int32_t zero_point, low, high;
} cpu_scaling;

#endif
