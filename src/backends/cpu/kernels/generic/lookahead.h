// Prefetching at the pace of the arithmetic: while a microkernel works on a panel, it fetches the
// next.
#ifndef ULNA_CPU_GENERIC_LOOKAHEAD_H
#define ULNA_CPU_GENERIC_LOOKAHEAD_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/vector.h"
#include "base/memory.h"
#include "base/sizes.h"

typedef struct lookahead {
    uintptr_t address;
    size_t lines; // for each look
} lookahead;

// For that many looks during that panel of the call's.
VEC_INLINE lookahead plan_lookahead(const cpu_gemm_call *call, size_t panel, size_t looks) {
    const size_t next = (panel + 1) * call->panel_size;
    const size_t size =
        call->uncached > next ? ulna_min_size(call->panel_size, call->uncached - next) : 0;
    return (lookahead){(uintptr_t)call->panel + next,
                       ulna_divide_up(size, ulna_max_size(looks, 1) * ULNA_CACHE_LINE)};
}

VEC_INLINE void look_ahead(lookahead *ahead) {
    VEC_ROLLED
    for (size_t i = 0; i < ahead->lines; i++, ahead->address += ULNA_CACHE_LINE) {
        vec_prefetch(ahead->address);
    }
}

#endif
