// 8-bit depthwise convolution by dot products of quads: four rows of one channel and column. So a
// 3x3 window takes three instructions, and not nine. For one slab of channels at a time:
//
//   - each four rows of a window become a level of quads, as [column modulo the stride][column];
//   - a tile of 4 x TILE sums slides along those, beside the four vectors of one dot's weights.
//
// A slab with too few channels to fill a vector is first copied, with its padding. It can then have
// two or four adjacent pixels in each vector.
// Targets: avxvnni avx512vnni neon neondot
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"
#include "base/memory.h"

#define TILE ((size_t)VEC_REGISTERS / 8)
#define LEVEL ((size_t)4 * CPU_QUAD_ROW_PIXELS * VEC_BYTES)

// A level has four planes, one for each vector of quads. Where a vector is always one pixel they
// are interleaved, so that one instruction can load two.
#if defined(VEC_NEON)
#define SPREAD 4
#define PLANE VEC_BYTES
#define SIGN 0x80
#else
#define SPREAD 1
#define PLANE (LEVEL / 4)
#define SIGN 0
#endif

#if defined(CPU_HAS_NEON_DOT)
#define IN_PAIRS false
#define INTERLEAVE vu8_interleave
#define DOT(sum, quads, weights) vdotq_s32(sum, (int8x16_t)(quads), (int8x16_t)(weights))
#elif defined(VEC_NEON)
#include "backends/cpu/kernels/simd/dot/smull.h"
#define IN_PAIRS true
#define INTERLEAVE interleave_in_pairs
#define DOT(sum, quads, weights) add_paired_products(sum, (int8x16_t)(quads), (int8x16_t)(weights))
#else
#include "backends/cpu/kernels/simd/dot/vnni.h"
#define IN_PAIRS false
#define INTERLEAVE vu8_interleave
#define DOT DPBUSD
#endif

typedef struct slab {
    const cpu_patch *patch;
    cpu_quad_window window;
    size_t first, channels;
    size_t pitch;    // pixels from one of a row's phases to the next
    size_t row_size; // of the copy, in whole vectors
    uint8_t *copy, *quads;
    const vi32 *weights;
    uintptr_t prefetch;
} slab;

// One row of outputs.
typedef struct row_job {
    const uint8_t *quads;
    const vi32 *header, *weights;
    const uint32_t *offsets; // of each dot's quads
    size_t dots;
    uint8_t *output;
    size_t outputs, output_pitch, channels;
    vec_rounding rounding;
} row_job;

// ---- Staging

// The inputs of a row that have one remainder by the stride.
typedef struct phase {
    size_t count, input_pitch;
    size_t place; // of the first among the staged pixels
} phase;

VEC_INLINE phase phase_from(const slab *s, size_t input) {
    const cpu_patch_axis *x = &s->patch->x;
    const size_t shift = x->stride - 1;
    const size_t cell = x->before + input;
    return (phase){(x->inputs + shift - input) >> shift, x->input_pitch << shift,
                   ((cell & shift) * s->pitch) + (cell >> shift)};
}

VEC_INLINE uint8_t stored_zero(const cpu_patch *patch) {
    return patch->encoding.zero_point ^ patch->encoding.flip;
}

VEC_INLINE void copy_pixels(const slab *s, size_t width, bool is_whole) {
    const cpu_patch_axis y = s->patch->y;
    const size_t channels = s->channels;
    const size_t row_size = s->row_size;
    for (size_t first = 0; first < s->patch->x.stride; first++) {
        const phase p = phase_from(s, first);
        const size_t start = s->first + (first * s->patch->x.input_pitch);
        for (size_t row = 0; p.count && row < y.inputs; row++) {
            const uint8_t *from = s->patch->input + start + (row * y.input_pitch);
            uint8_t *to = s->copy + ((y.before + row) * row_size) + (p.place * width);
#pragma GCC unroll 2
            for (size_t i = 0; i < p.count; i++) {
                if (is_whole) {
                    memcpy(to + (i * width), from + (i * p.input_pitch), width);
                } else {
                    vu8_store_part(to + (i * width),
                                   vu8_load_part(from + (i * p.input_pitch), channels), width);
                }
            }
        }
    }
}

typedef struct four_rows {
    const uint8_t *starts[4];
    size_t pitches[4];
} four_rows;

VEC_INLINE void interleave(four_rows from, size_t count, vu8 flip, uint8_t *to) {
    VEC_ROLLED
    for (size_t x = 0; x < count; x++, to += VEC_BYTES * SPREAD) {
        vu8 rows[4];
        vu8 quads[4];
        VEC_EACH(i, 4) {
            rows[i] = vu8_load(from.starts[i] + (x * from.pitches[i])) ^ flip;
        }
        INTERLEAVE(rows, quads);
        VEC_EACH(i, 4) {
            vu8_store(to + (i * PLANE), quads[i]);
        }
    }
}

// Rows past the last meet weights of zero.
static void stage_copied_rows(const slab *s, size_t first, uint8_t *level) {
    const size_t last = cpu_patch_cells(&s->patch->y) - 1;
    four_rows from;
    VEC_EACH(i, 4) {
        from.starts[i] = s->copy + (ulna_min_size(first + i, last) * s->row_size);
        from.pitches[i] = VEC_BYTES;
    }
    interleave(from, s->row_size / VEC_BYTES, vu8_splat(s->patch->encoding.flip ^ SIGN), level);
}

// It leaves the columns of padding as they are.
static void stage_input_rows(const slab *s, size_t first, uint8_t *level) {
    const cpu_patch *patch = s->patch;
    const vu8 padding = vu8_splat(stored_zero(patch));
    for (size_t input = 0; input < patch->x.stride && input < patch->x.inputs; input++) {
        const phase p = phase_from(s, input);
        const uint8_t *top = patch->input + s->first + (input * patch->x.input_pitch);
        four_rows from;
        VEC_EACH(i, 4) {
            const size_t row = first + i - patch->y.before;
            const bool is_inside = row < patch->y.inputs;
            from.starts[i] =
                is_inside ? top + (row * patch->y.input_pitch) : (const uint8_t *)&padding;
            from.pitches[i] = is_inside ? p.input_pitch : 0;
        }
        interleave(from, p.count, vu8_splat(patch->encoding.flip ^ SIGN),
                   level + (p.place * VEC_BYTES * SPREAD));
    }
}

static void stage_padding(const slab *s) {
    const cpu_patch_axis *x = &s->patch->x;
    const vu8 padding = vu8_splat(s->patch->encoding.zero_point ^ SIGN);
    const size_t shift = x->stride - 1;
    for (size_t i = 0, count = cpu_patch_cells(x) - x->inputs; i < count; i++) {
        const size_t cell = i < x->before ? i : i + x->inputs;
        const size_t place = ((cell & shift) * s->pitch) + (cell >> shift);
        for (size_t level = 0; level < s->window.levels; level++) {
            VEC_EACH(plane, 4) {
                vu8_store(s->quads + (level * LEVEL) + (place * VEC_BYTES * SPREAD) +
                              (plane * PLANE),
                          padding);
            }
        }
    }
}

VEC_INLINE void copy_slab(slab *s, size_t width) {
    const cpu_patch *patch = s->patch;
    const size_t rows = cpu_patch_cells(&patch->y);
    s->row_size = ulna_round_up(patch->x.stride * s->pitch * width, VEC_BYTES);
    if (patch->y.inputs < rows || patch->x.inputs < cpu_patch_cells(&patch->x)) {
        memset(s->copy, stored_zero(patch), rows * s->row_size);
    }
    if (width < VEC_BYTES && s->channels == width) {
        copy_pixels(s, width, true);
    } else {
        copy_pixels(s, width, false);
    }
}

// ---- Multiplying

VEC_INLINE void store_sums(const row_job *row, const vi32 sums[4], size_t pixels, size_t x) {
    const vf32 *factors = (const vf32 *)row->header + CPU_QUAD_FACTORS;
    vf32 scaled[4];
    VEC_EACH(i, 4) {
        scaled[i] = vi32_to_float(sums[i]) * factors[i];
    }
    const vu8 bytes = vu8_round_quads(scaled, &row->rounding);
    uint8_t *to = row->output + (x * row->output_pitch);
    if (pixels == 1) {
        vu8_store_part(to, bytes, row->channels);
    } else {
        vu8_store_pieces(to, row->output_pitch, bytes, pixels, row->outputs - x, row->channels);
    }
}

// That many vectors of outputs, each of `pixels`, from output `x` on.
VEC_INLINE void multiply_tile(const row_job *row, size_t vectors, size_t pixels, size_t x) {
    vi32 sums[TILE][4];
    VEC_EACH(i, 4 * vectors) {
        sums[i / 4][i % 4] = row->header[CPU_QUAD_BIASES + (i % 4)];
    }
    const uint8_t *first = row->quads + (x * (VEC_BYTES / pixels) * SPREAD);
    const vi32 *weights = row->weights;
    size_t dot = 0;
    VEC_ROLLED
    do {
        const uint8_t *quads = first + row->offsets[dot];
        VEC_EACH(i, 4) {
            VEC_EACH(v, vectors) {
                const vu8 values = vu8_load(quads + (v * VEC_BYTES * SPREAD) + (i * PLANE));
                sums[v][i] = DOT(sums[v][i], values, weights[i]);
            }
        }
        weights += 4;
    } while (++dot < row->dots);
    VEC_EACH(v, vectors) {
        store_sums(row, sums[v], pixels, x + (v * pixels));
    }
}

#if defined(VEC_NEON)
// The weights of a 3x3 window stay in twelve registers, and outputs go by one at a time. That saves
// a third of the instructions.
__attribute__((noinline)) static void multiply_three_dots(const row_job *row) {
    vi32 weights[3][4];
    vf32 factors[4];
    const uint8_t *quads[3];
    VEC_EACH(dot, 3) {
        VEC_EACH(i, 4) {
            weights[dot][i] = row->weights[(4 * dot) + i];
        }
        quads[dot] = row->quads + row->offsets[dot];
    }
    VEC_EACH(i, 4) {
        factors[i] = (vf32)row->header[CPU_QUAD_FACTORS + i];
    }
    const vi32 *biases = row->header + CPU_QUAD_BIASES;
    const vec_rounding rounding = row->rounding;
    const size_t pitch = row->output_pitch;
    uint8_t *to = row->output;
    VEC_ROLLED
    for (size_t left = row->outputs; left; left--, to += pitch) {
        vi32 sums[4] = {biases[0], biases[1], biases[2], biases[3]};
        VEC_EACH(dot, 3) {
            const uint8x16x4_t values = vld1q_u8_x4(quads[dot]);
            quads[dot] += VEC_BYTES * SPREAD;
            VEC_EACH(i, 4) {
                sums[i] = DOT(sums[i], values.val[i], weights[dot][i]);
            }
        }
        vf32 scaled[4];
        VEC_EACH(i, 4) {
            scaled[i] = vi32_to_float(sums[i]) * factors[i];
        }
        vu8_store(to, vu8_round_quads(scaled, &rounding));
    }
}
#endif

VEC_INLINE void multiply_row(const row_job *row, size_t pixels) {
#if defined(VEC_NEON)
    if (row->dots == 3 && row->channels == VEC_BYTES) {
        multiply_three_dots(row);
        return;
    }
#endif
    size_t x = 0;
    for (; x + ((TILE - 1) * pixels) < row->outputs; x += TILE * pixels) {
        multiply_tile(row, TILE, pixels, x);
    }
    for (; x < row->outputs; x += pixels) {
        multiply_tile(row, 1, pixels, x);
    }
}

// Keeps pace with a row of outputs.
VEC_INLINE void prefetch_inputs(slab *s, size_t width) {
    const size_t consumed = s->patch->x.inputs * s->patch->y.stride * width;
    for (size_t i = 0; i < consumed; i += ULNA_CACHE_LINE) {
        vec_prefetch(s->prefetch + i);
    }
    s->prefetch += consumed;
}

// Each part of the weights goes through the same quads. Returns the number of dots.
static size_t list_dots(const slab *s, size_t width, uint32_t *offsets) {
    const cpu_patch_axis *x = &s->patch->x;
    const size_t shift = x->stride - 1;
    const size_t parts = ulna_min_size((uint32_t)s->weights[CPU_QUAD_PARTS][0], s->window.parts);
    size_t count = 0;
    for (size_t part = 0; part == 0 || part < parts; part++) {
        for (size_t level = 0; level < s->window.levels; level++) {
            for (size_t tap = 0; tap < x->taps; tap++) {
                const size_t pixel = ((tap & shift) * s->pitch) + (tap >> shift);
                offsets[count++] = (uint32_t)((level * LEVEL) + (pixel * width * SPREAD));
            }
        }
    }
    return count;
}

VEC_INLINE void convolve_slab(slab *s, size_t pixels) {
    const cpu_patch *patch = s->patch;
    const size_t width = VEC_BYTES / pixels;
    const bool is_copied = s->channels < VEC_BYTES;
    if (is_copied) {
        copy_slab(s, width);
    }
    uint32_t offsets[CPU_QUAD_MOST_DOTS];
    row_job row = {.quads = s->quads,
                   .header = s->weights,
                   .offsets = offsets,
                   .dots = list_dots(s, width, offsets),
                   .output = patch->output + s->first,
                   .outputs = patch->x.outputs,
                   .output_pitch = patch->x.output_pitch,
                   .channels = s->channels,
                   .rounding = vec_rounding_of(patch->rounding)};
    for (size_t y = 0; y < patch->y.outputs; y++, row.output += patch->y.output_pitch) {
        const size_t variant = y & (s->window.variants - 1);
        for (size_t level = 0; variant == 0 && level < s->window.levels; level++) {
            (is_copied ? stage_copied_rows : stage_input_rows)(
                s, (y * patch->y.stride) + (4 * level), s->quads + (level * LEVEL));
        }
        prefetch_inputs(s, width);
        row.weights = s->weights + cpu_quad_dots_at(&s->window, variant);
        multiply_row(&row, pixels);
    }
}

static void depthwise(const cpu_patch *patch, const cpu_quad_window *window) {
    slab s = {.patch = patch,
              .window = *window,
              .pitch = ulna_divide_up(cpu_patch_cells(&patch->x), patch->x.stride),
              .quads = patch->scratch,
              .copy = (uint8_t *)patch->scratch + (window->levels * LEVEL),
              .prefetch = patch->prefetch};
    stage_padding(&s);
    const size_t vectors = cpu_quad_dots_at(window, window->variants);
    for (s.first = patch->first_channel; s.first < patch->end_channel; s.first += VEC_BYTES) {
        s.channels = ulna_min_size(VEC_BYTES, patch->end_channel - s.first);
        s.weights = (const vi32 *)patch->weights + (s.first / VEC_BYTES * vectors);
        const size_t width = cpu_slab_width(s.channels);
        if (VEC_BYTES == 16 || width == VEC_BYTES) {
            convolve_slab(&s, 1);
        } else if (VEC_BYTES == 32 || width == VEC_BYTES / 2) {
            convolve_slab(&s, 2);
        } else {
            convolve_slab(&s, 4);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->depthwise_dots = (cpu_quad_kernel){depthwise, VEC_BYTES, SIGN, IN_PAIRS};
}
