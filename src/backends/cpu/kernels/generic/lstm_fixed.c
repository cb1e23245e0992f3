// A fixed-point LSTM's cell.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"
#include "semantics/fixed_lstm.h"

static void lstm_step(const ulna_fixed_lstm *lstm, const ulna_fixed_rows *given) {
    ulna_fixed_rows rows = *given;
    rows.width &= -(size_t)VEC_LANES; // it is so already, but now no loop needs a scalar end
    ulna_fixed_lstm_step(lstm, rows);
}

static void rescale_projection(const ulna_fixed_lstm *lstm, int32_t *sums, size_t count) {
    ulna_fixed_rescale(lstm, lstm->projection, sums, count & -(size_t)VEC_LANES);
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->lstm_step = lstm_step;
    kernels->rescale_projection = rescale_projection;
}
