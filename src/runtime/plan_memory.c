// A segment's memory: slots by lifetime, in place where that is safe.
#include "base/sizes.h"
#include "runtime/planner.h"

static size_t padded(const ulna_planner *planner, size_t size) {
    return ulna_round_up(size, ulna_max_size(ULNA_CACHE_LINE, planner->model->alignment));
}

// Puts the slot in the first block that has room. One that fits in no buffer gets a block to
// itself, and its backend then says so.
static bool place_slot(ulna_planner *planner, ulna_slot *slot) {
    const size_t size = padded(planner, slot->size);
    const size_t limit = ulna_largest_block(planner->model, slot->memory);
    ulna_offsets *offsets = &planner->segment->offsets[slot->memory];
    while (limit < SIZE_MAX && offsets->size && !ulna_offsets_have_room(offsets, size, limit)) {
        if (!offsets->next &&
            !(offsets->next = ULNA_NEW(&planner->segment->arena, ulna_offsets, 1))) {
            return false;
        }
        offsets = offsets->next;
        slot->block++;
    }
    slot->offset = ulna_offsets_take(offsets, size);
    return true;
}

ulna_slot *ulna_take_slot(ulna_planner *planner, const ulna_memory_kind *kind, size_t size) {
    ulna_segment *segment = planner->segment;
    ulna_slot *slot = ULNA_NEW(&segment->arena, ulna_slot, 1);
    if (!slot) {
        return NULL;
    }
    const size_t memory = ulna_memory_index(planner->model, kind);
    *slot = (ulna_slot){.segment = segment, .memory = memory, .size = size, .next = segment->slots};
    segment->slots = slot;
    return place_slot(planner, slot) ? slot : NULL;
}

static ulna_slot *dedicate(const ulna_planner *planner, ulna_slot *slot,
                           const ulna_tensor *stored) {
    if (slot) {
        slot->last_use = planner->frame->lifetimes[stored->index].last_use;
        slot->output = planner->frame->lifetimes[stored->index].output;
        slot->is_only_output = stored->reader_count == 1 && !stored->reader;
    }
    return slot;
}

ulna_slot *ulna_take_slot_for(ulna_planner *planner, const ulna_tensor *stored, size_t size) {
    return dedicate(planner, ulna_take_slot(planner, stored->storage.kind, size), stored);
}

static void release(ulna_planner *planner, ulna_slot *slot, size_t position) {
    if (slot && slot->segment == planner->segment && !slot->is_free && slot->last_use <= position) {
        slot->is_free = true;
        ulna_offsets *offsets = &planner->segment->offsets[slot->memory];
        for (size_t i = 0; i < slot->block; i++) {
            offsets = offsets->next;
        }
        ulna_offsets_give_back(offsets, &planner->segment->arena, slot->offset,
                               padded(planner, slot->size));
    }
}

void ulna_plan_release(ulna_planner *planner, const ulna_layer *layer) {
    for (size_t i = 0; i < layer->input_count; i++) {
        release(planner, ulna_slot_of(layer->inputs[i]), layer->index);
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        release(planner, ulna_slot_of(layer->outputs[i]), layer->index);
    }
}

// A slot that may turn out to be the caller's memory is never overwritten.
static ulna_slot *slot_to_overwrite(const ulna_planner *planner, const ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    const ulna_tensor *output = layer->outputs[0];
    for (size_t i = 0; i < layer->input_count && i < 64; i++) {
        ulna_slot *slot = ulna_slot_of(layer->inputs[i]);
        bool can = slot && slot->segment == planner->segment && slot->last_use == layer->index &&
                   slot->size == ulna_tensor_bytes(output) && !slot->input && !slot->output &&
                   planner->model->memories[slot->memory].kind == output->storage.kind;
        for (size_t j = 0; can && j < layer->input_count; j++) {
            can = ulna_slot_of(layer->inputs[j]) != slot ||
                  ulna_has_bit(action->step.in_place_inputs, j);
        }
        if (can) {
            return slot;
        }
    }
    return NULL;
}

static ulna_slot *place_output(ulna_planner *planner, ulna_action *action, size_t index) {
    const ulna_tensor *output = action->layer.outputs[index];
    const bool is_control = action->kind == ULNA_ACTION_IF || action->kind == ULNA_ACTION_WHILE;
    if (is_control || !ulna_shape_is_known(&output->shape)) {
        action->sizes_outputs = true;
        return ULNA_NEW(&planner->segment->arena, ulna_slot, 1);
    }
    const ulna_step *step = &action->step;
    if (step->spreads_output && step->output_pitch) {
        return ulna_place_part(planner, action);
    }
    if (step->joined_inputs) {
        return ulna_slot_of(action->layer.inputs[__builtin_ctzll(step->joined_inputs)]);
    }
    const ulna_tensor *stored = action->node->layer.outputs[index];
    ulna_slot *slot = index == 0 && step->in_place_inputs && !action->is_elastic
                          ? slot_to_overwrite(planner, action)
                          : NULL;
    slot = slot ? dedicate(planner, slot, stored)
                : ulna_take_slot_for(planner, stored, ulna_room_for(output));
    const ulna_slot *source =
        action->kind == ULNA_ACTION_COPY ? ulna_slot_of(action->layer.inputs[0]) : NULL;
    if (slot && source && source->input) {
        slot->input = source->input;
        slot->output = 0;
    }
    return slot;
}

static const ulna_memory_kind *scratch_kind(const ulna_provider *provider) {
    for (size_t i = 0; provider->device.no_host_outputs; i++) {
        if (!provider->device.memory_kinds[i]->input_only) {
            return provider->device.memory_kinds[i];
        }
    }
    return NULL;
}

static ulna_status place_scratch(ulna_planner *planner, ulna_action *action) {
    static const ulna_tensor none = {"", ULNA_UINT8, {1, {0}}, .is_constant = true};
    const size_t size = action->step.scratch_size;
    action->step.scratch = &none;
    if (!size) {
        return ULNA_OK;
    }
    ulna_tensor scratch = {
        "", ULNA_UINT8, {1, {(int64_t)size}}, .index = planner->frame->network->values.count};
    scratch.storage.kind = scratch_kind(ulna_provider_of(action->node));
    ulna_planned *planned = ulna_plan_tensor(planner, &scratch);
    ulna_slot *slot = ulna_take_slot(planner, scratch.storage.kind,
                                     action->is_elastic ? ulna_with_room(size) : size);
    ULNA_NEED_MEMORY(planned && slot, planner->error);
    planned->slot = slot;
    action->step.scratch = &planned->tensor;
    release(planner, planned->slot, 0);
    return ULNA_OK;
}

ulna_status ulna_plan_memory(ulna_planner *planner, ulna_action *action) {
    for (size_t i = 0; i < action->layer.output_count; i++) {
        ulna_planned *output = ulna_planned_of(action->layer.outputs[i]);
        output->slot = place_output(planner, action, i);
        ULNA_NEED_MEMORY(output->slot, planner->error);
    }
    return place_scratch(planner, action);
}
