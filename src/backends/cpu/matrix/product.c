// Cuts a product into strips that suit the caches.
#include "backends/cpu/matrix/product.h"

#include <math.h>

// A strip's part of a panel should leave most of the level-2 cache to the rows.
#define PANEL_SHARE_OF_CACHE 8
// Enough rows to pay for bringing a panel into the level-1 cache.
#define SMALL_BLOCK_ROWS 96

cpu_panels ulna_cpu_panels(const cpu_model *model, size_t depth, size_t columns) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const size_t vectors = ulna_divide_up(columns, kernels->lanes);
    const size_t count = ulna_divide_up(vectors, kernels->panel_vectors);
    return (cpu_panels){depth, columns, count, ulna_divide_up(vectors, count) * kernels->lanes,
                        ulna_size_mul(depth, vectors * kernels->lanes)};
}

void ulna_cpu_pack_panels(const cpu_model *model, const cpu_matrix *from, size_t first, size_t end,
                          float *to) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const size_t width = ulna_cpu_panels(model, from->depth, from->columns).width;
    for (size_t column = first * width; column < end * width; column += width) {
        cpu_matrix part = *from;
        part.data += column * from->column_stride;
        part.columns = ulna_min_size(width, from->columns - column);
        kernels->pack(&part, to + (column * from->depth),
                      ulna_round_up(part.columns, kernels->lanes));
    }
}

cpu_rows ulna_cpu_plain_rows(const float *data, size_t stride, size_t depth) {
    static const size_t whole_row = 0;
    return (cpu_rows){data, NULL, stride, &whole_row, 1, depth};
}

// Does the strip in slices of its depth, each of which adds to the sums of the one before.
static void multiply_in_slices(const cpu_model *model, const cpu_strip *whole, size_t most) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const cpu_rows *a = &whole->a;
    const size_t width = ulna_round_up(whole->out.columns, kernels->lanes);
    const size_t depth = ulna_divide_up(a->depth, ulna_divide_up(a->depth, most));
    const size_t segments = most / depth > 1 && depth == a->depth ? most / depth : 1;
    cpu_strip slice = *whole;
    slice.finish = (cpu_finish){whole->finish.bias, whole->finish.addend, -INFINITY, INFINITY};
    for (size_t segment = 0; segment < a->segment_count; segment += segments) {
        slice.a.segments = a->segments + segment;
        slice.a.segment_count = ulna_min_size(segments, a->segment_count - segment);
        for (size_t k = 0; k < a->depth; k += depth) {
            slice.a.data = a->data + k;
            slice.a.depth = ulna_min_size(depth, a->depth - k);
            if (segment + segments >= a->segment_count && k + depth >= a->depth) {
                slice.finish = whole->finish;
                slice.finish.bias = NULL;
                slice.finish.addend = whole->out.data;
            }
            const size_t floats = slice.a.segment_count * slice.a.depth * width;
            slice.upcoming = slice.panel + floats;
            slice.upcoming_size = whole->upcoming_size ? floats * sizeof(float) : 0;
            kernels->multiply(&slice);
            slice.panel += floats;
            slice.finish.bias = NULL;
            slice.finish.addend = whole->out.data;
        }
    }
}

void ulna_cpu_multiply(const cpu_model *model, const cpu_product *product, size_t first_panel,
                       size_t end_panel) {
    const cpu_panels *panels = product->panels;
    const size_t width = panels->width;
    const size_t most = model->cache_size / PANEL_SHARE_OF_CACHE / sizeof(float) / width;
    cpu_strip strip = {.a = product->a, .out = product->out};
    for (size_t column = first_panel * width; column < end_panel * width; column += width) {
        const size_t start = column * panels->depth;
        const size_t floats = ulna_min_size(width * panels->depth, panels->floats - start);
        strip.panel = product->b + start;
        strip.out.data = product->out.data + column;
        strip.out.columns = ulna_min_size(width, panels->columns - column);
        strip.finish = cpu_finish_at(&product->finish, column, column);
        strip.upcoming = strip.panel + floats;
        strip.upcoming_size = product->b_is_cached ? 0 : floats * sizeof(float);
        if (panels->depth <= most) {
            model->kernels.matrix.multiply(&strip);
        } else {
            multiply_in_slices(model, &strip, most);
        }
    }
}

// If the panels stay in the cache, small blocks keep the rows close. If not, each block reads them
// from memory again, so blocks are as large as the cache allows. Threads divide the larger side.
size_t ulna_cpu_block_rows(const cpu_model *model, const cpu_panels *panels, size_t rows,
                           size_t row_floats, size_t least) {
    const size_t room = model->cache_size / 2 / sizeof(float);
    size_t size = ulna_max_size(least, SMALL_BLOCK_ROWS);
    if (panels->floats > room) {
        size = ulna_max_size(size, room / ulna_max_size(row_floats, 1));
    }
    size_t blocks = ulna_max_size((rows + (size / 2)) / size, 1);
    if (rows >= panels->columns || panels->count < model->threads) {
        blocks = ulna_round_up(blocks, model->threads);
    }
    return ulna_divide_up(rows, blocks);
}

uint64_t ulna_cpu_product_cycles(const cpu_model *model, const cpu_panels *panels, size_t rows) {
    const size_t vectors = (panels->floats + (4 * panels->columns)) / model->kernels.matrix.lanes;
    return ulna_size_mul(vectors, rows + 6) / 2; // to load a weight takes as long as six rows
}
