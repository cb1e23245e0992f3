// ONNX Runtime's MultiHeadAttention; and its Attention and QAttention, which start with the product
// that makes queries, keys and values. Each becomes one Attention layer.
#include "formats/onnx/attention.h"
#include "formats/onnx/contrib/kv_cache.h"
#include "formats/onnx/contrib/reuse.h"
#include "formats/onnx/mapping.h"

#include <float.h>

enum { QUERIES, KEYS, VALUES, PARTS };

static ulna_onnx_attention_call start_call(ulna_onnx_node *node) {
    const int32_t heads = ulna_onnx_int(node, "num_heads", 0);
    if (heads < 1) {
        REJECT(node, "num_heads must be given, and above 0");
    }
    return (ulna_onnx_attention_call){{.query_heads = heads,
                                       .key_value_heads = heads,
                                       .scale = ulna_onnx_float(node, "scale", 0),
                                       .causal = ulna_onnx_int(node, "unidirectional", 0) == 1}};
}

// The list starts with where each sequence ends. If it is exactly twice as long as the batch, it
// goes on with where each begins.
static const ulna_tensor *within_bounds(ulna_onnx_node *node, const ulna_onnx_attention_call *a,
                                        const ulna_tensor *list) {
    list = cast(node, list, ULNA_INT64);
    const ulna_tensor *batch = length_of(node, a->queries, 0);
    const ulna_tensor *items = count_to(node, batch);
    const ulna_tensor *doubled = with_number(node, ULNA_MUL, batch, 2);
    const ulna_tensor *has_starts =
        cast(node, binary(node, ULNA_EQUAL, length_of(node, list, 0), doubled), ULNA_INT64);
    const ulna_tensor *first_start = binary(node, ULNA_MUL, batch, has_starts);
    const ulna_tensor *starts = gather(node, list, binary(node, ULNA_ADD, items, first_start), 0);
    starts = along_axis(node, binary(node, ULNA_MUL, starts, has_starts), 0, 4);
    const ulna_tensor *ends = along_axis(node, gather(node, list, items, 0), 0, 4);
    const ulna_tensor *keys = count_to(node, length_of(node, a->keys, -2));
    return binary(node, ULNA_AND, binary(node, ULNA_GREATER_EQUAL, keys, starts),
                  binary(node, ULNA_LESS, keys, ends));
}

static const ulna_tensor *visible_keys(ulna_onnx_node *node, const ulna_onnx_attention_call *a,
                                       const ulna_tensor *padding) {
    switch (need_rank(node, padding)) {
    case 1:
        return within_bounds(node, a, padding);
    case 2:
        return UNSQUEEZE(node, with_number(node, ULNA_GREATER, padding, 0), 1, 2);
    case 3:
        return UNSQUEEZE(node, with_number(node, ULNA_GREATER, padding, 0), 1);
    default:
        return REFUSE(node, "a mask of rank %d is not supported", rank_of(padding));
    }
}

// Padding is not hidden outright: mask_filter_value is added to its scores.
static const ulna_tensor *build_mask(ulna_onnx_node *node, const ulna_onnx_attention_call *a,
                                     const ulna_tensor *padding, const ulna_tensor *bias) {
    const float penalty = ulna_onnx_float(node, "mask_filter_value", -10000);
    if (!padding) {
        return bias;
    }
    const ulna_tensor *mask =
        keep_where(node, visible_keys(node, a, padding), scalar(node, ULNA_FLOAT32, 0), penalty);
    return bias ? binary(node, ULNA_ADD, cast(node, bias, ULNA_FLOAT32), mask) : mask;
}

static const ulna_tensor *add_layer(ulna_onnx_node *node, const ulna_onnx_attention_call *a) {
    return ulna_add_attention(node->network, NULL, a->queries, a->keys, a->values, a->mask,
                              a->desc.causal ? a->offset : NULL, &a->desc);
}

// The new keys or values, unpacked, after those of the past if there are any.
static const ulna_tensor *append(ulna_onnx_node *node, const ulna_tensor *past,
                                 const ulna_tensor *x, int32_t heads) {
    const ulna_tensor *parts[] = {past, ulna_onnx_unpack_heads(node, x, heads)};
    return past ? ulna_add_concat(node->network, NULL, parts, 2, 2) : parts[1];
}

// ---- Attention and QAttention

// `projected` holds the queries, keys and values side by side, and `past` has keys and values
// stacked.
static const ulna_tensor *attend_to_self(ulna_onnx_node *node, const ulna_tensor *projected,
                                         const ulna_tensor *padding, const ulna_tensor *past,
                                         const ulna_tensor *bias) {
    ulna_onnx_attention_call a = start_call(node);
    if (ulna_onnx_int(node, "do_rotary", 0) ||
        ulna_onnx_int(node, "past_present_share_buffer", 0)) {
        return REFUSE(node, "do_rotary and past_present_share_buffer are not supported");
    }
    ulna_onnx_ignore(node, "rotary_embedding_dim"); // it is for do_rotary
    const ulna_tensor *parts[PARTS] = {NULL};
    ulna_add_split(node->network, NULL, with_rank(node, projected, 3),
                   ulna_onnx_constant(node, "qkv_hidden_sizes"), 2, parts, PARTS);
    if (past || ulna_onnx_wants(node, 1)) {
        for (int64_t i = KEYS; i < PARTS; i++) {
            const ulna_tensor *own = past ? gather(node, past, integer(node, i - KEYS), 0) : NULL;
            parts[i] = append(node, own, parts[i], a.desc.key_value_heads);
        }
    }
    if (ulna_onnx_wants(node, 1)) {
        node->outputs[1] = ulna_add_stack(node->network, NULL, parts + KEYS, 2, 0);
    }
    a.queries = parts[QUERIES];
    a.keys = parts[KEYS];
    a.values = parts[VALUES];
    a.offset = past ? length_list(node, past, 3) : NULL;
    a.mask = build_mask(node, &a, padding, bias);
    return add_layer(node, &a);
}

static const ulna_tensor *map_attention(ulna_onnx_node *node) {
    enum { X, WEIGHTS, BIAS, PADDING, PAST, SCORE_BIAS };
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_tensor *projected =
        ulna_add_matmul(node->network, NULL, inputs[X], inputs[WEIGHTS], inputs[BIAS], NULL);
    return attend_to_self(node, projected, inputs[PADDING], inputs[PAST], inputs[SCORE_BIAS]);
}

static const ulna_tensor *map_quantized_attention(ulna_onnx_node *node) {
    enum { X, WEIGHTS, BIAS, X_SCALE, SCALES, PADDING, X_ZERO_POINT, ZERO_POINTS, PAST };
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_tensor *projected = MAP_AS(node, "com.microsoft:MatMulIntegerToFloat", inputs[X],
                                          inputs[WEIGHTS], inputs[X_SCALE], inputs[SCALES],
                                          inputs[X_ZERO_POINT], inputs[ZERO_POINTS], inputs[BIAS]);
    return attend_to_self(node, projected, inputs[PADDING], inputs[PAST], NULL);
}

// ---- MultiHeadAttention

enum { BIAS = PARTS, PADDING, SCORE_BIAS, PAST_KEYS, PAST_VALUES, PAST_LENGTH, BEAM_SOURCES };

// An input with its third of the bias. Keys and values that come unpacked have had theirs.
static const ulna_tensor *with_bias(ulna_onnx_node *node, size_t input) {
    const ulna_tensor *x = node->inputs[input];
    if (!node->inputs[BIAS] || (input != QUERIES && need_rank(node, x) == 4)) {
        return x;
    }
    const ulna_tensor *width = length_list(node, node->inputs[QUERIES], 2);
    const ulna_tensor *start = with_number(node, ULNA_MUL, width, (double)input);
    const ulna_tensor *end =
        input == VALUES ? INTEGERS(node, TO_END) : binary(node, ULNA_ADD, start, width);
    return binary(node, ULNA_ADD, x, slice(node, node->inputs[BIAS], start, end, NULL));
}

// `input` is KEYS or VALUES, which are also the positions of their outputs. With a PAST_LENGTH, the
// past is a buffer of which only `used` rows hold tokens.
static const ulna_tensor *with_past(ulna_onnx_node *node, size_t input, int32_t heads,
                                    const ulna_tensor *used) {
    const ulna_tensor *x = with_bias(node, input);
    const ulna_tensor *past = node->inputs[input - KEYS + PAST_KEYS];
    if (past && node->inputs[PAST_LENGTH]) {
        const ulna_tensor *places = ulna_onnx_cache_places(node, length_of(node, x, 0), heads,
                                                           ulna_onnx_positions_from(node, used, x));
        node->outputs[input] = ulna_onnx_write_cache(node, past, x, places);
        const ulna_tensor *end = binary(node, ULNA_ADD, used, length_list(node, x, 1));
        return slice(node, node->outputs[input], INTEGERS(node, 0), end, INTEGERS(node, 2));
    }
    if (past || ulna_onnx_wants(node, input)) {
        x = node->outputs[input] = append(node, past, x, heads);
    }
    return x;
}

static const ulna_tensor *past_length(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    if (!inputs[PAST_KEYS]) {
        return INTEGERS(node, 0);
    }
    return inputs[PAST_LENGTH] ? as_list(node, cast(node, inputs[PAST_LENGTH], ULNA_INT64))
                               : length_list(node, inputs[PAST_KEYS], 2);
}

static bool has_a_key_for_each_query(const ulna_onnx_node *node) {
    const int64_t queries = dim_of(node->inputs[QUERIES], 1);
    return queries >= 0 && queries == dim_of(node->inputs[KEYS], -2);
}

// The last query sees every key, even where more keys are new than queries.
static const ulna_tensor *causal_mask(ulna_onnx_node *node, const ulna_onnx_attention_call *a) {
    const ulna_tensor *query_count = length_of(node, a->queries, 1);
    const ulna_tensor *key_count = length_of(node, a->keys, -2);
    const ulna_tensor *queries = UNSQUEEZE(node, count_to(node, query_count), 1);
    const ulna_tensor *is_last =
        binary(node, ULNA_EQUAL, queries, with_number(node, ULNA_SUB, query_count, 1));
    const ulna_tensor *reach =
        where(node, is_last, key_count, binary(node, ULNA_ADD, queries, a->offset));
    return binary(node, ULNA_LESS_EQUAL, count_to(node, key_count), reach);
}

static const ulna_tensor *map_multi_head_attention(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    ulna_onnx_attention_call a = start_call(node);
    if (!inputs[KEYS] || !inputs[VALUES]) {
        return REFUSE(node, "packed QKV and packed KV are not supported");
    }
    if (inputs[BEAM_SOURCES]) {
        return REFUSE(node, "cache_indirection is not supported");
    }
    if (!inputs[PAST_KEYS] != !inputs[PAST_VALUES]) {
        return REJECT(node, "past_key and past_value must be given together");
    }
    const ulna_tensor *used = past_length(node);
    a.queries = with_bias(node, QUERIES);
    a.keys = with_past(node, KEYS, a.desc.key_value_heads, used);
    a.values = with_past(node, VALUES, a.desc.key_value_heads, used);
    a.mask = build_mask(node, &a, inputs[PADDING], inputs[SCORE_BIAS]);
    a.offset = used;
    const bool is_causal = a.desc.causal;
    if (is_causal && !has_a_key_for_each_query(node)) {
        a.mask = ulna_onnx_hide(node, a.mask, causal_mask(node, &a));
        a.desc.causal = false;
    }
    if (ulna_onnx_wants(node, 3)) { // where the future has the lowest float, not -infinity
        const ulna_tensor *scores = ulna_onnx_scores_at(node, &a, ULNA_SCORES_MASKED);
        node->outputs[3] = is_causal ? with_number(node, ULNA_MAX, scores, -FLT_MAX) : scores;
    }
    return add_layer(node, &a);
}

const ulna_onnx_mapping ulna_onnx_multi_head_attention[] = {
    {"com.microsoft:Attention", map_attention, 2, 7},
    {"com.microsoft:MultiHeadAttention", map_multi_head_attention, 1, 10},
    {"com.microsoft:QAttention", map_quantized_attention, 5, 9},
    {0},
};
