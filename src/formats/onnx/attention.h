// What the mappings of the attention operators share.
#ifndef ULNA_FORMATS_ONNX_ATTENTION_H
#define ULNA_FORMATS_ONNX_ATTENTION_H

#include "formats/onnx/mapping.h"

// The arguments of an Attention layer, while they are put together.
typedef struct ulna_onnx_attention_call {
    ulna_attention_desc desc;
    const ulna_tensor *queries, *keys, *values; // the last two with their past
    const ulna_tensor *mask;
    const ulna_tensor *offset; // the number of keys before the first query; NULL is 0
} ulna_onnx_attention_call;

// To [batch, heads, sequence, depth].
const ulna_tensor *ulna_onnx_unpack_heads(ulna_onnx_node *node, const ulna_tensor *x,
                                          int32_t heads);

// A mask (which may be NULL) or scores, with the keys hidden that are not `visible`.
const ulna_tensor *ulna_onnx_hide(ulna_onnx_node *node, const ulna_tensor *mask,
                                  const ulna_tensor *visible);

// Numbered as qk_matmul_output_mode is.
typedef enum ulna_onnx_score_stage {
    ULNA_SCORES_SCALED,
    ULNA_SCORES_CAPPED,
    ULNA_SCORES_MASKED,
    ULNA_SCORES_NORMALIZED,
} ulna_onnx_score_stage;

// The Attention layer keeps its scores to itself, so they are worked out again, up to `stage`.
const ulna_tensor *ulna_onnx_scores_at(ulna_onnx_node *node, const ulna_onnx_attention_call *a,
                                       ulna_onnx_score_stage stage);

#endif
