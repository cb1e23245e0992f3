// Quantised layers that work on each element alone.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"

// A byte in the lowest bits of this float is added to it.
#define COUNTING_BASE 0x1p23F

typedef struct vec_arithmetic {
    vu8 flips[2];
    vf32 centres[2]; // the zero points, as they count up from the base
    vf32 factors[3];
    vec_rounding result;
} vec_arithmetic;

// A sum's second operand often has a zero point of 0, as after a ReLU. One multiply-add then takes
// the base away and scales it, and rounds only once, since the base times a factor is exact.
typedef enum formula { PRELU, MUL, ADD, ADD_UNSIGNED } formula;

VEC_INLINE vf32 combine_lanes(const vec_arithmetic *how, formula which, vf32 first, vf32 second) {
    const vf32 *factors = how->factors;
    const vf32 a = first - how->centres[0];
    const vf32 b = second - how->centres[1];
    switch (which) {
    case PRELU: {
        const vf32 x = a * factors[0];
        return vf32_scaled_within_range(vf32_if_less(x, (vf32){0}, x * (b * factors[1]), x),
                                        factors[2]);
    }
    case MUL:
        return a * b * factors[0];
    case ADD:
        return (a * factors[0]) + (b * factors[1]);
    default:
        return (a * factors[0]) + vf32_fma(second, factors[1], factors[1] * -COUNTING_BASE);
    }
}

VEC_INLINE vu8 combine_vector(const vec_arithmetic *how, formula which, vu8 a, vu8 b) {
    const vu8 top = vu8_splat(0x4B); // of COUNTING_BASE, whose other bytes are 0
    vu8 counts[2][4];
    vu8_interleave((vu8[]){a ^ how->flips[0], {0}, {0}, top}, counts[0]);
    vu8_interleave((vu8[]){b ^ how->flips[1], {0}, {0}, top}, counts[1]);
    vf32 scaled[4];
    VEC_EACH(i, 4) {
        scaled[i] = combine_lanes(how, which, (vf32)counts[0][i], (vf32)counts[1][i]);
    }
    return vu8_round_quads(scaled, &how->result);
}

VEC_INLINE void combine_rows(const vec_arithmetic *how, formula which, cpu_pairs pairs) {
    const cpu_operand operands[2] = {pairs.a, pairs.b};
    const size_t rest = pairs.y.columns % VEC_BYTES;
    for (size_t row = 0; row < pairs.y.rows; row++) {
        uint8_t copies[2][VEC_BYTES];
        const uint8_t *from[2];
        for (size_t i = 0; i < 2; i++) {
            from[i] = (const uint8_t *)operands[i].data + (row * operands[i].stride);
            if (!operands[i].step) {
                vu8_store(copies[i], vu8_splat(*from[i]));
                from[i] = copies[i];
            }
        }
        uint8_t *to = (uint8_t *)pairs.y.data + (row * pairs.y.stride);
        for (size_t left = pairs.y.columns / VEC_BYTES; left; left--, to += VEC_BYTES) {
            vu8_store(to, combine_vector(how, which, vu8_load(from[0]), vu8_load(from[1])));
            from[0] += pairs.a.step * VEC_BYTES;
            from[1] += pairs.b.step * VEC_BYTES;
        }
        if (rest) {
            const vu8 a = vu8_load_part(from[0], rest);
            vu8_store_part(to, combine_vector(how, which, a, vu8_load_part(from[1], rest)), rest);
        }
    }
}

static void arithmetic(const cpu_arithmetic *given, const cpu_pairs *operands) {
    const bool adds = given->function != ULNA_PRELU && given->function != ULNA_MUL;
    const size_t swaps = adds && given->operands[0].zero_point == 0;
    cpu_pairs pairs = swaps ? (cpu_pairs){operands->b, operands->a, operands->y} : *operands;
    vec_arithmetic how = {.factors[2] = vf32_splat(given->factors[2]),
                          .result = vec_rounding_of(given->result)};
    VEC_EACH(i, 2) {
        const cpu_rounding encoding = given->operands[i ^ swaps];
        how.flips[i] = vu8_splat(encoding.flip);
        how.centres[i] = vf32_splat(COUNTING_BASE + (float)encoding.zero_point);
        how.factors[i] = vf32_splat(given->factors[i ^ swaps]);
    }
    // Rows with no gaps are one, which has only one remainder.
    const size_t columns = pairs.y.columns;
    if (pairs.y.stride == columns && pairs.a.stride == columns * pairs.a.step &&
        pairs.b.stride == columns * pairs.b.step && pairs.y.rows) {
        pairs.y = (cpu_block){pairs.y.data, 1, pairs.y.rows * columns};
    }
    if (given->function == ULNA_PRELU) {
        combine_rows(&how, PRELU, pairs);
    } else if (!adds) {
        combine_rows(&how, MUL, pairs);
    } else if (VEC_TUNED && given->operands[1 ^ swaps].zero_point == 0) {
        combine_rows(&how, ADD_UNSIGNED, pairs);
    } else {
        combine_rows(&how, ADD, pairs);
    }
}

static void look_up(const uint8_t table[256], cpu_operand x, const cpu_block *given) {
    const cpu_block y = *given;
    uint8_t own[256]; // which no store can change, so its rows may stay in registers
    memcpy(own, table, sizeof own);
    for (size_t row = 0; row < y.rows; row++) {
        const uint8_t *from = (const uint8_t *)x.data + (row * x.stride);
        uint8_t *to = (uint8_t *)y.data + (row * y.stride);
        for (size_t i = 0; i < y.columns; i += VEC_BYTES) {
            const size_t count = ulna_min_size(VEC_BYTES, y.columns - i);
            vu8_store_part(to + i, vu8_look_up(own, vu8_load_part(from + i, count)), count);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->arithmetic_q8 = arithmetic;
    kernels->look_up = look_up;
}
