// Reading how attention's scores are made: a product, and then scales, a soft cap and masks.
#ifndef ULNA_OPTIMIZE_PASSES_ATTENTION_SCORES_H
#define ULNA_OPTIMIZE_PASSES_ATTENTION_SCORES_H

#include "optimize/passes/match.h"

#define ULNA_MOST_MASKS 3

// Adding a number as low as this to a score gives that number, in float32.
#define ULNA_SWALLOWS_SCORES (-1e38F)

// An Add, or a Select that puts `fill` in place of some scores.
typedef struct ulna_masking {
    const ulna_tensor *operand;
    bool selects, hides_where_true;
    float fill;
    float scale; // what the result is then multiplied by
    // Unless NULL, the scores are reshaped for the Add alone, from the first shape to the second.
    const ulna_shape *plain, *grouped;
} ulna_masking;

typedef struct ulna_scores {
    const ulna_layer *product;
    const ulna_shape *regrouped; // unless NULL, the shape that the product is given first
    float scale, softcap;        // as Attention's descriptor has them
    // Unless NULL, a Mul or Div by that input, which has one value for each row of scores.
    const ulna_layer *weighing;
    size_t factor;
    size_t mask_count;
    ulna_masking masks[ULNA_MOST_MASKS]; // from the last to the first
} ulna_scores;

// A float32 MatMul of matrices with no bias, or NULL.
const ulna_layer *ulna_match_plain_matmul(const ulna_layer *layer);

// What `tensor` is a constant multiple of, with the multiple taken into `*scale`.
const ulna_tensor *ulna_match_unscaled(const ulna_tensor *tensor, float *scale);

// The input of a reshape whose result is of a known shape and holds the same matrices; or NULL.
const ulna_tensor *ulna_match_regrouped(const ulna_tensor *tensor);

// Whether it has a matrix of its own for each one of `like`, whose shape is known.
bool ulna_has_matrix_for_each(const ulna_tensor *x, const ulna_tensor *like);

bool ulna_match_scores(const ulna_tensor *tensor, ulna_scores *found);

// For Attention's descriptor.
float ulna_hidden_score(const ulna_scores *scores);

// One mask that does the work of all, or NULL if there is none.
const ulna_tensor *ulna_add_joint_mask(ulna_network *network, const ulna_scores *scores);

#endif
