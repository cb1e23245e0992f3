// A few rows of float32 times one of a recurrent layer's matrices. For 8-bit weights each row is
// first quantised by its own range.
#ifndef ULNA_CPU_RECURRENT_PRODUCT_H
#define ULNA_CPU_RECURRENT_PRODUCT_H

#include "backends/cpu/recurrent/weights.h"

typedef struct cpu_row_product {
    const cpu_recurrent_matrix *matrix;
    cpu_block rows;
    float *sums; // get the product and the matrix's bias
    size_t stride;
    bool adds; // to what the sums hold
    // Panels are taken from the last. Where products take turns at that, each starts on the weights
    // that the one before left in the cache.
    bool is_backwards;
    bool may_fork; // the task is the only one of its phase
} cpu_row_product;

// The thread scratch that any of the matrices needs for that many rows; a multiple of 64 bytes.
size_t ulna_cpu_row_product_scratch(const cpu_recurrent_weights *weights, size_t rows);

// A rough time, on that many threads.
uint64_t ulna_cpu_row_product_cycles(const cpu_model *model, const cpu_recurrent_matrix *matrix,
                                     size_t rows, size_t threads);

void ulna_cpu_multiply_rows(const cpu_tasks *tasks, const cpu_row_product *product);

#endif
