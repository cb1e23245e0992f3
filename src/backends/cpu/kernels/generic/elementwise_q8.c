// Quantised layers that work on each element alone.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"

typedef struct vec_arithmetic {
    vec_centring operands[2];
    vf32 factors[3];
    vec_rounding result;
} vec_arithmetic;

VEC_INLINE vf32 combine_lanes(const vf32 factors[3], ulna_binary_function function, vf32 a,
                              vf32 b) {
    if (function == ULNA_PRELU) {
        const vf32 x = a * factors[0];
        return vf32_scaled_within_range(vf32_if_less(x, (vf32){0}, x * (b * factors[1]), x),
                                        factors[2]);
    }
    return function == ULNA_MUL ? a * b * factors[0] : (a * factors[0]) + (b * factors[1]);
}

VEC_INLINE vu8 combine_vector(const vec_arithmetic *how, ulna_binary_function function,
                              const uint8_t *a, const uint8_t *b) {
    vf32 scaled[4];
    VEC_EACH(i, 4) {
        scaled[i] =
            combine_lanes(how->factors, function,
                          vf32_centre(vi32_load_u8(a + (i * VEC_LANES)), &how->operands[0]),
                          vf32_centre(vi32_load_u8(b + (i * VEC_LANES)), &how->operands[1]));
    }
    return vu8_round(scaled, &how->result);
}

VEC_INLINE void combine_rows(const vec_arithmetic *how, ulna_binary_function function,
                             cpu_pairs pairs) {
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
            vu8_store(to, combine_vector(how, function, from[0], from[1]));
            from[0] += pairs.a.step * VEC_BYTES;
            from[1] += pairs.b.step * VEC_BYTES;
        }
        if (rest) {
            vu8_store(copies[0], vu8_load_part(from[0], rest));
            vu8_store(copies[1], vu8_load_part(from[1], rest));
            vu8_store_part(to, combine_vector(how, function, copies[0], copies[1]), rest);
        }
    }
}

static void arithmetic(const cpu_arithmetic *given, const cpu_pairs *pairs) {
    const vec_arithmetic how = {
        .operands = {vec_centring_of(given->operands[0]), vec_centring_of(given->operands[1])},
        .factors = {vf32_splat(given->factors[0]), vf32_splat(given->factors[1]),
                    vf32_splat(given->factors[2])},
        .result = vec_rounding_of(given->result)};
    if (given->function == ULNA_PRELU) {
        combine_rows(&how, ULNA_PRELU, *pairs);
    } else if (given->function == ULNA_MUL) {
        combine_rows(&how, ULNA_MUL, *pairs);
    } else {
        combine_rows(&how, ULNA_ADD, *pairs);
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
