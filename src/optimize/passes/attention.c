// Recognising attention where it is spelled out, and taking the splitting of heads into it.
#include "ops/attention/heads.h"
#include "ops/rules.h"
#include "optimize/passes/four_axes.h"
#include "optimize/passes/permutation.h"
#include "optimize/passes/reshapes.h"
#include "optimize/passes/scores.h"
#include "semantics/axes.h"

#include <math.h>
#include <string.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET, INPUT_COUNT };

static const ulna_permutation heads_first = {4, {0, 2, 1, 3}};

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
    const ulna_tensor *values = sum->inputs[!is_transposed];
    const ulna_tensor *weights = sum->inputs[is_transposed];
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

// [batch, sequence, heads, depth] that a Transpose puts heads first; or NULL.
static const ulna_tensor *match_heads_last(const ulna_tensor *tensor) {
    const ulna_node *node = ulna_producer_if(tensor, ULNA_OP_TRANSPOSE);
    ulna_permutation permutation;
    const bool is = ulna_permutation_of(node, &permutation) && permutation.rank == 4 &&
                    memcmp(permutation.sources, heads_first.sources, 4 * sizeof(int32_t)) == 0 &&
                    tensor->shape.dims[1] > 0 && tensor->shape.dims[1] <= INT32_MAX &&
                    tensor->shape.dims[3] > 0;
    return is && !tensor->quantization.count ? node->layer.inputs[0] : NULL;
}

// The same as [sequence, heads, depth], where a batch of 1 is added only afterwards; or NULL.
static const ulna_tensor *match_unbatched_heads_last(const ulna_tensor *tensor) {
    const ulna_shape *shape = &tensor->shape;
    if (!ulna_only_reshapes(tensor->producer) || !ulna_shape_is_known(shape) || shape->rank != 4 ||
        shape->dims[0] != 1 || ulna_tensor_count(tensor) == 0 || shape->dims[1] > INT32_MAX ||
        tensor->quantization.count) {
        return NULL;
    }
    const ulna_tensor *moved = tensor->producer->inputs[0];
    const ulna_node *node = ulna_producer_if(moved, ULNA_OP_TRANSPOSE);
    const ulna_shape unbatched = ULNA_SHAPE(shape->dims[1], shape->dims[2], shape->dims[3]);
    ulna_permutation permutation;
    const bool is = ulna_shape_equal(&moved->shape, &unbatched) &&
                    ulna_permutation_of(node, &permutation) && permutation.sources[0] == 1 &&
                    permutation.sources[1] == 0;
    return is ? node->layer.inputs[0] : NULL;
}

static const ulna_tensor *reshape_last(ulna_network *network, const ulna_tensor *x, int64_t heads,
                                       int64_t depth) {
    const int64_t dims[] = {0, 0, heads ? heads : depth, depth};
    return ulna_add_reshape(network, NULL, x, ulna_add_integers(network, dims, heads ? 4 : 3),
                            &(ulna_reshape_desc){true});
}

// The descriptor will state the heads: the output's along with the queries', and one number for
// both keys and values.
static bool can_pack(const ulna_layer *layer, size_t input) {
    const ulna_attention_desc *desc = layer->desc;
    const ulna_tensor *result = layer->outputs[0];
    const ulna_tensor *alike =
        input == QUERIES ? result : layer->inputs[input == KEYS ? VALUES : KEYS];
    if (input == QUERIES && result->shape.dims[3] <= 0) {
        return false;
    }
    return !desc->broadcasts || alike->shape.rank == 3 ||
           is_surely(ulna_dim(alike, 1), layer->inputs[input]->shape.dims[1]);
}

// The transposes give way to reshapes, which cost nothing, and the one after it cancels.
bool ulna_pack_heads(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    if (layer->op != ULNA_OP_ATTENTION) {
        return false;
    }
    ulna_attention_desc desc = *(const ulna_attention_desc *)layer->desc;
    const ulna_shape *result = &layer->outputs[0]->shape;
    const ulna_tensor *inputs[INPUT_COUNT] = {0};
    bool packs = false;
    for (size_t i = 0; i < INPUT_COUNT; i++) {
        const ulna_tensor *split = i <= VALUES ? match_heads_last(layer->inputs[i]) : NULL;
        const ulna_tensor *lone = i <= VALUES ? match_unbatched_heads_last(layer->inputs[i]) : NULL;
        inputs[i] = layer->inputs[i];
        if ((split || lone) && can_pack(layer, i)) {
            const int64_t *dims = layer->inputs[i]->shape.dims;
            const ulna_shape packed = ULNA_SHAPE(1, dims[2], dims[1] * dims[3]);
            inputs[i] = split ? reshape_last(network, split, 0, packed.dims[2])
                              : ulna_add_reshaped(network, lone, &packed);
            int32_t *heads = i == QUERIES ? &desc.query_heads : &desc.key_value_heads;
            *heads = (int32_t)dims[1];
            packs = true;
        }
    }
    if (!packs) {
        return false;
    }
    const ulna_tensor *y = ulna_graph_add_like(network, node, &desc, inputs, NULL);
    if (inputs[QUERIES] != layer->inputs[QUERIES]) {
        y = reshape_last(network, y, desc.query_heads, result->dims[3]);
        y = y ? ulna_add_permuted(network, y, &heads_first) : NULL;
    }
    return ulna_replace_layer(node, y);
}
