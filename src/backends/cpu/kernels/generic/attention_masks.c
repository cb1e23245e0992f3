// Reads a row of an attention mask once for all the heads and queries that share it, to find the
// chunks of keys that it hides or leaves alone.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/attention_chunks.h"
#include "backends/cpu/kernels/simd/gather.h"

static bool hides(const cpu_mask *mask, const void *row, size_t key) {
    return mask->is_bool ? !((const uint8_t *)row)[key] && mask->hidden_score <= CPU_HIDING_SCORE
                         : ((const float *)row)[key] <= CPU_HIDING_SCORE;
}

static unsigned effects_of_addends(const float *addends, size_t count) {
    vi32 shown = {0};
    vi32 changed = {0};
    for (size_t key = 0; key < count; key += VEC_LANES) {
        const vf32 entries = vf32_load_or(addends + key, count - key, addends[0]);
        shown |= ~(entries <= CPU_HIDING_SCORE);
        changed |= entries != 0;
    }
    return (vi32_any(shown) ? CPU_CHUNK_SHOWN : 0) | (vi32_any(changed) ? CPU_CHUNK_MASKED : 0);
}

static unsigned effects_of_flags(const uint8_t *flags, size_t count, float hidden_score) {
    uint8_t least = UINT8_MAX;
    uint8_t most = 0;
    for (size_t key = 0; key < count; key++) {
        least = flags[key] < least ? flags[key] : least;
        most = flags[key] > most ? flags[key] : most;
    }
    const bool is_hidden = !most && hidden_score <= CPU_HIDING_SCORE;
    return (is_hidden ? 0 : CPU_CHUNK_SHOWN) | (least ? 0 : CPU_CHUNK_MASKED);
}

static uint8_t effects_of(const cpu_mask *mask, const void *row, size_t first, size_t end) {
    const size_t count = ulna_min_size(end - first, CHUNK);
    return (uint8_t)(mask->is_bool
                         ? effects_of_flags((const uint8_t *)row + first, count, mask->hidden_score)
                         : effects_of_addends((const float *)row + first, count));
}

static void summarize(const cpu_mask *mask, const void *row, size_t keys,
                      cpu_mask_summary *summary) {
    size_t first = SIZE_MAX;
    size_t last = 0;
    for (size_t key = 0; key < keys; key += CHUNK) {
        summary->chunks[key / CHUNK] = effects_of(mask, row, key, keys);
        if (summary->chunks[key / CHUNK] & CPU_CHUNK_SHOWN) {
            first = ulna_min_size(first, key);
            last = key;
        }
    }
    size_t end = ulna_min_size(last + CHUNK, keys);
    if (first != SIZE_MAX) {
        while (hides(mask, row, first)) {
            first++;
        }
        while (hides(mask, row, end - 1)) {
            end--;
        }
        // Often nothing is masked before the end, as in a causal mask.
        summary->chunks[last / CHUNK] = effects_of(mask, row, last, end);
    }
    summary->first = first;
    summary->end = end;
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->attention.summarize = summarize;
}
