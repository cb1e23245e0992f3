// Keras makes a mask in the shape of the scores. Measuring those would keep them from going into
// an Attention layer.
#include "optimize/passes/attention/scores_shape.h"

#include "optimize/passes/attention/scores.h"

static bool is_masked_for_softmax(const ulna_tensor *scores) {
    bool is = false;
    for (const ulna_use *use = ulna_value_of(scores)->uses; use; use = use->next) {
        const ulna_layer *layer = use->node ? &use->node->layer : NULL;
        if (layer && (layer->op == ULNA_OP_SELECT || layer->op == ULNA_OP_BINARY)) {
            const ulna_node *next = ulna_sole_reader(layer->outputs[0]);
            is = is || (next && next->layer.op == ULNA_OP_SOFTMAX);
        }
    }
    return is;
}

const ulna_tensor *ulna_shape_without_scores(const ulna_symbols *symbols, const ulna_node *node) {
    const ulna_tensor *scores = node->layer.inputs[0];
    const ulna_product scaled = ulna_match_product(scores, true);
    const ulna_layer *product =
        scaled.count == 1 ? ulna_match_plain_matmul(scaled.factors[0]->producer) : NULL;
    if (!product || !is_masked_for_softmax(scores)) {
        return NULL;
    }
    const ulna_terms wanted = ulna_dim_terms(symbols, scores);
    const ulna_terms a = ulna_dim_terms(symbols, product->inputs[0]);
    const ulna_terms b = ulna_dim_terms(symbols, product->inputs[1]);
    int64_t places[ULNA_MAX_RANK] = {0}; // among the sizes of both
    for (int32_t axis = 0; axis < wanted.count; axis++) {
        int32_t i = 0;
        while (i < a.count + b.count &&
               !ulna_surely_equal(wanted.items[axis],
                                  i < a.count ? a.items[i] : b.items[i - a.count])) {
            i++;
        }
        if (i == a.count + b.count) {
            return NULL;
        }
        places[axis] = i;
    }
    ulna_network *network = symbols->network;
    const ulna_tensor *shapes[] = {
        ulna_graph_add_like(network, node, NULL, product->inputs, NULL),
        ulna_graph_add_like(network, node, NULL, product->inputs + 1, NULL)};
    return ulna_add_gather(network, NULL, ulna_add_concat(network, NULL, shapes, 2, 0),
                           ulna_add_integers(network, places, (size_t)wanted.count), NULL);
}
