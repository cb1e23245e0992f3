// Float16 matrix products. A tile is 8 rows by two vectors of sums, beside eight values of each row
// and one line of the panel: 26 registers.
// Instruction sets: neondot
#include "backends/cpu/kernels/vector/neon_half.h"

enum { ROWS = 8, LANES = CPU_HALF_LANES };

// Sums start again this often and are then added up, which keeps the rounding error of a deep
// product near that of a shallow one.
enum { SLICE = 128 };

// `rows` and `vectors` are constants wherever this is used.
typedef struct tile {
    size_t rows, vectors;
    vf16 sums[ROWS][2];
} tile;

// Up to a vector's worth of depth.
VEC_INLINE void add_products(tile *t, const cpu_half *x, size_t stride, const cpu_half *lines,
                             size_t count) {
    vf16 values[ROWS];
    size_t offset = 0;
    VEC_EACH(r, t->rows) {
        values[r] = vf16_load(x + offset);
        offset += stride;
    }
    VEC_EACH(k, LANES) {
        if (k == count) {
            return;
        }
        VEC_EACH(v, t->vectors) {
            const vf16 weights = vf16_load(lines + (k * CPU_HALF_PANEL) + (v * LANES));
            VEC_EACH(r, t->rows) {
                t->sums[r][v] = vf16_fma_lane(weights, values[r], k, t->sums[r][v]);
            }
        }
    }
}

VEC_INLINE void add_slice(tile *t, const cpu_half *x, size_t stride, const cpu_half *lines,
                          size_t depth) {
    for (; depth >= LANES; depth -= LANES, x += LANES, lines += LANES * CPU_HALF_PANEL) {
        add_products(t, x, stride, lines, LANES);
    }
    if (depth) {
        add_products(t, x, stride, lines, depth);
    }
}

VEC_INLINE void multiply_tile(const cpu_half_product *p, size_t row, size_t rows, size_t vectors) {
    const cpu_half *x = p->rows + (row * p->row_stride);
    const cpu_half *lines = p->panels + CPU_HALF_PANEL;
    volatile vf16 totals[ROWS][2]; // in memory, so as to take no registers from the loop
    tile t = {rows, vectors};
    VEC_EACH(i, rows * vectors) {
        t.sums[i / vectors][i % vectors] = vf16_load(p->panels + (i % vectors * LANES));
    }
    for (size_t k = 0;; k += SLICE) {
        add_slice(&t, x + k, p->row_stride, lines + (k * CPU_HALF_PANEL),
                  ulna_min_size(SLICE, p->depth - k));
        if (k) {
            VEC_EACH(i, rows * vectors) {
                t.sums[i / vectors][i % vectors] += totals[i / vectors][i % vectors];
            }
        }
        if (k + SLICE >= p->depth) {
            break;
        }
        VEC_EACH(i, rows * vectors) {
            totals[i / vectors][i % vectors] = t.sums[i / vectors][i % vectors];
            t.sums[i / vectors][i % vectors] = vf16_splat(0);
        }
    }
    const vf16 low = vf16_splat(p->out.low);
    const vf16 high = vf16_splat(p->out.high);
    cpu_half *to = p->out.data + (row * p->out.stride);
    VEC_EACH(r, rows) {
        VEC_EACH(v, vectors) {
            vf16_store_first(to + (v * LANES), vf16_clamp(t.sums[r][v], low, high),
                             v + 1 < vectors ? LANES : p->out.columns - (v * LANES));
        }
        to += p->out.stride;
    }
}

VEC_INLINE void multiply_panel(cpu_half_product p, size_t vectors) {
    size_t row = 0;
    for (; row + ROWS <= p.out.rows; row += ROWS) {
        multiply_tile(&p, row, ROWS, vectors);
    }
    if (p.out.rows & 4) {
        multiply_tile(&p, row, 4, vectors);
        row += 4;
    }
    for (; row < p.out.rows; row++) {
        multiply_tile(&p, row, 1, vectors);
    }
}

static void multiply(const cpu_half_product *product) {
    cpu_half_product part = *product;
    for (size_t column = 0; column < product->out.columns; column += CPU_HALF_PANEL) {
        part.out.data = product->out.data + column;
        part.out.columns = product->out.columns - column;
        part.panels = product->panels + (column * (1 + product->depth));
        if (part.out.columns > LANES) {
            multiply_panel(part, 2);
        } else {
            multiply_panel(part, 1);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->float16.multiply = multiply;
}
