#include "optimize/passes/layout/permute_layer.h"

#include "graph/fields.h"
#include "ops/ops.h"

#include <string.h>
#include <ulna/ops.h>

static bool has_axes(const ulna_node *node) {
    return node->def->axes_field || node->def->axes_input;
}

static const ulna_field *axes_field(const ulna_op_def *def) {
    const ulna_field *field = def->fields;
    while (strcmp(field->name, def->axes_field) != 0) {
        field++;
    }
    return field;
}

// A view counts, unless it changes the size of an element.
static bool is_elementwise(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    return ulna_has_trait(layer, ULNA_ELEMENTWISE) ||
           (ulna_has_trait(layer, ULNA_VIEW) && ulna_has_trait(layer, ULNA_KEEPS_SHAPE) &&
            ulna_type_bits(layer->inputs[0]->type) == ulna_type_bits(layer->outputs[0]->type));
}

ulna_integers ulna_layer_axes(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const ulna_op_def *def = node->def;
    const int32_t rank = layer->inputs[0]->shape.rank;
    ulna_integers axes = ulna_first_axes(rank); // what an empty field or no input means
    if (def->axes_field) {
        const ulna_field *field = axes_field(def);
        const void *member = (const char *)layer->desc + field->offset;
        const ulna_axes list = field->kind == ULNA_FIELD_AXES
                                   ? *(const ulna_axes *)member
                                   : (ulna_axes){1, {*(const int32_t *)member}};
        axes.count = list.count ? list.count : rank;
        for (int32_t i = 0; i < list.count; i++) {
            axes.values[i] = list.values[i];
        }
    } else if (layer->inputs[def->axes_input]) {
        const ulna_op_call quiet = {0};
        if (ulna_read_integers(&quiet, layer->inputs[def->axes_input], "", ULNA_MAX_RANK, &axes)) {
            axes.known = false;
        }
    } else if (layer->op == ULNA_OP_SLICE) { // one for each of its starts
        axes = ulna_first_axes((int32_t)ulna_shape_count(&layer->inputs[1]->shape));
    }
    for (int32_t i = 0; i < axes.count; i++) {
        axes.values[i] += axes.values[i] < 0 ? rank : 0;
    }
    return axes;
}

bool ulna_is_permuted_input(const ulna_node *node, size_t index) {
    const ulna_tensor *input = node->layer.inputs[index];
    if (!input || (index > 0 && has_axes(node) && !(node->def->flags & ULNA_ALIGNS_INPUTS))) {
        return false;
    }
    return ulna_shape_count(&input->shape) != 1 ||
           input->shape.rank >= node->layer.outputs[0]->shape.rank;
}

static bool has_movable_tensors(const ulna_node *node, int32_t rank) {
    const ulna_layer *layer = &node->layer;
    const int32_t output_rank = layer->outputs[0]->shape.rank;
    bool movable = output_rank >= 0 && !layer->outputs[0]->quantization.count &&
                   (is_elementwise(node) ? output_rank : layer->inputs[0]->shape.rank) == rank;
    for (size_t i = 0; movable && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        movable = !ulna_is_permuted_input(node, i) ||
                  (input->shape.rank >= 0 && !input->quantization.block_size &&
                   (!input->quantization.count || input->shape.rank == rank));
    }
    return movable;
}

bool ulna_can_permute_layer(const ulna_node *node, const ulna_permutation *permutation) {
    const int32_t last = permutation->rank - 1;
    if ((!has_axes(node) && !is_elementwise(node)) ||
        !has_movable_tensors(node, permutation->rank)) {
        return false;
    }
    if (!has_axes(node)) {
        return true;
    }
    if (node->layer.op == ULNA_OP_GATHER) {
        const ulna_gather_desc *desc = node->layer.desc;
        const int32_t index_rank = node->layer.inputs[1]->shape.rank;
        if (desc->batch_dims || index_rank < 0 || index_rank > 1) {
            return false;
        }
    }
    const ulna_integers axes = ulna_layer_axes(node);
    bool was_last = false;
    bool is_last = false;
    for (int32_t i = 0; axes.known && i < axes.count; i++) {
        was_last = was_last || axes.values[i] == last;
        is_last = is_last || permutation->sources[axes.values[i]] == last;
    }
    return axes.known &&
           !(ulna_has_trait(&node->layer, ULNA_PREFERS_LAST_AXIS) && was_last && !is_last);
}

ulna_permutation ulna_output_permutation(const ulna_node *node,
                                         const ulna_permutation *permutation) {
    if (node->layer.outputs[0]->shape.rank == permutation->rank) {
        return *permutation;
    }
    const ulna_integers axes = ulna_layer_axes(node);
    uint32_t dropped = 0; // of the permuted layer's input
    for (int32_t i = 0; i < axes.count; i++) {
        dropped |= 1U << permutation->sources[axes.values[i]];
    }
    ulna_permutation rest = {0};
    for (int32_t axis = 0; axis < permutation->rank; axis++) {
        const int32_t source = permutation->sources[axis];
        if (!(dropped & (1U << source))) {
            rest.sources[rest.rank++] = source - __builtin_popcount(dropped & ((1U << source) - 1));
        }
    }
    return rest;
}

static void move_axes(const ulna_node *node, const ulna_permutation *permutation, char *desc,
                      const ulna_tensor **inputs) {
    ulna_integers axes = ulna_layer_axes(node);
    ulna_axes list = {.count = axes.count};
    for (int32_t i = 0; i < axes.count; i++) {
        list.values[i] = permutation->sources[axes.values[i]];
        axes.values[i] = list.values[i];
    }
    if (node->def->axes_field) {
        const ulna_field *field = axes_field(node->def);
        memcpy(desc + field->offset, field->kind == ULNA_FIELD_AXES ? (void *)&list : list.values,
               field->size);
    } else {
        inputs[node->def->axes_input] =
            ulna_add_integers(node->network, axes.values, (size_t)axes.count);
    }
}

// An operand of lower rank first gets the leading axes that broadcasting would give it.
static const ulna_tensor *add_permuted_input(ulna_network *network, const ulna_tensor *input,
                                             const ulna_permutation *inverse) {
    const ulna_integers leading = ulna_first_axes(inverse->rank - input->shape.rank);
    if (leading.count > 0) {
        const ulna_tensor *axes = ulna_add_integers(network, leading.values, (size_t)leading.count);
        input = ulna_add_unsqueeze(network, NULL, input, axes);
    }
    return ulna_add_permuted(network, input, inverse);
}

// Merging may erase the use in hand, but not the next one.
static void merge_with_readers(const ulna_tensor *tensor) {
    for (const ulna_use *use = ulna_value_of(tensor)->uses, *next = NULL; use; use = next) {
        next = use->next;
        ulna_merge_transposes(use->node);
    }
}

void ulna_permute_layer(ulna_node *node, const ulna_permutation *permutation) {
    ulna_network *network = node->network;
    const ulna_layer *layer = &node->layer;
    const ulna_permutation inverse = ulna_inverse(permutation);
    const ulna_permutation after = ulna_output_permutation(node, permutation);
    const ulna_tensor **inputs =
        ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->input_count + layer->output_count);
    char *desc = ulna_graph_copy(network, layer->desc, node->def->desc_size);
    if (!inputs || !desc) {
        return;
    }
    ulna_graph_insert_before(network, node);
    for (size_t i = 0; i < layer->input_count; i++) {
        inputs[i] = ulna_is_permuted_input(node, i)
                        ? add_permuted_input(network, layer->inputs[i], &inverse)
                        : layer->inputs[i];
    }
    if (has_axes(node)) {
        move_axes(node, permutation, desc, inputs);
    }
    const ulna_tensor **outputs = inputs + layer->input_count;
    ulna_graph_add_like(network, node, desc, inputs, outputs);
    for (size_t i = 0; i < layer->output_count; i++) {
        outputs[i] =
            layer->outputs[i]->reader_count ? ulna_add_permuted(network, outputs[i], &after) : NULL;
    }
    for (size_t i = 0; i < layer->output_count && ulna_graph_ok(network); i++) {
        if (outputs[i]) {
            ulna_bypass(layer->outputs[i], outputs[i]);
            merge_with_readers(outputs[i]);
        }
    }
}
