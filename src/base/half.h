// Float16 and bfloat16 as bit patterns. Narrowing rounds to nearest, ties to even.
#ifndef ULNA_BASE_HALF_H
#define ULNA_BASE_HALF_H

#include <stdint.h>
#include <string.h>

#define ULNA_FLOAT16_MAX 65504.0F
#define ULNA_BFLOAT16_MAX 0x1.FEp127F

static inline uint32_t ulna_float_bits(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ulna_bits_float(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ulna_float16_to_float(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7FFFU;
    if (magnitude < 0x0400U) { // a subnormal counts units of 2^-24
        return ulna_bits_float(sign | ulna_float_bits((float)magnitude * 0x1p-24F));
    }
    const uint32_t rebias = magnitude >= 0x7C00U ? 255 - 31 : 127 - 15;
    return ulna_bits_float(sign | ((magnitude << 13) + (rebias << 23)));
}

static inline uint16_t ulna_float_to_float16(float value) {
    const uint32_t sign = (ulna_float_bits(value) >> 16) & 0x8000U;
    const uint32_t magnitude = ulna_float_bits(value) & 0x7FFFFFFFU;
    if (magnitude >= ulna_float_bits(65520.0F)) {
        return (uint16_t)(sign | (magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U));
    }
    if (magnitude < ulna_float_bits(0x1p-14F)) { // near 0.5, floats are 2^-24 apart
        const float shifted = ulna_bits_float(magnitude) + 0.5F;
        return (uint16_t)(sign | (ulna_float_bits(shifted) - ulna_float_bits(0.5F)));
    }
    const uint32_t rounded = magnitude + 0x0FFFU + ((magnitude >> 13) & 1U);
    return (uint16_t)(sign | ((rounded - ((127U - 15U) << 23)) >> 13));
}

static inline float ulna_bfloat16_to_float(uint16_t half) {
    return ulna_bits_float((uint32_t)half << 16);
}

static inline uint16_t ulna_float_to_bfloat16(float value) {
    const uint32_t bits = ulna_float_bits(value);
    if ((bits & 0x7FFFFFFFU) > 0x7F800000U) {
        return (uint16_t)((bits >> 16) | 0x0040U);
    }
    return (uint16_t)((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

#endif
