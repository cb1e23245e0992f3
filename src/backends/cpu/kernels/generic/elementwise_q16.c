// Arithmetic and pooling on int16 with a zero point of 0, as loops for the compiler to vectorise.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"
#include "base/sizes.h"

#include <math.h>

enum { CHUNK = 64 };

VEC_INLINE int16_t round_word(float scaled) {
    const float raised = scaled > INT16_MIN ? scaled : INT16_MIN;
    return (int16_t)(int32_t)rintf(raised < INT16_MAX ? raised : INT16_MAX);
}

// A step of 0 repeats one value.
VEC_INLINE void combine_row(cpu_arithmetic how, const int16_t *a, size_t a_step, const int16_t *b,
                            size_t b_step, int16_t *y, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const float left = a[i * a_step];
        const float right = b[i * b_step];
        y[i] = round_word(how.function == ULNA_MUL
                              ? left * right * how.factors[0]
                              : (left * how.factors[0]) + (right * how.factors[1]));
    }
}

static void arithmetic(const cpu_arithmetic *how, const cpu_pairs *pairs) {
    const size_t columns = pairs->y.columns;
    for (size_t row = 0; row < pairs->y.rows; row++) {
        const int16_t *a = (const int16_t *)pairs->a.data + (row * pairs->a.stride);
        const int16_t *b = (const int16_t *)pairs->b.data + (row * pairs->b.stride);
        int16_t *y = (int16_t *)pairs->y.data + (row * pairs->y.stride);
        if (!pairs->a.step) { // then the other moves, unless the row has one value
            combine_row(*how, a, 0, b, 1, y, columns);
        } else if (!pairs->b.step) {
            combine_row(*how, a, 1, b, 0, y, columns);
        } else {
            combine_row(*how, a, 1, b, 1, y, columns);
        }
    }
}

static void clamp(int16_t low, int16_t high, cpu_operand x, const cpu_block *y) {
    for (size_t row = 0; row < y->rows; row++) {
        const int16_t *from = (const int16_t *)x.data + (row * x.stride);
        int16_t *to = (int16_t *)y->data + (row * y->stride);
        for (size_t i = 0, count = y->columns; i < count; i++) {
            to[i] = (int16_t)ulna_clamp_int(from[i], low, high);
        }
    }
}

static void split_words(const cpu_block *given, uint8_t *restrict low, uint8_t *restrict high) {
    const cpu_block words = *given;
    for (size_t row = 0; row < words.rows; row++, low += words.columns, high += words.columns) {
        const uint16_t *from = (const uint16_t *)words.data + (row * words.stride);
        for (size_t i = 0; i < words.columns; i++) {
            low[i] = (uint8_t)from[i];
            high[i] = (uint8_t)(from[i] >> 8);
        }
    }
}

// The window of a single channel, whose taps along a row are adjacent.
VEC_INLINE int16_t pool_line(const cpu_pool_windows *w, bool averages) {
    int32_t folded = averages ? 0 : INT16_MIN;
    for (size_t y = 0; y < w->rows; y++) {
        const int16_t *taps = (const int16_t *)(w->input + (y * w->row_stride));
        for (size_t x = 0; x < w->columns; x++) {
            const int32_t larger = taps[x] > folded ? taps[x] : folded;
            folded = averages ? folded + taps[x] : larger;
        }
    }
    return (int16_t)(averages ? round_word((float)folded * w->factor) : folded);
}

VEC_INLINE void pool_chunk(const cpu_pool_windows *w, bool averages, const uint8_t *from,
                           int16_t *to, size_t count) {
    int32_t folded[CHUNK];
    for (size_t c = 0; c < count; c++) {
        folded[c] = averages ? 0 : INT16_MIN;
    }
    for (size_t y = 0; y < w->rows; y++) {
        for (size_t x = 0; x < w->columns; x++) {
            const int16_t *tap =
                (const int16_t *)(from + (y * w->row_stride) + (x * w->pixel_stride));
            for (size_t c = 0; c < count; c++) {
                const int32_t larger = tap[c] > folded[c] ? tap[c] : folded[c];
                folded[c] = averages ? folded[c] + tap[c] : larger;
            }
        }
    }
    for (size_t c = 0; c < count; c++) {
        to[c] = (int16_t)(averages ? round_word((float)folded[c] * w->factor) : folded[c]);
    }
}

VEC_INLINE void pool(cpu_pool_windows w, bool averages) {
    for (size_t i = 0; i < w.count; i++, w.input += w.input_step, w.output += w.pixel_stride) {
        if (w.pixel_stride == sizeof(int16_t)) {
            *(int16_t *)w.output = pool_line(&w, averages);
            continue;
        }
        for (size_t c = 0; c < w.channels; c += CHUNK) {
            pool_chunk(&w, averages, w.input + (c * sizeof(int16_t)), (int16_t *)w.output + c,
                       ulna_min_size(CHUNK, w.channels - c));
        }
    }
}

static void max_pool(const cpu_pool_windows *windows) {
    pool(*windows, false);
}

static void average_pool(const cpu_pool_windows *windows) {
    pool(*windows, true);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->arithmetic_q16 = arithmetic;
    kernels->clamp_q16 = clamp;
    kernels->split_words = split_words;
    kernels->pool_q16 = (cpu_pool_kernels){max_pool, average_pool};
}
