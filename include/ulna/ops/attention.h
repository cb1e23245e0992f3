// The layers of transformers. A tensor with heads is [batch, heads, sequence, depth], or packed as
// [batch, sequence, heads * depth], in which case the descriptor says how many heads it has.
#ifndef ULNA_OPS_ATTENTION_H
#define ULNA_OPS_ATTENTION_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_attention_desc {
    int32_t query_heads;     // needed if the queries are packed; else it may be 0
    int32_t key_value_heads; // the same for the keys and values
    float scale;             // 0 means 1 / sqrt(depth)
    float softcap;           // unless 0, scores become softcap * tanh(score / softcap)
    bool causal;             // query i sees key j only if j <= i + offset
    // Since backend version 1.1; see below.
    int32_t broadcasts; // unless 0, sizes of 1 stretch
    float hidden_score;
} ulna_attention_desc;

// softmax(softcap(scale * queries . keys) + mask) . values. Each of the three may be packed or not,
// and the output is packed if the queries are. With fewer key and value heads than query heads,
// each serves a run of adjacent ones. A query that sees no key gives zeros.
//
// `mask` broadcasts to [batch, query heads, queries, keys]. A bool one hides keys where it is
// false, by making their scores minus infinity, or `hidden_score` if that is not 0. `offset`, for
// causal attention, is the number of keys before the first query: one integer, or one for each
// batch. Either may be NULL. A backend may skip keys that a mask hides, with false or with -1e38 or
// less, so a NaN among them need not reach the output.
//
// With `broadcasts`, the four inputs combine as they would in MatMul and Add: a batch, a number of
// heads, or a number of queries or keys that is 1 stretches to that of the others, the mask
// included. Packed queries' heads do not stretch, and heads are grouped only if `desc` gives both.
static inline const ulna_tensor *
ulna_add_attention(ulna_network *network, const char *name, const ulna_tensor *queries,
                   const ulna_tensor *keys, const ulna_tensor *values, const ulna_tensor *mask,
                   const ulna_tensor *offset, const ulna_attention_desc *desc) {
    const ulna_tensor *inputs[] = {queries, keys, values, mask, offset};
    return ulna_add_op(network, ULNA_OP_ATTENTION, name, desc, sizeof *desc, inputs, 5);
}

typedef struct ulna_rotary_embedding_desc {
    int32_t heads;    // needed if `x` is packed; else it may be 0
    bool interleaved; // element 2i pairs with 2i + 1, not element i with i + pairs
} ulna_rotary_embedding_desc;

// Rotates pairs (a, b) to (a cos - b sin, a sin + b cos), among the first 2 * pairs elements of
// each head; the rest pass through. `cosines` and `sines` are [batch, sequence, pairs] if
// `positions` is NULL. Otherwise they are [rows, pairs], and `positions` picks a row for each of
// [batch, sequence]. A batch of 1 in any of the three serves all.
static inline const ulna_tensor *
ulna_add_rotary_embedding(ulna_network *network, const char *name, const ulna_tensor *x,
                          const ulna_tensor *cosines, const ulna_tensor *sines,
                          const ulna_tensor *positions, const ulna_rotary_embedding_desc *desc) {
    const ulna_tensor *inputs[] = {x, cosines, sines, positions};
    return ulna_add_op(network, ULNA_OP_ROTARY_EMBEDDING, name, desc, sizeof *desc, inputs, 4);
}

typedef struct ulna_linear_attention_inputs {
    const ulna_tensor *queries; // [batch, tokens, heads, queries of each, depth]
    const ulna_tensor *keys;    // [batch, tokens, heads, depth]
    const ulna_tensor *values;  // [batch, tokens, heads, width]
    const ulna_tensor *state;   // [batch, heads, depth, width]
    const ulna_tensor *decay;   // as the keys, or NULL
    const ulna_tensor *beta;    // [batch, tokens, heads], or NULL
} ulna_linear_attention_inputs;

// For each token in turn, and each head:
//
//     each row of the state is multiplied by its decay
//     update = beta * (value - key . state), or without beta the value
//     state += the outer product of key and update
//     output = query . state
//
// The outputs are [batch, tokens, heads, queries of each, width] and the last state, and if `count`
// is 3 the state after each token. Returns the first, and writes all unless `outputs` is NULL.
static inline const ulna_tensor *ulna_add_linear_attention(ulna_network *network, const char *name,
                                                           const ulna_linear_attention_inputs *all,
                                                           const ulna_tensor **outputs,
                                                           size_t count) {
    const ulna_tensor *inputs[] = {all->queries, all->keys,  all->values,
                                   all->state,   all->decay, all->beta};
    const ulna_layer_spec spec = {ULNA_OP_LINEAR_ATTENTION, name, NULL, 0, inputs, 6, count, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

ULNA_END_DECLS

#endif
