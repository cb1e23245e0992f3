// Attention on NVIDIA's matrix units, in one pass over the keys. Each of a group's WARPS has 16
// queries of one head, and keeps them, their scores for KEYS keys and their output in registers.
// Keys and values take turns in two buffers of local memory. Where queries are few, SPLITS warps
// have the same ones, take turns at the keys, and merge their sums at the end.
//
// The host also defines KEY_PACKS and VALUE_PACKS, the depths in packs, each padded to a multiple
// of 4; and ADJUSTED if scores are masked or capped. LANES is 4.
#include "nvidia_matrix.cl"
#include "scores.cl"

#define GROUP_SIZE (32 * WARPS)
#define QUERIES (16 * WARPS / SPLITS)
#define STAGE_KEYS (KEYS * SPLITS)
#define PACK (16 / WEIGHT_SIZE)
#define SCORE_FRAGMENTS (KEYS / 8)
#define OUTPUT_FRAGMENTS (VALUE_PACKS * PACK / 8)

// With an odd number of packs, eight lines fall in different banks.
#define KEY_PITCH ((KEY_PACKS + 1) * 16)
#define VALUE_PITCH ((VALUE_PACKS + 1) * 16)
#define STAGE_BYTES (STAGE_KEYS * (KEY_PITCH + VALUE_PITCH))

#if WEIGHT_SIZE == 2
typedef ushort element;
#else
typedef float element;
#endif

// One head's keys or values.
typedef struct matrix {
    global const element *first;
    int stride, depth;
} matrix;

// What is past the last key or the depth becomes zeros.
static inline void fetch(matrix from, int packs, int first, int count, uint to) {
#pragma unroll
    for (int i = 0; i < (STAGE_KEYS * packs + GROUP_SIZE - 1) / GROUP_SIZE; i++) {
        const uint number = i * GROUP_SIZE + (uint)get_local_id(0);
        const int line = number / packs, pack = number % packs;
        if (STAGE_KEYS * packs % GROUP_SIZE == 0 || line < STAGE_KEYS) {
            START_COPY("cg", to + (line * (packs + 1) + pack) * 16,
                       from.first + (uint)((first + line) * from.stride + pack * PACK),
                       first + line < count && pack * PACK < from.depth);
        }
    }
}

// A lane's part in two queries, which are 8 apart: `x` and `y` of each pair.
typedef struct warp_state {
    uint4 queries[KEY_PACKS / 2];
    float4 sums[OUTPUT_FRAGMENTS];
    float2 top, total;
    int2 visible, mask_start;
} warp_state;

static inline void load_queries(warp_state *own, global const char *queries, int2 starts,
                                int depth) {
    global const uint *upper = (global const uint *)(queries + (size_t)starts.x * WEIGHT_SIZE);
    global const uint *lower = (global const uint *)(queries + (size_t)starts.y * WEIGHT_SIZE);
#pragma unroll
    for (int i = 0; i < KEY_PACKS / 2; i++) {
        const int word = i * 8 + (uint)get_local_id(0) % 4;
        own->queries[i].lo = 2 * i * PACK < depth ? (uint2)(upper[word], lower[word]) : (uint2)0;
        own->queries[i].hi =
            (2 * i + 1) * PACK < depth ? (uint2)(upper[word + 4], lower[word + 4]) : (uint2)0;
    }
}

static inline void multiply_keys(const warp_state *own, uint keys, float4 *scores) {
    const uint lane = (uint)get_local_id(0) % 32;
    const uint place = keys + lane % 8 * KEY_PITCH + lane / 8 * 16;
#pragma unroll
    for (int i = 0; i < KEY_PACKS / 4; i++) {
        const operand near = make_operand(own->queries[2 * i]);
        const operand far = make_operand(own->queries[2 * i + 1]);
#pragma unroll
        for (int j = 0; j < SCORE_FRAGMENTS; j++) {
            const operand some = make_operand(load_fragments(place + j * 8 * KEY_PITCH + i * 64));
            scores[j] = multiply_fragments(near, far, some, i ? scores[j] : (float4)0.0f);
        }
    }
}

static inline float adjust(const attention_parameters *p, global const char *mask, float product,
                           int key, int visible, int mask_start) {
    if (key >= visible) {
        return -INFINITY;
    }
    return ADJUSTED ? score_of(p, product, mask, mask_start + key * p->mask_key_stride)
                    : product * p->scale;
}

static inline void adjust_all(const attention_parameters *p, global const char *mask,
                              const warp_state *own, int first, float4 *scores) {
    const bool is_plain = !ADJUSTED && first + KEYS <= own->visible.x;
    if (is_plain) {
#pragma unroll
        for (int j = 0; j < SCORE_FRAGMENTS; j++) {
            scores[j] *= p->scale;
        }
        return;
    }
#pragma unroll
    for (int j = 0; j < SCORE_FRAGMENTS; j++) {
        const int key = first + j * 8 + (uint)get_local_id(0) % 4 * 2;
        scores[j].x = adjust(p, mask, scores[j].x, key, own->visible.x, own->mask_start.x);
        scores[j].y = adjust(p, mask, scores[j].y, key + 1, own->visible.x, own->mask_start.x);
        scores[j].z = adjust(p, mask, scores[j].z, key, own->visible.y, own->mask_start.y);
        scores[j].w = adjust(p, mask, scores[j].w, key + 1, own->visible.y, own->mask_start.y);
    }
}

static inline float2 exchange_both(float2 values, int bits) {
    return (float2)(exchange(values.x, bits), exchange(values.y, bits));
}

// Turns scores into weights, and rescales what was summed so far to the new top score.
static inline void weigh(warp_state *own, float4 *scores) {
    float2 top = own->top;
#pragma unroll
    for (int j = 0; j < SCORE_FRAGMENTS; j++) {
        top = fmax(top, fmax(scores[j].even, scores[j].odd));
    }
    top = fmax(top, exchange_both(top, 1));
    top = fmax(top, exchange_both(top, 2));
    const float4 rescale = quick_exp2((own->top - top).xxyy * M_LOG2E_F);
    own->top = top;
    own->total *= rescale.even;
#pragma unroll
    for (int j = 0; j < SCORE_FRAGMENTS; j++) {
        scores[j] = quick_exp2((scores[j] - top.xxyy) * M_LOG2E_F);
        own->total += scores[j].even + scores[j].odd;
    }
#pragma unroll
    for (int j = 0; j < OUTPUT_FRAGMENTS; j++) {
        own->sums[j] *= rescale;
    }
}

// The fragments of weights are already where a product wants its rows. In float32 that holds once
// each lane's two keys count as being 4 apart, so the values are read in that order.
static inline void multiply_values(warp_state *own, uint values, const float4 *weights) {
    const uint lane = (uint)get_local_id(0) % 32;
#pragma unroll
    for (int i = 0; i < KEYS / (4 * PACK); i++) {
#if WEIGHT_SIZE == 2
#define ROWS_OF(a, b) make_operand((uint4)(narrow_4(weights[a]), narrow_4(weights[b])))
        const operand near = ROWS_OF(4 * i, 4 * i + 1), far = ROWS_OF(4 * i + 2, 4 * i + 3);
        const uint place = values + (i * 32 + lane) * VALUE_PITCH;
#define VALUES(j) load_transposed_fragments(place + j * 16)
#else
        const operand near = make_operand(as_uint4(weights[2 * i].xzyw));
        const operand far = make_operand(as_uint4(weights[2 * i + 1].xzyw));
        const uint place = values + (i * 16 + lane % 4 * 2) * VALUE_PITCH + lane / 4 * 4;
#define VALUE(j, key) load_word(place + key * VALUE_PITCH + j * 32)
#define VALUES(j) (uint4)(VALUE(j, 0), VALUE(j, 1), VALUE(j, 8), VALUE(j, 9))
#endif
#pragma unroll
        for (int j = 0; j < OUTPUT_FRAGMENTS; j++) {
            own->sums[j] = multiply_fragments(near, far, make_operand(VALUES(j)), own->sums[j]);
        }
    }
}

// Leaves the whole sums with the first of the warps that have the same queries.
static inline void merge_splits(warp_state *own, local float4 *memory) {
    local float4 *room = memory + get_local_id(0);
    const bool is_first = (uint)get_local_id(0) / 32 % SPLITS == 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int j = 0; j <= OUTPUT_FRAGMENTS && !is_first; j++) {
        room[j * GROUP_SIZE] = j ? own->sums[j - 1] : (float4)(own->top, own->total);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int other = 32; other < SPLITS * 32 && is_first; other += 32) {
        const float2 top = fmax(own->top, room[other].lo);
        const float4 rescale =
            quick_exp2(((float4)(own->top, room[other].lo) - top.xyxy) * M_LOG2E_F);
        own->top = top;
        own->total = own->total * rescale.lo + room[other].hi * rescale.hi;
#pragma unroll
        for (int j = 0; j < OUTPUT_FRAGMENTS; j++) {
            own->sums[j] =
                mad(own->sums[j], rescale.xxyy, room[other + (j + 1) * GROUP_SIZE] * rescale.zzww);
        }
    }
}

// A hidden key's value is multiplied by 0, which spoils the sum if it is not finite. So sums that
// come out as NaN are worked out again, without those keys.
static float4 sum_visible(const attention_parameters *p, global const char *mask,
                          global const element *query, matrix keys, matrix values, int channel,
                          int visible, int mask_start, float top) {
    float4 sum = 0.0f;
#pragma unroll 1
    for (int key = 0; key < visible; key++) {
        float product = 0;
#pragma unroll 1
        for (int d = 0; d < keys.depth; d += 4) {
            product +=
                dot(LOAD(INPUT, 4, query, d), LOAD(INPUT, 4, keys.first, key * keys.stride + d));
        }
        const float score = adjust(p, mask, product, key, visible, mask_start);
        if (score != -INFINITY) {
            sum += exp(score - top) * LOAD(INPUT, 4, values.first, key * values.stride + channel);
        }
    }
    return sum;
}

// Neighbouring lanes swap halves of two fragments, so that each has four adjacent channels.
static inline float4 take_channels(const warp_state *own, int pair, bool is_lower) {
    const bool is_odd = get_local_id(0) & 1;
    const float2 left = is_lower ? own->sums[2 * pair].hi : own->sums[2 * pair].lo;
    const float2 right = is_lower ? own->sums[2 * pair + 1].hi : own->sums[2 * pair + 1].lo;
    const float2 other = exchange_both(is_odd ? left : right, 1);
    return is_odd ? (float4)(other, right) : (float4)(left, other);
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
nvidia_attention(const attention_parameters p, TENSOR(queries), TENSOR(keys), TENSOR(values),
                 TENSOR(mask), TENSOR(offsets), EPILOGUE_PARAMETERS) {
    local float4 memory[2 * STAGE_BYTES / 16] __attribute__((aligned(128)));
    const uint ring = (uint)(size_t)memory;
    const uint item = get_local_id(0);
    int batch = get_group_id(0);
    const int first_query = peel(&batch, p.slices) * QUERIES;
    const int head = peel(&batch, p.heads);
    const int last_query = p.query_count.value - 1;
    const matrix keys = {(global const element *)AT(keys) +
                             start_of(p.keys, batch, divide(head, p.heads_per_key), 0),
                         p.keys.token, p.depth};
    const matrix values = {(global const element *)AT(values) +
                               start_of(p.values, batch, divide(head, p.heads_per_key), 0),
                           p.values.token, p.value_depth};
    const int count =
        count_visible(&p, AT(offsets), batch, min(first_query + QUERIES - 1, last_query));
    fetch(keys, KEY_PACKS, 0, count, ring);
    fetch(values, VALUE_PACKS, 0, count, ring + STAGE_KEYS * KEY_PITCH);
    END_BATCH_OF_COPIES();

    // Queries past the end repeat the last.
    const int warp_query = first_query + item / 32 / SPLITS * 16;
    const int own_keys = item / 32 % SPLITS * KEYS; // within a stage
    const int2 query = min(warp_query + (int)(item % 32 / 4) + (int2)(0, 8), (int2)last_query);
    const int2 query_start = start_of(p.queries, batch, head, 0) + query * p.queries.token;
    warp_state own = {.top = (float2)-FLT_MAX};
    own.visible = (int2)(count_visible(&p, AT(offsets), batch, query.x),
                         count_visible(&p, AT(offsets), batch, query.y));
    own.mask_start = start_of(p.mask, batch, head, 0) + query * p.mask.token;
    load_queries(&own, AT(queries), query_start, p.depth);

    uint stage = ring;
#pragma unroll 1
    for (int first = 0; first < count; first += STAGE_KEYS) {
        const uint next = 2 * ring + STAGE_BYTES - stage;
        AWAIT_ALL_BATCHES_BUT(0);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + STAGE_KEYS < count) {
            fetch(keys, KEY_PACKS, first + STAGE_KEYS, count, next);
            fetch(values, VALUE_PACKS, first + STAGE_KEYS, count, next + STAGE_KEYS * KEY_PITCH);
        }
        END_BATCH_OF_COPIES();
        if (warp_query <= last_query && first + own_keys < count) {
            float4 scores[SCORE_FRAGMENTS];
            multiply_keys(&own, stage + own_keys * KEY_PITCH, scores);
            adjust_all(&p, AT(mask), &own, first + own_keys, scores);
            weigh(&own, scores);
            multiply_values(&own, stage + STAGE_KEYS * KEY_PITCH + own_keys * VALUE_PITCH, scores);
        }
        stage = next;
    }
    AWAIT_ALL_BATCHES_BUT(0);
    if (SPLITS > 1) {
        merge_splits(&own, memory);
    }
    if (warp_query > last_query || own_keys) {
        return;
    }

    const epilogue last = TAKE_EPILOGUE;
    own.total += exchange_both(own.total, 1);
    own.total += exchange_both(own.total, 2);
    const float2 factor = own.total == 0.0f ? (float2)0.0f : 1.0f / own.total;
    const int2 output_start = start_of(p.output, batch, head, 0) + query * p.output.token;
    const int first_channel = item % 2 * 8 + item % 4 / 2 * 4;
#define OF(pair, n) (n % 2 ? pair.y : pair.x)
    uint spoilt = 0;
#pragma unroll
    for (int n = 0; n < OUTPUT_FRAGMENTS; n++) {
        const float4 sum = take_channels(&own, n / 2, n % 2);
        const int channel = first_channel + n / 2 * 16;
        if (channel < p.value_depth) {
            spoilt |= (uint)isnan(sum.x + sum.y + sum.z + sum.w) << n;
            store_results(&last, sum * OF(factor, n), OF(output_start, n) + channel);
        }
    }
#pragma unroll 1
    for (int n = 0; spoilt >> n; n++) {
        const int channel = first_channel + n / 2 * 16;
        if (spoilt >> n & 1) {
            const float4 sum = sum_visible(
                &p, AT(mask), (global const element *)AT(queries) + OF(query_start, n), keys,
                values, channel, OF(own.visible, n), OF(own.mask_start, n), OF(own.top, n));
            store_results(&last, sum * OF(factor, n), OF(output_start, n) + channel);
        }
    }
}
