// What the attention kernels share: reading keys, values and masks, and adjusting scores.
#ifndef ULNA_CPU_GENERIC_ATTENTION_CHUNKS_H
#define ULNA_CPU_GENERIC_ATTENTION_CHUNKS_H

#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/simd/halves.h"
#include "backends/cpu/kernels/table.h"

#include <float.h>

enum { CHUNK = CPU_ATTENTION_CHUNK, LINE = 64 };

VEC_INLINE size_t element_size(bool is_half) {
    return is_half ? sizeof(cpu_half) : sizeof(float);
}

VEC_INLINE const char *token_at(const cpu_tokens *tokens, size_t index) {
    return (const char *)tokens->data + (index * tokens->stride * element_size(tokens->is_half));
}

VEC_OUT_OF_LINE vf32 load_few_halves(const char *from, size_t count) {
    const vu8 part = vu8_load_part(from, count * sizeof(cpu_half));
    return vf32_load_halves(&part);
}

// Up to a vector of a token's elements, from that one on. Other lanes are 0.
VEC_INLINE vf32 load_elements(const char *token, size_t first, size_t count, bool is_half) {
    const char *from = token + (first * element_size(is_half));
    if (!is_half) {
        return vf32_load_first((const float *)from, count);
    }
    return count >= VEC_LANES ? vf32_load_halves(from) : load_few_halves(from, count);
}

// The addends or flags of a mask's row, from that key on.
VEC_INLINE vf32 mask_at(const cpu_mask *mask, const void *row, size_t key, size_t count) {
    const float *addends = row;
    const uint8_t *flags = row;
    if (!mask->stride) {
        return vf32_splat(mask->is_bool ? (float)*flags : *addends);
    }
    if (!mask->is_bool) {
        return vf32_load_first(addends + key, count);
    }
    return vi32_to_float(count < VEC_LANES ? vi32_load_u8_part(flags + key, count)
                                           : vi32_load_u8(flags + key));
}

VEC_INLINE vf32 masked(const cpu_mask *mask, vf32 scores, vf32 entries) {
    return mask->is_bool
               ? vf32_if_less((vf32){0}, entries, scores, vf32_splat(mask->hidden_score))
               : vf32_if_less(vf32_splat(CPU_HIDING_SCORE), entries, scores + entries, entries);
}

VEC_INLINE vf32 capped(vf32 scores, float softcap) {
    return vf32_tanh(scores / softcap) * softcap;
}

enum { OVERLAPPED = 4 };

// Turns up to OVERLAPPED vectors into e^(x - largest), or 0 where that is not a normal number. Each
// is a long chain of operations, so they go through it side by side.
VEC_INLINE void exponentiate(vf32 *x, size_t count, vf32 largest) {
    const vf32 shifter = vf32_splat(0x1.8p23F + 127); // leaves a biased exponent in the low bits
    const vf32 log2_e = vf32_splat(VEC_LOG2_E);
    vf32 shifted[OVERLAPPED];
    VEC_EACH(i, count) {
        x[i] = vf32_max(vf32_splat(-127 / VEC_LOG2_E), x[i] - largest);
    }
    VEC_EACH(i, count) {
        shifted[i] = vf32_fma(x[i], log2_e, shifter);
    }
    VEC_EACH(i, count) {
        x[i] = vf32_fma(x[i], log2_e, shifter - shifted[i]);
    }
    VEC_EACH(i, count) {
        x[i] = vf32_small_exp2(x[i], 1, false) * (vf32)((vu32)shifted[i] << 23);
    }
}

VEC_INLINE vf32 weights_of(vf32 scores, vf32 largest) {
    exponentiate(&scores, 1, largest);
    return scores;
}

// Turns `count` vectors of scores, `stride` apart, into weights. Returns the sum of those.
VEC_INLINE vf32 weigh_vectors(vf32 *scores, size_t count, size_t stride, vf32 largest) {
    vf32 total = {0};
    for (; count >= OVERLAPPED; count -= OVERLAPPED, scores += OVERLAPPED * stride) {
        vf32 x[OVERLAPPED];
        VEC_EACH(i, OVERLAPPED) {
            x[i] = scores[i * stride];
        }
        exponentiate(x, OVERLAPPED, largest);
        VEC_EACH(i, OVERLAPPED) {
            scores[i * stride] = x[i];
            total += x[i];
        }
    }
    VEC_ROLLED
    for (; count > 0; count--, scores += stride) {
        *scores = weights_of(*scores, largest);
        total += *scores;
    }
    return total;
}

// What a chunk is to some queries.
typedef struct chunk {
    size_t first;
    size_t count;  // of the keys to read, which may be 0
    size_t common; // of those, the ones that are within every query's reach
    bool needs_mask;
} chunk;

VEC_INLINE size_t keys_in_reach(const cpu_query *query, size_t first) {
    return query->visible > first ? ulna_min_size(query->visible - first, CHUNK) : 0;
}

static inline chunk chunk_for(const cpu_query *queries, size_t count, size_t first) {
    chunk c = {.first = first, .common = CHUNK};
    unsigned effects = 0;
    for (const cpu_query *query = queries; query < queries + count; query++) {
        const size_t reach = keys_in_reach(query, first);
        c.count = ulna_max_size(c.count, reach);
        c.common = ulna_min_size(c.common, reach);
        if (reach) {
            effects |= query->chunks ? query->chunks[first / CHUNK]
                                     : CPU_CHUNK_SHOWN | (query->mask ? CPU_CHUNK_MASKED : 0);
        }
    }
    c.count = effects & CPU_CHUNK_SHOWN ? c.count : 0;
    c.needs_mask = effects & CPU_CHUNK_MASKED;
    return c;
}

static inline size_t furthest_reach(const cpu_attention *job) {
    size_t reach = 0;
    for (size_t i = 0; i < job->count; i++) {
        reach = ulna_max_size(reach, job->queries[i].visible);
    }
    return reach;
}

#endif
