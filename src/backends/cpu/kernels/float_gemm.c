// Float32 matrix products.
// Instruction sets: portable avx2 avx512 neon
#include "backends/cpu/kernels/float_math.h"

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->matrix.lanes = VEC_LANES;
}
