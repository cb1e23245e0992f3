// A fixed-point LSTM's products with one row, and its cell.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/dot.h"
#include "base/fixed_lstm.h"

static void multiply_row(const cpu_word_matrix *matrix, const int16_t *x, int32_t *to) {
    const vi32 *bias = matrix->data;
    const vi32 *weights = bias + (matrix->columns / VEC_LANES);
    for (size_t column = 0; column < matrix->columns; column += 2 * VEC_LANES, bias += 2) {
        vi32 sums[DOT_ROWS][2] = {{bias[0], bias[1]}};
        for (size_t pair = 0; pair < matrix->pairs; pair++, weights += 2) {
            dot_words(sums, (dot_shape){1, 2}, (const uint8_t *)(x + (2 * pair)), weights);
        }
        vi32_store(to + column, sums[0][0]);
        vi32_store(to + column + VEC_LANES, sums[0][1]);
    }
}

static void lstm_step(const ulna_fixed_lstm *lstm, const ulna_fixed_rows *given) {
    ulna_fixed_rows rows = *given;
    rows.width &= -(size_t)VEC_LANES; // it is so already, but now no loop needs a scalar end
    ulna_fixed_lstm_step(lstm, rows);
}

static void rescale_projection(const ulna_fixed_lstm *lstm, int32_t *sums, size_t count) {
    ulna_fixed_rescale(lstm, lstm->projection, sums, count & -(size_t)VEC_LANES);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->integer.multiply_row = multiply_row;
    kernels->integer.lstm_step = lstm_step;
    kernels->integer.rescale_projection = rescale_projection;
}
