// Where linear attention's operands are, in float32.
#ifndef ULNA_SEMANTICS_LINEAR_ATTENTION_H
#define ULNA_SEMANTICS_LINEAR_ATTENTION_H

#include "semantics/axes.h"

enum {
    ULNA_LINEAR_QUERIES,
    ULNA_LINEAR_KEYS,
    ULNA_LINEAR_VALUES,
    ULNA_LINEAR_STATE,
    ULNA_LINEAR_DECAY,
    ULNA_LINEAR_BETA,
    ULNA_LINEAR_INPUTS,
};

// One head's part of one token.
typedef struct ulna_linear_head {
    size_t group, depth, width;
    const float *queries, *key, *value;
    const float *decay, *beta; // either may be NULL
    float *output;
    float *state; // in output 1, where it is changed token by token
    float *kept;  // this token's place in output 2, or NULL
} ulna_linear_head;

static inline float *ulna_linear_part(const ulna_tensor *tensor, size_t index, size_t size) {
    return tensor && size ? (float *)tensor->data + (index * size) : NULL;
}

// `index` counts through [batch, tokens, heads].
static inline ulna_linear_head ulna_linear_head_at(const ulna_tensor *const *inputs,
                                                   const ulna_tensor *const *outputs,
                                                   size_t output_count, size_t index) {
    const int64_t *dims = inputs[ULNA_LINEAR_QUERIES]->shape.dims;
    const size_t heads = (size_t)dims[2];
    const size_t group = (size_t)dims[3];
    const size_t depth = (size_t)dims[4];
    const size_t width = (size_t)inputs[ULNA_LINEAR_VALUES]->shape.dims[3];
    const size_t owner = (index / heads / (size_t)dims[1] * heads) + (index % heads);
    return (ulna_linear_head){
        .group = group,
        .depth = depth,
        .width = width,
        .queries = ulna_linear_part(inputs[ULNA_LINEAR_QUERIES], index, group * depth),
        .key = ulna_linear_part(inputs[ULNA_LINEAR_KEYS], index, depth),
        .value = ulna_linear_part(inputs[ULNA_LINEAR_VALUES], index, width),
        .decay = ulna_linear_part(inputs[ULNA_LINEAR_DECAY], index, depth),
        .beta = ulna_linear_part(inputs[ULNA_LINEAR_BETA], index, 1),
        .output = ulna_linear_part(outputs[0], index, group * width),
        .state = ulna_linear_part(outputs[1], owner, depth * width),
        .kept = ulna_linear_part(output_count > 2 ? outputs[2] : NULL, index, depth * width)};
}

#endif
