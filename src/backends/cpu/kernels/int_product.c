// Integer matrix products. A tile is 8 rows (4 with 16 registers) by two vectors of sums, which
// leaves registers for the weights of two steps. integer/product.h has the packed layout.
// Instruction sets: portable avx2 avx512 avx512vnni neon neondot neoni8mm
#include "backends/cpu/kernels/relief.h"

// A product's view of one of its panels.
typedef struct panel_view {
    const cpu_int_product *product;
    const vi32 *weights;
    const uint8_t *order;
    const uint32_t *offsets;
    size_t steps, doubled;
    uintptr_t upcoming; // the next panel, which is fetched bit by bit; it need not exist
    size_t upcoming_step;
    size_t first_column, columns;
    size_t chunks;    // vectors in a staged row
    size_t tile_step; // 0 unless tiles stay staged for later panels
    bool stages;      // the tiles are not staged yet
    uint16_t *sets;   // scratch for checking rows
    relief *list;     // of the next tile, if the rows are checked
} panel_view;

VEC_INLINE size_t step_vectors(bool bytes, size_t vectors) {
    return bytes && DOT_BYTES == 8 ? 2 * vectors : vectors;
}

VEC_INLINE vu8 load_chunk(cpu_product_form form, const uint8_t *row, size_t chunk, uint8_t flip) {
    if (form == CPU_WIDENED) {
        return (vu8)(vi16_load_u8(row + (chunk * VEC_BYTES / 2)) ^ vi16_splat(flip));
    }
    const vu8 values = vu8_load(row + (chunk * VEC_BYTES));
    return form == CPU_WORDS ? values : values ^ flip;
}

VEC_INLINE void stage_as(cpu_product_form form, const cpu_int_product *product,
                         const panel_view *panel, const uint8_t *first_row, size_t rows,
                         uint8_t *tile) {
    const size_t stride = product->row_stride;
    const uint8_t flip = product->flip;
    for (size_t chunk = 0; chunk < panel->chunks; chunk++, tile += DOT_ROWS * VEC_BYTES) {
        vu8 values[DOT_ROWS];
        size_t offset = 0;
        VEC_UNROLL
        for (size_t r = 0; r < rows; r++) {
            values[r] = load_chunk(form, first_row + offset, chunk, flip);
            offset = vec_advance(offset, stride);
#if DOT_PAIRED
            if (form == CPU_BYTES) {
                values[r] = vu8_shuffle(values[r], vu8_load(panel->order + (chunk * VEC_BYTES)));
            }
#endif
        }
#if DOT_BYTES == 8
        if (form == CPU_BYTES) {
            dot_stage_eights(tile, values, rows);
            continue;
        }
#endif
        dot_stage(tile, values, rows);
    }
}

VEC_INLINE void fetch_ahead(panel_view *panel, size_t steps) {
    __builtin_prefetch((const void *)panel->upcoming, 0, 2); // NOLINT(performance-no-int-to-ptr)
    panel->upcoming += steps * panel->upcoming_step;
}

VEC_INLINE void add_steps(vi32 sums[DOT_ROWS][2], dot_shape shape, bool bytes, panel_view *panel,
                          const uint8_t *tile) {
    const vi32 *weights = panel->weights;
    const uint32_t *offset = panel->offsets;
    const uint32_t *end = offset + panel->steps;
    if (!bytes) {
        for (; DOT_PAIRED && offset + 1 < end; offset += 2, weights += 2 * shape.vectors) {
            fetch_ahead(panel, 2);
            dot_words(sums, shape, tile + *offset, weights);
            dot_words(sums, shape, tile + *offset + DOT_PITCH, weights + shape.vectors);
        }
        for (; offset < end; offset++, weights += shape.vectors) {
            fetch_ahead(panel, 1);
            dot_words(sums, shape, tile + *offset, weights);
        }
        return;
    }
#if DOT_PAIRED
    for (; offset < panel->offsets + panel->doubled; offset += 2, weights += 2 * shape.vectors) {
        fetch_ahead(panel, 2);
        dot_doubled(sums, shape, tile + offset[0], tile + offset[1], weights);
    }
#elif DOT_BYTES == 8
    dot_arrange(sums, shape);
#endif
#if DOT_BYTES
    for (; offset < end; offset++, weights += step_vectors(true, shape.vectors)) {
        fetch_ahead(panel, 1);
        dot_bytes(sums, shape, tile + *offset, weights);
    }
#endif
#if DOT_BYTES == 8
    dot_arrange(sums, shape);
#endif
}

VEC_INLINE void store_sums(vi32 sums[DOT_ROWS][2], dot_shape shape, uint8_t *to, size_t stride) {
    size_t offset = 0;
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            vi32_store(to + offset + (v * VEC_BYTES), sums[r][v]);
        }
        offset = vec_advance(offset, stride);
    }
}

// Four vectors of sums make one of bytes, which holds two or four rows.
VEC_INLINE void store_rounded(vi32 sums[DOT_ROWS][2], dot_shape shape,
                              const cpu_int_product *product, const panel_view *panel,
                              uint8_t *to) {
    const vec_rounding rounding = vec_rounding_of(product->rounding);
    const float *factors = product->factors + panel->first_column;
    const vf32 factor[2] = {vf32_load(factors), vf32_load(factors + VEC_LANES)};
    const size_t stride = product->output_stride;
    const size_t together = 4 / shape.vectors;
    size_t offset = 0;
    VEC_UNROLL
    for (size_t r = 0; r < shape.rows;
         r += together, offset = vec_advance(offset, together * stride)) {
        vf32 steps[4];
        VEC_UNROLL
        for (size_t i = 0; i < 4; i++) {
            const size_t row = ulna_min_size(r + (i / shape.vectors), shape.rows - 1);
            steps[i] = vi32_to_float(sums[row][i % shape.vectors]) * factor[i % shape.vectors];
        }
        vu8_store_pieces(to + offset, stride, vu8_round(steps, &rounding), together, shape.rows - r,
                         panel->columns);
    }
}

VEC_INLINE void store_floats(vi32 sums[DOT_ROWS][2], dot_shape shape,
                             const cpu_int_product *product, const panel_view *panel, uint8_t *to) {
    vf32 factors[2];
    vf32 addends[2];
    VEC_EACH(v, shape.vectors) {
        factors[v] = vf32_load(product->factors + panel->first_column + (v * VEC_LANES));
        addends[v] = vf32_load(product->addends + panel->first_column + (v * VEC_LANES));
    }
    size_t offset = panel->first_column * sizeof(float);
    VEC_EACH(r, shape.rows) {
        VEC_EACH(v, shape.vectors) {
            vf32_store_first((float *)(to + offset) + (v * VEC_LANES),
                             (vi32_to_float(sums[r][v]) * factors[v]) + addends[v],
                             v + 1 < shape.vectors ? VEC_LANES : panel->columns - (v * VEC_LANES));
        }
        offset = vec_advance(offset, product->output_stride);
    }
}

VEC_INLINE void stage(const cpu_int_product *product, const panel_view *panel, bool bytes,
                      size_t row, size_t rows, uint8_t *tile) {
    const uint8_t *first_row = product->rows + (row * product->row_stride);
    if (bytes) {
        stage_as(CPU_BYTES, product, panel, first_row, rows, tile);
    } else if (product->form == CPU_WIDENED) {
        stage_as(CPU_WIDENED, product, panel, first_row, rows, tile);
    } else {
        stage_as(CPU_WORDS, product, panel, first_row, rows, tile);
    }
}

VEC_INLINE void multiply_tile(const cpu_int_product *product, panel_view *panel, dot_shape shape,
                              bool bytes, size_t row, uint8_t *tile) {
    const bool is_checked = DOT_PAIRED && bytes && (shape.signed_rows || panel->list);
    if (panel->stages && !is_checked) {
        stage(product, panel, bytes, row, shape.rows, tile);
    }
#if DOT_PAIRED
    if (panel->stages && is_checked) {
        relieve(panel->product, row, shape.rows, tile, panel->sets, panel->list);
    }
#endif
    vi32 sums[DOT_ROWS][2];
    VEC_UNROLL
    for (size_t v = 0; v < shape.vectors; v++) {
        const size_t column = panel->first_column + (v * VEC_LANES);
        const vi32 bias = product->bias ? vi32_load(product->bias + column) : (vi32){0};
        VEC_UNROLL
        for (size_t r = 0; r < DOT_ROWS; r++) {
            sums[r][v] = bias;
        }
    }
#if DOT_PAIRED
    if (is_checked) {
        add_relief(sums, shape, panel->list, panel->weights);
        panel->doubled = panel->list->doubles ? panel->steps / 2 * 2 : 0;
        panel->list = next_relief(panel->list);
    }
#endif
    add_steps(sums, shape, bytes, panel, tile);
    uint8_t *output = product->output + (row * product->output_stride);
    if (product->addends) {
        store_floats(sums, shape, product, panel, output);
    } else if (product->factors) {
        store_rounded(sums, shape, product, panel, output + panel->first_column);
    } else {
        store_sums(sums, shape, output + (panel->first_column * sizeof(int32_t)),
                   product->output_stride);
    }
}

// Whole tiles, then at most one each of the smaller heights, which share the room of one if their
// layout allows. The copies of the two structs tell the compiler that no store changes them.
VEC_INLINE void multiply_panel(cpu_int_product product, panel_view panel, size_t vectors,
                               bool bytes, bool signed_rows) {
    uint8_t *tile = product.staged;
    size_t row = 0;
    for (; row + DOT_ROWS <= product.row_count;
         row = vec_advance(row, DOT_ROWS), tile += panel.tile_step) {
        multiply_tile(&product, &panel, (dot_shape){DOT_ROWS, vectors, signed_rows}, bytes, row,
                      tile);
    }
    if (DOT_ROWS > 4 && (product.row_count & 4)) {
        multiply_tile(&product, &panel, (dot_shape){4, vectors, signed_rows}, bytes, row, tile);
        row += 4;
        tile += DOT_PLAIN_TILES ? 4 * VEC_BYTES : panel.tile_step;
    }
    if (product.row_count & 2) {
        multiply_tile(&product, &panel, (dot_shape){2, vectors, signed_rows}, bytes, row, tile);
        row += 2;
        tile += DOT_PLAIN_TILES ? 2 * VEC_BYTES : panel.tile_step;
    }
    if (product.row_count & 1) {
        multiply_tile(&product, &panel, (dot_shape){1, vectors, signed_rows}, bytes, row, tile);
    }
}

// Forms that this set lacks compile to nothing.
#define PANEL_FUNCTION(name, vectors, bytes, signed_rows)                                          \
    static void name(const panel_view *panel) {                                                    \
        if ((DOT_BYTES || !(bytes)) && (DOT_PAIRED || !(signed_rows))) {                           \
            multiply_panel(*panel->product, *panel, vectors, bytes, signed_rows);                  \
        }                                                                                          \
    }

PANEL_FUNCTION(narrow_word_panel, 1, false, false)
PANEL_FUNCTION(wide_word_panel, 2, false, false)
PANEL_FUNCTION(narrow_byte_panel, 1, true, false)
PANEL_FUNCTION(wide_byte_panel, 2, true, false)
PANEL_FUNCTION(narrow_centred_panel, 1, true, true)
PANEL_FUNCTION(wide_centred_panel, 2, true, true)

static void (*const panel_functions[][2])(const panel_view *panel) = {
    [CPU_BYTES] = {narrow_byte_panel, wide_byte_panel},
    [CPU_CHECKED] = {narrow_byte_panel, wide_byte_panel},
    [CPU_CENTRED] = {narrow_centred_panel, wide_centred_panel},
    [CPU_WIDENED] = {narrow_word_panel, wide_word_panel},
    [CPU_WORDS] = {narrow_word_panel, wide_word_panel},
};

static void multiply(const cpu_int_product *product) {
    const bool bytes = DOT_BYTES && cpu_has_byte_steps(product->form);
    const bool ordered = DOT_PAIRED && product->form == CPU_BYTES; // so each panel stages anew
    panel_view view = {product,
                       .chunks = ulna_divide_up(product->depth * (bytes ? 1 : 2), VEC_BYTES)};
    const size_t tile_size = view.chunks * DOT_ROWS * VEC_BYTES;
    const uint32_t tiles = (uint32_t)ulna_divide_up(product->row_count, DOT_ROWS);
    const uint32_t step_size = (uint32_t)(step_vectors(bytes, 2) * VEC_BYTES);
    view.tile_step =
        !product->rows || (!ordered && product->columns > 2 * VEC_LANES) ? tile_size : 0;
    view.upcoming_step = (step_size + tiles) / tiles;
    if (cpu_checks_rows(product->form)) {
        view.sets = (uint16_t *)(product->staged + (tiles * tile_size));
        view.list = (relief *)(product->staged + ((tiles + 1) * tile_size));
    }
    for (const cpu_panel *panel = product->panels; view.first_column < product->columns; panel++) {
        view.columns = ulna_min_size(2 * VEC_LANES, product->columns - view.first_column);
        const size_t vectors = ulna_divide_up(view.columns, VEC_LANES);
        view.steps = panel->steps;
        view.doubled = panel->doubled;
        view.weights = (const vi32 *)(product->matrix + panel->start);
        view.order = (const uint8_t *)(view.weights + (view.steps * step_vectors(bytes, vectors)));
        view.offsets = (const uint32_t *)(view.order + (ordered ? view.chunks * VEC_BYTES : 0));
        view.upcoming = (uintptr_t)(view.offsets + view.steps);
        view.stages = product->rows && (!view.tile_step || !view.first_column);
        panel_functions[product->form][vectors - 1](&view);
        view.first_column += view.columns;
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    cpu_product_kernels *product = &kernels->integer.product;
    product->lanes = VEC_LANES;
    product->tile_rows = DOT_ROWS;
    product->step_bytes = DOT_BYTES;
    product->signed_bytes = DOT_SIGNED;
    product->plain_tiles = DOT_PLAIN_TILES;
    product->paired = DOT_PAIRED;
    product->byte_cost = DOT_BYTE_COST;
    product->word_cost = DOT_WORD_COST;
    product->multiply = multiply;
}
