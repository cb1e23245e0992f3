// Tensors with heads, in either of their two forms.
#ifndef ULNA_OPS_ATTENTION_HEADS_H
#define ULNA_OPS_ATTENTION_HEADS_H

#include "graph/op.h"

#include <ulna/ops/attention.h>

typedef struct ulna_heads {
    int64_t batch, heads, length, depth; // each may be unknown
    bool packed;
} ulna_heads;

// `heads` is what the descriptor says, or 0.
ulna_status ulna_check_heads(const ulna_op_call *call, const ulna_tensor *tensor, const char *what,
                             int32_t heads);
ulna_heads ulna_heads_of(const ulna_tensor *tensor, int32_t heads);

typedef struct ulna_token {
    int64_t batch, head, position;
} ulna_token;

// Steps through all the tokens, starting from {0}. Returns false after the last.
bool ulna_next_token(const ulna_heads *heads, ulna_token *token);

// The index of the first of a token's `depth` adjacent elements.
static inline size_t ulna_token_start(const ulna_heads *heads, ulna_token token) {
    const int64_t vector = heads->packed ? (token.position * heads->heads) + token.head
                                         : (token.head * heads->length) + token.position;
    return (size_t)(((token.batch * heads->heads * heads->length) + vector) * heads->depth);
}

// Whether it has grouped heads although it broadcasts.
static inline bool ulna_states_groups(const ulna_attention_desc *desc) {
    return desc->broadcasts && desc->key_value_heads > 1 &&
           desc->query_heads > desc->key_value_heads &&
           desc->query_heads % desc->key_value_heads == 0;
}

// The minor version of the backend interface that has all that the descriptor uses.
static inline uint32_t ulna_attention_minor(const ulna_attention_desc *desc) {
    return desc->broadcasts || desc->hidden_score != 0 ? 1 : 0;
}

#endif
