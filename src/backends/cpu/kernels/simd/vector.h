// Vectors of the instruction set for which a kernel file is being compiled. They are the compiler's
// vector types, so C's operators work on them; each set's header adds what operators cannot say:
//
//   VEC_LANES, VEC_REGISTERS       32-bit values in a vector, and vectors that registers hold
//   vec_mask, vec_first(n)         the first n lanes, from 0 to VEC_LANES
//   vf32_load_masked, _store_masked  touch no memory outside the mask; other lanes load as 0
//   vf32_fma(a, b, c)              a * b + c, fused where the set can
//   vf32_min(a, b), vf32_max(a, b) a NaN in `b` comes through
//   vf32_if_less(a, b, yes, no)    a < b ? yes : no
//   vf32_any_less(a, b)            whether a < b in any lane
//   vf32_sqrt, vf32_round          ties go to even
//   vf32_to_nearest                the same, to int32; the value must be in its range
//   vf32_reciprocal                within two units of the last place, for normal results
//   vf32_sum, vf32_largest         across the lanes
//   vf32_zip(a, b, &low, &high)    a0 b0 a1 b1 ..., over two vectors
#ifndef ULNA_CPU_SIMD_VECTOR_H
#define ULNA_CPU_SIMD_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Kernels are specialised by inlining them with constant arguments. Under a sanitizer that would
// take minutes to compile, and show nothing more.
#if defined(CPU_COMPACT_KERNELS)
#define VEC_INLINE static inline
#define VEC_UNROLL
#elif defined(__clang__)
// Given a count, Clang makes that many copies of a loop whose length is not constant, and nested
// ones then take minutes. Such a loop is meant to stay as it is, so that is no cause for a warning.
#pragma clang diagnostic ignored "-Wpass-failed"
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("clang loop unroll(full)")
#else
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("GCC unroll 64")
#endif

// For the rare paths of inlined kernels, which would otherwise be most of their code.
#define VEC_OUT_OF_LINE static __attribute__((noinline, unused))

#define VEC_ROLLED _Pragma("GCC unroll 1")
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define VEC_EACH(i, count) VEC_UNROLL for (size_t i = 0; i < (count); i++)

#if defined(CPU_HAS_AVX512)
#define VEC_AVX512 1
#define VEC_LANES 16
#elif defined(CPU_HAS_AVX2)
#define VEC_AVX2 1
#define VEC_LANES 8
#elif defined(CPU_HAS_NEON)
#define VEC_NEON 1
#define VEC_LANES 4
#else
#define VEC_PORTABLE 1
#define VEC_LANES 4
#if defined(__SSE2__) // which every x86-64 has
#define VEC_SSE2 1
#include <emmintrin.h>
#endif
#endif

// Whether speed is worth more code: processors without a set of their own are rare.
#if defined(VEC_PORTABLE)
#define VEC_TUNED 0
#else
#define VEC_TUNED 1
#endif

typedef float vf32 __attribute__((vector_size(4 * VEC_LANES)));
typedef int32_t vi32 __attribute__((vector_size(4 * VEC_LANES)));
typedef uint32_t vu32 __attribute__((vector_size(4 * VEC_LANES)));
// A vf32 as float64, in two registers. Only arithmetic and conversions compile well, and no
// function may pass one.
typedef double vwide __attribute__((vector_size(8 * VEC_LANES)));
typedef float vf32_unaligned __attribute__((vector_size(4 * VEC_LANES), aligned(4)));

VEC_INLINE vf32 vf32_load(const float *from) {
    return *(const vf32_unaligned *)from;
}

VEC_INLINE void vf32_store(float *to, vf32 value) {
    *(vf32_unaligned *)to = value;
}

VEC_INLINE vf32 vf32_splat(float value) {
    return value - (vf32){0}; // subtracting zero changes no value, so the compiler drops it
}

VEC_INLINE vi32 vi32_splat(int32_t value) {
    return value + (vi32){0};
}

VEC_INLINE vf32 vi32_to_float(vi32 value) {
    return __builtin_convertvector(value, vf32);
}

VEC_INLINE vf32 vf32_abs(vf32 value) {
    return (vf32)((vi32)value & INT32_MAX);
}

#if defined(VEC_AVX512)
#include "backends/cpu/kernels/simd/vector/avx512.h"
#elif defined(VEC_AVX2)
#include "backends/cpu/kernels/simd/vector/avx2.h"
#elif defined(VEC_NEON)
#include "backends/cpu/kernels/simd/vector/neon.h"
#else
#include "backends/cpu/kernels/simd/vector/portable.h"
#endif

// The first `count` lanes. Only a part of a vector pays for a mask, on sets where masks are slow.
VEC_INLINE vf32 vf32_load_first(const float *from, size_t count) {
    return count >= VEC_LANES ? vf32_load(from) : vf32_load_masked(from, vec_first(count));
}

VEC_INLINE void vf32_store_first(float *to, vf32 value, size_t count) {
    if (count >= VEC_LANES) {
        vf32_store(to, value);
    } else {
        vf32_store_masked(to, value, vec_first(count));
    }
}

VEC_INLINE vf32 vf32_clamp(vf32 value, vf32 low, vf32 high) {
    return vf32_min(high, vf32_max(low, value));
}

// Into the level-2 cache. The address need not exist, which is why it is not a pointer.
VEC_INLINE void vec_prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

// The same, into the level-1 cache.
VEC_INLINE void vec_prefetch_near(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

// offset + step. In unrolled code, this keeps the compiler from making a table of offsets on the
// stack, which is slower than adding.
VEC_INLINE size_t vec_advance(size_t offset, size_t step) {
    offset += step;
    __asm__("" : "+r"(offset));
    return offset;
}

// The compiler moves no load above this. Hoisting those of later steps would spill sums.
VEC_INLINE void vec_keep_order(void) {
    __asm__ volatile("" ::: "memory");
}

// The same pointer. The compiler has to keep it in a register, and cannot work it out again.
VEC_INLINE const float *vec_opaque(const float *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

// A fused multiply-add that stays in the register of `sum`. Left to itself GCC overwrites a factor
// that is used for the last time, and then has to copy registers.
VEC_INLINE vf32 vf32_add_product(vf32 sum, vf32 a, vf32 b) {
#if defined(VEC_AVX512) || defined(VEC_AVX2)
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vf32_fma(a, b, sum);
#endif
}

// Transposes a square, by shuffling its rows perfectly once for each bit of a lane's number.
VEC_INLINE void vf32_transpose(vf32 rows[VEC_LANES]) {
    VEC_UNROLL
    for (int bit = 0; bit < __builtin_ctz(VEC_LANES); bit++) {
        vf32 zipped[VEC_LANES];
        VEC_UNROLL
        for (size_t i = 0; i < VEC_LANES / 2; i++) {
            vf32_zip(rows[i], rows[i + (VEC_LANES / 2)], &zipped[2 * i], &zipped[(2 * i) + 1]);
        }
        VEC_UNROLL
        for (size_t i = 0; i < VEC_LANES; i++) {
            rows[i] = zipped[i];
        }
    }
}

#endif
