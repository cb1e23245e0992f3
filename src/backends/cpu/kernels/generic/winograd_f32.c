// Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity. The fractions of the weights'
// transform are moved into the output's, which makes the former cheap enough to do in registers.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/table.h"
#include "base/sizes.h"

#define SIDE CPU_WINOGRAD_SIDE
#define TILE CPU_WINOGRAD_TILE
#define GROUP (VEC_REGISTERS / 8) // tiles whose sums, for one row of positions, fit in registers
#define CELLS (SIDE / 2)

// An output's error is about 2^-20 of its tile's norm. So it stays near 1e-4 of its own window's
// norm if the tile's is at most 2^7 times that, or its sum of squares 2^14 times.
#define MOST_ENERGY_RATIO 0x1p14F

VEC_INLINE vf32 scaled_sum(float scale, vf32 a, vf32 b) {
    return vf32_fma(vf32_splat(scale), a, b);
}

VEC_INLINE void transform_input_line(vf32 d[SIDE]) {
    const vf32 even1 = scaled_sum(-4, d[2], d[4]);
    const vf32 odd1 = scaled_sum(-4, d[1], d[3]);
    const vf32 even2 = d[4] - d[2];
    const vf32 odd2 = d[3] - d[1];
    d[0] = scaled_sum(4, d[0], scaled_sum(-5, d[2], d[4]));
    d[5] = scaled_sum(4, d[1], scaled_sum(-5, d[3], d[5]));
    d[1] = even1 + odd1;
    d[2] = even1 - odd1;
    d[3] = scaled_sum(2, odd2, even2);
    d[4] = scaled_sum(-2, odd2, even2);
}

// The polynomial with three taps for coefficients, at one of the points.
VEC_INLINE vf32 taps_at(size_t point, vf32 g0, vf32 g1, vf32 g2) {
    switch (point) {
    case 0:
        return g0;
    case 1:
        return (g0 + g2) + g1;
    case 2:
        return (g0 + g2) - g1;
    case 3:
        return scaled_sum(2, g1, scaled_sum(4, g2, g0));
    case 4:
        return scaled_sum(-2, g1, scaled_sum(4, g2, g0));
    default:
        return g2;
    }
}

// Leaves the four outputs at the start.
VEC_INLINE void transform_output_line(vf32 m[SIDE]) {
    const vf32 even1 = (m[1] + m[2]) * (-1.0F / 6);
    const vf32 odd1 = (m[1] - m[2]) * (-1.0F / 6);
    const vf32 even2 = m[3] + m[4];
    const vf32 odd2 = m[3] - m[4];
    m[0] = scaled_sum(0.25F, m[0], scaled_sum(1.0F / 24, even2, even1));
    m[1] = scaled_sum(1.0F / 12, odd2, odd1);
    m[2] = scaled_sum(1.0F / 6, even2, even1);
    m[3] = scaled_sum(1.0F / 3, odd2, odd1) + m[5];
}

VEC_INLINE vf32 load_input(const cpu_winograd_input *tile, size_t at, size_t lanes, bool inside) {
    return inside ? vf32_load_first((const float *)tile->image + at, lanes) : (vf32){0};
}

// `energies` gather the squares of each 2x2 cell of the tile.
VEC_INLINE void transform_vector(const cpu_winograd_input *tile, size_t channel, size_t lanes,
                                 unsigned rows, unsigned columns, vf32 energies[CELLS][CELLS]) {
    vf32 square[SIDE][SIDE];
    VEC_EACH(y, SIDE) {
        size_t at = tile->corner + (y * tile->row_stride) + channel;
        VEC_EACH(x, SIDE) {
            const vf32 value = load_input(tile, at, lanes, (rows >> y & 1) && (columns >> x & 1));
            square[y][x] = value;
            energies[y / 2][x / 2] = vf32_fma(value, value, energies[y / 2][x / 2]);
            at = vec_advance(at, tile->channels);
        }
        transform_input_line(square[y]);
    }
    float *to = (float *)tile->to + (channel / VEC_LANES * tile->vector_stride);
    const size_t stride = tile->position_stride;
    VEC_EACH(x, SIDE) {
        vf32 column[SIDE];
        VEC_EACH(y, SIDE) {
            column[y] = square[y][x];
        }
        transform_input_line(column);
        size_t at = x * stride;
        VEC_EACH(y, SIDE) {
            vf32_store(to + at, column[y]);
            at = vec_advance(at, SIDE * stride);
        }
    }
}

// The transforms mix a tile's inputs, so each output has the rounding error of the largest, even if
// its window does not hold that. Every window holds one whole cell: along an axis, that of output
// i is cell (i + 1) / 2.
VEC_INLINE bool has_outlier(const cpu_winograd_input *tile, vf32 energies[CELLS][CELLS]) {
    float total = 0;
    float least = INFINITY;
    VEC_EACH(y, CELLS) {
        VEC_EACH(x, CELLS) {
            const float energy = vf32_sum(energies[y][x]);
            const bool is_used = 2 * y <= tile->height && 2 * x <= tile->width;
            total += energy;
            least = is_used && energy < least ? energy : least;
        }
    }
    return !(total < INFINITY && total <= least * MOST_ENERGY_RATIO);
}

static void copy_inputs(const cpu_winograd_input *tile) {
    for (size_t position = 0; position < SIDE * SIDE; position++) {
        const size_t y = position / SIDE;
        const size_t x = position % SIDE;
        const size_t at = tile->corner + (y * tile->row_stride) + (x * tile->channels);
        float *to = (float *)tile->to + (position * tile->position_stride);
        for (size_t c = 0; c < tile->channels; c += VEC_LANES, to += tile->vector_stride) {
            vf32_store(to, load_input(tile, at + c, tile->channels - c,
                                      (tile->rows >> y & 1) && (tile->columns >> x & 1)));
        }
    }
}

// That slice of a tile, as if it were the whole.
VEC_INLINE cpu_winograd_input slice_of(const cpu_winograd_input *tile, size_t slice) {
    const size_t offset = tile->slice_offsets[slice];
    return (cpu_winograd_input){.image = tile->image,
                                .corner = tile->corner + offset,
                                .channels = tile->channels,
                                .row_stride = tile->row_stride,
                                .rows = offset == CPU_PADDING_SLICE ? 0 : tile->rows,
                                .columns = tile->columns,
                                .to = (float *)tile->to +
                                      (slice * tile->channels / VEC_LANES * tile->vector_stride),
                                .position_stride = tile->position_stride,
                                .vector_stride = tile->vector_stride};
}

static bool transform_input(const cpu_winograd_input *given) {
    const unsigned all = (1U << SIDE) - 1;
    vf32 energies[CELLS][CELLS];
    VEC_EACH(i, CELLS * CELLS) {
        energies[i / CELLS][i % CELLS] = (vf32){0};
    }
    for (size_t slice = 0; slice < given->slices; slice++) {
        const cpu_winograd_input tile = slice_of(given, slice);
        size_t channel = 0;
        for (;
             VEC_TUNED && (tile.rows & tile.columns) == all && channel + VEC_LANES <= tile.channels;
             channel += VEC_LANES) {
            transform_vector(&tile, channel, VEC_LANES, all, all, energies);
        }
        for (; channel < tile.channels; channel += VEC_LANES) {
            transform_vector(&tile, channel, tile.channels - channel, tile.rows, tile.columns,
                             energies);
        }
    }
    const bool is_copied = has_outlier(given, energies);
    for (size_t slice = 0; is_copied && slice < given->slices; slice++) {
        const cpu_winograd_input tile = slice_of(given, slice);
        copy_inputs(&tile);
    }
    return !is_copied;
}

// One row of a tile's outputs, from their sums.
VEC_INLINE void store_row(const cpu_winograd_output *tile, size_t at, size_t lanes, size_t width,
                          const vf32 sums[TILE], vf32 bias) {
    VEC_EACH(x, TILE) {
        if (x < width) {
            store_float_sums(&tile->store, tile->out.data, at, lanes, sums[x] + bias);
        }
        at = vec_advance(at, tile->out.stride);
    }
}

// Two rows of outputs at a time: 8 sums and a weight.
static void output_directly(const cpu_winograd_direct *job, const cpu_winograd_output *tile) {
    const size_t lanes = tile->out.columns;
    const size_t stride = job->position_stride;
    for (size_t y = 0; y < tile->height; y += 2) {
        vf32 sums[2][TILE] = {{{0}}};
        const float *weights = job->windows;
        for (size_t c = 0; c < job->channels; c++) {
            const float *inputs = job->inputs + (y * SIDE * stride) +
                                  (c / VEC_LANES * job->vector_stride) + (c % VEC_LANES);
            VEC_ROLLED
            for (size_t down = 0; down < 3; down++, inputs += SIDE * stride) {
                VEC_EACH(across, 3) {
                    VEC_EACH(i, 2 * TILE) {
                        const size_t position = (i / TILE * SIDE) + (i % TILE) + across;
                        vf32 *sum = &sums[i / TILE][i % TILE];
                        *sum = scaled_sum(inputs[position * stride], vf32_load(weights), *sum);
                    }
                    weights += VEC_LANES;
                }
            }
        }
        VEC_EACH(row, 2) {
            store_row(tile, (y + row) * tile->row_stride, lanes,
                      y + row < tile->height ? tile->out.rows : 0, sums[row],
                      vf32_load_first(tile->store.bias, lanes));
        }
    }
}

VEC_INLINE void output_vector(const cpu_winograd_output *tile, size_t column, size_t lanes,
                              size_t height, size_t width) {
    vf32 rows[TILE][SIDE];
    VEC_EACH(x, SIDE) {
        vf32 sums[SIDE];
        size_t at = (x * tile->position_stride) + column;
        VEC_EACH(y, SIDE) {
            sums[y] = vf32_load((const float *)tile->sums + at);
            at = vec_advance(at, SIDE * tile->position_stride);
        }
        transform_output_line(sums);
        VEC_EACH(y, TILE) {
            rows[y][x] = sums[y];
        }
    }
    const vf32 bias = vf32_load_first((const float *)tile->store.bias + column, lanes);
    VEC_EACH(y, TILE) {
        transform_output_line(rows[y]);
        store_row(tile, (y * tile->row_stride) + column, lanes, y < height ? width : 0, rows[y],
                  bias);
    }
}

static void transform_output(const cpu_winograd_output *given) {
    const cpu_winograd_output tile = *given;
    const size_t columns = tile.out.columns;
    size_t column = 0;
    for (;
         VEC_TUNED && tile.height == TILE && tile.out.rows == TILE && column + VEC_LANES <= columns;
         column += VEC_LANES) {
        output_vector(&tile, column, VEC_LANES, TILE, TILE);
    }
    for (; column < columns; column += VEC_LANES) {
        output_vector(&tile, column, columns - column, tile.height, tile.out.rows);
    }
}

// The three rows of the window, folded into one at a point.
VEC_INLINE void fold_window(const float *window, size_t point, vf32 taps[3]) {
    VEC_EACH(x, 3) {
        const float *tap = window + (x * VEC_LANES);
        taps[x] = taps_at(point, vf32_load(tap), vf32_load(tap + (3 * VEC_LANES)),
                          vf32_load(tap + (6 * VEC_LANES)));
    }
}

static void transform_weights(const float *windows, size_t depth, float *to, size_t stride) {
    for (size_t k = 0; k < depth; k++, windows += 9 * VEC_LANES) {
        VEC_EACH(y, SIDE) {
            vf32 taps[3];
            fold_window(windows, y, taps);
            VEC_EACH(x, SIDE) {
                const vf32 weight = taps_at(x, taps[0], taps[1], taps[2]);
                vf32_store(to + (((((y * SIDE) + x) * depth) + k) * stride), weight);
            }
        }
    }
}

// One row of positions for a group of tiles: 6 * GROUP sums, three folded taps and a weight.
VEC_INLINE void multiply_row(const cpu_winograd_lean *job, size_t y, uintptr_t *ahead) {
    const size_t row = y * SIDE * GROUP * VEC_LANES;
    vf32 sums[SIDE * GROUP];
    VEC_EACH(i, SIDE * GROUP) {
        sums[i] = job->adds ? vf32_load(job->sums + row + (i * VEC_LANES)) : (vf32){0};
    }
    const float *window = job->windows;
    for (size_t vector = 0; vector < job->vectors; vector++) {
        const float *inputs = job->inputs + (vector * SIDE * SIDE * GROUP * VEC_LANES) + row;
        VEC_ROLLED
        for (size_t k = 0; k < VEC_LANES; k++, window += 9 * VEC_LANES) {
            vf32 taps[3];
            fold_window(window, y, taps);
            VEC_EACH(x, SIDE) {
                const vf32 weight = taps_at(x, taps[0], taps[1], taps[2]);
                VEC_EACH(tile, GROUP) {
                    const size_t i = (x * GROUP) + tile;
                    sums[i] = scaled_sum(inputs[(i * VEC_LANES) + k], weight, sums[i]);
                }
#if defined(VEC_NEON)
                vec_keep_order();
#endif
            }
            vec_prefetch(*ahead);
            vec_prefetch(*ahead + job->prefetch_stride);
            *ahead += 2 * job->prefetch_stride;
        }
    }
    VEC_EACH(i, SIDE * GROUP) {
        vf32_store(job->sums + row + (i * VEC_LANES), sums[i]);
    }
}

static void multiply_lean(const cpu_winograd_lean *given) {
    const cpu_winograd_lean job = *given;
    uintptr_t ahead = job.prefetch;
    VEC_EACH(y, SIDE) {
        multiply_row(&job, y, &ahead);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->winograd_f32 = (cpu_winograd_f32_kernels){.group = GROUP,
                                                       .weights = transform_weights,
                                                       .input = transform_input,
                                                       .multiply_lean = multiply_lean,
                                                       .output = transform_output,
                                                       .output_directly = output_directly};
}
