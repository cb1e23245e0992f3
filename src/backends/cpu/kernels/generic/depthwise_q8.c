// 8-bit depthwise convolution, computed in float32. Every partial sum is a whole number below 2^24,
// so it is exact, and one multiply-add does the work of two integer instructions. For one vector
// of channels at a time, a patch of the input is converted once, then a tile of eight outputs
// slides along its rows.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"
#include "base/memory.h"

enum { LOW_BIAS, HIGH_BIAS, FACTOR };

// What the tiles of one vector of channels share.
typedef struct slice {
    const vf32 *weights;
    size_t rows, columns, stride; // of the window
    size_t pitch;                 // cells in a row of the patch
    size_t channels, output_pitch;
    vec_rounding rounding;
    uintptr_t prefetch;
} slice;

static size_t tiled_cells(const cpu_patch_axis *axis) {
    return ((ulna_round_up(axis->outputs, CPU_PATCH_TILE) - 1) * axis->stride) + axis->taps;
}

static void fill_padding(const cpu_patch *patch, size_t pitch) {
    const vf32 zero = vf32_splat((float)(patch->encoding.zero_point - patch->encoding.flip));
    vf32 *row = (vf32 *)patch->scratch;
    for (size_t y = 0, rows = cpu_patch_cells(&patch->y); y < rows; y++, row += pitch) {
        const bool has_inputs = y - patch->y.before < patch->y.inputs;
        const size_t before = has_inputs ? patch->x.before : 0;
        for (size_t x = 0; x < before; x++) {
            row[x] = zero;
        }
        for (size_t x = has_inputs ? before + patch->x.inputs : 0; x < pitch; x++) {
            row[x] = zero;
        }
    }
}

typedef enum loading { UNSIGNED, SIGNED, PARTIAL, REPEATED } loading;

VEC_INLINE vi32 load_pixel(const cpu_patch *patch, loading how, const uint8_t *pixel,
                           size_t channel, size_t count) {
    if (how == UNSIGNED || how == SIGNED) {
        return how == SIGNED ? vi32_load_i8(pixel + channel) : vi32_load_u8(pixel + channel);
    }
    vi32 stored = {0};
    if (how == PARTIAL) {
        stored = vi32_load_u8_part(pixel + channel, count);
    }
    for (size_t i = 0; how == REPEATED && i < count; i++) {
        stored[i] = pixel[(channel + i) / patch->multiplier];
    }
    return (stored ^ patch->encoding.flip) - patch->encoding.flip;
}

VEC_INLINE void convert_inputs(const cpu_patch *patch, loading how, size_t pitch, size_t channel,
                               size_t count) {
    vf32 *row = (vf32 *)patch->scratch + (patch->y.before * pitch) + patch->x.before;
    for (size_t y = 0; y < patch->y.inputs; y++, row += pitch) {
        const uint8_t *pixel = patch->input + (y * patch->y.input_pitch);
#pragma GCC unroll 4
        for (size_t x = 0; x < patch->x.inputs; x++) {
            row[x] = vi32_to_float(
                load_pixel(patch, how, pixel + (x * patch->x.input_pitch), channel, count));
        }
    }
}

// Keeps pace with a tile of outputs.
VEC_INLINE void prefetch_inputs(slice *s, size_t width) {
    const size_t consumed = width * VEC_LANES * ulna_min_size(s->stride * s->stride, 4);
    VEC_UNROLL
    for (size_t i = 0; i < consumed; i += ULNA_CACHE_LINE) {
        vec_prefetch(s->prefetch + i);
    }
    s->prefetch += consumed;
}

// Stores the first `count` of four outputs.
VEC_INLINE void store_four(const slice *s, const vf32 sums[4], uint8_t *output, size_t count) {
    vf32 scaled[4];
    VEC_EACH(i, 4) {
        scaled[i] = (sums[i] + s->weights[HIGH_BIAS]) * s->weights[FACTOR];
    }
    vu8_store_pieces(output, s->output_pitch, vu8_round(scaled, &s->rounding), 4, count,
                     s->channels);
}

VEC_INLINE void add_row(const slice *s, const vf32 *cells, const vf32 *taps, vf32 *sums,
                        size_t width) {
#pragma GCC unroll 5
    for (size_t x = 0; x < s->columns; x++) {
        const vf32 *first = cells + x;
        if (VEC_REGISTERS < 32) {
            __asm__("" : "+r"(first)); // with no register to keep a cell in, each use loads it
        }
        VEC_EACH(i, width) {
            sums[i] = vf32_fma(first[i * s->stride], taps[x], sums[i]);
        }
    }
}

// `width` outputs, of which the first `count` are stored.
VEC_INLINE void convolve_tile(slice *s, const vf32 *cells, size_t width, uint8_t *output,
                              size_t count) {
    prefetch_inputs(s, width);
    vf32 sums[8];
    VEC_EACH(i, width) {
        sums[i] = s->weights[LOW_BIAS];
    }
    const vf32 *taps = s->weights + CPU_PATCH_EXTRAS;
    size_t rows = s->rows;
    // Unrolled, the compiler would finish one sum after another, and each would wait for itself.
    VEC_ROLLED
    do {
        add_row(s, cells, taps, sums, width);
        cells += s->pitch;
        taps += s->columns;
    } while (--rows);
    store_four(s, sums, output, width > 4 ? 4 : count);
    if (width > 4) {
        store_four(s, sums + 4, output + vec_advance(0, 4 * s->output_pitch), count - 4);
    }
}

// `columns` and `stride` are constants for the usual windows. Returns how far it has fetched.
VEC_INLINE uintptr_t slide(cpu_patch patch, slice s, uint8_t *output, size_t columns,
                           size_t stride) {
    s.columns = columns;
    s.stride = stride;
    const vf32 *cells = (const vf32 *)patch.scratch;
    for (size_t y = 0; y < patch.y.outputs; y++) {
        size_t x = 0;
        for (; x + 4 < patch.x.outputs; x = vec_advance(x, 8)) {
            convolve_tile(&s, cells + (x * stride), 8, output + (x * s.output_pitch),
                          patch.x.outputs - x);
        }
        if (x < patch.x.outputs) {
            convolve_tile(&s, cells + (x * stride), 4, output + (x * s.output_pitch),
                          patch.x.outputs - x);
        }
        cells += patch.y.stride * s.pitch;
        output += patch.y.output_pitch;
    }
    return s.prefetch;
}

// Functions of their own have all the registers.
#define SLIDE(name, columns, stride)                                                               \
    __attribute__((noinline)) static uintptr_t name(const cpu_patch *patch, const slice *s,        \
                                                    uint8_t *output) {                             \
        return slide(*patch, *s, output, columns, stride);                                         \
    }

SLIDE(slide_3_by_1, 3, 1)
SLIDE(slide_3_by_2, 3, 2)
SLIDE(slide_5_by_1, 5, 1)
SLIDE(slide_any, patch->x.taps, patch->x.stride)

static void depthwise(const cpu_patch *given) {
    const cpu_patch copy = *given; // which no store can change
    const cpu_patch *patch = &copy;
    const size_t vectors = CPU_PATCH_EXTRAS + (patch->y.taps * patch->x.taps);
    slice s = {.rows = patch->y.taps,
               .pitch = tiled_cells(&patch->x),
               .output_pitch = patch->x.output_pitch,
               .rounding = vec_rounding_of(patch->rounding),
               .prefetch = patch->prefetch};
    fill_padding(patch, s.pitch);
    for (size_t c = patch->first_channel; c < patch->end_channel; c += VEC_LANES) {
        s.channels = ulna_min_size(VEC_LANES, patch->end_channel - c);
        s.weights = (const vf32 *)patch->weights + (c / VEC_LANES * vectors);
        if (patch->multiplier > 1) {
            convert_inputs(patch, REPEATED, s.pitch, c, s.channels);
        } else if (s.channels < VEC_LANES) {
            convert_inputs(patch, PARTIAL, s.pitch, c, s.channels);
        } else if (patch->encoding.flip) {
            convert_inputs(patch, SIGNED, s.pitch, c, VEC_LANES);
        } else {
            convert_inputs(patch, UNSIGNED, s.pitch, c, VEC_LANES);
        }
        if (patch->x.taps == 3 && patch->x.stride <= 2) {
            s.prefetch =
                (patch->x.stride == 1 ? slide_3_by_1 : slide_3_by_2)(given, &s, patch->output + c);
        } else if (patch->x.taps == 5 && patch->x.stride == 1) {
            s.prefetch = slide_5_by_1(given, &s, patch->output + c);
        } else {
            s.prefetch = slide_any(given, &s, patch->output + c);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->depthwise_q8 = depthwise;
}
