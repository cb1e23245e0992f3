// Recognising attention where it is spelled out. The one difference is in a row whose scores are
// all minus infinity: the spelled-out softmax divides 0 by 0 there, and Attention gives zeros.
#include "ops/attention/heads.h"
#include "optimize/passes/attention/four_axes.h"
#include "optimize/passes/attention/scores.h"
#include "optimize/passes/layout/permutation.h"
#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"

#include <math.h>

// PyTorch writes where(isnan(p), 0, p) for rows that see no key, which is what Attention gives.
static const ulna_layer *match_softmax(const ulna_tensor *weights) {
    const ulna_layer *select = ulna_match(weights, ULNA_OP_SELECT);
    const ulna_layer *test = select ? ulna_match(select->inputs[0], ULNA_OP_UNARY) : NULL;
    float zero = 1;
    const bool is_guarded = ulna_unary_function_of(test) == ULNA_IS_NAN &&
                            test->inputs[0] == select->inputs[2] &&
                            ulna_match_scalar(select->inputs[1], weights, &zero) && zero == 0;
    weights = is_guarded ? select->inputs[2] : weights;
    const ulna_node *node = weights->reader_count == (is_guarded ? 2 : 1)
                                ? ulna_producer_if(weights, ULNA_OP_SOFTMAX)
                                : NULL;
    const ulna_softmax_desc *desc = node ? node->layer.desc : NULL;
    return desc && !desc->log && desc->beta == 1 &&
                   (desc->axis == weights->shape.rank - 1 || desc->axis == -1) &&
                   ulna_is_float32_layer(&node->layer)
               ? &node->layer
               : NULL;
}

static bool is_surely(int64_t size, int64_t other) {
    return size >= 0 && size == other;
}

static int64_t size_at(const ulna_tensor *x, int32_t back) {
    return ulna_dim_from_end(&x->shape, back);
}

static bool cannot_stretch(const ulna_tensor *operand, const ulna_tensor *scores) {
    bool cannot = true;
    for (int32_t back = 1; back <= operand->shape.rank; back++) {
        cannot = cannot && (size_at(scores, back) > 1 || size_at(operand, back) == 1);
    }
    return cannot;
}

// The shape of `x` once its matrices are grouped like those of `like`, unless that is NULL.
static ulna_shape grouped_like(const ulna_tensor *x, const ulna_shape *like) {
    ulna_shape shape = like ? *like : x->shape;
    for (int32_t back = 1; like && back <= 2; back++) {
        shape.dims[shape.rank - back] = size_at(x, back);
    }
    return shape;
}

static const ulna_tensor *regrouped(ulna_network *network, const ulna_tensor *x,
                                    const ulna_shape *like) {
    const ulna_shape shape = grouped_like(x, like);
    return like ? ulna_add_reshaped(network, x, &shape) : x;
}

// Whether it is sure that nothing but the masks is stretched.
static bool has_matching_sizes(const ulna_scores *scores, const ulna_shape *values) {
    const ulna_layer *product = scores->product;
    const ulna_tensor *own =
        &(ulna_tensor){.shape = grouped_like(product->outputs[0], scores->regrouped)};
    const ulna_shape operands[] = {grouped_like(product->inputs[0], scores->regrouped),
                                   grouped_like(product->inputs[1], scores->regrouped), *values};
    bool matches =
        !scores->weighing || cannot_stretch(scores->weighing->inputs[scores->factor], own);
    for (size_t i = 0; i < ULNA_COUNT_OF(operands); i++) {
        for (int32_t back = 3; back <= ULNA_MAX_RANK; back++) {
            matches =
                matches && is_surely(ulna_dim_from_end(&operands[i], back), size_at(own, back));
        }
    }
    for (const ulna_masking *mask = scores->masks; mask < scores->masks + scores->mask_count;
         mask++) {
        matches = matches && (mask->grouped || cannot_stretch(mask->operand, own));
    }
    return matches;
}

static const ulna_tensor *swapped_if(ulna_network *network, const ulna_tensor *x, bool swaps) {
    if (!x || !swaps) {
        return x;
    }
    ulna_permutation swap = {.rank = x->shape.rank};
    for (int32_t axis = 0; axis < swap.rank; axis++) {
        swap.sources[axis] = axis < swap.rank - 2 ? axis : (2 * swap.rank) - 3 - axis;
    }
    return ulna_add_permuted(network, x, &swap);
}

// A dense layer beside a softmax is better off with its weights packed.
static bool is_dense_weights(const ulna_tensor *x) {
    const ulna_tensor *stored = ulna_match_dequantized(x);
    return x->shape.rank == 2 && (stored ? stored : x)->is_constant;
}

// The weighted sum is weights . values, or else the transpose of that: values' . weights'.
bool ulna_recognize_attention(ulna_network *network, ulna_node *node, uint32_t minor) {
    const ulna_layer *sum = ulna_match_plain_matmul(&node->layer);
    if (!sum) {
        return false;
    }
    const ulna_matmul_desc *second = sum->desc;
    const bool is_transposed = second->transpose_b && match_softmax(sum->inputs[1]);
    const ulna_tensor *weights = sum->inputs[is_transposed ? 1 : 0];
    const ulna_tensor *values = sum->inputs[is_transposed ? 0 : 1];
    const ulna_tensor *parted =
        ulna_has_matrix_for_each(values, weights) ? ulna_match_regrouped(weights) : NULL;
    const ulna_shape *grouping = parted ? &parted->shape : NULL;
    const ulna_shape values_shape = grouped_like(values, grouping);
    const ulna_layer *softmax = match_softmax(parted ? parted : weights);
    ulna_scores scores;
    if (!softmax || (second->transpose_a && !is_transposed) ||
        !ulna_match_scores(softmax->inputs[0], &scores)) {
        return false;
    }
    ulna_attention_desc desc = {.scale = scores.scale,
                                .softcap = scores.softcap,
                                .broadcasts = !has_matching_sizes(&scores, &values_shape),
                                .hidden_score = ulna_hidden_score(&scores)};
    const ulna_tensor *queries = ulna_match_unscaled(scores.product->inputs[0], &desc.scale);
    const ulna_tensor *keys = ulna_match_unscaled(scores.product->inputs[1], &desc.scale);
    if (!isnormal(desc.scale) || ulna_attention_minor(&desc) > minor || is_dense_weights(keys) ||
        is_dense_weights(values)) {
        return false;
    }
    const ulna_matmul_desc *first = scores.product->desc;
    keys = regrouped(network, keys, scores.regrouped);
    values = regrouped(network, values, grouping);
    queries =
        swapped_if(network, regrouped(network, queries, scores.regrouped), first->transpose_a);
    if (scores.weighing) {
        queries = ulna_add_binary(network, NULL, ulna_binary_function_of(scores.weighing), queries,
                                  scores.weighing->inputs[scores.factor]);
    }
    const ulna_tensor *const operands[] = {
        queries, swapped_if(network, keys, !first->transpose_b),
        swapped_if(network, values, is_transposed ? !second->transpose_a : second->transpose_b),
        ulna_add_joint_mask(network, &scores)};
    const ulna_shape *result = &sum->outputs[0]->shape;
    const ulna_tensor *y =
        ulna_add_attention_of_rank(network, (parted ? grouping : result)->rank, operands, &desc);
    y = y && parted ? ulna_add_reshaped(network, y, result) : y;
    return ulna_replace_layer(node, swapped_if(network, y, is_transposed));
}
