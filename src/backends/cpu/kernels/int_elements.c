// Quantised layers that work on each element alone.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/bytes.h"

typedef struct vec_arithmetic {
    vec_centring operands[2];
    vf32 factors[2];
    vec_rounding result;
} vec_arithmetic;

VEC_INLINE vu8 combine_vector(const vec_arithmetic *how, bool multiplies, const uint8_t *a,
                              const uint8_t *b) {
    vf32 steps[4];
    VEC_UNROLL
    for (size_t i = 0; i < 4; i++) {
        const vf32 x = vf32_centre(vi32_load_u8(a + (i * VEC_LANES)), &how->operands[0]);
        const vf32 y = vf32_centre(vi32_load_u8(b + (i * VEC_LANES)), &how->operands[1]);
        steps[i] =
            multiplies ? x * y * how->factors[0] : (x * how->factors[0]) + (y * how->factors[1]);
    }
    return vu8_round(steps, &how->result);
}

VEC_INLINE void combine_rows(const vec_arithmetic *how, bool multiplies, cpu_byte_rows rows) {
    const size_t rest = rows.width % VEC_BYTES;
    const size_t steps[2] = {rows.repeats[0] ? 0 : VEC_BYTES, rows.repeats[1] ? 0 : VEC_BYTES};
    for (size_t row = 0; row < rows.count; row++) {
        uint8_t copies[2][VEC_BYTES];
        const uint8_t *from[2];
        for (size_t i = 0; i < 2; i++) {
            from[i] = rows.inputs[i] + (row * rows.strides[i]);
            if (rows.repeats[i]) {
                vu8_store(copies[i], vu8_splat(*from[i]));
                from[i] = copies[i];
            }
        }
        uint8_t *to = rows.output + (row * rows.output_stride);
        for (size_t left = rows.width / VEC_BYTES; left; left--, to += VEC_BYTES) {
            vu8_store(to, combine_vector(how, multiplies, from[0], from[1]));
            from[0] += steps[0];
            from[1] += steps[1];
        }
        if (rest) {
            vu8_store(copies[0], vu8_load_part(from[0], rest));
            vu8_store(copies[1], vu8_load_part(from[1], rest));
            vu8_store_part(to, combine_vector(how, multiplies, copies[0], copies[1]), rest);
        }
    }
}

static void combine(const cpu_arithmetic *arithmetic, const cpu_byte_rows *rows) {
    const vec_arithmetic how = {
        {vec_centring_of(arithmetic->operands[0]), vec_centring_of(arithmetic->operands[1])},
        {vf32_splat(arithmetic->factors[0]), vf32_splat(arithmetic->factors[1])},
        vec_rounding_of(arithmetic->result)};
    if (arithmetic->multiplies) {
        combine_rows(&how, true, *rows);
    } else {
        combine_rows(&how, false, *rows);
    }
}

static void look_up(const uint8_t table[256], const cpu_byte_rows *given) {
    const cpu_byte_rows rows = *given;
    uint8_t own[256]; // which no store can change, so its rows may stay in registers
    memcpy(own, table, sizeof own);
    for (size_t row = 0; row < rows.count; row++) {
        const uint8_t *from = rows.inputs[0] + (row * rows.strides[0]);
        uint8_t *to = rows.output + (row * rows.output_stride);
        for (size_t i = 0; i < rows.width; i += VEC_BYTES) {
            const size_t count = ulna_min_size(VEC_BYTES, rows.width - i);
            vu8_store_part(to + i, vu8_look_up(own, vu8_load_part(from + i, count)), count);
        }
    }
}

VEC_INLINE vu8 quantize_vector(const float *x, float scale, const vec_rounding *rounding) {
    const vf32 bound = vf32_splat(512);
    vf32 steps[4];
    VEC_UNROLL
    for (size_t i = 0; i < 4; i++) {
        const vf32 quotient = vf32_load(x + (i * VEC_LANES)) / scale;
        steps[i] = vf32_min(vf32_if_less(-bound, quotient, quotient, -bound), bound);
    }
    return vu8_round(steps, rounding);
}

static void quantize(const float *x, float scale, cpu_rounding rounding, uint8_t *y, size_t count) {
    const vec_rounding lanes = vec_rounding_of(rounding);
    size_t i = 0;
    for (; i + VEC_BYTES <= count; i += VEC_BYTES) {
        vu8_store(y + i, quantize_vector(x + i, scale, &lanes));
    }
    if (i < count) {
        float rest[VEC_BYTES] = {0};
        memcpy(rest, x + i, (count - i) * sizeof *x);
        vu8_store_part(y + i, quantize_vector(rest, scale, &lanes), count - i);
    }
}

static void dequantize(const uint8_t *x, float scale, cpu_rounding encoding, float *y,
                       size_t count) {
    const vec_centring centring = vec_centring_of(encoding);
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vf32_store(y + i, vf32_load_centred(x + i, VEC_LANES, &centring) * scale);
    }
    vf32_store_masked(y + i, vf32_load_centred(x + i, count - i, &centring) * scale,
                      vec_first(count - i));
}

static void find_range(const float *x, size_t count, float range[2]) {
    vf32 low = vf32_splat(range[0]);
    vf32 high = vf32_splat(range[1]);
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        const vf32 values = vf32_load(x + i);
        low = vf32_if_less(values, low, values, low);
        high = vf32_if_less(high, values, values, high);
    }
    range[0] = -vf32_largest(-low);
    range[1] = vf32_largest(high);
    for (; i < count; i++) {
        range[0] = x[i] < range[0] ? x[i] : range[0];
        range[1] = x[i] > range[1] ? x[i] : range[1];
    }
}

VEC_INLINE void copy_chunks(cpu_byte_runs runs, size_t chunk, size_t size) {
    for (size_t run = 0; run < runs.runs;
         run++, runs.to += runs.to_step, runs.from += runs.from_step) {
#pragma GCC unroll 2
        for (size_t i = 0; i < runs.count; i++) {
            for (size_t done = 0; done < size; done += chunk) {
                memcpy(runs.to + (i * runs.to_stride) + done,
                       runs.from + (i * runs.from_stride) + done, chunk);
            }
        }
    }
}

static void copy_runs(const cpu_byte_runs *runs) {
    if (cpu_run_chunk(runs->size) == 16) {
        copy_chunks(*runs, 16, 16);
    } else if (cpu_run_chunk(runs->size) == 32) {
        copy_chunks(*runs, 32, 32);
    } else {
        copy_chunks(*runs, VEC_BYTES, runs->size);
    }
}

static void fill_runs(const cpu_byte_runs *given, uint8_t value) {
    const cpu_byte_runs runs = *given;
    for (size_t done = 0; done < runs.size; done += VEC_BYTES) {
        const size_t size = ulna_min_size(VEC_BYTES, runs.size - done);
        for (size_t i = 0; i < runs.count; i++) {
            for (size_t run = 0; run < runs.runs; run++) {
                vu8_store_part(runs.to + (i * runs.to_stride) + (run * runs.to_step) + done,
                               vu8_splat(value), size);
            }
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->integer.combine = combine;
    kernels->integer.look_up = look_up;
    kernels->integer.quantize = quantize;
    kernels->integer.dequantize = dequantize;
    kernels->integer.find_range = find_range;
    kernels->integer.copy_runs = copy_runs;
    kernels->integer.fill_runs = fill_runs;
}
