// Wide accumulation, for integer sums that cannot be requantised in registers: those of int16
// inputs, with outputs of other types than 8 bits, or with extreme biases. The depth is cut into
// slices whose sums fit int32, and those are added in doubles, which is exact.
//
//     packed, before the weights: the columns   double [output] bias
#ifndef ULNA_CPU_GEMM_WIDE_H
#define ULNA_CPU_GEMM_WIDE_H

#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"

// So many products of an int16 and a weight of up to 255 stay below 2^31.
#define CPU_MOST_WORD_DEPTH 256

ulna_status ulna_cpu_supports_wide(const ulna_layer *layer, cpu_linear *linear, ulna_error *reason);

// A multiple of 64 bytes.
size_t ulna_cpu_wide_columns_size(size_t outputs);
ulna_status ulna_cpu_pack_wide_columns(const cpu_preparation *job, const cpu_linear *linear);

// The job that stores one row of a block of the output, but for its sums. Its totals are the bias.
cpu_wide_sums ulna_cpu_wide_sums(const cpu_tasks *tasks, const cpu_output *output, size_t row,
                                 size_t column, size_t columns);

static inline void cpu_next_wide_row(cpu_wide_sums *job, const cpu_output *output) {
    const size_t row_size = output->pitch * output->element_size;
    job->output = (char *)job->output + row_size;
    job->store.addend = job->store.addend ? (const char *)job->store.addend + row_size : NULL;
}

// For the driver's `multiply`. The step's state starts with `gemm`, and `packed` with the columns.
ulna_status ulna_cpu_plan_wide(cpu_plan *plan, cpu_gemm *gemm, size_t phase);
void ulna_cpu_multiply_wide(const cpu_tasks *tasks, const cpu_gemm_block *whole);

#endif
