// The encodings of quantised tensors, as kernels see them.
#ifndef ULNA_CPU_ENCODING_H
#define ULNA_CPU_ENCODING_H

#include "backends/cpu/kernels/block.h"

static inline bool cpu_has_whole_bytes(const ulna_tensor *tensor) {
    return ulna_type_bits(tensor->type) >= 8;
}

// The bytes that hold an element.
static inline size_t cpu_size_of(ulna_type type) {
    const size_t size = ulna_type_bits(type) / 8;
    return size ? size : 1;
}

static inline size_t cpu_element_size(const ulna_tensor *tensor) {
    return cpu_size_of(tensor->type);
}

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

// With such a scale, a number that is dequantised and quantised again stays as it is, and no real
// value that matters is denormal.
static inline bool cpu_has_moderate_scale(const ulna_tensor *tensor) {
    return cpu_scale(tensor) > 0x1p-100F && cpu_scale(tensor) < 0x1p100F;
}

// Whether it is quantised to 8 or 16 bits so that a larger stored number is a larger value.
static inline bool cpu_keeps_order(const ulna_tensor *tensor) {
    return (cpu_is_8_bits(tensor) || ulna_type_bits(tensor->type) == 16) &&
           cpu_has_one_scale(tensor) && cpu_has_moderate_scale(tensor);
}

static inline bool cpu_can_round(double largest_scaled_sum) {
    return largest_scaled_sum < CPU_MOST_SCALED_SUM;
}

#endif
