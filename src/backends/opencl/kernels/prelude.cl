// What every kernel starts with: arguments, division, and loads and stores of each type.
//
// A multiply-add is fused only where it is written as mad(), so that quantised layers round as
// `ref` does.
#pragma OPENCL FP_CONTRACT OFF
#include "indexing.h"
#include "nvidia_prelude.cl"

#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b

// VECTOR(float, 4) is float4, and VECTOR(float, 1) is float.
#define WIDTH_1
#define WIDTH_4 4
#define WIDTH_8 8
#define VECTOR(type, width) JOIN(type, JOIN(WIDTH_, width))
#define CONVERT(type, width) JOIN(convert_, VECTOR(type, width))

// Tensors share buffers, so each is two arguments. AT(name) is its first byte.
#define TENSOR(name) global const char *restrict name##_buffer, const ulong name##_offset
#define OUTPUT_TENSOR(name) global char *restrict name##_buffer, const ulong name##_offset

// NVIDIA's driver spends a tenth of a launch's time on each buffer, even one that it is given
// again. So there the output's buffer and that of the constants are passed once. A tensor in either
// has no buffer of its own, and the top bit of its offset is set for the second.
#ifdef SHARES_BUFFERS
#define AND_CONSTANTS , global const char *restrict constants
#define AT(name)                                                                                   \
    ((global char *)(name##_buffer         ? name##_buffer                                         \
                     : name##_offset >> 63 ? constants                                             \
                                           : output_buffer) +                                      \
     (name##_offset << 1 >> 1))
#else
#define AND_CONSTANTS
#define AT(name) (name##_buffer + name##_offset)
#endif

// For numbers from 0 to 2^31 - 1.
static inline int divide(int number, fast_divisor by) {
    return (mul_hi((uint)number, by.multiplier) + number) >> by.shift;
}

static inline int modulo(int number, fast_divisor by) {
    return number - divide(number, by) * by.value;
}

// Takes the innermost coordinate off a flat index.
static inline int peel(int *index, fast_divisor size) {
    const int whole = *index;
    *index = divide(whole, size);
    return whole - *index * size.value;
}

static inline bool is_within(int position, int size) {
    return (uint)position < (uint)size;
}

// Elements as they are stored. `index` counts elements, and is a multiple of `width`.
#define RAW(type, width, tensor, index)                                                            \
    (*(global const VECTOR(type, width) *)((global const type *)(tensor) + (index)))
#define SET_RAW(type, width, tensor, index, value)                                                 \
    (*(global VECTOR(type, width) *)((global type *)(tensor) + (index)) = (value))

// An element of an int32 or int64 tensor, by its size in bytes.
static inline long load_integer(global const char *tensor, int size, int index) {
    return size == sizeof(long) ? RAW(long, 1, tensor, index) : RAW(int, 1, tensor, index);
}

// Elements as floats. LOAD_IF reads nothing, and gives zeros, unless the condition holds.
#define LOAD(type, width, tensor, index) LOAD_IF(true, type, width, tensor, index)
#define LOAD_IF(condition, type, width, tensor, index)                                             \
    JOIN(LOAD_, type)(condition, type, width, tensor, index)
#define STORE(type, width, tensor, index, value)                                                   \
    JOIN(STORE_, type)(type, width, tensor, index, value)

#define ZEROS(type, width) ((VECTOR(type, width))0)
#define LOAD_PLAIN(condition, type, width, tensor, index)                                          \
    ((condition) ? CONVERT(float, width)(RAW(type, width, tensor, index)) : ZEROS(float, width))
#define STORE_PLAIN(type, width, tensor, index, value)                                             \
    SET_RAW(type, width, tensor, index, CONVERT(type, width)(value))

#define LOAD_float LOAD_PLAIN
#define LOAD_char LOAD_PLAIN
#define LOAD_uchar LOAD_PLAIN
#define LOAD_int LOAD_PLAIN
#define LOAD_long LOAD_PLAIN
#define LOAD_bool(condition, type, width, tensor, index)                                           \
    fmin(LOAD_PLAIN(condition, uchar, width, tensor, index), 1.0f)
#define STORE_float STORE_PLAIN
#define STORE_char STORE_PLAIN
#define STORE_uchar STORE_PLAIN
#define STORE_bool(type, width, tensor, index, value)                                              \
    STORE_PLAIN(uchar, width, tensor, index, value)

// Halves are only stored, so a device needs no extension for them.
#if !NVIDIA
#define HALF_FUNCTION_1(verb) verb##_half
#define HALF_FUNCTION_4(verb) verb##a_half4
#define HALF_FUNCTION_8(verb) verb##a_half8
#define LOAD_half(condition, type, width, tensor, index)                                           \
    ((condition) ? JOIN(HALF_FUNCTION_, width)(vload)(0, (global const half *)(tensor) + (index))  \
                 : ZEROS(float, width))
#define STORE_half(type, width, tensor, index, value)                                              \
    JOIN(HALF_FUNCTION_, width)(vstore)(value, 0, (global half *)(tensor) + (index))
#endif

#if FAST_MATH
#define EXP native_exp
#else
#define EXP exp
#endif
