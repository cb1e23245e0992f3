// The end of a cpu_store, for float32 sums.
#ifndef ULNA_CPU_GENERIC_STORE_H
#define ULNA_CPU_GENERIC_STORE_H

#include "backends/cpu/kernels/block.h"
#include "backends/cpu/kernels/simd/vector.h"

// Adds the addend to the first `lanes` sums, clamps them, and stores them `at` elements into `out`.
VEC_INLINE void store_float_sums(const cpu_store *store, float *out, size_t at, size_t lanes,
                                 vf32 sums) {
    if (store->addend) {
        sums += vf32_load_first((const float *)store->addend + at, lanes);
    }
    vf32_store_first(out + at, vf32_clamp(sums, vf32_splat(store->low), vf32_splat(store->high)),
                     lanes);
}

#endif
