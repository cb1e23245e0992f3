// Scaled dot-product attention, one query at a time.
#include "base/sizes.h"
#include "ops/attention/heads.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <math.h>
#include <ulna/ops/attention.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET, INPUT_COUNT };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_attention_desc, query_heads, INT32)},
    {ULNA_FIELD(ulna_attention_desc, key_value_heads, INT32)},
    {ULNA_FIELD(ulna_attention_desc, scale, FLOAT)},
    {ULNA_FIELD(ulna_attention_desc, softcap, FLOAT)},
    {ULNA_FIELD(ulna_attention_desc, causal, BOOL)},
    {0},
};

typedef struct sizes {
    ulna_heads queries, keys, values, output;
    ulna_shape scores;
} sizes;

static sizes sizes_of(const ulna_op_call *call) {
    const ulna_attention_desc *desc = call->desc;
    sizes s = {ulna_heads_of(call->inputs[QUERIES], desc->query_heads),
               ulna_heads_of(call->inputs[KEYS], desc->key_value_heads),
               ulna_heads_of(call->inputs[VALUES], desc->key_value_heads)};
    s.output = s.queries;
    s.output.depth = s.values.depth;
    s.scores =
        (ulna_shape)ULNA_SHAPE(s.queries.batch, s.queries.heads, s.queries.length, s.keys.length);
    return s;
}

static ulna_status check_sizes(const ulna_op_call *call, const sizes *s) {
    const char *fault = NULL;
    if (!ulna_dims_agree(s->queries.batch, s->keys.batch) ||
        !ulna_dims_agree(s->queries.batch, s->values.batch)) {
        fault = "their batches differ";
    } else if (!ulna_dims_agree(s->queries.depth, s->keys.depth)) {
        fault = "queries and keys differ in depth";
    } else if (!ulna_dims_agree(s->keys.heads, s->values.heads) ||
               !ulna_dims_agree(s->keys.length, s->values.length)) {
        fault = "keys and values differ in heads or length";
    } else if (s->queries.heads > 0 && s->keys.heads >= 0 &&
               (s->keys.heads == 0 || s->queries.heads % s->keys.heads)) {
        fault = "the query heads are not a multiple of the key heads";
    } else {
        return ULNA_OK;
    }
    return ULNA_INVALID(call, "queries %s, keys %s and values %s do not fit: %s",
                        ulna_shape_text(&call->inputs[QUERIES]->shape).text,
                        ulna_shape_text(&call->inputs[KEYS]->shape).text,
                        ulna_shape_text(&call->inputs[VALUES]->shape).text, fault);
}

static ulna_status check_masking(const ulna_op_call *call, const sizes *s) {
    const ulna_tensor *mask = call->inputs[MASK];
    const ulna_tensor *offset = call->inputs[OFFSET];
    if (mask && mask->type != ULNA_BOOL) {
        ULNA_TRY(ulna_need_real(call, mask, "a mask that is not bool"));
    }
    if (offset && !((const ulna_attention_desc *)call->desc)->causal) {
        return ULNA_INVALID(call, "only causal attention takes an offset");
    }
    ULNA_TRY(ulna_need_broadcast_to(call, mask, "the mask", &s->scores));
    ULNA_TRY(ulna_need_indices(call, offset, "the offset"));
    return ulna_need_broadcast_to(call, offset, "the offset",
                                  &(ulna_shape)ULNA_SHAPE(s->queries.batch));
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_attention_desc *desc = call->desc;
    ULNA_TRY(ulna_check_heads(call, call->inputs[QUERIES], "the queries", desc->query_heads));
    ULNA_TRY(ulna_check_heads(call, call->inputs[KEYS], "the keys", desc->key_value_heads));
    ULNA_TRY(ulna_check_heads(call, call->inputs[VALUES], "the values", desc->key_value_heads));
    const sizes s = sizes_of(call);
    ULNA_TRY(check_sizes(call, &s));
    ULNA_TRY(check_masking(call, &s));
    ulna_drop_axis_scales(call);
    ulna_shape *shape = &call->outputs[0]->shape;
    *shape = call->inputs[QUERIES]->shape;
    if (shape->rank >= 0) {
        const bool packs = s.output.packed && s.output.depth >= 0;
        shape->dims[shape->rank - 1] = ulna_int_mul(s.output.depth, packs ? s.output.heads : 1);
    }
    return ULNA_OK;
}

// One query's scores, and its output.
static size_t scratch_size(const ulna_op_call *call) {
    const sizes s = sizes_of(call);
    return ulna_size_mul((size_t)(s.keys.length + s.values.depth), sizeof(double));
}

static int64_t visible_keys(const ulna_op_call *call, const sizes *s, ulna_token query) {
    const ulna_tensor *offsets = call->inputs[OFFSET];
    if (!((const ulna_attention_desc *)call->desc)->causal) {
        return s->keys.length;
    }
    const size_t which = offsets && ulna_tensor_count(offsets) > 1 ? (size_t)query.batch : 0;
    const int64_t offset = offsets ? ulna_load_integer(offsets, which) : 0;
    return ulna_clamp_int(ulna_int_add(query.position + 1, offset), 0, s->keys.length);
}

static double score(const ulna_op_call *call, const sizes *s, ulna_token query, ulna_token key) {
    const ulna_attention_desc *desc = call->desc;
    const float *q =
        (const float *)call->inputs[QUERIES]->data + ulna_token_start(&s->queries, query);
    const float *k = (const float *)call->inputs[KEYS]->data + ulna_token_start(&s->keys, key);
    double dot = 0;
    for (int64_t i = 0; i < s->queries.depth; i++) {
        dot += (double)q[i] * k[i];
    }
    dot *= desc->scale != 0 ? desc->scale : 1 / sqrt(fmax((double)s->queries.depth, 1));
    return desc->softcap != 0 ? desc->softcap * tanh(dot / desc->softcap) : dot;
}

static void apply_mask(const ulna_tensor *mask, ulna_token query, int64_t count, double *scores) {
    const int64_t place[] = {query.batch, query.head, query.position};
    int64_t row = 0;
    for (int32_t back = mask->shape.rank; back > 1; back--) {
        const int64_t dim = ulna_dim(mask, -back);
        row = (row * dim) + (dim == 1 ? 0 : place[4 - back]);
    }
    const int64_t width = mask->shape.rank ? ulna_dim(mask, -1) : 1;
    for (int64_t j = 0; j < count; j++) {
        const double value = ulna_load_real(mask, (size_t)((row * width) + (width == 1 ? 0 : j)));
        if (mask->type != ULNA_BOOL) {
            scores[j] += value;
        } else if (value == 0) {
            scores[j] = -INFINITY;
        }
    }
}

static void attend(const ulna_op_call *call, const sizes *s, ulna_token query) {
    const int64_t count = visible_keys(call, s, query);
    const int64_t head = query.head / (s->queries.heads / s->keys.heads);
    double *scores = call->scratch;
    double *sums = scores + s->keys.length;
    for (int64_t j = 0; j < count; j++) {
        scores[j] = score(call, s, query, (ulna_token){query.batch, head, j});
    }
    if (call->inputs[MASK]) {
        apply_mask(call->inputs[MASK], query, count, scores);
    }
    double max = -INFINITY;
    for (int64_t j = 0; j < count; j++) {
        max = scores[j] > max ? scores[j] : max;
    }
    for (int64_t i = 0; i < s->values.depth; i++) {
        sums[i] = 0;
    }
    double total = 0;
    for (int64_t j = 0; j < count; j++) {
        if (scores[j] == -INFINITY) {
            continue;
        }
        const double weight = exp(scores[j] - max);
        const float *value = (const float *)call->inputs[VALUES]->data +
                             ulna_token_start(&s->values, (ulna_token){query.batch, head, j});
        for (int64_t i = 0; i < s->values.depth; i++) {
            sums[i] += weight * value[i];
        }
        total += weight;
    }
    float *output = (float *)call->outputs[0]->data + ulna_token_start(&s->output, query);
    for (int64_t i = 0; i < s->values.depth; i++) {
        output[i] = total == 0 ? 0 : (float)(sums[i] / total);
    }
}

static ulna_status run(const ulna_op_call *call) {
    const sizes s = sizes_of(call);
    ulna_token query = {0};
    do {
        attend(call, &s, query);
    } while (ulna_next_token(&s.queries, &query));
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    const sizes s = sizes_of(call);
    const int64_t scores = ulna_shape_count(&s.scores);
    if (scores < 0 || s.queries.depth < 0 || s.values.depth < 0) {
        return 0;
    }
    return ulna_work_mul((uint64_t)scores, (uint64_t)(s.queries.depth + s.values.depth));
}

const ulna_op_def ulna_op_attention_def = {
    .name = "attention",
    .flags = ULNA_COMPUTES,
    .desc_size = sizeof(ulna_attention_desc),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = INPUT_COUNT,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .widen = ulna_widen_always,
    .macs = macs,
};
