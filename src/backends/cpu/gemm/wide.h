// Wide accumulation, for integer sums that cannot be requantised in registers: those of int16
// inputs, with outputs of other types than 8 bits, or with extreme biases. The depth is cut into
// slices whose sums fit int32, and those are added in doubles, which is exact.
//
//     packed: the columns   double [output] bias, with room to read past its end   the weights
#ifndef ULNA_CPU_GEMM_WIDE_H
#define ULNA_CPU_GEMM_WIDE_H

#include "backends/cpu/gemm/columns.h"
#include "backends/cpu/gemm/driver.h"

// So many products of an int16 and a weight of up to 255 stay below 2^31.
#define CPU_MOST_WORD_DEPTH 256

// Beside such a bias, a total is still exact in a double.
#define CPU_MOST_WIDE_BIAS 0x1p52

// `extras` are as for ulna_cpu_supports_linear_with().
ulna_status ulna_cpu_supports_wide(unsigned extras, const ulna_layer *layer, cpu_linear *linear,
                                   ulna_error *reason);

static inline double *cpu_wide_bias(size_t outputs, void *columns) {
    return (double *)((char *)columns + cpu_columns_size(cpu_integer_columns(outputs)));
}

// A multiple of 64 bytes.
size_t ulna_cpu_wide_columns_size(size_t outputs);
ulna_status ulna_cpu_pack_wide_columns(const cpu_preparation *job, const cpu_linear *linear);

// The weights, in slices of the depth.
cpu_packing ulna_cpu_wide_packing(const cpu_linear *linear);

// The job that stores those sums in the output, from that row and column on. Its totals are the
// bias, of the packed columns of that many outputs.
cpu_wide_sums ulna_cpu_wide_sums(const cpu_tasks *tasks, size_t outputs, const cpu_output *output,
                                 const cpu_block *sums, size_t row, size_t column);

// For the driver's `multiply`. The step's state starts with `gemm`, and `packed` with the columns.
// Weights of int16 are packed as two sets of panels: their low bytes, and then their high ones.
ulna_status ulna_cpu_plan_wide(cpu_plan *plan, cpu_gemm *gemm, size_t phase);
void ulna_cpu_multiply_wide(const cpu_tasks *tasks, const cpu_gemm_block *whole);

#endif
