// The job of the attention kernel.
#ifndef ULNA_CPU_KERNELS_ATTENTION_H
#define ULNA_CPU_KERNELS_ATTENTION_H

#include "backends/cpu/kernels/block.h"

// Some tokens of one head.
typedef struct cpu_tokens {
    float *data;
    size_t count, depth, stride;
} cpu_tokens;

// At most one of the pointers is set. `key_stride` is 0 or 1.
typedef struct cpu_mask {
    const float *addends;
    const uint8_t *flags;
    size_t query_stride, key_stride;
    float hidden_score; // where a flag is false
} cpu_mask;

#define CPU_ATTENTION_CHUNK 64 // keys

typedef struct cpu_attention {
    cpu_tokens queries, keys, values, output;
    cpu_mask mask;
    int64_t reach; // query i sees no key from `reach + i` on
    float scale, softcap;
    // Floats for each key, or if that is more, `attention_queries` for each of a chunk's keys and
    // each element of a key and a value. Every count is rounded up to 16.
    void *scratch;
} cpu_attention;

#endif
