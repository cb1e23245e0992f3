// The commonest activations of float32 epilogues, and the affine map of a prologue. An activation
// works in place, on a block that has just been stored: a load and a store more than in registers,
// for one copy of the code rather than one in every shape of tile.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/exponentials.h"
#include "backends/cpu/kernels/table.h"

VEC_INLINE vf32 activated(vf32 x, float alpha, ulna_unary_function function, bool coarse) {
    const vf32 zero = {0};
    switch (function) {
    case ULNA_LEAKY_RELU:
        return vf32_if_less(x, zero, x * alpha, x);
    case ULNA_HARD_SWISH:
        return x * vf32_clamp(VF32_POLYNOMIAL(x, 1.0F / 6, 0.5F), zero, vf32_splat(1));
    case ULNA_SIGMOID:
        return vf32_sigmoid(x, coarse);
    case ULNA_SILU:
        return x * vf32_sigmoid(x, coarse);
    case ULNA_GELU:
        return vf32_gelu(x, coarse);
    default:
        return vf32_gelu_tanh(x, coarse);
    }
}

// One vector alone would wait on its own arithmetic.
#define TOGETHER (VEC_TUNED ? 4 : 1)

// `line` is a column of vectors, each with its first `columns` lanes in use.
VEC_INLINE void activate_line(cpu_block line, float alpha, ulna_unary_function function,
                              bool coarse) {
    float *data = line.data;
    for (; line.columns >= VEC_LANES && line.rows >= TOGETHER; line.rows -= TOGETHER) {
        vf32 values[TOGETHER];
        VEC_EACH(i, TOGETHER) {
            values[i] = activated(vf32_load(data + (i * line.stride)), alpha, function, coarse);
        }
        VEC_EACH(i, TOGETHER) {
            vf32_store(data + (i * line.stride), values[i]);
        }
        data += TOGETHER * line.stride;
    }
    for (; line.rows; line.rows--, data += line.stride) {
        const vf32 y = activated(vf32_load_first(data, line.columns), alpha, function, coarse);
        vf32_store_first(data, y, line.columns);
    }
}

// Goes down each vector of columns. The whole vectors of a single row are one such line.
VEC_INLINE void activate_block(cpu_block block, float alpha, ulna_unary_function function,
                               bool coarse) {
    for (size_t at = 0; at < block.columns;) {
        const size_t vectors = block.rows == 1 ? (block.columns - at) / VEC_LANES : 0;
        float *first = (float *)block.data + at;
        const cpu_block along = {first, vectors, VEC_LANES, VEC_LANES};
        const cpu_block down = {first, block.rows, block.columns - at, block.stride};
        activate_line(vectors ? along : down, alpha, function, coarse);
        at += (vectors ? vectors : 1) * VEC_LANES;
    }
}

// GCC interleaves independent chains for x86 only if it is asked to.
#if defined(__x86_64__) && !defined(__clang__)
#define INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define INTERLEAVED
#endif

#define ACTIVATE(name, function, coarse)                                                           \
    INTERLEAVED static void name(const cpu_block *block, float alpha) {                            \
        activate_block(*block, alpha, function, coarse);                                           \
    }

ACTIVATE(leaky_relu, ULNA_LEAKY_RELU, false)
ACTIVATE(hard_swish, ULNA_HARD_SWISH, false)
ACTIVATE(sigmoid, ULNA_SIGMOID, false)
ACTIVATE(silu, ULNA_SILU, false)
ACTIVATE(gelu, ULNA_GELU, false)
ACTIVATE(gelu_tanh, ULNA_GELU_TANH, false)
ACTIVATE(coarse_sigmoid, ULNA_SIGMOID, true)
ACTIVATE(coarse_silu, ULNA_SILU, true)
ACTIVATE(coarse_gelu, ULNA_GELU, true)
ACTIVATE(coarse_gelu_tanh, ULNA_GELU_TANH, true)

static cpu_activation *find_activation(ulna_unary_function function, bool coarse) {
    static cpu_activation *const activations[][2] = {
        [ULNA_LEAKY_RELU] = {leaky_relu, leaky_relu},
        [ULNA_HARD_SWISH] = {hard_swish, hard_swish},
        [ULNA_SIGMOID] = {sigmoid, coarse_sigmoid},
        [ULNA_SILU] = {silu, coarse_silu},
        [ULNA_GELU] = {gelu, coarse_gelu},
        [ULNA_GELU_TANH] = {gelu_tanh, coarse_gelu_tanh},
    };
    return function <= ULNA_GELU_TANH ? activations[function][coarse] : NULL;
}

VEC_INLINE void map_vector(float *to, const float *from, const cpu_affine *affine, size_t column,
                           size_t lanes) {
    const vf32 y = vf32_fma(vf32_load_first(from + column, lanes),
                            vf32_load_first(affine->scales + column, lanes),
                            vf32_load_first(affine->offsets + column, lanes));
    vf32_store_first(to + column, vf32_clamp(y, vf32_splat(affine->low), vf32_splat(affine->high)),
                     lanes);
}

static void map_block(const cpu_block *given, const float *from, const cpu_affine *how) {
    const cpu_block block = *given;
    const cpu_affine affine = *how;
    float *to = block.data;
    for (size_t row = 0; row < block.rows; row++, from += block.columns, to += block.stride) {
        size_t column = 0;
        for (; column + VEC_LANES <= block.columns; column += VEC_LANES) {
            map_vector(to, from, &affine, column, VEC_LANES);
        }
        if (column < block.columns) {
            map_vector(to, from, &affine, column, block.columns - column);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->find_activation = find_activation;
    kernels->affine = map_block;
}
