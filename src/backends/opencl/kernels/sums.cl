// The sums of convolutions and matrix products: exact integers for 8-bit layers, else floats.
// The host defines the types INPUT and BIAS, and the flags QUANTIZED and HALF_SUMS.
#include "epilogue.cl"

#if QUANTIZED
#define SUM int
#define MULTIPLY_ADD mad24
#define INPUT_IF(condition, width, tensor, index, zero_point)                                      \
    ((condition) ? CONVERT(int, width)(RAW(INPUT, width, tensor, index)) - (zero_point)            \
                 : ZEROS(int, width))
#define WEIGHTS(width, tensor, index) CONVERT(int, width)(RAW(short, width, tensor, index))
#elif HALF_SUMS
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define SUM half
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define INPUT_IF(condition, width, tensor, index, zero_point)                                      \
    ((condition) ? RAW(half, width, tensor, index) : ZEROS(half, width))
#define WEIGHTS(width, tensor, index) RAW(half, width, tensor, index)
#define WIDEN(value) JOIN(vload_, VECTOR(half, LANES))(0, (const half *)&(value))
#else
#define SUM float
#define MULTIPLY_ADD mad
#define INPUT_IF(condition, width, tensor, index, zero_point)                                      \
    LOAD_IF(condition, INPUT, width, tensor, index)
#define WEIGHTS(width, tensor, index) LOAD(INPUT, width, tensor, index)
#define WIDEN(value) (value)
#endif

typedef VECTOR(SUM, LANES) sums;

// `channels` counts the biases, and is 0 if there are none. A quantised layer's factors follow
// them.
static inline reals add_bias(sums found, global const char *bias, int channel, int channels) {
#if QUANTIZED
    return CONVERT(float, LANES)(found + RAW(int, LANES, bias, channel)) *
           RAW(float, LANES, bias, channels + channel);
#else
    return WIDEN(found) + LOAD_IF(channels, BIAS, LANES, bias, channel);
#endif
}
