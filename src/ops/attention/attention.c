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
    {ULNA_FIELD(ulna_attention_desc, broadcasts, INT32)},
    {ULNA_FIELD(ulna_attention_desc, hidden_score, FLOAT)},
    {0},
};

typedef struct sizes {
    ulna_heads queries, keys, values, output;
    ulna_shape scores;
} sizes;

static bool broadcasts_to(int64_t size, int64_t whole) {
    return size == 1 || ulna_dims_agree(size, whole);
}

// Of a mask that may be NULL, as if it had all four axes.
static int64_t mask_dim(const ulna_tensor *mask, int32_t axis) {
    const bool has_axis = mask && (mask->shape.rank < 0 || mask->shape.rank >= 4 - axis);
    return has_axis ? ulna_dim(mask, axis - 4) : 1;
}

static void broadcast_output(sizes *s, const ulna_tensor *mask) {
    ulna_heads *output = &s->output;
    output->batch = ulna_broadcast_dim(ulna_broadcast_dim(output->batch, mask_dim(mask, 0)),
                                       ulna_broadcast_dim(s->keys.batch, s->values.batch));
    if (!output->packed) {
        output->heads = ulna_broadcast_dim(ulna_broadcast_dim(output->heads, mask_dim(mask, 1)),
                                           ulna_broadcast_dim(s->keys.heads, s->values.heads));
    }
    output->length = ulna_broadcast_dim(output->length, mask_dim(mask, 2));
}

static sizes sizes_of(const ulna_op_call *call) {
    const ulna_attention_desc *desc = call->desc;
    sizes s = {ulna_heads_of(call->inputs[QUERIES], desc->query_heads),
               ulna_heads_of(call->inputs[KEYS], desc->key_value_heads),
               ulna_heads_of(call->inputs[VALUES], desc->key_value_heads)};
    s.output = s.queries;
    s.output.depth = s.values.depth;
    if (desc->broadcasts) {
        broadcast_output(&s, call->inputs[MASK]);
    }
    const int64_t keys = desc->broadcasts ? s.values.length : s.keys.length;
    s.scores = (ulna_shape)ULNA_SHAPE(s.output.batch, s.output.heads, s.output.length, keys);
    return s;
}

// These two give NULL if the sizes fit.
static const char *fault_in_matching(const sizes *s) {
    if (!ulna_dims_agree(s->queries.batch, s->keys.batch) ||
        !ulna_dims_agree(s->queries.batch, s->values.batch)) {
        return "their batches differ";
    }
    if (!ulna_dims_agree(s->keys.heads, s->values.heads) ||
        !ulna_dims_agree(s->keys.length, s->values.length)) {
        return "keys and values differ in heads or length";
    }
    if (s->queries.heads > 0 && s->keys.heads >= 0 &&
        (s->keys.heads == 0 || s->queries.heads % s->keys.heads)) {
        return "the query heads are not a multiple of the key heads";
    }
    return NULL;
}

static const char *fault_in_broadcasting(const sizes *s, bool is_grouped) {
    if (!broadcasts_to(s->keys.batch, s->output.batch) ||
        !broadcasts_to(s->values.batch, s->output.batch)) {
        return "their batches do not broadcast";
    }
    if (!is_grouped && (!broadcasts_to(s->keys.heads, s->output.heads) ||
                        !broadcasts_to(s->values.heads, s->output.heads))) {
        return "their heads do not broadcast";
    }
    return broadcasts_to(s->keys.length, s->values.length) ? NULL
                                                           : "keys and values differ in length";
}

static ulna_status check_sizes(const ulna_op_call *call, const sizes *s) {
    const ulna_attention_desc *desc = call->desc;
    const char *fault = desc->broadcasts ? fault_in_broadcasting(s, ulna_states_groups(desc))
                                         : fault_in_matching(s);
    if (!fault && !ulna_dims_agree(s->queries.depth, s->keys.depth)) {
        fault = "queries and keys differ in depth";
    }
    if (!fault) {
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
                                  &(ulna_shape)ULNA_SHAPE(s->output.batch));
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
    const ulna_heads *y = &s.output;
    if (y->packed) {
        const int64_t width = y->depth < 0 ? ULNA_UNKNOWN : ulna_int_mul(y->heads, y->depth);
        call->outputs[0]->shape = (ulna_shape)ULNA_SHAPE(y->batch, y->length, width);
    } else if (call->inputs[QUERIES]->shape.rank >= 0) {
        call->outputs[0]->shape = (ulna_shape)ULNA_SHAPE(y->batch, y->heads, y->length, y->depth);
    }
    return ULNA_OK;
}

// One query's scores, and its output.
static size_t scratch_size(const ulna_op_call *call) {
    const sizes s = sizes_of(call);
    return ulna_size_mul((size_t)(s.values.length + s.values.depth), sizeof(double));
}

static int64_t visible_keys(const ulna_op_call *call, const sizes *s, ulna_token query) {
    const ulna_tensor *offsets = call->inputs[OFFSET];
    if (!((const ulna_attention_desc *)call->desc)->causal) {
        return s->values.length;
    }
    const size_t which = offsets && ulna_tensor_count(offsets) > 1 ? (size_t)query.batch : 0;
    const int64_t offset = offsets ? ulna_load_integer(offsets, which) : 0;
    return ulna_clamp_int(ulna_int_add(query.position + 1, offset), 0, s->values.length);
}

// The elements of an input that serve a token, which is counted in the output's batch and heads.
static const float *elements_at(const ulna_tensor *input, const ulna_heads *own, const sizes *s,
                                ulna_token token) {
    const ulna_token source = {own->batch == 1 ? 0 : token.batch,
                               token.head / (s->output.heads / own->heads),
                               own->length == 1 ? 0 : token.position};
    return (const float *)input->data + ulna_token_start(own, source);
}

static double score(const ulna_op_call *call, const sizes *s, ulna_token query, ulna_token key) {
    const ulna_attention_desc *desc = call->desc;
    const float *q = elements_at(call->inputs[QUERIES], &s->queries, s, query);
    const float *k = elements_at(call->inputs[KEYS], &s->keys, s, key);
    double dot = 0;
    for (int64_t i = 0; i < s->queries.depth; i++) {
        dot += (double)q[i] * k[i];
    }
    dot *= desc->scale != 0 ? desc->scale : 1 / sqrt(fmax((double)s->queries.depth, 1));
    return desc->softcap != 0 ? desc->softcap * tanh(dot / desc->softcap) : dot;
}

static void apply_mask(const ulna_op_call *call, ulna_token query, int64_t count, double *scores) {
    const ulna_tensor *mask = call->inputs[MASK];
    const float hidden_score = ((const ulna_attention_desc *)call->desc)->hidden_score;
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
            scores[j] = hidden_score != 0 ? hidden_score : -INFINITY;
        }
    }
}

static void attend(const ulna_op_call *call, const sizes *s, ulna_token query) {
    const int64_t count = visible_keys(call, s, query);
    double *scores = call->scratch;
    double *sums = scores + s->values.length;
    for (int64_t j = 0; j < count; j++) {
        scores[j] = score(call, s, query, (ulna_token){query.batch, query.head, j});
    }
    if (call->inputs[MASK]) {
        apply_mask(call, query, count, scores);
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
        const float *value = elements_at(call->inputs[VALUES], &s->values, s,
                                         (ulna_token){query.batch, query.head, j});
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
    } while (ulna_next_token(&s.output, &query));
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
    .flags = ULNA_PURE | ULNA_COMPUTES,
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
