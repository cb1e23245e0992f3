// Giving a decoder's logits for the last token alone. The other rows are dropped as early as the
// layers allow, which is before the product with the vocabulary.
#include "graph/infer.h"
#include "graph/signatures.h"
#include "graph/values.h"
#include "ops/ops.h"
#include "ops/updates.h"
#include "optimize/states.h"

#include <string.h>
#include <ulna/ops.h>

#define MOST_DEPTH 16 // of layers to look through

static bool treats_rows_alone(const ulna_layer *layer) {
    bool does = layer->output_count == 1 && !layer->outputs[0]->quantization.count;
    for (size_t i = 0; i < layer->input_count; i++) {
        does = does && (!layer->inputs[i] || layer->inputs[i]->shape.rank >= 0);
    }
    if (layer->op == ULNA_OP_MATMUL) {
        const ulna_matmul_desc *desc = layer->desc;
        return does && !desc->transpose_a && !desc->quantize_a &&
               layer->inputs[0]->shape.rank >= 2 && layer->inputs[1]->shape.rank >= 2 &&
               !layer->inputs[0]->quantization.count;
    }
    for (size_t i = 0; i < layer->input_count; i++) {
        does = does && (!layer->inputs[i] || !layer->inputs[i]->quantization.count);
    }
    return does && ulna_has_trait(layer, ULNA_ELEMENTWISE) && ulna_has_trait(layer, ULNA_PURE);
}

static void keep_last_row(ulna_network *network, ulna_use *use, int depth);

// Changes the layer that makes it, so nothing else may read it.
static bool make_last_row_only(ulna_network *network, ulna_value *value, int depth) {
    ulna_node *node = ulna_node_of(value->tensor.producer);
    const size_t output = ulna_branch_output(node, &value->tensor);
    if (output != SIZE_MAX) {
        for (ulna_network *body = ulna_node_body(node, 0); body; body = body->next) {
            keep_last_row(body, &ulna_boundary_at(&body->outputs, output)->use, depth - 1);
        }
    } else if (node && treats_rows_alone(&node->layer)) {
        const size_t count = node->layer.op == ULNA_OP_MATMUL ? 1 : node->layer.input_count;
        for (size_t i = 0; i < count; i++) {
            if (node->layer.inputs[i] && node->layer.inputs[i]->shape.rank >= 2) {
                keep_last_row(network, &node->uses[i], depth - 1);
            }
        }
    } else {
        return false;
    }
    value->declared = value->hinted = NULL;
    value->tensor.dim_names = NULL;
    return true;
}

static void keep_last_row(ulna_network *network, ulna_use *use, int depth) {
    const ulna_tensor *x = *use->slot;
    if (depth && x->reader_count == 1 && make_last_row_only(network, ulna_value_of(x), depth)) {
        return;
    }
    const int64_t start = -1;
    const int64_t end = INT64_MAX;
    const int64_t axis = -2;
    ulna_graph_insert_before(network, use->node);
    ulna_use_move(use, ulna_add_slice(network, NULL, x, ulna_add_integers(network, &start, 1),
                                      ulna_add_integers(network, &end, 1),
                                      ulna_add_integers(network, &axis, 1), NULL));
    ulna_graph_insert_before(network, NULL);
}

static bool any_signature_has_logits(const ulna_optimizer *optimizer) {
    ulna_network *first = optimizer->model->first->network;
    const ulna_network *network = NULL;
    for (size_t i = 0; (network = ulna_next_signature(first, &i));) {
        for (size_t j = 0; j < network->outputs.count; j++) {
            if (!strcmp(ulna_network_output(network, j)->name, "logits")) {
                return true;
            }
        }
    }
    return false;
}

// A signature that only fills a cache has no logits, and perhaps no outputs.
void ulna_keep_last_token(ulna_optimizer *optimizer) {
    ulna_network *network = optimizer->network;
    const size_t index =
        network->outputs.count == 1 ? 0 : ulna_model_find_output(optimizer->model, "logits");
    ulna_boundary *logits = ulna_boundary_at(&network->outputs, index);
    if (!logits) {
        if (network->outputs.count && !any_signature_has_logits(optimizer)) {
            ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                            "last_token needs an output named 'logits', or only one output");
        }
        return;
    }
    const ulna_shape *shape = &logits->port.tensor->shape;
    if (shape->rank >= 0 && shape->rank < 3) {
        ulna_graph_fail(network, ULNA_INVALID_ARGUMENT,
                        "last_token needs logits of [batch, tokens, vocabulary], but '%s' is %s",
                        logits->port.name, ulna_shape_text(shape).text);
    } else if (shape->rank < 0 || shape->dims[shape->rank - 2] != 1) {
        keep_last_row(network, &logits->use, MOST_DEPTH);
    }
}
