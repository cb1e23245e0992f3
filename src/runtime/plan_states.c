// Planning for tensors that lie in a state's memory: updates that can be made there, and dense
// copies for those who cannot read past its gaps.
#include "base/sizes.h"
#include "graph/values.h"
#include "ops/updates.h"
#include "runtime/planner.h"
#include "semantics/strided_copy.h"

enum { KEYS = 1, VALUES };

bool ulna_updates_in_place(const ulna_planner *planner, const ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    const size_t index = ulna_updated_input(&action->node->layer);
    const ulna_tensor *x = ulna_optional_input(layer, index);
    const ulna_state *state = ulna_state_holding(x);
    if (!state || !ulna_planned_of(x)->in_state.destination || planner->model->shows_outputs ||
        ulna_updater_of(action->node->layer.inputs[index]) != action->node ||
        ulna_planned_of(x)->in_state.destination == action->node->layer.inputs[index] ||
        !ulna_tensor_count(layer->outputs[0])) {
        return false;
    }
    const int32_t axis = ulna_appended_axis(layer);
    if (axis >= 0 && (axis != state->axis || state->update_mode != ULNA_STATE_APPENDED)) {
        return false;
    }
    return layer->op != ULNA_OP_PAD || (!ulna_pad_amount(layer->inputs, axis, 0) &&
                                        ulna_pad_amount(layer->inputs, axis, 1) >= 0);
}

static ulna_status note_on_states(const ulna_planner *planner, const ulna_action *action) {
    ulna_segment *segment = planner->segment;
    ULNA_NEED_MEMORY(ulna_list_append(&segment->on_states, &segment->arena, action),
                     planner->error);
    return ULNA_OK;
}

ulna_status ulna_plan_update(ulna_planner *planner, ulna_action *action) {
    const ulna_planned *x =
        ulna_planned_of(action->layer.inputs[ulna_updated_input(&action->node->layer)]);
    ulna_planned *y = ulna_planned_of(action->layer.outputs[0]);
    action->kind = ULNA_ACTION_UPDATE;
    action->step.kernel = "in_state";
    y->slot = x->slot;
    y->in_state = x->in_state;
    y->in_state.has_gaps = ulna_may_have_gaps(x->in_state.state, &y->tensor.shape);
    return note_on_states(planner, action);
}

bool ulna_pass_state_on(const ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    if (layer->op != ULNA_OP_BROADCAST || !ulna_state_holding(layer->inputs[0]) ||
        layer->outputs[0]->storage.kind ||
        !ulna_shape_equal(&layer->inputs[0]->shape, &layer->outputs[0]->shape)) {
        return false;
    }
    ulna_planned *y = ulna_planned_of(layer->outputs[0]);
    ulna_alias(layer->outputs[0], layer->inputs[0]);
    y->in_state = ulna_planned_of(layer->inputs[0])->in_state;
    y->in_state.destination = NULL;
    return true;
}

const ulna_tensor *ulna_plan_dense_copy(ulna_planner *planner, const ulna_tensor *tensor,
                                        size_t last_use) {
    ulna_segment *segment = planner->segment;
    ulna_tensor unlisted = *tensor;
    unlisted.index = planner->frame->network->values.count;
    ulna_planned *copy = ulna_plan_tensor(planner, &unlisted);
    ulna_action *action = ULNA_NEW(&segment->arena, ulna_action, 1);
    const ulna_tensor **tensors = ULNA_NEW(&segment->arena, const ulna_tensor *, 2);
    if (!copy || !action || !tensors) {
        return NULL;
    }
    tensors[0] = tensor;
    tensors[1] = &copy->tensor;
    *action = (ulna_action){
        .layer = {.input_count = 1, .inputs = tensors, .output_count = 1, .outputs = tensors + 1},
        .kind = ULNA_ACTION_DENSE_COPY,
        .is_elastic = ulna_planned_of(tensor)->is_elastic};
    copy->is_elastic = action->is_elastic;
    copy->slot = ulna_take_slot(planner, NULL, ulna_room_for(&copy->tensor));
    if (copy->slot) {
        copy->slot->last_use = last_use;
    }
    return copy->slot && ulna_list_action(planner, action) == ULNA_OK ? &copy->tensor : NULL;
}

static bool reads_past_gaps(const ulna_action *action, size_t index) {
    const ulna_node *node = action->node;
    const ulna_tensor *x = action->layer.inputs[index];
    if (node->layer.op == ULNA_OP_ATTENTION) {
        return (index == KEYS || index == VALUES) && ulna_provider_of(node) &&
               ulna_provider_of(node)->device.takes_key_pitch &&
               ulna_state_holding(x)->axis == x->shape.rank - 2;
    }
    return (node->def->flags & ULNA_READS_SHAPES) || (node->layer.op == ULNA_OP_IF && index > 0);
}

// A copy lasts as long as any output, which may be a view of it.
static size_t last_use_of_copy(const ulna_planner *planner, const ulna_node *node) {
    const ulna_layer *layer = &node->layer;
    const bool is_viewed =
        (node->def->flags & ULNA_VIEW) || layer->op == ULNA_OP_MERGE || layer->op == ULNA_OP_SWITCH;
    size_t last_use = layer->index;
    for (size_t i = 0; is_viewed && i < layer->output_count; i++) {
        last_use =
            ulna_max_size(last_use, planner->frame->lifetimes[layer->outputs[i]->index].last_use);
    }
    return last_use;
}

ulna_status ulna_close_gaps(ulna_planner *planner, ulna_action *action, size_t except) {
    const ulna_tensor **inputs = (const ulna_tensor **)action->layer.inputs;
    bool needs_pitch = false;
    for (size_t i = 0; i < action->layer.input_count; i++) {
        if (i == except || !ulna_has_gaps(inputs[i])) {
            continue;
        }
        if (reads_past_gaps(action, i)) {
            needs_pitch = action->layer.op == ULNA_OP_ATTENTION;
            continue;
        }
        inputs[i] =
            ulna_plan_dense_copy(planner, inputs[i], last_use_of_copy(planner, action->node));
        ULNA_NEED_MEMORY(inputs[i], planner->error);
    }
    return needs_pitch ? note_on_states(planner, action) : ULNA_OK;
}

// ---- Branches

void ulna_hand_to_branch(const ulna_action *action, size_t input, const ulna_network *body,
                         ulna_planned *source) {
    const ulna_planned *given = ulna_planned_of(action->layer.inputs[input]);
    source->in_state = given ? given->in_state : (ulna_in_state){0};
    const size_t output = source->in_state.destination
                              ? ulna_branch_output(action->node, source->in_state.destination)
                              : SIZE_MAX;
    source->in_state.destination = NULL;
    if (output != SIZE_MAX && ulna_sole_data_use(action->node->layer.inputs[input])) {
        const ulna_tensor *destination = ulna_port_tensor(&body->outputs, output);
        const bool arrives =
            ulna_follow_updates(ulna_port_tensor(&body->inputs, input - 1), destination).arrives;
        source->in_state.destination = arrives ? destination : NULL;
    }
}
