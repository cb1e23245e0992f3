// The jobs of the attention kernels, which take keys a chunk at a time.
#ifndef ULNA_CPU_KERNELS_ATTENTION_H
#define ULNA_CPU_KERNELS_ATTENTION_H

#include "backends/cpu/kernels/block.h"
#include "base/sizes.h"

#define CPU_ATTENTION_CHUNK 64 // keys
#define CPU_ATTENTION_PANELS 4 // the most that `prefill` takes
#define CPU_DECODED_QUERIES 12 // the most that `decode` takes
#define CPU_ATTENTION_PARTS 64 // the most that `merge` takes

// A mask's entry of this or less hides its key from a query that can see another: the key's weight
// is then 0, and what it and its value hold has no effect.
#define CPU_HIDING_SCORE (-1e38F)

// The keys or the values of one head.
typedef struct cpu_tokens {
    const void *data;
    size_t depth, stride;
    bool is_half; // float16, not float32
} cpu_tokens;

// How to read the rows of a mask.
typedef struct cpu_mask {
    bool is_bool;       // else it has float32 addends
    size_t stride;      // from key to key: 0 or 1
    float hidden_score; // where a bool is false
} cpu_mask;

// What a mask does to a chunk of keys. With only the first of these it need not be read, and with
// only the second the keys need not.
enum { CPU_CHUNK_SHOWN = 1, CPU_CHUNK_MASKED = 2 };

// Of one row of a mask. It holds only for a query that can see a key that is not hidden.
typedef struct cpu_mask_summary {
    size_t first, end; // all keys outside are hidden; `first` is SIZE_MAX if every key is
    uint8_t chunks[];  // as far as `end`
} cpu_mask_summary;

typedef struct cpu_query {
    const float *data;
    float *output;
    const void *mask;      // its row, or NULL
    const uint8_t *chunks; // of that row's summary, or NULL
    size_t visible;        // it sees no key from this one on

    // Results: its largest score, and the sum of e^(score - largest).
    float largest, total;
    bool is_finite; // all of its output
} cpu_query;

// Queries that share their keys and values, and attend to those from `first` up to `end`.
typedef struct cpu_attention {
    cpu_query *queries;
    size_t count;
    cpu_tokens keys, values;
    size_t first, end; // `first` starts a chunk
    cpu_mask mask;
    float scale, softcap;
    bool skips_hidden; // for `decode` with one query: do not read the values of hidden keys
    void *scratch;
} cpu_attention;

// What the keys of each of `count` parts have given one query.
typedef struct cpu_attention_parts {
    const float *results; // for each part: the largest score, the total, and `depth` outputs
    size_t count, stride, depth;
    float *output;
} cpu_attention_parts;

enum { CPU_PART_LARGEST, CPU_PART_TOTAL, CPU_PART_OUTPUTS };

// ---- Linear attention

#define CPU_STRIP_VECTORS 4
struct ulna_linear_head;

// ---- The kernels

typedef struct cpu_attention_kernels {
    size_t panel; // the queries that `prefill` has in registers at once
    void (*prefill)(const cpu_attention *job);
    void (*decode)(const cpu_attention *job);
    void (*merge)(const cpu_attention_parts *parts);
    void (*summarize)(const cpu_mask *mask, const void *row, size_t keys,
                      cpu_mask_summary *summary);
} cpu_attention_kernels;

// The floats of scratch for either kernel: the queries, their outputs and scores, and one chunk of
// keys and values.
static inline size_t cpu_attention_scratch(size_t queries, size_t key_depth, size_t value_depth) {
    const size_t depths =
        ulna_size_add(ulna_round_up(key_depth, 16), ulna_round_up(value_depth, 16));
    return ulna_size_mul(ulna_size_add(depths, CPU_ATTENTION_CHUNK), queries + CPU_ATTENTION_CHUNK);
}

#endif
