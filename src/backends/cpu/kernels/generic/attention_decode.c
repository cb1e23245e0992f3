// Attention for a few queries, where reading the keys and values takes most of the time. The lanes
// go along the depth, and for the softmax along the keys. Both products prefetch keys and values
// alike, so memory is seldom idle.
//
// A tile of either product is ROWS queries by four keys, or by four vectors of a value. The scratch
// holds rows of scores, scaled queries and sums, each padded to whole vectors.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/attention_chunks.h"
#include "backends/cpu/kernels/simd/four_sums.h"

enum { ROWS = VEC_REGISTERS > 16 ? 4 : 3, COLUMNS = 4 };

// The keys and values to fetch next, at the pace at which earlier ones are read.
typedef struct prefetcher {
    uintptr_t keys, values;
    size_t step; // bytes of each for a step of a tile, or 0 to stay in one place
} prefetcher;

// A chunk, for a tile's rows of queries.
typedef struct tile_rows {
    const cpu_attention *job;
    chunk chunk;
    size_t query_width, sum_width;
    float *scores, *queries, *sums;
    float kept[ROWS]; // what the earlier chunks' sums are still worth
    uint64_t hidden;  // a bit for each key, if the job skips those
    prefetcher ahead;
} tile_rows;

// A step reads COLUMNS vectors, of one kind or the other.
VEC_INLINE size_t prefetch_step(bool is_half) {
    return COLUMNS * VEC_LANES * element_size(is_half) / 2;
}

VEC_INLINE void prefetch(prefetcher *ahead, bool is_half) {
    VEC_EACH(line, ulna_divide_up(prefetch_step(is_half), LINE)) {
        vec_prefetch(ahead->keys + (line * LINE));
        vec_prefetch(ahead->values + (line * LINE));
    }
    ahead->keys += ahead->step;
    ahead->values += ahead->step;
}

// ---- Scores

VEC_INLINE void add_products(const tile_rows *t, const char *const keys[COLUMNS], size_t at,
                             size_t count, vf32 sums[ROWS][COLUMNS], size_t rows, bool is_half) {
    vf32 queries[ROWS];
    VEC_EACH(r, rows) {
        queries[r] = vf32_load(t->queries + (r * t->query_width) + at);
    }
    VEC_EACH(k, COLUMNS) {
        const vf32 key = load_elements(keys[k], at, count, is_half);
        VEC_EACH(r, rows) {
            sums[r][k] = vf32_add_product(sums[r][k], queries[r], key);
        }
    }
}

VEC_INLINE void score(tile_rows *given, size_t rows, bool is_half) {
    tile_rows t = *given;
    const size_t depth = t.job->keys.depth;
    const size_t step = t.job->keys.stride * element_size(is_half);
    const char *next = token_at(&t.job->keys, t.chunk.first);
    for (size_t first = 0; first < t.chunk.count; first += COLUMNS) {
        const char *keys[COLUMNS];
        VEC_EACH(k, COLUMNS) {
            keys[k] = next;
            next += first + k + 1 < t.chunk.count ? step : 0;
        }
        vf32 sums[ROWS][COLUMNS] = {0};
        size_t at = 0;
        VEC_ROLLED
        for (; at + VEC_LANES <= depth; at += VEC_LANES) {
            prefetch(&t.ahead, is_half);
            add_products(&t, keys, at, VEC_LANES, sums, rows, is_half);
        }
        if (__builtin_expect(at < depth, 0)) {
            add_products(&t, keys, at, depth - at, sums, rows, is_half);
        }
        VEC_EACH(r, rows) {
            vf32_store_four_sums(t.scores + (r * CHUNK) + first, sums[r]);
        }
    }
    given->ahead = t.ahead;
}

static void adjust_scores(const cpu_attention *job, const chunk *c, const cpu_query *query,
                          vf32 *scores) {
    const size_t reach = keys_in_reach(query, c->first);
    for (size_t key = 0; key < c->count; key += VEC_LANES, scores++) {
        vf32 x = job->softcap != 0 ? capped(*scores, job->softcap) : *scores;
        if (c->needs_mask) {
            x = masked(&job->mask, x,
                       mask_at(&job->mask, query->mask, c->first + key, c->count - key));
        }
        *scores = vf32_first_or(x, reach > key ? reach - key : 0, -INFINITY);
    }
}

// For a job's one query. If it has no other key to see, only those at minus infinity are hidden.
__attribute__((cold, noinline)) static void find_hidden(tile_rows *t, float largest) {
    const bool sees_another = t->job->queries->chunks || largest > CPU_HIDING_SCORE;
    const float bound = sees_another ? CPU_HIDING_SCORE : -INFINITY;
    t->hidden = 0;
    for (size_t key = 0; key < t->chunk.count; key++) {
        t->hidden |= (uint64_t)(t->scores[key] <= bound) << key;
    }
}

// Turns the scores into weights, and notes what the sums so far are still worth.
static void weigh(tile_rows *t, cpu_query *queries, size_t rows) {
    const chunk *c = &t->chunk;
    const size_t vectors = ulna_divide_up(c->count, VEC_LANES);
    float largest[ROWS];
    for (size_t r = 0; r < rows; r++) {
        vf32 *scores = (vf32 *)(t->scores + (r * CHUNK));
        if (t->job->softcap != 0 || c->needs_mask || c->common < CHUNK) {
            adjust_scores(t->job, c, &queries[r], scores);
        }
        vf32 maxima = vf32_splat(queries[r].largest);
        for (size_t v = 0; v < vectors; v++) {
            maxima = vf32_max(maxima, scores[v]);
        }
        largest[r] = vf32_largest(maxima);
    }
    if (rows == 1 && t->job->skips_hidden) {
        find_hidden(t, largest[0]);
    }
    for (size_t r = 0; r < rows; r++) {
        const vf32 most = vf32_splat(largest[r]);
        const vf32 totals = weigh_vectors((vf32 *)(t->scores + (r * CHUNK)), vectors, 1, most);
        t->kept[r] = weights_of(vf32_splat(queries[r].largest), most)[0];
        queries[r].largest = largest[r];
        queries[r].total = (queries[r].total * t->kept[r]) + vf32_sum(totals);
    }
}

// ---- Weighted sums

// Of `vectors` vectors from that element on. A single one may be a part.
VEC_INLINE void sum_columns(tile_rows *t, size_t at, size_t vectors, size_t rows, bool is_half) {
    const cpu_attention *job = t->job;
    const size_t count = vectors == 1 ? job->values.depth - at : VEC_LANES;
    const size_t step = job->values.stride * element_size(is_half);
    const char *value = token_at(&job->values, t->chunk.first);
    prefetcher ahead = t->ahead;
    vf32 sums[ROWS][COLUMNS];
    VEC_EACH(r, rows) {
        VEC_EACH(v, vectors) {
            sums[r][v] =
                vf32_load(t->sums + (r * t->sum_width) + at + (v * VEC_LANES)) * t->kept[r];
        }
    }
    const float *end = t->scores + t->chunk.count;
    VEC_ROLLED
    for (const float *scores = t->scores; scores < end; scores++, value += step) {
        if (vectors == 1 && job->skips_hidden && (t->hidden >> (scores - t->scores) & 1)) {
            continue;
        }
        if (vectors == COLUMNS) {
            prefetch(&ahead, is_half);
        }
        vf32 weights[ROWS];
        VEC_EACH(r, rows) {
            weights[r] = vf32_splat(scores[r * CHUNK]);
        }
        VEC_EACH(v, vectors) {
            const vf32 elements = load_elements(value, at + (v * VEC_LANES), count, is_half);
            VEC_EACH(r, rows) {
                sums[r][v] = vf32_add_product(sums[r][v], weights[r], elements);
            }
        }
    }
    VEC_EACH(r, rows) {
        VEC_EACH(v, vectors) {
            vf32_store(t->sums + (r * t->sum_width) + at + (v * VEC_LANES), sums[r][v]);
        }
    }
    t->ahead = ahead;
}

VEC_INLINE void sum_values(tile_rows *t, size_t rows, bool is_half) {
    const size_t depth = t->job->values.depth;
    const size_t width = (size_t)COLUMNS * VEC_LANES;
    size_t at = 0;
    for (; at + width <= depth && !t->job->skips_hidden; at += width) {
        sum_columns(t, at, COLUMNS, rows, is_half);
    }
    for (; at < depth; at += VEC_LANES) {
        sum_columns(t, at, 1, rows, is_half);
    }
}

// ---- The job

VEC_INLINE void attend_rows(tile_rows *t, cpu_query *queries, size_t rows) {
    if (t->job->keys.is_half) {
        score(t, rows, true);
    } else {
        score(t, rows, false);
    }
    weigh(t, queries, rows);
    if (t->job->values.is_half) {
        sum_values(t, rows, true);
    } else {
        sum_values(t, rows, false);
    }
}

// Only the first tile prefetches. The others find the chunk in the cache.
static void attend_chunk(tile_rows t) {
    const size_t count = t.job->count;
    for (size_t done = 0, tiles = ulna_divide_up(count, ROWS); tiles > 0; tiles--) {
        const size_t rows = tiles == 1 ? count - done : ulna_divide_up(count - done, tiles);
        VEC_EACH(i, ROWS) {
            if (rows == i + 1) {
                attend_rows(&t, t.job->queries + done, i + 1);
            }
        }
        done += rows;
        t.queries += rows * t.query_width;
        t.sums += rows * t.sum_width;
        t.ahead.step = 0;
    }
}

// Keys are read in the first half of a chunk's time, so they need the longer lead. The fetching
// stops at `reach`.
static prefetcher prefetcher_of(const cpu_attention *job, size_t first, size_t reach) {
    const size_t last = reach > CHUNK ? reach - CHUNK : 0;
    const char *keys = token_at(&job->keys, ulna_min_size(first + (3 * CHUNK / 4), last));
    const char *values = token_at(&job->values, ulna_min_size(first + (CHUNK / 2), last));
    const bool is_dense =
        job->keys.stride == job->keys.depth && job->values.stride == job->values.depth;
    return (prefetcher){(uintptr_t)keys, (uintptr_t)values,
                        is_dense ? prefetch_step(job->keys.is_half) : 0};
}

static void load_query(const tile_rows *t, size_t index) {
    cpu_query *query = &t->job->queries[index];
    const size_t depth = t->job->keys.depth;
    for (size_t at = 0; at < depth; at += VEC_LANES) {
        vf32_store(t->queries + (index * t->query_width) + at,
                   vf32_load_first(query->data + at, depth - at) * t->job->scale);
    }
    query->largest = -FLT_MAX;
    query->total = 0;
}

static void store_output(const tile_rows *t, size_t index) {
    cpu_query *query = &t->job->queries[index];
    const size_t depth = t->job->values.depth;
    const float factor = query->total == 0 ? 0 : 1 / query->total;
    vf32 zeros_or_nan = {0};
    for (size_t at = 0; at < depth; at += VEC_LANES) {
        const vf32 outputs = vf32_load(t->sums + (index * t->sum_width) + at) * factor;
        vf32_store_first(query->output + at, outputs, depth - at);
        zeros_or_nan += outputs * 0;
    }
    query->is_finite = vf32_sum(zeros_or_nan) == 0;
}

static void decode(const cpu_attention *job) {
    tile_rows t = {.job = job,
                   .query_width = ulna_round_up(job->keys.depth, VEC_LANES),
                   .sum_width = ulna_round_up(job->values.depth, VEC_LANES),
                   .scores = job->scratch};
    const size_t reach = furthest_reach(job);
    t.sums = t.scores + ((size_t)ROWS * CHUNK);
    t.queries = t.sums + (job->count * t.sum_width);
    memset(t.scores, 0, (size_t)(t.queries - t.scores) * sizeof(float));
    for (size_t i = 0; i < job->count; i++) {
        load_query(&t, i);
    }
    for (size_t first = job->first; first < ulna_min_size(job->end, reach); first += CHUNK) {
        t.chunk = chunk_for(job->queries, job->count, first);
        if (t.chunk.count) {
            t.ahead = prefetcher_of(job, first, reach);
            attend_chunk(t);
        }
    }
    for (size_t i = 0; i < job->count; i++) {
        store_output(&t, i);
    }
}

// ---- Parts of the keys. They are added in their order, whoever computed them.

static void merge(const cpu_attention_parts *parts) {
    float shares[CPU_ATTENTION_PARTS] = {0};
    float largest = -FLT_MAX;
    for (size_t i = 0; i < parts->count; i++) {
        shares[i] = parts->results[(i * parts->stride) + CPU_PART_LARGEST];
        largest = shares[i] > largest ? shares[i] : largest;
    }
    for (size_t i = 0; i < parts->count; i += VEC_LANES) {
        vf32_store(shares + i, weights_of(vf32_load_or(shares + i, parts->count - i, -INFINITY),
                                          vf32_splat(largest)));
    }
    float total = 0;
    for (size_t i = 0; i < parts->count; i++) {
        shares[i] *= parts->results[(i * parts->stride) + CPU_PART_TOTAL];
        total += shares[i];
    }
    for (size_t at = 0; at < parts->depth; at += VEC_LANES) {
        const float *outputs = parts->results + CPU_PART_OUTPUTS + at;
        vf32 sums = {0};
        for (size_t i = 0; i < parts->count; i++) {
            sums =
                vf32_fma(vf32_splat(shares[i]),
                         vf32_load_first(outputs + (i * parts->stride), parts->depth - at), sums);
        }
        vf32_store_first(parts->output + at, sums * (total == 0 ? 0 : 1 / total),
                         parts->depth - at);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->attention.decode = decode;
    kernels->attention.merge = merge;
}
