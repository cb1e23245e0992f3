// Cuts a product into strips that suit the caches.
#include "backends/cpu/matrix/product.h"

// A strip's part of a panel should leave most of the level-2 cache to the rows.
#define PANEL_SHARE_OF_CACHE 8
// Enough rows to pay for bringing a panel into the level-1 cache.
#define SMALL_BLOCK_ROWS 96
#define MAX_BLOCK_ROWS (1 << 20)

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

// Meanwhile fetches what is read next: the panels after this part of one, or else other memory.
static void multiply_strip(const cpu_model *model, const cpu_product *product, cpu_strip *strip) {
    const cpu_matrix_kernels *kernels = &model->kernels.matrix;
    const size_t width = (strip->out.columns + kernels->lanes - 1) & -kernels->lanes;
    const size_t floats = strip->a.segment_count * strip->a.depth * width;
    const size_t after = (size_t)(product->b + product->panels->floats - strip->panel) - floats;
    if (after && !product->b_is_cached) {
        strip->upcoming = strip->panel + floats;
        strip->upcoming_size = ulna_min_size(floats, after) * sizeof(float);
        kernels->multiply(strip);
    } else {
        ulna_bytes *upcoming = product->upcoming;
        strip->upcoming = upcoming->data;
        strip->upcoming_size = upcoming->size;
        const size_t fetched = kernels->multiply(strip);
        *upcoming = (ulna_bytes){(const char *)upcoming->data + fetched, upcoming->size - fetched};
    }
    strip->panel += floats;
}

// Does the strip in slices of its depth, each of which adds to the sums of the one before.
static void multiply_in_slices(const cpu_model *model, const cpu_product *product,
                               const cpu_strip *whole, size_t most) {
    const cpu_rows *a = &whole->a;
    const size_t depth = ulna_round_up(ulna_divide_up(a->depth, ulna_divide_up(a->depth, most)), 4);
    const size_t segments = a->depth < most ? most / a->depth : 1;
    cpu_strip slice = *whole;
    slice.finish = cpu_plain_finish(whole->finish.bias);
    slice.finish.addend = whole->finish.addend;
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
            multiply_strip(model, product, &slice);
            slice.finish.bias = NULL;
            slice.finish.addend = whole->out.data;
        }
    }
}

void ulna_cpu_multiply(const cpu_model *model, const cpu_product *product, size_t first_panel,
                       size_t end_panel) {
    const cpu_panels *panels = product->panels;
    const size_t width = panels->width;
    const size_t slice_floats = model->cache_size / PANEL_SHARE_OF_CACHE / sizeof(float);
    cpu_strip strip = {.a = product->a, .out = product->out};
    for (size_t column = first_panel * width; column < end_panel * width; column += width) {
        strip.panel = product->b + (column * panels->depth);
        strip.out.data = product->out.data + column;
        strip.out.columns = ulna_min_size(width, panels->columns - column);
        strip.finish = cpu_finish_at(&product->finish, column, column);
        if (panels->depth * width <= slice_floats) {
            multiply_strip(model, product, &strip);
        } else {
            multiply_in_slices(model, product, &strip, slice_floats / width);
        }
    }
}

// If the panels stay in the cache, small blocks keep the rows close. If not, each block reads them
// from memory again, so blocks are as large as the cache allows. Threads divide the larger side.
size_t ulna_cpu_block_rows(const cpu_model *model, const cpu_panels *panels, size_t rows,
                           size_t row_floats, size_t least) {
    const size_t room = model->cache_size / 2 / sizeof(float);
    size_t size = ulna_max_size(ulna_min_size(least, MAX_BLOCK_ROWS), SMALL_BLOCK_ROWS);
    if (panels->floats > room) {
        size = ulna_max_size(size, room / ulna_max_size(row_floats, 1));
    }
    size_t blocks = ulna_max_size((rows + (size / 2)) / size, 1);
    if (rows >= panels->columns || panels->count < model->threads) {
        blocks = ulna_round_up(blocks, model->threads);
    }
    return ulna_divide_up(rows, blocks);
}

ulna_bytes ulna_cpu_next_share(const cpu_model *model, ulna_bytes input, ulna_bytes output,
                               size_t block, size_t blocks) {
    const ulna_bytes larger = input.size > output.size ? input : output;
    if (larger.size <= model->cache_size / 2 || block + 1 >= blocks) {
        return (ulna_bytes){0};
    }
    const size_t share = larger.size / blocks;
    return (ulna_bytes){(const char *)larger.data + ((block + 1) * share),
                        ulna_min_size(share, model->cache_size / 4)};
}

uint64_t ulna_cpu_product_cycles(const cpu_model *model, const cpu_panels *panels, size_t rows) {
    const size_t vectors = (panels->floats + (4 * panels->columns)) / model->kernels.matrix.lanes;
    return ulna_size_mul(vectors, rows + 6) / 2; // to load a weight takes as long as six rows
}
