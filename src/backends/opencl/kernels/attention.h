#ifndef ULNA_OPENCL_ATTENTION_H
#define ULNA_OPENCL_ATTENTION_H

#include "sharing.h"

typedef struct head_strides {
    int batch, head, token;
} head_strides;

// A task is one slice of one query's output. Tasks are ordered [batch][head][slice][query].
// On matrix units a group has a task, and its slice is a run of queries.
typedef struct attention_parameters {
    sharing sharing;
    fast_divisor query_count, slices, heads;
    fast_divisor heads_per_key; // the query heads that one head of keys and values serves
    head_strides queries, keys, values, output, mask;
    int key_count, depth, value_depth;
    float scale, softcap, hidden_score;
    int has_mask, is_mask_bool, mask_key_stride;
    int is_causal, offset_size, offset_stride; // the size of an offset in bytes is 0 for none
} attention_parameters;

#endif
