// Taking the splitting of heads into Attention, which can read them packed.
#include "ops/rules.h"
#include "optimize/passes/attention/inputs.h"
#include "optimize/passes/layout/permutation.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"

#include <string.h>
#include <ulna/ops.h>

static const ulna_permutation heads_first = {4, {0, 2, 1, 3}};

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
           ulna_dim(alike, 1) == layer->inputs[input]->shape.dims[1];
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
