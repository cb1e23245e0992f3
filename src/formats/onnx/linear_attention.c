// LinearAttention, in float32: its heads are unpacked and repeated for the layer of that name.
#include "formats/onnx/mapping.h"

enum { QUERIES, KEYS, VALUES, PAST, DECAY, BETA };

// An input of [batch, tokens, width], in that shape.
static const ulna_tensor *unpack(ulna_onnx_node *node, size_t input, const ulna_tensor *shape) {
    const ulna_tensor *x = cast(node, with_rank(node, node->inputs[input], 3), ULNA_FLOAT32);
    return ulna_add_reshape(node->network, NULL, x, shape, &(ulna_reshape_desc){true});
}

static const ulna_tensor *repeat_heads(ulna_onnx_node *node, const ulna_tensor *x, int32_t heads,
                                       int32_t wanted) {
    const int32_t times = wanted / heads;
    return times == 1
               ? x
               : gather(node, x,
                        with_number(node, ULNA_DIV, count_to(node, integer(node, wanted)), times),
                        2);
}

static bool read_operands(ulna_onnx_node *node, ulna_linear_attention_inputs *all) {
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    const int rule = ulna_onnx_choice(node, "update_rule", rules);
    const int32_t query_heads = ulna_onnx_int(node, "q_num_heads", 0);
    const int32_t key_heads = ulna_onnx_int(node, "kv_num_heads", 0);
    const int32_t value_heads = ulna_onnx_int(node, "v_num_heads", 0);
    const int32_t heads = value_heads ? value_heads : key_heads;
    if (query_heads < 1 || key_heads < 1 || heads < 1 || query_heads % key_heads ||
        heads % key_heads || (value_heads && query_heads != key_heads)) {
        REJECT(node, "%d query, %d key and %d value heads do not fit together", query_heads,
               key_heads, heads);
        return false;
    }
    if ((rule == GATED_DELTA || rule == GATED) != (node->inputs[DECAY] != NULL) ||
        (rule == GATED_DELTA || rule == DELTA) != (node->inputs[BETA] != NULL)) {
        REJECT(node, "its decay and beta do not fit the rule '%s'", rules[rule]);
        return false;
    }
    const ulna_tensor *queries =
        unpack(node, QUERIES, INTEGERS(node, 0, 0, key_heads, query_heads / key_heads, -1));
    const ulna_tensor *keys = unpack(node, KEYS, INTEGERS(node, 0, 0, key_heads, -1));
    const ulna_tensor *by_head = INTEGERS(node, 0, 0, heads, -1);
    all->queries = repeat_heads(node, queries, key_heads, heads);
    all->keys = repeat_heads(node, keys, key_heads, heads);
    all->values = unpack(node, VALUES, by_head);
    if (node->inputs[DECAY]) {
        all->decay = broadcast(node, unary(node, ULNA_EXP, unpack(node, DECAY, by_head)),
                               shape_of(node, all->keys));
    }
    if (node->inputs[BETA]) {
        all->beta =
            broadcast(node, cast(node, with_rank(node, node->inputs[BETA], 3), ULNA_FLOAT32),
                      dims_of(node, all->keys, 0, 3));
    }
    return ulna_graph_ok(node->network);
}

static const ulna_tensor *scaled(ulna_onnx_node *node, const ulna_tensor *y,
                                 const ulna_linear_attention_inputs *all) {
    const float scale = ulna_onnx_float(node, "scale", 0);
    const ulna_tensor *depth = cast(node, length_of(node, all->keys, 3), ULNA_FLOAT32);
    return scale != 0 ? with_number(node, ULNA_MUL, y, scale)
                      : binary(node, ULNA_DIV, y, unary(node, ULNA_SQRT, depth));
}

static const ulna_tensor *map_linear_attention(ulna_onnx_node *node) {
    ulna_linear_attention_inputs all = {0};
    ulna_onnx_ignore(node, "chunk_size");
    if (!read_operands(node, &all)) {
        return NULL;
    }
    const ulna_tensor *past = node->inputs[PAST];
    const ulna_tensor *width = length_list(node, all.values, 3);
    all.state = past ? cast(node, with_rank(node, past, 4), ULNA_FLOAT32)
                     : filled(node, ULNA_FLOAT32, 0,
                              JOIN(node, length_list(node, all.keys, 0),
                                   dims_of(node, all.keys, 2, 4), width));
    const ulna_tensor *results[3] = {0};
    const size_t count = ulna_onnx_wants(node, 2) ? 3 : 2;
    if (!ulna_add_linear_attention(node->network, NULL, &all, results, count)) {
        return NULL;
    }
    const ulna_type type = node->inputs[QUERIES]->type;
    for (size_t i = 1; i < count; i++) {
        node->outputs[i] = cast(node, results[i], past ? past->type : type);
    }
    const ulna_tensor *packed = binary(node, ULNA_MUL, extent_of(node, all.queries, 2, 4), width);
    const ulna_tensor *y =
        reshape(node, results[0], JOIN(node, dims_of(node, all.values, 0, 2), packed));
    return cast(node, scaled(node, y, &all), type);
}

const ulna_onnx_mapping ulna_onnx_linear_attention[] = {
    {"LinearAttention", map_linear_attention, 3, 6},
    {"com.microsoft:LinearAttention", map_linear_attention, 3, 6},
    {0},
};
