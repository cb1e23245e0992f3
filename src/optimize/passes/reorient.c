#include "optimize/passes/reorient.h"

#include "ops/parameters.h"

#include <ulna/ops.h>

// Where an operator names its axes: in an input, an int32 of its descriptor, or a list there.
typedef struct axes_place {
    ulna_op op;
    uint64_t inputs; // those whose axes move
    size_t input;    // 0 if the axes are in the descriptor. Left out, it means the first or all.
    size_t offset;
    bool is_list;
    bool likes_last_axis; // it is fastest there, so it is not moved away from it
} axes_place;

#define ALL UINT64_MAX
#define AXIS(desc) .offset = offsetof(desc, axis)
#define AXES(desc) .offset = offsetof(desc, axes), .is_list = true

static const axes_place places[] = {
    {ULNA_OP_CONCAT, ALL, AXIS(ulna_axis_desc)},
    {ULNA_OP_SPLIT, 1, AXIS(ulna_axis_desc)},
    {ULNA_OP_CHANNEL_SHUFFLE, 1, AXIS(ulna_channel_shuffle_desc)},
    {ULNA_OP_GATHER, 1, AXIS(ulna_gather_desc)},
    {ULNA_OP_SOFTMAX, 1, AXIS(ulna_softmax_desc), .likes_last_axis = true},
    {ULNA_OP_ARG_REDUCE, 1, AXIS(ulna_arg_reduce_desc), .likes_last_axis = true},
    {ULNA_OP_NORMALIZE, ALL, AXES(ulna_normalize_desc), .likes_last_axis = true},
    {ULNA_OP_LOCAL_RESPONSE_NORM, 1, AXES(ulna_local_response_norm_desc)},
    {ULNA_OP_RESIZE, 1, AXES(ulna_resize_desc)},
    {ULNA_OP_REDUCE, 1, .input = 1},
    {ULNA_OP_REVERSE, 1, .input = 1},
    {ULNA_OP_SLICE, 1, .input = 3},
    {ULNA_OP_PAD, 1, .input = 3},
};

static const axes_place *place_of(const ulna_node *node) {
    for (size_t i = 0; i < ULNA_COUNT_OF(places); i++) {
        if (places[i].op == node->layer.op) {
            return &places[i];
        }
    }
    return NULL;
}

static bool is_elementwise(const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    return (node->def->flags & ULNA_ELEMENTWISE) || layer->op == ULNA_OP_IDENTITY ||
           (layer->op == ULNA_OP_BITCAST &&
            ulna_type_bits(layer->inputs[0]->type) == ulna_type_bits(layer->outputs[0]->type));
}

// The axes that a layer with an input of known rank works along, none of them negative.
static ulna_integers axes_of(const ulna_node *node, const axes_place *place) {
    const ulna_layer *layer = &node->layer;
    const int32_t rank = layer->inputs[0]->shape.rank;
    ulna_integers axes = ulna_first_axes(rank);
    if (place->input && layer->inputs[place->input]) {
        const ulna_op_call quiet = {0};
        if (ulna_read_integers(&quiet, layer->inputs[place->input], "", ULNA_MAX_RANK, &axes)) {
            axes.known = false;
        }
    } else if (layer->op == ULNA_OP_SLICE) {
        axes = ulna_first_axes((int32_t)ulna_shape_count(&layer->inputs[1]->shape));
    } else if (place->is_list) {
        const ulna_axes *list = (const void *)((const char *)layer->desc + place->offset);
        axes.count = list->count || layer->op != ULNA_OP_RESIZE ? list->count : rank;
        for (int32_t i = 0; i < list->count; i++) {
            axes.values[i] = list->values[i];
        }
    } else if (!place->input) {
        axes.count = 1;
        axes.values[0] = *(const int32_t *)((const char *)layer->desc + place->offset);
    }
    for (int32_t i = 0; i < axes.count; i++) {
        axes.values[i] += axes.values[i] < 0 ? rank : 0;
    }
    return axes;
}

bool ulna_is_oriented_input(const ulna_node *node, size_t index) {
    const axes_place *place = place_of(node);
    const ulna_tensor *input = node->layer.inputs[index];
    if (!input || (place && place->inputs != ALL && !ulna_has_bit(place->inputs, index))) {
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
        movable = !ulna_is_oriented_input(node, i) ||
                  (input->shape.rank >= 0 && !input->quantization.block_size &&
                   (!input->quantization.count || input->shape.rank == rank));
    }
    return movable;
}

bool ulna_can_reorient(const ulna_node *node, const ulna_permutation *permutation) {
    const axes_place *place = place_of(node);
    const int32_t last = permutation->rank - 1;
    if ((!place && !is_elementwise(node)) || !has_movable_tensors(node, permutation->rank)) {
        return false;
    }
    if (!place) {
        return true;
    }
    if (node->layer.op == ULNA_OP_GATHER) {
        const ulna_gather_desc *desc = node->layer.desc;
        const int32_t index_rank = node->layer.inputs[1]->shape.rank;
        if (desc->batch_dims || index_rank < 0 || index_rank > 1) {
            return false;
        }
    }
    const ulna_integers axes = axes_of(node, place);
    bool was_last = false;
    bool is_last = false;
    for (int32_t i = 0; axes.known && i < axes.count; i++) {
        was_last = was_last || axes.values[i] == last;
        is_last = is_last || permutation->sources[axes.values[i]] == last;
    }
    return axes.known && !(place->likes_last_axis && was_last && !is_last);
}

ulna_permutation ulna_output_permutation(const ulna_node *node,
                                         const ulna_permutation *permutation) {
    if (node->layer.outputs[0]->shape.rank == permutation->rank) {
        return *permutation;
    }
    const ulna_integers axes = axes_of(node, place_of(node));
    uint32_t dropped = 0; // of the restated layer's input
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
    const axes_place *place = place_of(node);
    ulna_integers axes = axes_of(node, place);
    ulna_axes list = {.count = axes.count};
    for (int32_t i = 0; i < axes.count; i++) {
        list.values[i] = permutation->sources[axes.values[i]];
        axes.values[i] = list.values[i];
    }
    if (place->input) {
        inputs[place->input] = ulna_add_integers(node->network, axes.values, (size_t)axes.count);
    } else if (place->is_list) {
        *(ulna_axes *)(desc + place->offset) = list;
    } else {
        *(int32_t *)(desc + place->offset) = list.values[0];
    }
}

// An operand of lower rank first gets the leading axes that broadcasting would give it.
static const ulna_tensor *add_restated_input(ulna_network *network, const ulna_tensor *input,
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

void ulna_reorient(ulna_node *node, const ulna_permutation *permutation) {
    ulna_network *network = node->network;
    const ulna_layer *layer = &node->layer;
    const ulna_permutation inverse = ulna_inverse(permutation);
    const ulna_permutation after = ulna_output_permutation(node, permutation);
    const ulna_tensor **inputs =
        ULNA_GRAPH_NEW(network, const ulna_tensor *, layer->input_count + layer->output_count);
    char *desc = ulna_graph_check(
        network, ulna_arena_copy(ulna_graph_arena(network), layer->desc, node->def->desc_size));
    if (!inputs || !desc) {
        return;
    }
    ulna_graph_insert_before(network, node);
    for (size_t i = 0; i < layer->input_count; i++) {
        inputs[i] = ulna_is_oriented_input(node, i)
                        ? add_restated_input(network, layer->inputs[i], &inverse)
                        : layer->inputs[i];
    }
    if (place_of(node)) {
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
