// What the kernels of integer matrix products take: rows of activations, times packed weights.
//
// The weights are cut into panels of two vectors of columns (one, if that holds what is left). A
// panel is a list of steps. A step has a few consecutive values of depth for each column, and the
// offset at which a staged tile of rows has the activations that go with them. An offset can come
// more than once, which is how weights too large for one step are made up exactly.
//
//     panel: [step][column][weight]   the order of the depth, if paired   uint32 [step] offsets
#ifndef ULNA_CPU_INTEGER_PRODUCT_H
#define ULNA_CPU_INTEGER_PRODUCT_H

#include "backends/cpu/integer/encoding.h"

#define CPU_MAX_PANEL_COLUMNS 32
#define CPU_ROW_SLACK 64    // readable bytes that must follow the last row
#define CPU_ORDER_WINDOW 16 // depth is reordered within runs of this many values

typedef enum cpu_product_form {
    CPU_BYTES,   // 8-bit rows and weights
    CPU_CHECKED, // the same for a paired set, which checks the rows and takes any weights
    CPU_WIDENED, // 8-bit rows, and weights of 16 bits
    CPU_WORDS,   // int16 rows and weights
    CPU_CENTRED, // like CPU_CHECKED, but rows count from a centre and weights are unsigned
} cpu_product_form;

static inline bool cpu_checks_rows(cpu_product_form form) {
    return form == CPU_CHECKED || form == CPU_CENTRED;
}

static inline bool cpu_has_byte_steps(cpu_product_form form) {
    return form == CPU_BYTES || cpu_checks_rows(form);
}

typedef struct cpu_panel {
    uint64_t start; // in the packed matrix; a multiple of 64
    uint32_t steps;
    uint32_t doubled; // this many of the first steps go two at a time
} cpu_panel;

typedef struct cpu_int_product {
    cpu_product_form form;
    const uint8_t *rows; // NULL if `staged` holds them as plain tiles already
    size_t row_count, row_stride, depth;
    uint8_t flip;                      // gives 8-bit rows the sign that the form wants
    uint8_t centre, weight_zero_point; // for CPU_CENTRED; the first is from 1 to 254
    const uint8_t *matrix;
    const cpu_panel *panels;
    size_t columns;       // to compute, from the first of `panels`
    const int32_t *bias;  // readable for whole panels, as `factors` is; NULL for none
    const float *factors; // NULL: the output is the int32 sums of whole panels
    const float *addends; // unless it is NULL, the output is float32: sum * factor + addend
    cpu_rounding rounding;
    uint8_t *output;
    size_t output_stride;
    uint8_t *staged; // scratch
} cpu_int_product;

// The 8-bit weights of one panel, as the model has them.
typedef struct cpu_panel_source {
    const uint8_t *data;
    size_t columns, depth;
    size_t column_stride, depth_stride; // one of them is 1
    uint8_t flip;
    int32_t zero_points[CPU_MAX_PANEL_COLUMNS]; // of the flipped bytes
} cpu_panel_source;

// A panel on its way to being packed. A line is one vector of int16: all its columns at one depth,
// less their zero points, in an order that only the kernels know.
typedef struct cpu_panel_draft {
    int16_t *lines; // aligned; followed by lines of zeros, up to a multiple of the window
    size_t depth, vectors;
    uint8_t *order;  // for each line, its place in its window
    uint32_t *steps; // the index of each in the depth
    size_t step_limit;
    uint8_t zero_point; // that the weights of CPU_CENTRED get back
} cpu_panel_draft;

typedef struct cpu_product_kernels {
    size_t lanes, tile_rows;
    size_t step_bytes; // the depth of a step of CPU_BYTES; 0 if the set lacks that form
    bool signed_bytes, paired;
    bool plain_tiles;              // a staged tile is [vector of depth][row][byte]
    uint32_t byte_cost, word_cost; // quarters of a cycle, for a step on one vector of sums
    void (*multiply)(const cpu_int_product *product);
    void (*load_lines)(const cpu_panel_source *source, int16_t *lines);
    // Finds the steps of CPU_BYTES, and uses up the lines. False if there are too many.
    bool (*schedule)(const cpu_panel_draft *draft, cpu_panel *panel);
    // Uses up the lines too. `sums` gets the total weight of each column.
    void (*write_panel)(const cpu_panel_draft *draft, cpu_product_form form, const cpu_panel *panel,
                        uint8_t *matrix, int32_t sums[CPU_MAX_PANEL_COLUMNS]);
} cpu_product_kernels;

#endif
