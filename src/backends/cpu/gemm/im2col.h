// im2col: the rows of a convolution as a GEMM, one for each output pixel, of any type. A row is the
// runs of input that its window covers, and they are read where they lie. Only if the window leaves
// the image, or a prologue makes it, is the band that a block of pixels needs copied, once, with
// its padding spelled out. A band of planes is laid out as [row][channel][column], and one of
// a volume as [row][slice of the window][column][channel].
//
// For a microkernel that cannot read in place, or a depth in slices, the runs of some rows at a
// time are then joined.
#ifndef ULNA_CPU_GEMM_IM2COL_H
#define ULNA_CPU_GEMM_IM2COL_H

#include "backends/cpu/fusion/prologue.h"
#include "backends/cpu/gemm/geometry.h"

typedef struct cpu_im2col {
    // The caller's.
    cpu_geometry geometry;
    const cpu_prologue *prologue; // or NULL
    size_t element_size;
    bool joins;
    bool is_staged; // the microkernel copies the rows, and so wants long runs

    bool is_pointwise, has_band, is_planar;
    size_t height, width; // of the image that the rows point into
    size_t *segments;
    size_t segment_count, depth;
    size_t joined_stride; // in bytes
} cpu_im2col;

// Fills in the rest. False if there is no memory.
bool ulna_cpu_plan_im2col(const cpu_model *model, ulna_step *step, cpu_im2col *im2col);

// Output pixels that follow each other, numbered through the whole batch.
typedef struct cpu_pixel_block {
    size_t first, count;
} cpu_pixel_block;

// Both are multiples of 64 bytes.
size_t ulna_cpu_im2col_scratch(const cpu_im2col *im2col, cpu_pixel_block block);
size_t ulna_cpu_joined_scratch(const cpu_im2col *im2col, size_t rows);

// Puts in the scratch what the block needs.
void ulna_cpu_fill_im2col(const cpu_model *model, const cpu_im2col *im2col, const cpu_input *input,
                          cpu_pixel_block block, void *scratch);

// The block's rows for that group, once the scratch is filled.
cpu_rows ulna_cpu_im2col_rows(const cpu_im2col *im2col, const cpu_input *input,
                              cpu_pixel_block block, size_t group, const void *scratch);

// Those of them from `first` on.
cpu_rows ulna_cpu_rows_from(const cpu_im2col *im2col, const cpu_rows *rows, size_t first);

// How many of the rows, from the first, have CPU_ROW_SLACK. A band has, but the input may not.
size_t ulna_cpu_rows_with_slack(const cpu_im2col *im2col, const cpu_input *input,
                                const cpu_rows *rows, size_t count);

// A copy of the rows as one segment each, with slack. `joined` has their number, and the scratch.
cpu_rows ulna_cpu_join_rows(const cpu_model *model, const cpu_im2col *im2col,
                            const cpu_input *input, const cpu_rows *rows, cpu_block joined);

// Rows that are one segment each.
static inline cpu_rows cpu_plain_rows(const void *data, size_t stride, size_t depth) {
    static const size_t whole_row = 0;
    return (cpu_rows){
        .data = data, .stride = stride, .segments = &whole_row, .segment_count = 1, .depth = depth};
}

#endif
