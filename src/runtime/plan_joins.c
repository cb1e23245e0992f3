// Concatenation without copying. A step whose output only a Concat along the last axis reads may
// write its rows straight into that layer's output, which then lives from the first such step on.
#include "base/sizes.h"
#include "runtime/planner.h"
#include "semantics/axes.h"

#include <ulna/ops/moving.h>

enum { MOST_PARTS = 64 }; // the bits of `joined_inputs`

static bool is_plain_join(const ulna_layer *concat) {
    const ulna_tensor *whole = concat->outputs[0];
    const int64_t axis = ((const ulna_axis_desc *)concat->desc)->axis;
    bool is_plain = concat->input_count <= MOST_PARTS && ulna_last_dim(whole) > 0 &&
                    (axis == -1 || axis == whole->shape.rank - 1) && !whole->storage.kind &&
                    ulna_type_bits(whole->type) % 8 == 0;
    for (size_t i = 0; is_plain && i < concat->input_count; i++) {
        const ulna_tensor *part = concat->inputs[i];
        is_plain =
            ulna_last_dim(part) >= 0 && !part->storage.kind && ulna_same_encoding(part, whole);
    }
    return is_plain;
}

static const ulna_layer *concat_after(const ulna_action *action) {
    const ulna_node *reader = ulna_sole_reader(action->node->layer.outputs[0]);
    const bool joins = reader && reader->layer.op == ULNA_OP_CONCAT &&
                       ulna_provider_of(reader) == ulna_provider_of(action->node);
    return joins && is_plain_join(&reader->layer) ? &reader->layer : NULL;
}

// The slot that the parts planned so far lie in, or NULL.
static ulna_slot *slot_so_far(const ulna_planner *planner, const ulna_action *action,
                              const ulna_layer *concat) {
    for (size_t i = 0; i < concat->input_count; i++) {
        const ulna_tensor *part = concat->inputs[i];
        if (part->producer && part->producer->index < action->layer.index &&
            planner->frame->current[part->index]->is_joined) {
            return planner->frame->current[part->index]->slot;
        }
    }
    return NULL;
}

static size_t whole_size(const ulna_action *action, const ulna_layer *concat) {
    const ulna_tensor *part = action->layer.outputs[0];
    return ulna_size_mul(ulna_tensor_bytes(part) / ulna_row_length(part),
                         ulna_row_length(concat->outputs[0]));
}

static bool can_join(const ulna_planner *planner, const ulna_action *action,
                     const ulna_layer *concat) {
    const ulna_tensor *part = action->layer.outputs[0];
    if (!ulna_shape_is_known(&part->shape) ||
        ulna_last_dim(part) != ulna_last_dim(action->node->layer.outputs[0])) {
        return false;
    }
    const ulna_slot *slot = slot_so_far(planner, action, concat);
    return !slot || slot->size == whole_size(action, concat); // or else the Concat will fail
}

void ulna_offer_join(const ulna_planner *planner, ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    for (size_t i = 0; layer->op == ULNA_OP_CONCAT && i < layer->input_count; i++) {
        const ulna_planned *part = ulna_planned_of(layer->inputs[i]);
        action->step.joined_inputs |= part && part->is_joined ? ULNA_BIT(i) : 0;
    }
    const bool may_join = !planner->model->shows_outputs && !action->is_elastic &&
                          layer->output_count == 1 && !action->step.joined_inputs;
    const ulna_layer *concat = may_join ? concat_after(action) : NULL;
    if (concat && can_join(planner, action, concat)) {
        action->step.output_pitch = ulna_row_length(concat->outputs[0]);
    }
}

ulna_slot *ulna_place_part(ulna_planner *planner, const ulna_action *action) {
    const ulna_layer *concat = concat_after(action);
    const ulna_tensor *stored = action->node->layer.outputs[0];
    ulna_planned *part = ulna_planned_of(action->layer.outputs[0]);
    for (size_t i = 0; concat->inputs[i] != stored; i++) {
        part->offset += ulna_row_length(concat->inputs[i]) * ulna_type_bits(stored->type) / 8;
    }
    part->is_joined = true;
    ulna_slot *slot = slot_so_far(planner, action, concat);
    return slot ? slot
                : ulna_take_slot_for(planner, concat->outputs[0], whole_size(action, concat));
}
