// A segment's tensors: making them, and working out their shapes.
#include "graph/infer.h"
#include "graph/shapes.h"
#include "runtime/planner.h"

#include <string.h>

static ulna_planned *copy_of(ulna_planner *planner, ulna_arena *arena, const ulna_tensor *tensor) {
    ulna_planned *planned = ULNA_NEW(arena, ulna_planned, 1);
    if (planned) {
        planned->tensor = *tensor;
        planned->tensor.data = NULL;
        planned->tensor.is_constant = false;
        planned->segment = planner->segment;
    }
    return planned;
}

ulna_planned *ulna_plan_tensor(ulna_planner *planner, const ulna_tensor *tensor) {
    ulna_planned *planned = copy_of(planner, &planner->segment->arena, tensor);
    if (planned) {
        planned->next = planner->segment->tensors;
        planner->segment->tensors = planner->frame->current[tensor->index] = planned;
    }
    return planned;
}

// Each segment has tensors of its own, so that `data` is set while planning only where it is known.
static ulna_planned *carry_over(ulna_planner *planner, const ulna_planned *earlier) {
    ulna_planned *planned = ulna_plan_tensor(planner, &earlier->tensor);
    if (planned) {
        planned->tensor.data = earlier->slot ? NULL : earlier->tensor.data;
        planned->slot = earlier->slot;
        planned->is_dead = earlier->is_dead;
        planned->is_joined = earlier->is_joined;
        planned->offset = earlier->offset;
        planned->in_state = earlier->in_state;
        planned->is_elastic = earlier->is_elastic;
        planned->origin = earlier;
    }
    return planned;
}

const ulna_tensor *ulna_plan_look_up(ulna_planner *planner, const ulna_tensor *tensor) {
    if (tensor->is_constant) {
        return tensor;
    }
    const ulna_planned *planned = planner->frame->current[tensor->index];
    planned = planned->segment == planner->segment ? planned : carry_over(planner, planned);
    return planned ? &planned->tensor : NULL;
}

const void *ulna_guarded_data(const ulna_planned *planned) {
    if (planned->in_state.has_gaps) {
        ulna_state_compact(planned->in_state.state);
    }
    return planned->slot->data;
}

ulna_status ulna_plan_guard(ulna_planner *planner, const ulna_planned *now, bool with_data) {
    ulna_segment *segment = planner->segment;
    ulna_planned *then = carry_over(planner, now);
    ulna_guard *guard = ULNA_NEW(&segment->arena, ulna_guard, 1);
    ULNA_NEED_MEMORY(then && guard, planner->error);
    *guard = (ulna_guard){&now->tensor, &then->tensor, segment->guards};
    segment->guards = guard;
    then->origin = NULL;
    if (!with_data) {
        ulna_trace_tensor(planner, then);
        return ULNA_OK;
    }
    then->slot = NULL;
    then->in_state = (ulna_in_state){0};
    then->is_elastic = planner->traces != NULL;
    then->tensor.storage = (ulna_storage){0};
    then->tensor.data =
        ulna_arena_copy(&segment->arena, ulna_guarded_data(now), ulna_tensor_bytes(&now->tensor));
    ULNA_NEED_MEMORY(then->tensor.data, planner->error);
    return ULNA_OK;
}

bool ulna_lie_alike(const ulna_tensor *a, const ulna_tensor *b) {
    const ulna_in_state *one = &ulna_planned_of(a)->in_state;
    const ulna_in_state *other = &ulna_planned_of(b)->in_state;
    return one->state == other->state && one->has_gaps == other->has_gaps &&
           one->destination == other->destination;
}

bool ulna_guard_holds(const ulna_guard *guard) {
    if (!ulna_shape_equal(&guard->now->shape, &guard->then->shape)) {
        return false;
    }
    if (ulna_slot_of(guard->then)) {
        return ulna_lie_alike(guard->now, guard->then);
    }
    const size_t size = ulna_tensor_bytes(guard->then);
    return !size ||
           memcmp(ulna_guarded_data(ulna_planned_of(guard->now)), guard->then->data, size) == 0;
}

bool ulna_segment_fits(const ulna_segment *segment) {
    bool fits = segment->is_valid && !segment->is_stale;
    for (const ulna_guard *guard = segment->guards; fits && guard; guard = guard->next) {
        fits = ulna_guard_holds(guard);
    }
    return fits;
}

// A layer inside a Fused one. `inside` has what stands for each tensor of the body so far.
static ulna_status plan_inner(ulna_planner *planner, const ulna_node *node,
                              const ulna_tensor **inside, ulna_layer *layer) {
    const ulna_layer *stored = &node->layer;
    const ulna_tensor **tensors =
        ULNA_NEW(planner->arena, const ulna_tensor *, stored->input_count + stored->output_count);
    ULNA_NEED_MEMORY(tensors, planner->error);
    *layer = *stored;
    layer->inputs = tensors;
    layer->outputs = tensors + stored->input_count;
    for (size_t i = 0; i < stored->input_count; i++) {
        const ulna_tensor *input = stored->inputs[i];
        *tensors = input && !input->is_constant ? inside[input->index] : input;
        if (*tensors && !(*tensors)->data && ulna_has_bit(node->def->parameter_inputs, i)) {
            return ULNA_FAIL(planner->error, ULNA_UNSUPPORTED,
                             "a shape inside it depends on '%s', which only a run computes",
                             input->name);
        }
        tensors++;
    }
    for (size_t i = 0; i < stored->output_count; i++) {
        const ulna_tensor **output = &inside[stored->outputs[i]->index];
        const ulna_planned *made =
            *output ? NULL : copy_of(planner, planner->arena, stored->outputs[i]);
        *tensors++ = *output = made ? &made->tensor : *output;
        ULNA_NEED_MEMORY(*output, planner->error);
    }
    return ulna_error_in_layer(planner->error, ulna_plan_shapes(planner, node, layer), layer);
}

static ulna_status plan_body(ulna_planner *planner, const ulna_node *node, ulna_layer *layer) {
    ulna_arena *arena = planner->arena;
    const ulna_subgraph *stored = node->layer.body;
    const ulna_tensor **inside =
        ULNA_NEW(arena, const ulna_tensor *, ulna_node_body(node, 0)->values.count);
    ulna_layer *layers = ULNA_NEW(arena, ulna_layer, stored->layer_count);
    const ulna_layer **order = ULNA_NEW(arena, const ulna_layer *, stored->layer_count);
    ulna_subgraph *body = ULNA_NEW(arena, ulna_subgraph, 1);
    ULNA_NEED_MEMORY(inside && layers && order && body, planner->error);
    *body = (ulna_subgraph){stored->layer_count, order,         layer->input_count, layer->inputs,
                            layer->output_count, layer->outputs};
    layer->body = body;
    for (size_t i = 0; i < layer->output_count; i++) {
        inside[stored->outputs[i]->index] = layer->outputs[i];
    }
    for (size_t i = 0; i < layer->input_count; i++) {
        inside[stored->inputs[i]->index] = layer->inputs[i];
    }
    for (size_t i = 0; i < stored->layer_count; i++) {
        ULNA_TRY(plan_inner(planner, ulna_node_of(stored->layers[i]), inside, &layers[i]));
        order[i] = &layers[i];
    }
    for (size_t i = 0; i < layer->output_count; i++) { // one may be an input, or come twice
        ((ulna_tensor *)layer->outputs[i])->shape = inside[stored->outputs[i]->index]->shape;
    }
    return ULNA_OK;
}

ulna_status ulna_plan_shapes(ulna_planner *planner, const ulna_node *node, ulna_layer *layer) {
    if (node->layer.body) {
        ULNA_TRY(plan_body(planner, node, layer));
    } else if (!(node->def->flags & ULNA_GIVEN_OUTPUTS) && !ulna_control_body(node, 0)) {
        const ulna_op_call call = ulna_layer_call(layer, planner->error);
        ULNA_TRY(ulna_infer_shapes(node->def, &call));
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        ULNA_TRY(ulna_check_declared(layer->outputs[i],
                                     ulna_value_of(node->layer.outputs[i])->declared,
                                     planner->model->allow_expanded_dims, planner->error));
        // Shape rules make exceptions for empty tensors, which no open size foretells.
        const ulna_shape *foreseen = &node->layer.outputs[i]->shape;
        if (!ulna_shapes_agree(&layer->outputs[i]->shape, foreseen)) {
            return ULNA_FAIL(planner->error, ULNA_INVALID_DATA,
                             "output %zu comes out as %s, but the model was made for %s", i,
                             ulna_shape_text(&layer->outputs[i]->shape).text,
                             ulna_shape_text(foreseen).text);
        }
    }
    return ULNA_OK;
}
