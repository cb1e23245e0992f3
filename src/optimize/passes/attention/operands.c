// Work on Attention's operands that it can do itself: scaling queries and keys, which on a cache is
// a pass over all of it, and turning a mask's flags into numbers.
#include "ops/attention/heads.h"
#include "optimize/passes/attention/inputs.h"
#include "optimize/passes/attention/scores.h"
#include "optimize/passes/reshapes.h"

#include <math.h>
#include <string.h>

enum { MOST_MOVES = 6 };

// Looks through layers that only rearrange, for as long as nothing else reads their results.
static const ulna_tensor *before_moves(const ulna_tensor *x) {
    for (int i = 0; i < MOST_MOVES && x->reader_count == 1 &&
                    (ulna_only_reshapes(x->producer) || ulna_producer_if(x, ULNA_OP_TRANSPOSE));
         i++) {
        x = x->producer->inputs[0];
    }
    return x;
}

bool ulna_absorb_attention_scale(ulna_network *network, ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    for (size_t i = QUERIES; layer->op == ULNA_OP_ATTENTION && i <= KEYS; i++) {
        ulna_attention_desc desc = *(const ulna_attention_desc *)layer->desc;
        const ulna_tensor *scaled = before_moves(layer->inputs[i]);
        const ulna_tensor *plain = ulna_match_unscaled(scaled, &desc.scale);
        if (plain != scaled && isnormal(desc.scale) && layer->inputs[i]->type == ULNA_FLOAT32) {
            ulna_replace_layer(node,
                               ulna_graph_add_like(network, node, &desc, layer->inputs, NULL));
            ulna_graph_replace(scaled, plain);
            return true;
        }
    }
    return false;
}

// PyTorch turns a bool mask into one of 0 and the lowest float, in each layer.
bool ulna_absorb_mask_choice(ulna_network *network, ulna_node *node, uint32_t minor) {
    const ulna_layer *layer = &node->layer;
    const ulna_tensor *mask = layer->op == ULNA_OP_ATTENTION ? layer->inputs[MASK] : NULL;
    const ulna_node *select = mask ? ulna_producer_if(mask, ULNA_OP_SELECT) : NULL;
    float if_true = 0;
    float if_false = 0;
    if (!select || !ulna_match_scalar(select->layer.inputs[1], mask, &if_true) ||
        !ulna_match_scalar(select->layer.inputs[2], mask, &if_false)) {
        return false;
    }
    const bool hides_where_true = if_true != 0;
    const float fill = hides_where_true ? if_true : if_false;
    const float shown = hides_where_true ? if_false : if_true;
    ulna_attention_desc desc = *(const ulna_attention_desc *)layer->desc;
    desc.hidden_score = isfinite(fill) ? fill : 0;
    if (shown != 0 || !(fill <= ULNA_SWALLOWS_SCORES) || ulna_attention_minor(&desc) > minor) {
        return false;
    }
    const ulna_tensor *inputs[INPUT_COUNT];
    memcpy((void *)inputs, (const void *)layer->inputs, sizeof inputs);
    inputs[MASK] = select->layer.inputs[0];
    if (hides_where_true) {
        inputs[MASK] = ulna_add_unary(network, NULL, inputs[MASK], &(ulna_unary_desc){ULNA_NOT});
    }
    return ulna_replace_layer(node, ulna_graph_add_like(network, node, &desc, inputs, NULL));
}
