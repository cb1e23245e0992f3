// Attention, with its caches, windows and optional output of scores, and rotary embeddings.
#include "formats/onnx/attention.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };

const ulna_tensor *ulna_onnx_unpack_heads(ulna_onnx_node *node, const ulna_tensor *x,
                                          int32_t heads) {
    if (need_rank(node, x) != 3) {
        return x;
    }
    if (heads < 1) {
        return REJECT(node, "inputs of rank 3 need q_num_heads and kv_num_heads");
    }
    const ulna_tensor *split = ulna_add_reshape(
        node->network, NULL, x, INTEGERS(node, 0, 0, heads, -1), &(ulna_reshape_desc){true});
    return TRANSPOSE(node, split, 0, 2, 1, 3);
}

// `input` is KEYS or VALUES, which are also the positions of their outputs.
static const ulna_tensor *with_past(ulna_onnx_node *node, size_t input, int32_t heads) {
    const ulna_tensor *past = node->inputs[input - KEYS + PAST_KEYS];
    if (!past && !ulna_onnx_wants(node, input)) {
        return node->inputs[input];
    }
    const ulna_tensor *parts[] = {past, ulna_onnx_unpack_heads(node, node->inputs[input], heads)};
    node->outputs[input] = past ? ulna_add_concat(node->network, NULL, parts, 2, 2) : parts[1];
    return node->outputs[input];
}

static const ulna_tensor *key_positions(ulna_onnx_node *node, const ulna_onnx_attention_call *a) {
    return count_to(node, length_of(node, a->keys, -2));
}

// How far each key lies after each query, as [batch or 1, 1, queries, keys].
static const ulna_tensor *distances(ulna_onnx_node *node, const ulna_onnx_attention_call *a) {
    const ulna_tensor *queries =
        UNSQUEEZE(node, count_to(node, length_of(node, a->queries, -2)), 1);
    if (a->offset) {
        queries = binary(node, ULNA_ADD, queries, along_axis(node, a->offset, 0, 4));
    }
    return binary(node, ULNA_SUB, key_positions(node, a), queries);
}

const ulna_tensor *ulna_onnx_hide(ulna_onnx_node *node, const ulna_tensor *mask,
                                  const ulna_tensor *visible) {
    if (!mask) {
        return visible;
    }
    return mask->type == ULNA_BOOL ? binary(node, ULNA_AND, mask, visible)
                                   : keep_where(node, visible, mask, -INFINITY);
}

static const ulna_tensor *build_mask(ulna_onnx_node *node, const ulna_onnx_attention_call *a) {
    const ulna_tensor *mask = node->inputs[MASK];
    if (mask && mask->type != ULNA_BOOL) {
        mask = cast(node, mask, a->queries->type);
    }
    if (mask && node->opset >= 24) { // keys past its end are hidden
        const ulna_tensor *missing =
            binary(node, ULNA_SUB, dims_of(node, a->keys, -2, -1), dims_of(node, mask, -1, TO_END));
        const ulna_tensor *hidden =
            mask->type == ULNA_BOOL ? NULL : scalar(node, mask->type, -INFINITY);
        mask = ulna_add_pad(node->network, NULL, mask,
                            JOIN(node, INTEGERS(node, 0), with_number(node, ULNA_MAX, missing, 0)),
                            hidden, INTEGERS(node, -1), ULNA_PAD_CONSTANT);
    }
    const int64_t left = ulna_onnx_int64(node, "left_window_size", -1);
    const int64_t right = ulna_onnx_int64(node, "right_window_size", -1);
    if (left >= 0) {
        mask = ulna_onnx_hide(
            node, mask, binary(node, ULNA_GREATER_EQUAL, distances(node, a), integer(node, -left)));
    }
    if (right >= 0) {
        mask = ulna_onnx_hide(
            node, mask, binary(node, ULNA_LESS_EQUAL, distances(node, a), integer(node, right)));
    }
    if (node->inputs[KEY_COUNTS]) {
        const ulna_tensor *counts = along_axis(node, node->inputs[KEY_COUNTS], 0, 4);
        mask = ulna_onnx_hide(node, mask, binary(node, ULNA_LESS, key_positions(node, a), counts));
    }
    return mask;
}

static const ulna_tensor *raw_scores(ulna_onnx_node *node, const ulna_onnx_attention_call *a) {
    const ulna_tensor *queries =
        at_least_float32(node, ulna_onnx_unpack_heads(node, a->queries, a->desc.query_heads));
    const ulna_tensor *keys =
        at_least_float32(node, ulna_onnx_unpack_heads(node, a->keys, a->desc.key_value_heads));
    const ulna_tensor *heads = length_of(node, queries, 1);
    const ulna_tensor *sharing = binary(node, ULNA_DIV, heads, length_of(node, keys, 1));
    keys = gather(node, keys, binary(node, ULNA_DIV, count_to(node, heads), sharing), 1);
    const ulna_tensor *scores = ulna_add_matmul(node->network, NULL, queries, keys, NULL,
                                                &(ulna_matmul_desc){.transpose_b = true});
    if (a->desc.scale != 0) {
        return with_number(node, ULNA_MUL, scores, a->desc.scale);
    }
    const ulna_tensor *depth = cast(node, length_of(node, queries, 3), type_of(scores));
    return binary(node, ULNA_DIV, scores, unary(node, ULNA_SQRT, depth));
}

const ulna_tensor *ulna_onnx_scores_at(ulna_onnx_node *node, const ulna_onnx_attention_call *a,
                                       ulna_onnx_score_stage stage) {
    const ulna_tensor *scores = raw_scores(node, a);
    if (stage >= ULNA_SCORES_CAPPED && a->desc.softcap != 0) {
        const ulna_unary_desc cap = {ULNA_SCALED_TANH, a->desc.softcap, 1 / a->desc.softcap};
        scores = ulna_add_unary(node->network, NULL, scores, &cap);
    }
    if (stage >= ULNA_SCORES_MASKED && a->mask) {
        scores = a->mask->type == ULNA_BOOL
                     ? ulna_onnx_hide(node, scores, a->mask)
                     : binary(node, ULNA_ADD, scores, cast(node, a->mask, type_of(scores)));
    }
    if (stage >= ULNA_SCORES_MASKED && a->desc.causal) {
        scores =
            ulna_onnx_hide(node, scores, with_number(node, ULNA_LESS_EQUAL, distances(node, a), 0));
    }
    if (stage == ULNA_SCORES_NORMALIZED) {
        const ulna_tensor *best = reduce(node, ULNA_REDUCE_MAX, scores, INTEGERS(node, -1), true);
        scores = ulna_add_softmax(node->network, NULL, scores, &(ulna_softmax_desc){-1, 1});
        scores = keep_where(node, with_number(node, ULNA_NOT_EQUAL, best, -INFINITY), scores, 0);
    }
    return cast(node, scores, type_of(a->queries));
}

static const ulna_tensor *map_attention(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    ulna_onnx_attention_call a = {
        {ulna_onnx_int(node, "q_num_heads", 0), ulna_onnx_int(node, "kv_num_heads", 0),
         ulna_onnx_float(node, "scale", 0), fmaxf(ulna_onnx_float(node, "softcap", 0), 0),
         ulna_onnx_int(node, "is_causal", 0)},
        inputs[QUERIES]};
    const int32_t stage = ulna_onnx_int(node, "qk_matmul_output_mode", 0);
    ulna_onnx_ignore(node, "softmax_precision"); // it is never coarser than float32
    if (ulna_onnx_has(node, "scale") && a.desc.scale == 0) {
        return REFUSE(node, "a scale of 0 is not supported");
    }
    if (stage < 0 || stage > 3) {
        return REFUSE(node, "qk_matmul_output_mode %d is not supported", stage);
    }
    a.keys = with_past(node, KEYS, a.desc.key_value_heads);
    a.values = with_past(node, VALUES, a.desc.key_value_heads);
    if (inputs[PAST_KEYS]) {
        a.offset = dims_of(node, inputs[PAST_KEYS], 2, 3);
    } else if (inputs[KEY_COUNTS]) {
        a.offset = binary(node, ULNA_SUB, inputs[KEY_COUNTS], length_of(node, a.queries, -2));
    }
    a.mask = build_mask(node, &a);
    if (ulna_onnx_wants(node, 3)) {
        node->outputs[3] = ulna_onnx_scores_at(node, &a, (ulna_onnx_score_stage)stage);
    }
    return ulna_add_attention(node->network, NULL, a.queries, a.keys, a.values, a.mask,
                              a.desc.causal ? a.offset : NULL, &a.desc);
}

// The tables' width tells Ulna how much of each head turns.
static const ulna_tensor *first_pairs(ulna_onnx_node *node, const ulna_tensor *table,
                                      int32_t turned) {
    if (!turned || (table->is_constant && dim_of(table, -1) == turned / 2)) {
        return table;
    }
    return gather(node, table, count_to(node, integer(node, turned / 2)), -1);
}

static const ulna_tensor *map_rotary_embedding(ulna_onnx_node *node) {
    const ulna_rotary_embedding_desc desc = {ulna_onnx_int(node, "num_heads", 0),
                                             ulna_onnx_int(node, "interleaved", 0)};
    const int32_t turned = ulna_onnx_int(node, "rotary_embedding_dim", 0);
    return ulna_add_rotary_embedding(
        node->network, NULL, node->inputs[0], first_pairs(node, node->inputs[1], turned),
        first_pairs(node, node->inputs[2], turned), node->inputs[3], &desc);
}

const ulna_onnx_mapping ulna_onnx_attention[] = {
    {"Attention", map_attention, 3, 7},
    {"RotaryEmbedding", map_rotary_embedding, 3, 4},
    {0},
};
