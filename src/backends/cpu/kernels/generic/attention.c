// Attention, with one query in each lane. Keys and values are then read where they lie, an element
// at a time, and the softmax needs nothing across lanes. It takes a chunk of keys at a time and
// rescales what the earlier ones gave, so the scores stay in the level-1 cache at any length.
//
// The scratch holds queries, outputs and scores, each as rows of WIDTH lanes. A tile of either
// product is ROWS x VECTORS sums.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/table.h"
#include "base/sizes.h"

#include <float.h>

enum { ROWS = VEC_REGISTERS / 4, VECTORS = 3, WIDTH = VECTORS * VEC_LANES };

typedef vf32 row[VECTORS];

// sums[i] = sums[i] * kept + the sum over j of a[i * stride + j * step] * b[j]. Rows are written up
// to a whole tile. Without `kept`, the sums start from zero.
typedef struct product {
    const float *a;
    size_t rows, stride, depth, step;
    row *b, *sums;
    const vf32 *kept;
} product;

// What the keys so far have given each query.
typedef struct softmax {
    row largest, total, kept;
} softmax;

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
        if (vectors == 1) {
            multiply_tile(p, first, 1);
        } else if (vectors == 2) {
            multiply_tile(p, first, 2);
        } else {
            multiply_tile(p, first, VECTORS);
        }
    }
}

__attribute__((noinline)) static void transpose(vf32 square[VEC_LANES]) {
    vf32_transpose(square);
}

static size_t visible_keys(const cpu_attention *job, size_t query) {
    return (size_t)ulna_clamp_int(job->reach + (int64_t)query, 0, (int64_t)job->keys.count);
}

// One query's addends or flags, from that key on.
VEC_INLINE vf32 mask_at(const cpu_mask *mask, size_t query, size_t key, size_t count) {
    const size_t start = (query * mask->query_stride) + (key * mask->key_stride);
    if (!mask->key_stride) {
        return vf32_splat(mask->addends ? mask->addends[start] : (float)mask->flags[start]);
    }
    if (mask->addends) {
        return vf32_load_first(mask->addends + start, count);
    }
    const uint8_t *flags = mask->flags + start;
    return vi32_to_float(count < VEC_LANES ? vi32_load_u8_part(flags, count) : vi32_load_u8(flags));
}

VEC_INLINE vf32 masked(const cpu_mask *mask, vf32 scores, vf32 entries) {
    return mask->addends ? scores + entries
                         : vf32_if_less((vf32){0}, entries, scores, vf32_splat(mask->hidden_score));
}

VEC_INLINE vf32 capped(vf32 scores, float softcap) {
    return vf32_tanh(scores / softcap) * softcap;
}

// ---- Many queries. Each function takes vector `v` of them, and `count` keys from `first` on.

static void load_queries(const cpu_attention *job, size_t v, row *to) {
    const cpu_tokens *queries = &job->queries;
    for (size_t at = 0; at < queries->depth; at += VEC_LANES) {
        vf32 square[VEC_LANES];
        for (size_t i = 0; i < VEC_LANES; i++) {
            const size_t query = ulna_min_size((v * VEC_LANES) + i, queries->count - 1);
            square[i] = vf32_load_first(queries->data + (query * queries->stride) + at,
                                        queries->depth - at);
        }
        transpose(square);
        for (size_t i = 0; i < VEC_LANES; i++) {
            to[at + i][v] = square[i] * job->scale;
        }
    }
}

static void store_outputs(const cpu_attention *job, size_t v, row *from, vf32 totals) {
    const cpu_tokens *output = &job->output;
    const vf32 factors = vf32_if_less(totals, vf32_splat(0.5F), (vf32){0}, 1.0F / totals);
    for (size_t at = 0; at < output->depth; at += VEC_LANES) {
        vf32 square[VEC_LANES];
        for (size_t i = 0; i < VEC_LANES; i++) {
            square[i] = from[ulna_min_size(at + i, output->depth - 1)][v] * factors;
        }
        transpose(square);
        for (size_t i = 0, query = v * VEC_LANES; i < VEC_LANES && query < output->count;
             i++, query++) {
            vf32_store_first(output->data + (query * output->stride) + at, square[i],
                             output->depth - at);
        }
    }
}

static void add_mask(const cpu_attention *job, size_t v, size_t first, size_t count, row *scores) {
    const cpu_mask mask = job->mask;
    if (!mask.query_stride) {
        for (size_t key = 0; key < count; key++) {
            const size_t at = (first + key) * mask.key_stride;
            if (mask.addends ? mask.addends[at] != 0 : !mask.flags[at]) {
                scores[key][v] =
                    masked(&mask, scores[key][v], vf32_splat(mask.addends ? mask.addends[at] : 0));
            }
        }
        return;
    }
    for (size_t key = 0; key < count; key += VEC_LANES) {
        vf32 square[VEC_LANES];
        for (size_t i = 0; i < VEC_LANES; i++) {
            const size_t query = ulna_min_size((v * VEC_LANES) + i, job->queries.count - 1);
            square[i] = mask_at(&mask, query, first + key, count - key);
        }
        transpose(square);
        for (size_t i = 0; i < VEC_LANES && key + i < count; i++) {
            scores[key + i][v] = masked(&mask, scores[key + i][v], square[i]);
        }
    }
}

// Each key past the first query's reach is hidden from one more query.
static void hide_later_keys(const cpu_attention *job, size_t v, size_t first, size_t count,
                            row *scores) {
    const int64_t reach = job->reach + (int64_t)(v * VEC_LANES) - (int64_t)first;
    for (int64_t key = ulna_max_int(reach, 0); key < (int64_t)count; key++) {
        const size_t blind = (size_t)ulna_min_int(key - reach + 1, VEC_LANES);
        scores[key][v] = vf32_if_less(vf32_lane_numbers(), vf32_splat((float)(int)blind),
                                      vf32_splat(-INFINITY), scores[key][v]);
    }
}

static void weigh(softmax *state, size_t v, size_t count, row *scores) {
    vf32 maxima[] = {state->largest[v], state->largest[v]}; // two, to overlap their latencies
    for (size_t key = 0; 2 * key < count; key++) {
        maxima[0] = vf32_max(maxima[0], scores[key][v]);
        maxima[1] = vf32_max(maxima[1], scores[count - 1 - key][v]);
    }
    const vf32 largest = vf32_max(maxima[0], maxima[1]);
    const vf32 kept = vf32_softmax_weight((state->largest[v] - largest) * VEC_LOG2_E);
    vf32 total = {0};
    for (size_t key = 0; key < count; key++) {
        scores[key][v] = vf32_softmax_weight((scores[key][v] - largest) * VEC_LOG2_E);
        total += scores[key][v];
    }
    state->largest[v] = largest;
    state->total[v] = vf32_fma(state->total[v], kept, total);
    state->kept[v] = kept;
}

static void adjust_scores(const cpu_attention *job, size_t v, size_t first, size_t count,
                          row *scores) {
    for (size_t key = 0; job->softcap != 0 && key < count; key++) {
        scores[key][v] = capped(scores[key][v], job->softcap);
    }
    if (job->mask.addends || job->mask.flags) {
        add_mask(job, v, first, count, scores);
    }
    hide_later_keys(job, v, first, count, scores);
}

static void attend_together(const cpu_attention *job) {
    const cpu_tokens *keys = &job->keys;
    const cpu_tokens *values = &job->values;
    const size_t vectors = ulna_divide_up(job->queries.count, VEC_LANES);
    const size_t end = visible_keys(job, job->queries.count - 1);
    row *scores = job->scratch;
    row *queries = scores + CPU_ATTENTION_CHUNK;
    row *outputs = queries + ulna_round_up(keys->depth, VEC_LANES);
    softmax state = {0};
    for (size_t v = 0; v < vectors; v++) {
        load_queries(job, v, queries);
        state.largest[v] = vf32_splat(-FLT_MAX);
    }
    for (size_t first = 0; first < end; first += CPU_ATTENTION_CHUNK) {
        const size_t count = ulna_min_size(CPU_ATTENTION_CHUNK, end - first);
        multiply(&(product){keys->data + (first * keys->stride), count, keys->stride, keys->depth,
                            1, queries, scores},
                 vectors);
        for (size_t v = 0; v < vectors; v++) {
            adjust_scores(job, v, first, count, scores);
            weigh(&state, v, count, scores);
        }
        multiply(&(product){values->data + (first * values->stride), values->depth, 1, count,
                            values->stride, scores, outputs, first ? state.kept : NULL},
                 vectors);
    }
    for (size_t v = 0; v < vectors; v++) {
        store_outputs(job, v, outputs, state.total[v]);
    }
}

// ---- One query, as a decoder has: the lanes go along the depth, and then along the keys.

static void score_alone(const cpu_attention *job, size_t query, size_t count, float *scores) {
    const size_t depth = job->keys.depth;
    const float *x = job->queries.data + (query * job->queries.stride);
    for (size_t key = 0; key < count; key++) {
        const float *y = job->keys.data + (key * job->keys.stride);
        vf32 sums = {0};
        for (size_t i = 0; i < depth; i += VEC_LANES) {
            sums = vf32_fma(vf32_load_first(x + i, depth - i), vf32_load_first(y + i, depth - i),
                            sums);
        }
        scores[key] = vf32_sum(sums) * job->scale;
    }
}

// Turns scores into weights, and returns their sum.
static float weigh_alone(const cpu_attention *job, size_t query, size_t count, float *scores) {
    vf32 maxima = vf32_splat(-FLT_MAX);
    for (size_t key = 0; key < count; key += VEC_LANES) {
        vf32 score = vf32_load_first(scores + key, count - key);
        score = job->softcap != 0 ? capped(score, job->softcap) : score;
        if (job->mask.addends || job->mask.flags) {
            score = masked(&job->mask, score, mask_at(&job->mask, query, key, count - key));
        }
        score = vf32_first_or(score, count - key, -INFINITY);
        vf32_store(scores + key, score);
        maxima = vf32_max(maxima, score);
    }
    const float largest = vf32_largest(maxima);
    vf32 totals = {0};
    for (size_t key = 0; key < count; key += VEC_LANES) {
        const vf32 weights = vf32_softmax_weight((vf32_load(scores + key) - largest) * VEC_LOG2_E);
        vf32_store(scores + key, weights);
        totals += weights;
    }
    return vf32_sum(totals);
}

static void attend_alone(const cpu_attention *job, size_t query) {
    const cpu_tokens *values = &job->values;
    const size_t count = visible_keys(job, query);
    float *weights = job->scratch;
    score_alone(job, query, count, weights);
    const float total = weigh_alone(job, query, count, weights);
    for (size_t i = 0; i < values->depth; i += VEC_LANES) {
        vf32 sums = {0};
        for (size_t key = 0; key < count; key++) {
            const float *value = values->data + (key * values->stride) + i;
            sums =
                vf32_fma(vf32_splat(weights[key]), vf32_load_first(value, values->depth - i), sums);
        }
        vf32_store_first(job->output.data + (query * job->output.stride) + i,
                         sums * (total == 0 ? 0 : 1 / total), values->depth - i);
    }
}

static void attend(const cpu_attention *job) {
    const size_t count = job->queries.count;
    if (count > ulna_divide_up(VEC_LANES, 8) && visible_keys(job, count - 1)) {
        attend_together(job);
        return;
    }
    for (size_t query = 0; query < count; query++) {
        attend_alone(job, query);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->attention_queries = WIDTH;
    kernels->attend = attend;
}
