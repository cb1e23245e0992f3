// Reading weights at the speed of memory. A core's prefetchers keep more reads under way for
// several long streams than for one: on a Zen 3, 27 GB/s against 19. So the panels of a call are
// cut into STREAMS runs, and one panel of each is multiplied side by side, a few cache lines at a
// time.
#ifndef ULNA_CPU_GENERIC_STREAMS_H
#define ULNA_CPU_GENERIC_STREAMS_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/vector.h"
#include "base/memory.h"
#include "base/sizes.h"

enum {
    STREAMS = 4,
    // A stream's share of the 3,000 bytes that a core can read in memory's latency of 100 ns.
    PREFETCH_DISTANCE = 768,
};

// One panel of each stream that has any left.
typedef struct panel_set {
    size_t count;
    size_t columns[STREAMS]; // the first of each
    const uint8_t *panels[STREAMS];
} panel_set;

VEC_INLINE size_t panel_set_count(const cpu_gemm_call *call, size_t nr) {
    return ulna_divide_up(call->out.columns, STREAMS * nr);
}

VEC_INLINE panel_set panel_set_at(const cpu_gemm_call *call, size_t nr, size_t index) {
    panel_set set = {0};
    for (size_t panel = index; panel * nr < call->out.columns; panel += panel_set_count(call, nr)) {
        set.columns[set.count] = panel * nr;
        set.panels[set.count++] = (const uint8_t *)call->panel + (panel * call->panel_size);
    }
    return set;
}

// `size` is a constant.
VEC_INLINE void prefetch_bytes(const uint8_t *from, size_t distance, size_t size) {
    VEC_EACH(line, ulna_divide_up(size, ULNA_CACHE_LINE)) {
        vec_prefetch_near((uintptr_t)from + distance + (line * ULNA_CACHE_LINE));
    }
}

static inline void start_streams(const cpu_gemm_call *call, size_t nr) {
    const panel_set first = panel_set_at(call, nr, 0);
    for (size_t i = 0; i < first.count; i++) {
        prefetch_bytes(first.panels[i], 0, PREFETCH_DISTANCE);
    }
}

#endif
