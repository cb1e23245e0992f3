// ONNX Runtime's GroupQueryAttention: rotary embedding, a cache, and attention, in one node.
//
// Each sequence of the batch has its own length, and the cache may be longer than any. So the new
// keys and values are written at those lengths, which become the causal offsets of one Attention
// layer. Rows of the cache past a sequence's length are never read, and keep what they held.
#include "formats/onnx/attention.h"
#include "formats/onnx/contrib/kv_cache.h"
#include "formats/onnx/mapping.h"

#include <math.h>

enum {
    QUERIES,
    KEYS,
    VALUES,
    PAST_KEYS,
    PAST_VALUES,
    LAST_POSITIONS, // seqlens_k
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_COUNTS, // query_seqlens
    INPUT_COUNT,
};

typedef struct grouped {
    ulna_onnx_node *node;
    ulna_onnx_attention_call call; // its offsets are rows of the cache
    int32_t window;                // negative if there is none
    bool evicts;                   // the cache holds little more than the window
    const ulna_tensor *total;      // the longest that any sequence is, as a list of one
    // For each sequence, how many tokens it had before this run, and has after it.
    const ulna_tensor *before, *after;
    const ulna_tensor *growth, *places; // how both caches are changed
} grouped;

static void check_options(const grouped *g) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *const *inputs = node->inputs;
    if (g->call.desc.query_heads < 1 || g->call.desc.key_value_heads < 1) {
        REJECT(node, "num_heads and kv_num_heads must be given, and above 0");
    } else if (!inputs[LAST_POSITIONS] || !inputs[TOTAL_LENGTH]) {
        REJECT(node, "seqlens_k or total_sequence_length is missing");
    } else if (!inputs[KEYS] != !inputs[VALUES] || !inputs[PAST_KEYS] != !inputs[PAST_VALUES]) {
        REJECT(node, "keys and values must be given together");
    } else if (g->evicts && (g->window < 1 || !inputs[PAST_KEYS])) {
        REJECT(node, "sliding_window_cache needs a local_window_size and a past");
    } else if (g->window >= 0 && !g->call.desc.causal) {
        REJECT(node, "only causal attention takes a local_window_size");
    } else if (inputs[QUERY_NORM] || inputs[KEY_NORM]) {
        REFUSE(node, "q_norm_weight and k_norm_weight are not supported");
    }
    ulna_onnx_ignore(node, "qk_norm_epsilon"); // all three are for those
    ulna_onnx_ignore(node, "q_norm_epsilon");
    ulna_onnx_ignore(node, "k_norm_epsilon");
}

// Without keys, the first input holds the heads of all three.
static void read_operands(grouped *g) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *parts[] = {with_rank(node, node->inputs[QUERIES], 3), node->inputs[KEYS],
                                  node->inputs[VALUES]};
    if (!parts[KEYS]) {
        const int64_t heads = g->call.desc.query_heads;
        const int64_t shared = g->call.desc.key_value_heads;
        const ulna_tensor *x = parts[QUERIES];
        const ulna_tensor *depth =
            binary(node, ULNA_DIV, length_of(node, x, 2), integer(node, heads + (2 * shared)));
        const ulna_tensor *sizes =
            binary(node, ULNA_MUL, INTEGERS(node, heads, shared, shared), depth);
        ulna_add_split(node->network, NULL, x, sizes, 2, parts, ULNA_COUNT_OF(parts));
    }
    g->call.queries = parts[QUERIES];
    g->call.keys = with_rank(node, parts[KEYS], 3);
    g->call.values = with_rank(node, parts[VALUES], 3);
}

static const ulna_tensor *read_list(ulna_onnx_node *node, size_t input) {
    return as_list(node, cast(node, node->inputs[input], ULNA_INT64));
}

// A sequence that is shorter than the queries is a prompt with padding after it.
static void read_lengths(grouped *g) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *added = node->inputs[QUERY_COUNTS]
                                   ? read_list(node, QUERY_COUNTS)
                                   : length_of(node, node->inputs[QUERIES], 1);
    g->total = read_list(node, TOTAL_LENGTH);
    g->after = with_number(node, ULNA_ADD, read_list(node, LAST_POSITIONS), 1);
    g->before = with_number(node, ULNA_MAX, binary(node, ULNA_SUB, g->after, added), 0);
}

// In a first prompt, ONNX Runtime counts on from the first of the given positions.
static const ulna_tensor *token_positions(const grouped *g) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *given = node->inputs[POSITIONS];
    const ulna_tensor *queries = node->inputs[QUERIES];
    if (!given) {
        return ulna_onnx_positions_from(node, g->before, queries);
    }
    if (node->inputs[QUERY_COUNTS]) {
        return given;
    }
    const ulna_tensor *first = gather(node, as_list(node, given), INTEGERS(node, 0), 0);
    const ulna_tensor *is_prompt = binary(node, ULNA_EQUAL, g->total, length_of(node, queries, 1));
    return where(node, is_prompt, ulna_onnx_positions_from(node, first, queries), given);
}

static void rotate(grouped *g) {
    ulna_onnx_node *node = g->node;
    ulna_onnx_attention_call *a = &g->call;
    const ulna_tensor *cosines = node->inputs[COSINES];
    const ulna_tensor *sines = node->inputs[SINES];
    ulna_rotary_embedding_desc desc = {a->desc.query_heads,
                                       ulna_onnx_int(node, "rotary_interleaved", 0) == 1};
    if (ulna_onnx_int(node, "do_rotary", 0) != 1) {
        return;
    }
    if (!cosines || !sines) {
        REJECT(node, "do_rotary needs cos_cache and sin_cache");
        return;
    }
    const ulna_tensor *positions = token_positions(g);
    a->queries = ulna_add_rotary_embedding(node->network, NULL, a->queries, cosines, sines,
                                           positions, &desc);
    if (node->inputs[KEYS]) { // there are none if the layer shares another's cache
        positions = slice(node, positions, INTEGERS(node, 0), length_list(node, a->keys, 1),
                          INTEGERS(node, 1));
    }
    desc.heads = a->desc.key_value_heads;
    a->keys =
        ulna_add_rotary_embedding(node->network, NULL, a->keys, cosines, sines, positions, &desc);
}

// How many of a sequence's first tokens have left a cache that evicts. Whenever it overflows, all
// go that have left the window.
static const ulna_tensor *evicted(const grouped *g, const ulna_tensor *tokens) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *capacity = length_of(node, node->inputs[PAST_KEYS], 2);
    const ulna_tensor *slack = with_number(node, ULNA_SUB, capacity, g->window);
    const ulna_tensor *at_once = with_number(node, ULNA_ADD, slack, 1);
    const ulna_tensor *excess =
        with_number(node, ULNA_MAX, binary(node, ULNA_SUB, tokens, capacity), 0);
    const ulna_tensor *times =
        binary(node, ULNA_DIV, binary(node, ULNA_ADD, excess, slack), at_once);
    return binary(node, ULNA_MUL, times, at_once);
}

// The rows that stay, from a cache that has been given room for all the new tokens.
static const ulna_tensor *evict(const grouped *g, const ulna_tensor *cache) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *first = binary(node, ULNA_SUB, evicted(g, g->after), evicted(g, g->before));
    const ulna_tensor *capacity = length_of(node, node->inputs[PAST_KEYS], 2);
    const ulna_tensor *rows =
        binary(node, ULNA_ADD, along_axis(node, first, 0, 2), count_to(node, capacity));
    rows = binary(node, ULNA_MIN, rows, with_number(node, ULNA_SUB, length_of(node, cache, 2), 1));
    return ulna_add_gather(node->network, NULL, cache, rows, &(ulna_gather_desc){2, 1});
}

// A cache grows to the total length, but not by more than is added: a length that claims tokens
// which the past lacks then fails the run.
static const ulna_tensor *growth(const grouped *g) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *added = length_list(node, g->call.keys, 1);
    if (g->evicts) {
        return added;
    }
    const ulna_tensor *missing =
        binary(node, ULNA_SUB, g->total, length_list(node, node->inputs[PAST_KEYS], 2));
    missing = with_number(node, ULNA_MAX, missing, 0);
    return node->inputs[QUERY_COUNTS] ? missing : binary(node, ULNA_MIN, missing, added);
}

// The scale of a quantised cache of KEYS or VALUES; NULL if it holds floats.
static const ulna_tensor *cache_scale(ulna_onnx_node *node, size_t input) {
    static const char *const schemes[] = {"NONE", "PER_TENSOR", "PER_CHANNEL", NULL};
    const int32_t bits = ulna_onnx_int(node, "kv_cache_bit_width", 0);
    if (!ulna_onnx_choice(node, input == KEYS ? "k_quant_type" : "v_quant_type", schemes)) {
        return NULL;
    }
    const ulna_type type = type_of(node->inputs[input - KEYS + PAST_KEYS]);
    const ulna_tensor *scale = node->inputs[input - KEYS + KEY_SCALE];
    if (!scale) {
        return REJECT(node, "a quantised cache needs k_scale and v_scale");
    }
    if (!(bits == 8 && type == ULNA_INT8) && !(bits == 4 && type == ULNA_UINT8)) {
        return REFUSE(node, "a quantised cache must have a past of int8, or of uint8 "
                            "with a kv_cache_bit_width of 4");
    }
    return scale;
}

// onnxruntime-genai leaves a cache's depth open, though only one will do. Tools that make up inputs
// go by the hint.
static void hint_past(const grouped *g, size_t input, const ulna_tensor *past) {
    const ulna_attention_desc *desc = &g->call.desc;
    const ulna_tensor *own = g->node->inputs[input];
    const int64_t width = dim_of(own ? own : g->node->inputs[QUERIES], 2);
    const int64_t heads =
        own ? desc->key_value_heads : desc->query_heads + (2 * (int64_t)desc->key_value_heads);
    const int64_t per_element = past->type == ULNA_UINT8 ? 2 : 1;
    if (!past->producer && !past->is_constant && dim_of(past, 3) < 0 && width > 0) {
        const ulna_shape hint = ULNA_SHAPE(ULNA_UNKNOWN, desc->key_value_heads, ULNA_UNKNOWN,
                                           width / heads / per_element);
        ulna_hint_shape(g->node->network, past, &hint);
    }
}

// `input` is KEYS or VALUES, which are also the positions of their outputs.
static const ulna_tensor *with_past(const grouped *g, size_t input, const ulna_tensor *x) {
    ulna_onnx_node *node = g->node;
    const int32_t heads = g->call.desc.key_value_heads;
    const ulna_tensor *past = node->inputs[input - KEYS + PAST_KEYS];
    const ulna_tensor *scale = cache_scale(node, input);
    if (!past) {
        node->outputs[input] = ulna_onnx_unpack_heads(node, x, heads);
        return node->outputs[input];
    }
    hint_past(g, input, past);
    const ulna_tensor *cache = ulna_onnx_grow_cache(node, with_rank(node, past, 4), g->growth);
    const ulna_tensor *stored = ulna_onnx_to_cache_type(node, x, scale, past->type);
    cache = ulna_onnx_write_cache(node, cache, stored, g->places);
    node->outputs[input] = g->evicts ? evict(g, cache) : cache;
    return ulna_onnx_from_cache_type(node, cache, scale, heads);
}

static void update_caches(grouped *g) {
    ulna_onnx_node *node = g->node;
    ulna_onnx_attention_call *a = &g->call;
    a->offset = g->evicts ? binary(node, ULNA_SUB, g->before, evicted(g, g->before)) : g->before;
    if (node->inputs[PAST_KEYS]) {
        // Packed keys are as long as the queries, whose positions the rotation has worked out too.
        const ulna_tensor *tokens = node->inputs[node->inputs[KEYS] ? KEYS : QUERIES];
        const ulna_tensor *rows = ulna_onnx_positions_from(node, a->offset, tokens);
        const ulna_tensor *batch = length_of(node, g->after, 0);
        g->places = ulna_onnx_cache_places(node, batch, a->desc.key_value_heads, rows);
        g->growth = growth(g);
    }
    a->keys = with_past(g, KEYS, a->keys);
    a->values = with_past(g, VALUES, a->values);
}

// The bias has a column for each position. This gives it one for each row of the cache.
static const ulna_tensor *bias_by_row(const grouped *g, const ulna_tensor *rows) {
    ulna_onnx_node *node = g->node;
    const ulna_tensor *bias = node->inputs[BIAS];
    const ulna_tensor *last = with_number(node, ULNA_SUB, length_of(node, bias, 3), 1);
    if (!g->evicts) {
        return gather(node, bias, binary(node, ULNA_MIN, rows, last), 3);
    }
    const ulna_tensor *first = along_axis(node, evicted(g, g->before), 0, 2);
    const ulna_tensor *columns = binary(node, ULNA_MIN, binary(node, ULNA_ADD, first, rows), last);
    bias = broadcast(node, bias, JOIN(node, shape_of(node, g->before), INTEGERS(node, 1, 1, 1)));
    return ulna_add_gather(node->network, NULL, bias, columns, &(ulna_gather_desc){3, 1});
}

static const ulna_tensor *build_mask(const grouped *g) {
    ulna_onnx_node *node = g->node;
    const ulna_onnx_attention_call *a = &g->call;
    if (!node->inputs[BIAS] && a->desc.causal && g->window < 0) {
        return NULL;
    }
    const ulna_tensor *rows = count_to(node, length_of(node, a->keys, 2));
    const ulna_tensor *mask = node->inputs[BIAS] ? bias_by_row(g, rows) : NULL;
    if (!a->desc.causal) {
        return ulna_onnx_hide(node, mask,
                              binary(node, ULNA_LESS, rows, along_axis(node, g->after, 0, 4)));
    }
    if (g->window < 0) {
        return mask;
    }
    const ulna_tensor *own = ulna_onnx_positions_from(node, a->offset, a->queries);
    const ulna_tensor *too_old = UNSQUEEZE(node, with_number(node, ULNA_SUB, own, g->window), 1, 3);
    return ulna_onnx_hide(node, mask, binary(node, ULNA_GREATER, rows, too_old));
}

// One more before the first of an axis.
static const ulna_tensor *zero_first(ulna_onnx_node *node, const ulna_tensor *x, int64_t axis) {
    return ulna_add_pad(node->network, NULL, x, INTEGERS(node, 1, 0), NULL, INTEGERS(node, axis),
                        ULNA_PAD_CONSTANT);
}

// A sink takes a share of each softmax and gives nothing back. It becomes a first key and value of
// zeros, whose score is the mask's alone. Smooth softmax is a sink of 0.
static void add_sinks(ulna_onnx_node *node, ulna_onnx_attention_call *a) {
    const ulna_tensor *zero = scalar(node, ULNA_FLOAT32, 0);
    const ulna_tensor *sinks = node->inputs[SINKS];
    sinks = sinks ? along_axis(node, cast(node, sinks, ULNA_FLOAT32), 1, 4) : zero;
    const ulna_tensor *others = zero;
    if (a->mask) {
        others = a->mask->type == ULNA_BOOL ? ulna_onnx_hide(node, zero, a->mask) : a->mask;
        others = zero_first(node, cast(node, others, ULNA_FLOAT32), -1);
    }
    a->keys = zero_first(node, a->keys, 2);
    a->values = zero_first(node, a->values, 2);
    a->offset = with_number(node, ULNA_ADD, a->offset, 1);
    const ulna_tensor *rows = count_to(node, length_of(node, a->keys, 2));
    a->mask = where(node, with_number(node, ULNA_EQUAL, rows, 0), sinks, others);
}

// A hidden key has a score of 0 here. `first` is the row of the first real key.
static const ulna_tensor *output_scores(const grouped *g, int64_t first) {
    enum { BEFORE_SOFTMAX = 1, AFTER_SOFTMAX };
    ulna_onnx_node *node = g->node;
    const int32_t mode = ulna_onnx_int(node, "qk_output", 0);
    if (!ulna_onnx_wants(node, 3)) {
        return NULL;
    }
    if ((mode != BEFORE_SOFTMAX && mode != AFTER_SOFTMAX) || g->evicts) {
        return REFUSE(node, "output_qk needs a qk_output of 1 or 2, and no sliding_window_cache");
    }
    const ulna_tensor *scores = ulna_onnx_scores_at(
        node, &g->call, mode == AFTER_SOFTMAX ? ULNA_SCORES_NORMALIZED : ULNA_SCORES_MASKED);
    scores = keep_where(node, with_number(node, ULNA_NOT_EQUAL, scores, -INFINITY), scores, 0);
    const ulna_tensor *start = INTEGERS(node, first);
    return slice(node, scores, start, binary(node, ULNA_ADD, start, g->total), INTEGERS(node, 3));
}

static const ulna_tensor *map_grouped_attention(ulna_onnx_node *node) {
    grouped g = {.node = node,
                 .call.desc = {.query_heads = ulna_onnx_int(node, "num_heads", 0),
                               .key_value_heads = ulna_onnx_int(node, "kv_num_heads", 0),
                               .scale = ulna_onnx_float(node, "scale", 0),
                               .softcap = fmaxf(ulna_onnx_float(node, "softcap", 0), 0),
                               .causal = ulna_onnx_int(node, "causal", 1)},
                 .window = ulna_onnx_int(node, "local_window_size", -1),
                 .evicts = ulna_onnx_int(node, "sliding_window_cache", 0)};
    ulna_onnx_attention_call *a = &g.call;
    check_options(&g);
    if (!ulna_graph_ok(node->network)) {
        return NULL;
    }
    read_operands(&g);
    read_lengths(&g);
    rotate(&g);
    update_caches(&g);
    a->mask = build_mask(&g);
    const bool has_sinks = ulna_onnx_int(node, "smooth_softmax", 0) == 1 || node->inputs[SINKS];
    if (has_sinks) {
        add_sinks(node, a);
    }
    node->outputs[3] = output_scores(&g, has_sinks);
    return ulna_add_attention(node->network, NULL, a->queries, a->keys, a->values, a->mask,
                              a->desc.causal ? a->offset : NULL, &a->desc);
}

const ulna_onnx_mapping ulna_onnx_grouped_attention[] = {
    {"com.microsoft:GroupQueryAttention", map_grouped_attention, 1, INPUT_COUNT},
    {0},
};
