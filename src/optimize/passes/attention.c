// Recognising attention where it is spelled out, and taking the splitting of heads into it.
#include "ops/rules.h"
#include "optimize/passes/match.h"
#include "optimize/passes/permutation.h"

#include <math.h>
#include <string.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET, INPUT_COUNT };

static const ulna_permutation swap_last = {4, {0, 1, 3, 2}};
static const ulna_permutation heads_first = {4, {0, 2, 1, 3}};

// What `tensor` is a constant multiple of, with the multiple taken into `*scale`.
static const ulna_tensor *unscaled(const ulna_tensor *tensor, float *scale) {
    const ulna_product product = ulna_match_product(tensor, false);
    if (product.count != 1) {
        return tensor;
    }
    *scale *= product.coefficient;
    return product.factors[0];
}

static const ulna_layer *match_plain_matmul(const ulna_layer *layer) {
    const bool is_plain = layer && layer->op == ULNA_OP_MATMUL && !layer->inputs[2] &&
                          ulna_is_float32_layer(layer) &&
                          !((const ulna_matmul_desc *)layer->desc)->transpose_a &&
                          layer->inputs[0]->shape.rank == 4 && layer->inputs[1]->shape.rank == 4;
    return is_plain ? layer : NULL;
}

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
    return desc && !desc->log && desc->beta == 1 && (desc->axis == 3 || desc->axis == -1) &&
                   ulna_is_float32_layer(&node->layer)
               ? &node->layer
               : NULL;
}

static const ulna_layer *match_scores(const ulna_tensor *scores, float *scale) {
    *scale = 1;
    return match_plain_matmul(ulna_match(unscaled(scores, scale), ULNA_OP_MATMUL));
}

static bool is_surely(int64_t size, int64_t other) {
    return size >= 0 && size == other;
}

// Whether the products and the mask's sum are sure to stretch nothing but the mask.
static bool has_matching_sizes(const ulna_layer *scores, const ulna_tensor *mask,
                               const ulna_tensor *values) {
    const int64_t *own = scores->outputs[0]->shape.dims;
    bool matches = true;
    for (int32_t axis = 0; axis < 2; axis++) {
        matches = matches && is_surely(scores->inputs[0]->shape.dims[axis], own[axis]) &&
                  is_surely(scores->inputs[1]->shape.dims[axis], own[axis]) &&
                  is_surely(values->shape.dims[axis], own[axis]);
    }
    for (int32_t back = 1; mask && back <= mask->shape.rank; back++) {
        matches = matches && (own[4 - back] > 1 || mask->shape.dims[mask->shape.rank - back] == 1);
    }
    return matches;
}

static const ulna_tensor *operand(ulna_network *network, const ulna_tensor *tensor,
                                  bool is_transposed) {
    return is_transposed ? ulna_add_permuted(network, tensor, &swap_last) : tensor;
}

static bool recognize(ulna_network *network, const ulna_node *node, bool may_broadcast) {
    const ulna_layer *weighted_sum = match_plain_matmul(&node->layer);
    const ulna_layer *softmax = weighted_sum ? match_softmax(weighted_sum->inputs[0]) : NULL;
    if (!softmax) {
        return false;
    }
    ulna_attention_desc desc = {0};
    const ulna_layer *scores = match_scores(softmax->inputs[0], &desc.scale);
    const ulna_layer *masked = ulna_match_binary(softmax->inputs[0], ULNA_ADD);
    const ulna_tensor *mask = NULL;
    for (size_t i = 0; masked && !scores && i < 2; i++) {
        scores = match_scores(masked->inputs[i], &desc.scale);
        mask = masked->inputs[1 - i];
    }
    if (!scores || (mask && (mask->shape.rank < 0 || mask->shape.rank > 4))) {
        return false;
    }
    const ulna_tensor *queries = unscaled(scores->inputs[0], &desc.scale);
    const ulna_tensor *keys = unscaled(scores->inputs[1], &desc.scale);
    desc.broadcasts = !has_matching_sizes(scores, mask, weighted_sum->inputs[1]);
    if (!isnormal(desc.scale) || (desc.broadcasts && !may_broadcast)) {
        return false;
    }
    keys = operand(network, keys, !((const ulna_matmul_desc *)scores->desc)->transpose_b);
    const ulna_tensor *values =
        operand(network, weighted_sum->inputs[1],
                ((const ulna_matmul_desc *)weighted_sum->desc)->transpose_b);
    return ulna_replace_layer(
        node, ulna_add_attention(network, NULL, queries, keys, values, mask, NULL, &desc));
}

bool ulna_recognize_attention(ulna_network *network, ulna_node *node) {
    return recognize(network, node, false);
}

bool ulna_recognize_broadcasting_attention(ulna_network *network, ulna_node *node) {
    return recognize(network, node, true);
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
        inputs[i] = layer->inputs[i];
        if (split && can_pack(layer, i)) {
            inputs[i] =
                reshape_last(network, split, 0, split->shape.dims[2] * split->shape.dims[3]);
            int32_t *heads = i == QUERIES ? &desc.query_heads : &desc.key_value_heads;
            *heads = (int32_t)split->shape.dims[2];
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
