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

VEC_INLINE void activate_vector(float *data, const float *slopes, const float *addend, size_t lanes,
                                cpu_activation activation, bool coarse) {
    const vf32 slope = activation == CPU_PRELU ? vf32_load_first(slopes, lanes) : (vf32){0};
    const vf32 y = activated(vf32_load_first(data, lanes), slope, activation, coarse);
    vf32_store_first(data, addend ? y + vf32_load_first(addend, lanes) : y, lanes);
}

VEC_INLINE void activate_block(const cpu_block *whole, const cpu_finish *finish,
                               cpu_activation activation, bool coarse) {
    cpu_block block = *whole;
    if (activation != CPU_PRELU && block.stride == block.columns) {
        block = (cpu_block){block.data, 1, block.rows * block.columns, 0};
    }
    const float *slopes = activation == CPU_PRELU ? finish->slopes : NULL;
    const float *addend = finish->late_addend;
    for (size_t row = 0; row < block.rows; row++) {
        float *data = block.data + (row * block.stride);
        size_t i = 0;
        for (; !addend && i + VEC_LANES <= block.columns; i += VEC_LANES) {
            activate_vector(data + i, slopes ? slopes + i : NULL, NULL, VEC_LANES, activation,
                            coarse);
        }
        for (; i < block.columns; i += VEC_LANES) {
            activate_vector(data + i, slopes ? slopes + i : NULL,
                            addend ? addend + (row * block.stride) + i : NULL, block.columns - i,
                            activation, coarse);
        }
    }
}

#define ACTIVATE(name, activation, coarse)                                                         \
    static void name(const cpu_block *block, const cpu_finish *finish) {                           \
        activate_block(block, finish, activation, coarse);                                         \
    }

ACTIVATE(only_add, CPU_NO_ACTIVATION, false)
ACTIVATE(prelu, CPU_PRELU, false)
ACTIVATE(hard_swish, CPU_HARD_SWISH, false)
ACTIVATE(sigmoid, CPU_SIGMOID, false)
ACTIVATE(silu, CPU_SILU, false)
ACTIVATE(gelu, CPU_GELU, false)
ACTIVATE(gelu_tanh, CPU_GELU_TANH, false)
ACTIVATE(coarse_sigmoid, CPU_SIGMOID, true)
ACTIVATE(coarse_silu, CPU_SILU, true)
ACTIVATE(coarse_gelu, CPU_GELU, true)
ACTIVATE(coarse_gelu_tanh, CPU_GELU_TANH, true)

static void finish_block(const cpu_block *block, const cpu_finish *finish) {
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
    kernels->matrix.add = add_block;
}
