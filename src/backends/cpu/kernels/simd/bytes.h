// Vectors of bytes and 16-bit words, as wide as those of vector.h. Each set's header gives:
//
//   vu8_load_part, vu8_store_part   the first n bytes, touching no others; the rest load as 0
//   vu8_store_pieces                cuts a vector in 2 or 4, and stores the pieces `stride` apart
//   vi32_load_u8, _i8, _i16         VEC_LANES values, widened
//   vi32_load_u8_part               the first n of them
//   vu8_narrow(four, zero_point)    adds the zero point and saturates to 0..255, keeping the order
//   vu8_narrow_each_16              the same, but each 16 bytes take four values of each vector
//   vu8_zip, vi16_zip(a, b, two)    a0 b0 a1 b1 ..., within each 16 bytes
//   vi16_load_u8                    twice as many
//   vu8_min, vu8_max, vi16_min, vi16_max
//   vu8_exceeds(a, b)               whether any byte of `a` is above that of `b`
//   vu8_look_up(table, indexes)     in a table of 256 bytes
#ifndef ULNA_CPU_SIMD_BYTES_H
#define ULNA_CPU_SIMD_BYTES_H

#include "backends/cpu/kernels/block.h"
#include "backends/cpu/kernels/simd/vector.h"
#include "base/sizes.h"

#include <string.h>

#define VEC_BYTES ((size_t)4 * VEC_LANES)

typedef uint8_t vu8 __attribute__((vector_size(VEC_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VEC_BYTES)));

VEC_INLINE vu8 vu8_load(const void *from) {
    vu8 value;
    memcpy(&value, from, sizeof value);
    return value;
}

VEC_INLINE void vu8_store(void *to, vu8 value) {
    memcpy(to, &value, sizeof value);
}

VEC_INLINE vu8 vu8_splat(uint8_t value) {
    return value + (vu8){0};
}

VEC_INLINE vi16 vi16_splat(int16_t value) {
    return value + (vi16){0};
}

VEC_INLINE vi32 vi32_load(const void *from) {
    return (vi32)vu8_load(from);
}

VEC_INLINE void vi32_store(void *to, vi32 value) {
    vu8_store(to, (vu8)value);
}

// Sums may wrap on their way to a total that fits.
VEC_INLINE vi32 vi32_add(vi32 a, vi32 b) {
    return (vi32)((vu32)a + (vu32)b);
}

#if defined(VEC_AVX512)
#include "backends/cpu/kernels/simd/bytes/avx512.h"
#elif defined(VEC_AVX2)
#include "backends/cpu/kernels/simd/bytes/avx2.h"
#elif defined(VEC_NEON)
#include "backends/cpu/kernels/simd/bytes/neon.h"
#else
#include "backends/cpu/kernels/simd/bytes/portable.h"
#endif

#if VEC_LANES == 4
#define vu8_narrow_each_16 vu8_narrow
#endif

// Makes *quads*: lanes that have one byte of each row. Vector j gets the bytes 4j to 4j + 3 of
// every 16, which takes only the cheapest shuffles. vu8_narrow_each_16() restores their order.
VEC_INLINE void vu8_interleave(const vu8 rows[4], vu8 quads[4]) {
    vu8 upper[2];
    vu8 lower[2];
    vu8_zip(rows[0], rows[1], upper);
    vu8_zip(rows[2], rows[3], lower);
    VEC_EACH(i, 2) {
        vi16 two[2];
        vi16_zip((vi16)upper[i], (vi16)lower[i], two);
        quads[2 * i] = (vu8)two[0];
        quads[(2 * i) + 1] = (vu8)two[1];
    }
}

// A cpu_rounding, in every lane.
typedef struct vec_rounding {
    vi16 zero_point;
    vu8 low, high, flip;
} vec_rounding;

VEC_INLINE vec_rounding vec_rounding_of(cpu_rounding rounding) {
    return (vec_rounding){vi16_splat(rounding.zero_point), vu8_splat(rounding.low),
                          vu8_splat(rounding.high), vu8_splat(rounding.flip)};
}

// Clamps unsigned bytes that have their zero point, and gives them the output's sign.
VEC_INLINE vu8 vu8_encode(vu8 bytes, const vec_rounding *rounding) {
    return vu8_min(vu8_max(bytes, rounding->low), rounding->high) ^ rounding->flip;
}

// The end of every formula, for four vectors of scaled sums that are within the range of int32.
VEC_INLINE vu8 vu8_round(const vf32 scaled[4], const vec_rounding *rounding) {
    const vi32 whole[4] = {vf32_to_nearest(scaled[0]), vf32_to_nearest(scaled[1]),
                           vf32_to_nearest(scaled[2]), vf32_to_nearest(scaled[3])};
    return vu8_encode(vu8_narrow(whole, rounding->zero_point), rounding);
}

// The same, for sums in the order of quads.
VEC_INLINE vu8 vu8_round_quads(const vf32 scaled[4], const vec_rounding *rounding) {
    const vi32 whole[4] = {vf32_to_nearest(scaled[0]), vf32_to_nearest(scaled[1]),
                           vf32_to_nearest(scaled[2]), vf32_to_nearest(scaled[3])};
    return vu8_encode(vu8_narrow_each_16(whole, rounding->zero_point), rounding);
}

// A real number in units of the output's scale, within what any zero point can bring into range.
// NaN gives the least.
VEC_INLINE vf32 vf32_scaled_within_range(vf32 real, vf32 scale) {
    const vf32 bound = vf32_splat(512);
    const vf32 quotient = real / scale;
    return vf32_min(vf32_if_less(-bound, quotient, quotient, -bound), bound);
}

// Turns stored bytes into their distances from the zero point, by way of the floats from 2^23 up,
// whose low bits count ones.
typedef struct vec_centring {
    vi32 bits;
    vf32 centre;
} vec_centring;

VEC_INLINE vec_centring vec_centring_of(cpu_rounding encoding) {
    return (vec_centring){(vi32)vf32_splat(0x1p23F) | encoding.flip,
                          vf32_splat(0x1p23F + (float)encoding.zero_point)};
}

VEC_INLINE vf32 vf32_centre(vi32 stored, const vec_centring *centring) {
    return (vf32)(stored ^ centring->bits) - centring->centre;
}

// Up to VEC_LANES bytes, as distances from their zero point.
VEC_INLINE vf32 vf32_load_centred(const uint8_t *from, size_t count, const vec_centring *centring) {
    return vf32_centre(count >= VEC_LANES ? vi32_load_u8(from) : vi32_load_u8_part(from, count),
                       centring);
}

#endif
