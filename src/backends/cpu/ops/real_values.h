// Between runs of a quantised tensor's elements and float32, with the bits of `ref`.
#ifndef ULNA_CPU_OPS_REAL_VALUES_H
#define ULNA_CPU_OPS_REAL_VALUES_H

#include "backends/cpu/implementation.h"

// Whether it has 8 or 16 bits, and one scale that keeps its real values normal.
static inline bool cpu_has_real_values(const ulna_tensor *tensor) {
    return (cpu_is_8_bits(tensor) || tensor->type == ULNA_INT16) && cpu_has_one_scale(tensor) &&
           cpu_has_moderate_scale(tensor);
}

// `from` are elements in the tensor's encoding. A `scale` of 1 gives steps.
static inline void cpu_dequantize(const cpu_kernels *kernels, const ulna_tensor *like,
                                  const void *from, float scale, float *to, size_t count) {
    if (cpu_is_8_bits(like)) {
        kernels->dequantize(from, scale, cpu_rounding_of(like), to, count);
    } else {
        kernels->to_floats(
            &(cpu_cast){to, (void *)from, count, ULNA_INT16, true, scale, cpu_zero_point(like)});
    }
}

static inline void cpu_quantize(const cpu_kernels *kernels, const float *from, float scale,
                                const ulna_tensor *like, void *to, size_t count) {
    if (cpu_is_8_bits(like)) {
        kernels->quantize(from, scale, cpu_rounding_of(like), to, count);
    } else {
        kernels->from_floats(
            &(cpu_cast){(float *)from, to, count, ULNA_INT16, true, scale, cpu_zero_point(like)});
    }
}

#endif
