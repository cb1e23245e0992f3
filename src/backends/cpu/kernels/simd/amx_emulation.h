// The operations of amx.h in AVX2, for tests. As on the processor, a thread that uses a tile before
// it is configured is stopped.
#ifndef ULNA_CPU_SIMD_AMX_EMULATION_H
#define ULNA_CPU_SIMD_AMX_EMULATION_H

#include "backends/cpu/kernels/simd/bfloat16.h"

typedef vi32 amx_tile[AMX_ROWS][AMX_ROW_SIZE / VEC_BYTES];

static _Thread_local amx_config amx_current;
static _Thread_local amx_tile amx_tiles[8];

static inline void amx_get_config(amx_config *config) {
    *config = amx_current;
}

static inline void amx_set_config(const amx_config *config) {
    amx_current = *config;
}

static inline amx_tile *amx_tile_at(size_t index) {
    if (amx_current.palette != 1 || amx_current.rows[index] != AMX_ROWS ||
        amx_current.row_sizes[index] != AMX_ROW_SIZE) {
        __builtin_trap();
    }
    return &amx_tiles[index];
}

static void amx_copy(void *to, size_t to_stride, const void *from, size_t from_stride) {
    for (size_t row = 0; row < AMX_ROWS; row++) {
        memcpy((char *)to + (row * to_stride), (const char *)from + (row * from_stride),
               AMX_ROW_SIZE);
    }
}

VEC_INLINE vi32 vi32_add_byte_products(vi32 sums, vi32 a, vi32 b) {
    const __m256i even =
        _mm256_madd_epi16((__m256i)((vi16)a & 0xFF), (__m256i)((vi16)((vu32)b << 8) >> 8));
    const __m256i odd =
        _mm256_madd_epi16((__m256i)(((vi16)a >> 8) & 0xFF), (__m256i)((vi16)b >> 8));
    return vi32_add(sums, vi32_add((vi32)even, (vi32)odd));
}

// It touches nothing but tiles, so checking it would only take time. The float mode is its own.
__attribute__((no_sanitize("address", "undefined"), flatten)) static void
amx_dot(bool has_bytes, amx_tile *sums, amx_tile *a, amx_tile *b) {
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    for (size_t k = 0; k < AMX_ROWS; k++) {
        for (size_t row = 0; row < AMX_ROWS; row++) {
            const vi32 x = (vi32)_mm256_set1_epi32((*a)[row][k / VEC_LANES][k % VEC_LANES]);
            for (size_t v = 0; v < AMX_ROW_SIZE / VEC_BYTES; v++) {
                vi32 *sum = &(*sums)[row][v];
                *sum = has_bytes ? vi32_add_byte_products(*sum, x, (*b)[k][v])
                                 : (vi32)vf32_add_bfloat16_products((vf32)*sum, x, (*b)[k][v]);
            }
        }
    }
    _mm_setcsr(mode);
}

#define AMX_ZERO(t) memset(amx_tile_at(t), 0, sizeof(amx_tile))
#define AMX_LOAD(t, from, stride) amx_copy(amx_tile_at(t), AMX_ROW_SIZE, from, stride)
#define AMX_STREAM AMX_LOAD
#define AMX_STORE(t, to, stride) amx_copy(to, stride, amx_tile_at(t), AMX_ROW_SIZE)
#define AMX_DOT_BYTES(sums, a, b) amx_dot(true, amx_tile_at(sums), amx_tile_at(a), amx_tile_at(b))
#define AMX_DOT_BFLOAT16(sums, a, b)                                                               \
    amx_dot(false, amx_tile_at(sums), amx_tile_at(a), amx_tile_at(b))

#endif
