// Packed integer matrices, and the choice of their form. product.h describes one panel.
//
//     form, zero point   int32 [matrix][column] sums   cpu_panel [matrix][panel]   the panels
#ifndef ULNA_CPU_INTEGER_PANELS_H
#define ULNA_CPU_INTEGER_PANELS_H

#include "backends/cpu/kind.h"

// Several matrices of one size, such as those of a convolution's groups.
typedef struct cpu_panel_shape {
    size_t matrices, depth, columns;
} cpu_panel_shape;

typedef struct cpu_packed_panels {
    cpu_product_form form;
    uint8_t zero_point; // of the weights, in CPU_CENTRED
    uint8_t *start;
    int32_t *sums; // each column's total weight, which its owner may overwrite with a bias
    cpu_panel *panels;
    size_t panels_each;
} cpu_packed_panels;

typedef struct cpu_panel_job {
    cpu_panel_shape shape;
    cpu_product_form form; // CPU_BYTES becomes another 8-bit form where that is quicker
    size_t typical_rows;   // or 0
    size_t header_size;    // packed bytes to leave in front; a multiple of 64
    // Called for each matrix in turn before the next panel's columns.
    void (*load)(const struct cpu_panel_job *job, size_t matrix, size_t column, size_t columns,
                 int16_t *lines);
    const cpu_model *model;
    void *source;
    // CPU_CHECKED or CPU_CENTRED, if the activations are likely to suit it and the weights do.
    cpu_product_form checked_form;
    uint8_t zero_point; // of all the weights, as unsigned bytes
} cpu_panel_job;

// Reserves the layer's packed bytes, fills in all but the header, and returns their start.
ulna_status ulna_cpu_pack_integers(const cpu_panel_job *job, ulna_prepared *prepared,
                                   uint8_t **header, ulna_error *error);

cpu_packed_panels ulna_cpu_find_panels(const cpu_model *model, const cpu_panel_shape *shape,
                                       const void *start);

// Whether stored bytes, from `header_size` on, are safe to multiply with rows of that element size.
bool ulna_cpu_panels_fit(const cpu_model *model, const cpu_panel_shape *shape, size_t element_size,
                         ulna_bytes packed, size_t header_size);

// A product with some columns of one matrix, which start at a panel; the caller adds the rest.
cpu_int_product ulna_cpu_panel_product(const cpu_model *model, const cpu_panel_shape *shape,
                                       const cpu_packed_panels *packed, size_t matrix,
                                       size_t column, size_t columns);

// The scratch in which a product stages that many rows.
size_t ulna_cpu_staged_size(const cpu_model *model, cpu_product_form form, size_t depth,
                            size_t rows);

// How a form reads 8-bit rows of some encoding.
typedef struct cpu_row_reading {
    uint8_t flip, centre;
    int32_t zero_point; // after both, which the bias has to make up for
} cpu_row_reading;

cpu_row_reading ulna_cpu_row_reading(const cpu_model *model, cpu_product_form form,
                                     cpu_rounding encoding);

const char *ulna_cpu_form_name(cpu_product_form form);

// Into how many tasks to cut the columns of each of `blocks` blocks of rows, to keep threads busy.
static inline size_t cpu_column_shares(const cpu_model *model, size_t blocks, size_t panels) {
    const bool is_even = blocks % model->threads == 0 || blocks >= 6 * model->threads;
    return is_even ? 1 : ulna_min_size(panels, model->threads);
}

static inline size_t cpu_panel_columns(const cpu_model *model) {
    return 2 * model->kernels.integer.product.lanes;
}

#endif
