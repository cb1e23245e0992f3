// Products with a packed right side. Its columns are cut into panels as wide as a kernel's tile,
// each stored as [depth][width], one after another in the order in which they are read.
#ifndef ULNA_CPU_MATRIX_PRODUCT_H
#define ULNA_CPU_MATRIX_PRODUCT_H

#include "backends/cpu/kind.h"

typedef struct cpu_panels {
    size_t depth, columns;
    size_t count, width; // the last may be narrower
    size_t floats;       // in all
} cpu_panels;

cpu_panels ulna_cpu_panels(const cpu_model *model, size_t depth, size_t columns);

// Packs the panels from `first` up to `end`; `to` is the start of all of them.
void ulna_cpu_pack_panels(const cpu_model *model, const cpu_matrix *from, size_t first, size_t end,
                          float *to);

// `out` and `finish` cover all the columns, whichever panels are asked for.
typedef struct cpu_product {
    cpu_rows a;
    const cpu_panels *panels;
    const float *b;
    cpu_block out;
    cpu_finish finish;
    ulna_bytes *upcoming; // to fetch when there are no panels to; it shrinks as that is done
    bool b_is_cached;     // so there is no point in fetching it ahead
} cpu_product;

void ulna_cpu_multiply(const cpu_model *model, const cpu_product *product, size_t first_panel,
                       size_t end_panel);

// Rows that are one segment each.
cpu_rows ulna_cpu_plain_rows(const float *data, size_t stride, size_t depth);

// How many rows to take through all the panels before going on to the next rows. `row_floats` is
// what each row adds to the input that is read, and `least` a size that pays for starting a block.
size_t ulna_cpu_block_rows(const cpu_model *model, const cpu_panels *panels, size_t rows,
                           size_t row_floats, size_t least);

// What to fetch during one of some blocks that go through these tensors in order: the next block's
// share of the larger, unless both stay in the cache. Then it has no bytes.
ulna_bytes ulna_cpu_next_share(const cpu_model *model, ulna_bytes input, ulna_bytes output,
                               size_t block, size_t blocks);

// A rough time for that many rows.
uint64_t ulna_cpu_product_cycles(const cpu_model *model, const cpu_panels *panels, size_t rows);

#endif
