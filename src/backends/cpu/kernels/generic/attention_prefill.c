// Attention for many queries, with one in each lane. Keys and values are then read an element at a
// time, and the softmax needs nothing across lanes. It takes a chunk of keys at a time and rescales
// what the earlier ones gave, so the scores stay in the level-1 cache at any length. Each chunk
// serves a few panels of queries before the next is fetched.
//
// The scratch holds scores, and each panel's queries and outputs, as rows of WIDTH lanes; then the
// chunk's keys and values as dense float32. A tile of either product is ROWS x VECTORS sums.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/attention_chunks.h"

enum { ROWS = VEC_REGISTERS / 4, VECTORS = 3, WIDTH = VECTORS * VEC_LANES };

typedef vf32 row[VECTORS];

typedef struct panel {
    cpu_query *queries;
    size_t count, vectors;
    row *scaled, *outputs;
    row largest, total; // of the keys so far
    row kept;           // what their outputs are worth beside those of the latest chunk
    bool has_outputs;
} panel;

// A chunk of keys or values in float32, and the tokens of the next that are yet to be prefetched.
typedef struct staged {
    const float *data;
    size_t stride;
    const cpu_tokens *tokens;
    size_t next, end;
} staged;

// ---- Products

// sums[i] = sums[i] * kept + the sum over j of a[i * stride + j * step] * b[j]. Rows are written up
// to a whole tile. Without `kept`, the sums start from zero.
typedef struct product {
    const float *a;
    size_t rows, stride, depth, step;
    row *b, *sums;
    const vf32 *kept;
    staged *source;
} product;

// At this pace, two panels fetch a chunk.
VEC_INLINE void prefetch_tokens(staged *source) {
    const cpu_tokens *tokens = source->tokens;
    for (size_t i = 0; i < ROWS / 2 && source->next < source->end; i++) {
        const uintptr_t token = (uintptr_t)token_at(tokens, source->next++);
        for (size_t at = 0; at < tokens->depth * element_size(tokens->is_half); at += LINE) {
            vec_prefetch(token + at);
        }
    }
}

VEC_INLINE void multiply_tile(const product *p, size_t first, size_t vectors) {
    const float *a[ROWS];
    vf32 sums[ROWS][VECTORS];
    VEC_EACH(i, ROWS) {
        a[i] = p->a + (ulna_min_size(first + i, p->rows - 1) * p->stride);
        VEC_EACH(v, vectors) {
            sums[i][v] = p->kept ? p->sums[first + i][v] * p->kept[v] : (vf32){0};
        }
    }
    size_t offset = 0;
    VEC_ROLLED
    for (row *b = p->b; b < p->b + p->depth; b++, offset = vec_advance(offset, p->step)) {
        VEC_EACH(i, ROWS) {
            const vf32 factor = vf32_splat(a[i][offset]);
            VEC_EACH(v, vectors) {
                sums[i][v] = vf32_fma(factor, (*b)[v], sums[i][v]);
            }
        }
    }
    VEC_EACH(i, ROWS) {
        VEC_EACH(v, vectors) {
            p->sums[first + i][v] = sums[i][v];
        }
    }
}

__attribute__((noinline)) static void multiply(const product *p, size_t vectors) {
    for (size_t first = 0; first < p->rows; first += ROWS) {
        prefetch_tokens(p->source);
        if (vectors == 1) {
            multiply_tile(p, first, 1);
        } else if (vectors == 2) {
            multiply_tile(p, first, 2);
        } else {
            multiply_tile(p, first, VECTORS);
        }
    }
}

// ---- Into and out of the lanes. Each function takes vector `v` of a panel.

// Spare lanes repeat the last.
VEC_INLINE const cpu_query *query_in(const panel *p, size_t v, size_t lane) {
    return &p->queries[ulna_min_size((v * VEC_LANES) + lane, p->count - 1)];
}

// Up to a vector from each row, transposed. Missing elements are 0.
__attribute__((noinline)) static void load_square(const float *const rows[VEC_LANES], size_t at,
                                                  size_t count, vf32 *to) {
    vf32 square[VEC_LANES];
    if (count >= VEC_LANES) {
        VEC_EACH(i, VEC_LANES) {
            square[i] = vf32_load(rows[i] + at);
        }
    } else {
        VEC_EACH(i, VEC_LANES) {
            square[i] = vf32_load_masked(rows[i] + at, vec_first(count));
        }
    }
    vf32_transpose(square);
    VEC_EACH(i, VEC_LANES) {
        to[i] = square[i];
    }
}

static void load_queries(const cpu_attention *job, panel *p, size_t v) {
    const size_t depth = job->keys.depth;
    const float scale = job->scale;
    const float *rows[VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++) {
        rows[i] = query_in(p, v, i)->data;
    }
    for (size_t at = 0; at < depth; at += VEC_LANES) {
        vf32 square[VEC_LANES];
        load_square(rows, at, depth - at, square);
        VEC_EACH(i, VEC_LANES) {
            p->scaled[at + i][v] = square[i] * scale;
        }
    }
    p->largest[v] = vf32_splat(-FLT_MAX);
}

static void store_outputs(const cpu_attention *job, const panel *p, size_t v) {
    const size_t depth = job->values.depth;
    const size_t count = ulna_min_size(p->count - (v * VEC_LANES), VEC_LANES);
    cpu_query *queries = p->queries + (v * VEC_LANES);
    const vf32 factors = vf32_if_less(p->total[v], vf32_splat(0.5F), (vf32){0}, 1.0F / p->total[v]);
    vf32 sum = {0}; // which is finite only if all are
    for (size_t at = 0; at < depth; at += VEC_LANES) {
        vf32 square[VEC_LANES];
        VEC_EACH(i, VEC_LANES) {
            square[i] = p->outputs[ulna_min_size(at + i, depth - 1)][v] * factors;
            sum += square[i];
        }
        vf32_transpose(square);
        VEC_EACH(i, VEC_LANES) {
            if (i < count) {
                vf32_store_first(queries[i].output + at, square[i], depth - at);
            }
        }
    }
    const vi32 is_finite = vf32_abs(sum) < INFINITY;
    for (size_t i = 0; i < count; i++) {
        queries[i].largest = p->largest[v][i];
        queries[i].total = p->total[v][i];
        queries[i].is_finite = is_finite[i];
    }
}

// ---- The softmax

static void add_mask(cpu_mask mask, const panel *p, size_t v, chunk c, row *scores) {
    const bool has_float_rows = !mask.is_bool && mask.stride;
    vf32 converted[VEC_LANES];
    const void *entries[VEC_LANES];
    const float *rows[VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++) {
        entries[i] = query_in(p, v, i)->mask;
        rows[i] = has_float_rows ? entries[i] : (const float *)&converted[i];
    }
    for (size_t key = 0; key < c.count; key += VEC_LANES) {
        const size_t count = ulna_min_size(c.count - key, VEC_LANES);
        for (size_t i = 0; !has_float_rows && i < VEC_LANES; i++) {
            converted[i] = mask_at(&mask, entries[i], c.first + key, count);
        }
        vf32 square[VEC_LANES];
        load_square(rows, has_float_rows ? c.first + key : 0, count, square);
        for (size_t i = 0; i < count; i++) {
            scores[key + i][v] = masked(&mask, scores[key + i][v], square[i]);
        }
    }
}

static void hide_keys_out_of_reach(const panel *p, size_t v, const chunk *c, row *scores) {
    float counts[VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++) {
        counts[i] = (float)(int)keys_in_reach(query_in(p, v, i), c->first);
    }
    for (size_t key = c->common; key < c->count; key++) {
        scores[key][v] = vf32_if_less(vf32_splat((float)(int)key), vf32_load(counts),
                                      scores[key][v], vf32_splat(-INFINITY));
    }
}

static void adjust_scores(const cpu_attention *job, const panel *p, size_t v, const chunk *c,
                          row *scores) {
    for (size_t key = 0; job->softcap != 0 && key < c->count; key++) {
        scores[key][v] = capped(scores[key][v], job->softcap);
    }
    if (c->needs_mask) {
        add_mask(job->mask, p, v, *c, scores);
    }
    if (c->common < c->count) {
        hide_keys_out_of_reach(p, v, c, scores);
    }
}

static void weigh(panel *p, size_t v, size_t count, row *scores) {
    vf32 maxima[OVERLAPPED] = {p->largest[v], p->largest[v], p->largest[v], p->largest[v]};
    size_t key = 0;
    for (; key + OVERLAPPED <= count; key += OVERLAPPED) {
        VEC_EACH(i, OVERLAPPED) {
            maxima[i] = vf32_max(maxima[i], scores[key + i][v]);
        }
    }
    for (; key < count; key++) {
        maxima[0] = vf32_max(maxima[0], scores[key][v]);
    }
    const vf32 largest = vf32_max(vf32_max(maxima[0], maxima[1]), vf32_max(maxima[2], maxima[3]));
    const vf32 total = weigh_vectors((vf32 *)scores + v, count, VECTORS, largest);
    p->kept[v] = weights_of(p->largest[v], largest);
    p->largest[v] = largest;
    p->total[v] = vf32_fma(p->total[v], p->kept[v], total);
}

// ---- The job

VEC_INLINE void copy_token(const char *token, size_t depth, bool is_half, float *to) {
    size_t at = 0;
    for (; at + (2 * VEC_LANES) <= depth; at += 2 * VEC_LANES) {
        VEC_EACH(v, 2) {
            vf32_store(to + at + (v * VEC_LANES),
                       load_elements(token, at + (v * VEC_LANES), VEC_LANES, is_half));
        }
    }
    for (; at < depth; at += VEC_LANES) {
        vf32_store(to + at, load_elements(token, at, depth - at, is_half));
    }
}

// Rows that lie far apart would evict each other from the level-1 cache.
static staged stage(const cpu_attention *job, const cpu_tokens *tokens, const chunk *c, size_t end,
                    float *room) {
    const cpu_tokens from = *tokens;
    const size_t next = c->first + CHUNK;
    end = ulna_min_size(end, next + CHUNK);
    if (!from.is_half && (from.stride <= from.depth || job->count <= WIDTH)) {
        return (staged){(const float *)token_at(&from, c->first), from.stride, tokens, next, end};
    }
    const size_t width = ulna_round_up(from.depth, VEC_LANES);
    for (size_t i = 0; i < c->count; i++) {
        if (from.is_half) {
            copy_token(token_at(&from, c->first + i), from.depth, true, room + (i * width));
        } else {
            copy_token(token_at(&from, c->first + i), from.depth, false, room + (i * width));
        }
    }
    return (staged){room, width, tokens, next, end};
}

static void attend_chunk(const cpu_attention *job, panel *p, const chunk *c, staged *keys,
                         staged *values) {
    row *scores = job->scratch;
    multiply(&(product){keys->data, c->count, keys->stride, job->keys.depth, 1, p->scaled, scores,
                        NULL, keys},
             p->vectors);
    for (size_t v = 0; v < p->vectors; v++) {
        adjust_scores(job, p, v, c, scores);
        weigh(p, v, c->count, scores);
    }
    multiply(&(product){values->data, job->values.depth, 1, c->count, values->stride, scores,
                        p->outputs, p->has_outputs ? p->kept : NULL, values},
             p->vectors);
    p->has_outputs = true;
}

static void attend_panels(const cpu_attention *job, panel *panels, size_t count, size_t first,
                          size_t end, float *room) {
    chunk chunks[CPU_ATTENTION_PANELS];
    chunk longest = {.first = first};
    for (size_t i = 0; i < count; i++) {
        chunks[i] = chunk_for(panels[i].queries, panels[i].count, first);
        longest.count = ulna_max_size(longest.count, chunks[i].count);
    }
    staged keys = stage(job, &job->keys, &longest, end, room);
    staged values = stage(job, &job->values, &longest, end,
                          room + (CHUNK * ulna_round_up(job->keys.depth, VEC_LANES)));
    for (size_t i = 0; i < count; i++) {
        if (chunks[i].count) {
            attend_chunk(job, &panels[i], &chunks[i], &keys, &values);
        }
    }
}

static void prefill(const cpu_attention *job) {
    const size_t count = ulna_divide_up(job->count, WIDTH);
    const size_t key_rows = ulna_round_up(job->keys.depth, 16);
    const size_t value_rows = ulna_round_up(job->values.depth, 16);
    panel panels[CPU_ATTENTION_PANELS];
    row *room = (row *)job->scratch + CHUNK;
    for (size_t i = 0; i < count; i++, room += key_rows + value_rows) {
        const size_t queries = ulna_min_size(job->count - (i * WIDTH), WIDTH);
        panels[i] = (panel){job->queries + (i * WIDTH), queries, ulna_divide_up(queries, VEC_LANES),
                            .scaled = room, .outputs = room + key_rows};
        for (size_t v = 0; v < panels[i].vectors; v++) {
            load_queries(job, &panels[i], v);
        }
    }
    const size_t end = ulna_min_size(job->end, furthest_reach(job));
    for (size_t first = job->first; first < end; first += CHUNK) {
        attend_panels(job, panels, count, first, end, (float *)room);
    }
    for (const panel *p = panels; p < panels + count; p++) {
        if (!p->has_outputs) {
            memset(p->outputs, 0, value_rows * sizeof(row));
        }
        for (size_t v = 0; v < p->vectors; v++) {
            store_outputs(job, p, v);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->attention.panel = WIDTH;
    kernels->attention.prefill = prefill;
}
