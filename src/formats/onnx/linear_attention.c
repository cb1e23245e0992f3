// LinearAttention: a loop over tokens, with a matrix of state for each head, all in float32.
//
//     update = beta * (value - (key * decay) . state)
//     output = (query * decay) . state + (query . key) * update
//     state  = state * decay + key' * update
//
// So a turn reads the state for one product and changes it in one pass, and the rest is done for
// all tokens at once.
#include "formats/onnx/subgraph.h"

enum { QUERIES, KEYS, VALUES, PAST, DECAY, BETA };
enum { STATE, PRODUCT, EACH_STATE }; // of a turn

// Each is [batch, tokens, state heads, rows, columns].
typedef struct operands {
    const ulna_tensor *queries; // a row for each query head that shares the state
    const ulna_tensor *keys, *values;
    const ulna_tensor *decay, *beta; // either may be NULL
    const ulna_tensor *readers;      // the rows that multiply the state; the key's is the last
    bool keeps_states;
} operands;

static const ulna_tensor *current(ulna_onnx_node *inner, const ulna_onnx_turn *turn,
                                  const ulna_tensor *all) {
    return gather(inner, ulna_onnx_capture(inner->scope, all), turn->step, 1);
}

static const ulna_tensor *as_column(ulna_onnx_node *node, const ulna_tensor *row) {
    return UNSQUEEZE(node, SQUEEZE(node, row, 2), 3);
}

// `values` have been multiplied by beta.
static const ulna_tensor *update_from(ulna_onnx_node *node, const operands *all,
                                      const ulna_tensor *values, const ulna_tensor *product) {
    if (!all->beta) {
        return values;
    }
    return binary(
        node, ULNA_SUB, values,
        slice(node, product, INTEGERS(node, -1), INTEGERS(node, INT64_MAX), INTEGERS(node, -2)));
}

static void add_token(ulna_onnx_node *inner, ulna_onnx_turn *turn, const void *context) {
    const operands *all = context;
    const ulna_tensor *state = turn->values[STATE];
    const ulna_tensor *product = ulna_add_matmul(
        inner->network, NULL, current(inner, turn, all->readers), state, NULL, NULL);
    const ulna_tensor *update = update_from(inner, all, current(inner, turn, all->values), product);
    const ulna_tensor *key = as_column(inner, current(inner, turn, all->keys));
    if (all->decay) {
        state = binary(inner, ULNA_MUL, state, as_column(inner, current(inner, turn, all->decay)));
    }
    turn->values[STATE] = binary(inner, ULNA_ADD, state, binary(inner, ULNA_MUL, key, update));
    turn->values[PRODUCT] = product;
    if (all->keeps_states) {
        turn->values[EACH_STATE] = turn->values[STATE];
    }
}

static void find_readers(ulna_onnx_node *node, operands *all) {
    all->readers = all->queries;
    if (all->beta) {
        all->values = binary(node, ULNA_MUL, all->values, all->beta);
        all->readers = CONCAT(node, 3, all->queries, binary(node, ULNA_MUL, all->keys, all->beta));
    }
    if (all->decay) {
        all->readers = binary(node, ULNA_MUL, all->readers, all->decay);
    }
}

static const ulna_tensor *outputs_from(ulna_onnx_node *node, const operands *all,
                                       const ulna_tensor *products) {
    const ulna_tensor *updates = update_from(node, all, all->values, products);
    const ulna_tensor *likeness =
        ulna_add_reduce(node->network, NULL, binary(node, ULNA_MUL, all->queries, all->keys),
                        INTEGERS(node, 4), &(ulna_reduce_desc){ULNA_REDUCE_SUM, true});
    if (all->beta) {
        products = slice(node, products, INTEGERS(node, 0), INTEGERS(node, -1), INTEGERS(node, 3));
    }
    return binary(node, ULNA_ADD, products, binary(node, ULNA_MUL, likeness, updates));
}

// An input of [batch, tokens, width], with its width as those three axes.
static const ulna_tensor *unpack(ulna_onnx_node *node, size_t input, int64_t heads, int64_t rows,
                                 int64_t columns) {
    const ulna_tensor *x = cast(node, with_rank(node, node->inputs[input], 3), ULNA_FLOAT32);
    return ulna_add_reshape(node->network, NULL, x, INTEGERS(node, 0, 0, heads, rows, columns),
                            &(ulna_reshape_desc){true});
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

static bool read_operands(ulna_onnx_node *node, operands *all) {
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
    all->queries = repeat_heads(node, unpack(node, QUERIES, key_heads, query_heads / key_heads, -1),
                                key_heads, heads);
    all->keys = repeat_heads(node, unpack(node, KEYS, key_heads, 1, -1), key_heads, heads);
    all->values = unpack(node, VALUES, heads, 1, -1);
    all->decay =
        node->inputs[DECAY] ? unary(node, ULNA_EXP, unpack(node, DECAY, heads, 1, -1)) : NULL;
    all->beta = node->inputs[BETA] ? unpack(node, BETA, -1, 1, 1) : NULL;
    return ulna_graph_ok(node->network);
}

static const ulna_tensor *scaled(ulna_onnx_node *node, const ulna_tensor *y, const operands *all) {
    const float scale = ulna_onnx_float(node, "scale", 0);
    const ulna_tensor *depth = cast(node, length_of(node, all->keys, 4), ULNA_FLOAT32);
    return scale != 0 ? with_number(node, ULNA_MUL, y, scale)
                      : binary(node, ULNA_DIV, y, unary(node, ULNA_SQRT, depth));
}

static const ulna_tensor *map_linear_attention(ulna_onnx_node *node) {
    operands all = {.keeps_states = ulna_onnx_wants(node, 2)};
    ulna_onnx_ignore(node, "chunk_size");
    if (!read_operands(node, &all)) {
        return NULL;
    }
    find_readers(node, &all);
    const ulna_tensor *past = node->inputs[PAST];
    const ulna_tensor *batch_and_tokens = dims_of(node, all.values, 0, 2);
    const ulna_tensor *width = length_list(node, all.values, 4);
    const ulna_tensor *one_state =
        JOIN(node, length_list(node, all.values, 2), length_list(node, all.keys, 4), width);
    const ulna_tensor *first =
        past ? cast(node, with_rank(node, past, 4), ULNA_FLOAT32)
             : filled(node, ULNA_FLOAT32, 0,
                      JOIN(node, length_list(node, all.values, 0), one_state));
    const ulna_onnx_repetition repetition = {.limit = length_of(node, all.values, 1),
                                             .states = &first,
                                             .state_count = 1,
                                             .scan_output_count = all.keeps_states ? 2 : 1,
                                             .add_turn = add_token,
                                             .context = &all};
    const ulna_tensor **results = ulna_onnx_repeat(node, &repetition);
    if (!results) {
        return NULL;
    }
    const ulna_type type = node->inputs[QUERIES]->type;
    const ulna_type state_type = past ? past->type : type;
    node->outputs[1] = cast(node, results[STATE], state_type);
    if (all.keeps_states) {
        const ulna_tensor *states = TRANSPOSE(node, results[EACH_STATE], 1, 0, 2, 3, 4);
        node->outputs[2] =
            cast(node, reshape(node, states, JOIN(node, batch_and_tokens, one_state)), state_type);
    }
    const ulna_tensor *packed = binary(node, ULNA_MUL, extent_of(node, all.queries, 2, 4), width);
    const ulna_tensor *products = reshape(node, TRANSPOSE(node, results[PRODUCT], 1, 0, 2, 3, 4),
                                          JOIN(node, dims_of(node, all.readers, 0, 4), width));
    const ulna_tensor *y =
        reshape(node, outputs_from(node, &all, products), JOIN(node, batch_and_tokens, packed));
    return cast(node, scaled(node, y, &all), type);
}

const ulna_onnx_mapping ulna_onnx_linear_attention[] = {
    {"LinearAttention", map_linear_attention, 3, 6},
    {"com.microsoft:LinearAttention", map_linear_attention, 3, 6},
    {0},
};
