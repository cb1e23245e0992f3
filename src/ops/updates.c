#include "ops/updates.h"

#include "graph/values.h"
#include "semantics/axes.h"

#include <ulna/ops.h>

enum { PAD_VALUE = 2, PAD_AXES = 3, SCATTER_ND_X = 2 };

static bool pads_one_axis_with_zeros(const ulna_layer *layer) {
    const ulna_tensor *axes = layer->inputs[PAD_AXES];
    return ((const ulna_pad_desc *)layer->desc)->mode == ULNA_PAD_CONSTANT &&
           !layer->inputs[PAD_VALUE] && !ulna_is_quantized(layer->inputs[0]) && axes &&
           axes->is_constant && ulna_tensor_count(axes) == 1;
}

static size_t candidate_input(const ulna_layer *layer) {
    switch (layer->op) {
    case ULNA_OP_CONCAT:
    case ULNA_OP_UPDATE_SLICE:
        return 0;
    case ULNA_OP_PAD:
        return pads_one_axis_with_zeros(layer) ? 0 : SIZE_MAX;
    case ULNA_OP_SCATTER_ND:
        return ((const ulna_scatter_nd_desc *)layer->desc)->function == ULNA_SCATTER_UPDATE
                   ? SCATTER_ND_X
                   : SIZE_MAX;
    case ULNA_OP_SCATTER_ELEMENTS:
        return ((const ulna_scatter_elements_desc *)layer->desc)->function == ULNA_SCATTER_UPDATE
                   ? 0
                   : SIZE_MAX;
    default:
        return SIZE_MAX;
    }
}

size_t ulna_updated_input(const ulna_layer *layer) {
    const size_t index = candidate_input(layer);
    const ulna_tensor *x = ulna_optional_input(layer, index);
    const bool is_plain = x && x->shape.rank > 0 && ulna_type_bits(x->type) >= 8 &&
                          !x->quantization.count && ulna_same_encoding(x, layer->outputs[0]);
    return is_plain ? index : SIZE_MAX;
}

int32_t ulna_appended_axis(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->outputs[0]->shape;
    if (layer->op == ULNA_OP_CONCAT) {
        return ulna_axis_index(shape, ((const ulna_axis_desc *)layer->desc)->axis);
    }
    return layer->op == ULNA_OP_PAD
               ? ulna_axis_index(shape, ulna_parameter_at(layer->inputs[PAD_AXES], 0))
               : -1;
}

const ulna_use *ulna_sole_data_use(const ulna_tensor *tensor) {
    const ulna_use *found = NULL;
    for (const ulna_use *use = ulna_value_of(tensor)->uses; use; use = use->next) {
        if (!use->node || !(use->node->def->flags & ULNA_READS_SHAPES)) {
            if (found) {
                return NULL;
            }
            found = use;
        }
    }
    return found;
}

const ulna_node *ulna_updater_of(const ulna_tensor *tensor) {
    const ulna_use *use = ulna_sole_data_use(tensor);
    const bool updates = use && use->node &&
                         (size_t)(use - use->node->uses) == ulna_updated_input(&use->node->layer);
    return updates ? use->node : NULL;
}

size_t ulna_branch_output(const ulna_node *node, const ulna_tensor *tensor) {
    for (size_t i = 0; node && node->layer.op == ULNA_OP_IF && i < node->layer.output_count; i++) {
        if (node->layer.outputs[i] == tensor) {
            return i;
        }
    }
    return SIZE_MAX;
}

static ulna_update_chain follow_into_branches(const ulna_tensor *from, const ulna_tensor *to) {
    const ulna_use *use = ulna_sole_data_use(from);
    const size_t output = use ? ulna_branch_output(use->node, to) : SIZE_MAX;
    ulna_update_chain chain = {false, -1};
    if (output == SIZE_MAX) {
        return chain;
    }
    const size_t input = (size_t)(use - use->node->uses) - 1; // past the condition
    for (const ulna_network *body = ulna_node_body(use->node, 0); body && chain.axis < 0;
         body = body->next) {
        if (input < body->inputs.count) {
            const ulna_update_chain inner = ulna_follow_updates(
                ulna_port_tensor(&body->inputs, input), ulna_port_tensor(&body->outputs, output));
            chain = inner.arrives ? inner : chain;
        }
    }
    return chain;
}

ulna_update_chain ulna_follow_updates(const ulna_tensor *from, const ulna_tensor *to) {
    ulna_update_chain chain = {true, -1};
    for (const ulna_node *node = NULL; from != to; from = node->layer.outputs[0]) {
        node = ulna_updater_of(from);
        const ulna_update_chain link =
            node ? (ulna_update_chain){true, ulna_appended_axis(&node->layer)}
                 : follow_into_branches(from, to);
        if (!link.arrives || (link.axis >= 0 && chain.axis >= 0 && link.axis != chain.axis)) {
            return (ulna_update_chain){false, -1};
        }
        chain.axis = link.axis >= 0 ? link.axis : chain.axis;
        if (!node) {
            break;
        }
    }
    return chain;
}
