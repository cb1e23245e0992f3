// The activations that follow a matrix layer. They work in place, on a tile that has just been
// stored: a load and a store more than in registers, for one copy of the code rather than one in
// every shape of tile.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/float_math.h"

VEC_INLINE vf32 activated(vf32 x, vf32 slopes, cpu_activation activation, bool coarse) {
    const vf32 zero = {0};
    switch (activation) {
    case CPU_PRELU:
        return vf32_if_less(x, zero, x * slopes, x);
    case CPU_HARD_SWISH:
        return x * vf32_clamp(VF32_POLYNOMIAL(x, 1.0F / 6, 0.5F), zero, vf32_splat(1));
    case CPU_SIGMOID:
        return vf32_sigmoid(x, coarse);
    case CPU_SILU:
        return x * vf32_sigmoid(x, coarse);
    case CPU_GELU:
        return vf32_gelu(x, coarse);
    case CPU_GELU_TANH:
        return vf32_gelu_tanh(x, coarse);
    default:
        return x;
    }
}

// Rows that are narrower than a vector and have no gaps go faster VEC_LANES at a time, as one row,
// with the values for their columns repeated.
static bool is_worth_joining(const cpu_block *block) {
    return block->columns < VEC_LANES && block->stride == block->columns &&
           block->rows >= 2 * VEC_LANES;
}

static const float *repeat(const float *values, size_t count, float to[VEC_LANES * VEC_LANES]) {
    for (size_t i = 0; values && i < VEC_LANES; i++) {
        vf32_store(to + (i * count), vf32_load_first(values, count));
    }
    return values ? to : NULL;
}

static void apply_to_joined_rows(cpu_activate *apply, const cpu_block *block,
                                 const cpu_finish *finish) {
    float bias[VEC_LANES * VEC_LANES];
    float slopes[VEC_LANES * VEC_LANES];
    const size_t width = block->columns * VEC_LANES;
    const size_t rows = block->rows / VEC_LANES;
    cpu_finish joined = *finish;
    joined.bias = repeat(finish->bias, block->columns, bias);
    joined.slopes = repeat(finish->slopes, block->columns, slopes);
    apply(&(cpu_block){block->data, rows, width, width}, &joined);
    joined = cpu_finish_at(&joined, rows * width, 0);
    apply(&(cpu_block){block->data + (rows * width), 1, block->rows % VEC_LANES * block->columns},
          &joined);
}

// Takes TOGETHER vectors at a time, which are `step` apart: one alone would wait on its own
// arithmetic.
#define TOGETHER (VEC_TUNED ? 4 : 1)

VEC_INLINE void activate_line(float *data, size_t count, size_t step, size_t lanes,
                              const float *slopes, const float *addend, cpu_activation activation,
                              bool coarse) {
    const vf32 slope = activation == CPU_PRELU ? vf32_load_first(slopes, lanes) : (vf32){0};
    size_t at = 0;
    for (; lanes >= VEC_LANES && !addend && count >= TOGETHER;
         count -= TOGETHER, at += TOGETHER * step) {
        vf32 values[TOGETHER];
        VEC_EACH(i, TOGETHER) {
            values[i] = activated(vf32_load(data + at + (i * step)), slope, activation, coarse);
        }
        VEC_EACH(i, TOGETHER) {
            vf32_store(data + at + (i * step), values[i]);
        }
    }
    for (; count; count--, at += step) {
        const vf32 y = activated(vf32_load_first(data + at, lanes), slope, activation, coarse);
        vf32_store_first(data + at, addend ? y + vf32_load_first(addend + at, lanes) : y, lanes);
    }
}

// Goes down each vector of columns. A block with no gaps is one such line, and a remainder.
VEC_INLINE void activate_block(const cpu_block *block, const cpu_finish *finish,
                               cpu_activation activation, bool coarse) {
    const bool is_flat = activation != CPU_PRELU && block->stride == block->columns;
    const size_t floats = block->rows * block->columns;
    const size_t whole = floats - (floats % VEC_LANES);
    const size_t end = is_flat ? floats : block->columns;
    for (size_t at = 0; at < end; at += is_flat && at < whole ? whole : VEC_LANES) {
        const size_t count = !is_flat ? block->rows : at < whole ? whole / VEC_LANES : 1;
        const cpu_finish part = cpu_finish_at(finish, at, is_flat ? 0 : at);
        activate_line(block->data + at, count, is_flat ? VEC_LANES : block->stride, end - at,
                      part.slopes, part.late_addend, activation, coarse);
    }
}

// GCC interleaves independent chains for x86 only if it is asked to.
#if defined(__x86_64__) && !defined(__clang__)
#define INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define INTERLEAVED
#endif

#define ACTIVATE(name, activation, coarse)                                                         \
    INTERLEAVED static void name(const cpu_block *block, const cpu_finish *finish) {               \
        activate_block(block, finish, activation, coarse);                                         \
    }

ACTIVATE(only_add, CPU_NO_ACTIVATION, false)
ACTIVATE(prelu_columns, CPU_PRELU, false)
ACTIVATE(hard_swish, CPU_HARD_SWISH, false)
ACTIVATE(sigmoid, CPU_SIGMOID, false)
ACTIVATE(silu, CPU_SILU, false)
ACTIVATE(gelu, CPU_GELU, false)
ACTIVATE(gelu_tanh, CPU_GELU_TANH, false)
ACTIVATE(coarse_sigmoid, CPU_SIGMOID, true)
ACTIVATE(coarse_silu, CPU_SILU, true)
ACTIVATE(coarse_gelu, CPU_GELU, true)
ACTIVATE(coarse_gelu_tanh, CPU_GELU_TANH, true)

static void prelu(const cpu_block *block, const cpu_finish *finish) {
    if (is_worth_joining(block)) {
        apply_to_joined_rows(prelu_columns, block, finish);
    } else {
        prelu_columns(block, finish);
    }
}

static void finish_block(const cpu_block *block, const cpu_finish *finish) {
    if (is_worth_joining(block)) {
        apply_to_joined_rows(finish_block, block, finish);
        return;
    }
    const vf32 low = vf32_splat(finish->low);
    const vf32 high = vf32_splat(finish->high);
    for (size_t row = 0; row < block->rows; row++) {
        for (size_t column = 0; column < block->columns; column += VEC_LANES) {
            const size_t at = (row * block->stride) + column;
            const size_t lanes = block->columns - column;
            vf32 sum = vf32_load_first(block->data + at, lanes);
            if (finish->bias) {
                sum += vf32_load_first(finish->bias + column, lanes);
            }
            if (finish->addend) {
                sum += vf32_load_first(finish->addend + at, lanes);
            }
            vf32_store_first(block->data + at, vf32_clamp(sum, low, high), lanes);
        }
    }
    if (finish->activate) {
        finish->activate(block, finish);
    }
}

static void add_block(const cpu_block *block, const float *from, size_t stride) {
    for (size_t row = 0; row < block->rows; row++, from += stride) {
        float *to = block->data + (row * block->stride);
        for (size_t column = 0; column < block->columns; column += VEC_LANES) {
            const size_t lanes = block->columns - column;
            const vf32 sum =
                vf32_load_first(to + column, lanes) + vf32_load_first(from + column, lanes);
            vf32_store_first(to + column, sum, lanes);
        }
    }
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
    static cpu_activate *const activations[CPU_ACTIVATION_COUNT][2] = {
        [CPU_NO_ACTIVATION] = {only_add, only_add},
        [CPU_PRELU] = {prelu, prelu},
        [CPU_HARD_SWISH] = {hard_swish, hard_swish},
        [CPU_SIGMOID] = {sigmoid, coarse_sigmoid},
        [CPU_SILU] = {silu, coarse_silu},
        [CPU_GELU] = {gelu, coarse_gelu},
        [CPU_GELU_TANH] = {gelu_tanh, coarse_gelu_tanh},
    };
    for (size_t i = 0; i < CPU_ACTIVATION_COUNT; i++) {
        kernels->matrix.activate[false][i] = activations[i][false];
        kernels->matrix.activate[true][i] = activations[i][true];
    }
    kernels->matrix.finish = finish_block;
    kernels->matrix.affine = map_block;
    kernels->matrix.add = add_block;
}
