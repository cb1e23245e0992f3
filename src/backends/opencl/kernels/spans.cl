// Loads the packed weights of weight_only.h. The host defines BITS, 4 or 8.
#include "prelude.cl"
#include "weight_only.h"

typedef struct span {
    float4 values[SPAN / 4]; // less the zero point, and not yet scaled
    float scale;
} span;

static inline span load_span(const weight_layout *layout, global const char *weights, int column,
                             int number) {
    const int block = column * layout->blocks + divide(number, layout->block_spans);
    const int first_word = (column * layout->spans + number) * (BITS / 2);
#if BITS == 4
    const uint2 pair = ((global const uint2 *)weights)[first_word / 2];
    const uint words[] = {pair.x, pair.x >> 16, pair.y, pair.y >> 16};
#else
    const uint4 all = RAW(uint, 4, weights, first_word);
    const uint words[] = {all.x, all.y, all.z, all.w};
#endif
    // A small integer in the low bits of 2^23 is a float without a conversion, which GPUs do
    // slowly.
    const uint large = 0x4B000000;
    const float zero =
        as_float(large | RAW(uchar, 1, weights + (size_t)layout->zero_points * 4, block));
    span found;
    found.scale = RAW(float, 1, weights, layout->scales + block);
#pragma unroll
    for (int i = 0; i < SPAN / 4; i++) {
        const uint4 stored = (uint4)words[i] >> (uint4)(0, BITS, 2 * BITS, 3 * BITS);
        found.values[i] = as_float4((stored & (uint)((1 << BITS) - 1)) | large) - zero;
    }
    return found;
}
