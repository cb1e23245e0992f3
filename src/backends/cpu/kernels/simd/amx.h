// Intel's AMX: eight tile registers, here all of 16 rows by 64 bytes. A tile is named by a literal
// number. These are assembly because GCC's intrinsics do not say that they touch memory.
//
//   AMX_ZERO(t), AMX_LOAD(t, from, stride), AMX_STORE(t, to, stride)
//   AMX_STREAM(t, from, stride)    a load of what need not stay in the level-1 cache
//   AMX_DOT_BYTES(sums, a, b)      `a` has 64 uint8 in a row; row k of `b` has int8 4k to 4k + 3
//                                  of each of 16 columns
//   AMX_DOT_BFLOAT16(sums, a, b)   the same with pairs. Denormal numbers count as zero
//   vi32_add_byte_products         what AMX_DOT_BYTES does with one row of `b`, on vectors
#ifndef ULNA_CPU_SIMD_AMX_H
#define ULNA_CPU_SIMD_AMX_H

#include "backends/cpu/kernels/simd/bytes.h"

#define AMX_ROWS ((size_t)16)
#define AMX_ROW_SIZE ((size_t)64)

// A thread's configuration of the tiles. Palette 0 says that it has none.
typedef struct amx_config {
    _Alignas(64) uint8_t palette;
    uint8_t first_row, reserved[14];
    uint16_t row_sizes[16];
    uint8_t rows[16];
} amx_config;

#ifdef ULNA_EMULATE_VNNI
#include "backends/cpu/kernels/simd/amx_emulation.h"
#else

#define AMX_ZERO(t) __asm__ volatile("tilezero %%tmm" #t ::)
// clang-format off
#define AMX_LOAD(t, from, stride)                                                                  \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #t ::"r"(from), "r"((size_t)(stride)) : "memory")
#define AMX_STREAM(t, from, stride)                                                                \
    __asm__ volatile("tileloaddt1 (%0,%1), %%tmm" #t ::"r"(from), "r"((size_t)(stride)) : "memory")
#define AMX_STORE(t, to, stride)                                                                   \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1)" ::"r"(to), "r"((size_t)(stride)) : "memory")
// clang-format on
#define AMX_DOT_BYTES(sums, a, b)                                                                  \
    __asm__ volatile("tdpbusd %%tmm" #b ", %%tmm" #a ", %%tmm" #sums::)
#define AMX_DOT_BFLOAT16(sums, a, b)                                                               \
    __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #sums::)

VEC_INLINE vi32 vi32_add_byte_products(vi32 sums, vi32 a, vi32 b) {
    return (vi32)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

VEC_INLINE void amx_get_config(amx_config *config) {
    __asm__ volatile("sttilecfg %0" : "=m"(*config));
}

VEC_INLINE void amx_set_config(const amx_config *config) {
    __asm__ volatile("ldtilecfg %0" ::"m"(*config));
}

#endif

// Other libraries configure a thread once and count on that, or release its tiles when they are
// done. So a kernel sets its own configuration each time, and ends by setting `earlier` again. If
// that is none the tiles are released, and the system need not save them.
VEC_INLINE void amx_begin(amx_config *earlier) {
    static const amx_config whole_tiles = {.palette = 1,
                                           .row_sizes = {64, 64, 64, 64, 64, 64, 64, 64},
                                           .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    amx_get_config(earlier);
    amx_set_config(&whole_tiles);
}

#endif
