// How kernels see 8-bit tensors. They work on unsigned bytes: an int8 value is its stored byte
// with the top bit flipped, and its zero point is 128 higher.
#ifndef ULNA_CPU_INTEGER_ENCODING_H
#define ULNA_CPU_INTEGER_ENCODING_H

#include <ulna/tensor.h>

// A tensor's zero point, and the bounds of the results that are rounded to it.
typedef struct cpu_rounding {
    uint8_t zero_point, low, high;
    uint8_t flip; // stored = unsigned ^ flip
} cpu_rounding;

static inline bool cpu_is_8_bits(const ulna_tensor *tensor) {
    return tensor->type == ULNA_INT8 || tensor->type == ULNA_UINT8;
}

static inline bool cpu_has_one_scale(const ulna_tensor *tensor) {
    return ulna_is_quantized(tensor) && tensor->quantization.count <= 1 &&
           !tensor->quantization.block_size;
}

static inline bool cpu_is_quantized_bytes(const ulna_tensor *tensor) {
    return cpu_is_8_bits(tensor) && cpu_has_one_scale(tensor);
}

static inline float cpu_scale(const ulna_tensor *tensor) {
    return ulna_scale_at(&tensor->quantization, 0);
}

static inline int32_t cpu_zero_point(const ulna_tensor *tensor) {
    return ulna_zero_point_at(&tensor->quantization, 0);
}

static inline bool cpu_is_quantized_words(const ulna_tensor *tensor) {
    return tensor->type == ULNA_INT16 && cpu_has_one_scale(tensor) && !cpu_zero_point(tensor);
}

static inline uint8_t cpu_flip(const ulna_tensor *tensor) {
    return tensor->type == ULNA_INT8 ? 0x80 : 0;
}

static inline cpu_rounding cpu_rounding_of(const ulna_tensor *tensor) {
    const uint8_t flip = cpu_flip(tensor);
    return (cpu_rounding){(uint8_t)(cpu_zero_point(tensor) + flip), 0, UINT8_MAX, flip};
}

// Kernels convert steps to int32 before they clamp them.
#define CPU_MOST_STEPS 0x1.Fp30

static inline bool cpu_can_round(double largest_steps) {
    return largest_steps < CPU_MOST_STEPS;
}

#endif
