// One plan for every token. As a cache grows, only a few of a decoder's tensors change their sizes:
// they are *elastic*. Planning learns which from two plans in a row, and gives them room to spare.
// While that lasts, the plan is *stretched*: the layers that read those tensors work out their
// shapes and steps again, in memory that is reused, and all else stays as it is.
#include "base/checksum.h"
#include "base/sizes.h"
#include "runtime/planner.h"
#include "runtime/session.h"

#include <string.h>

#define LEAST_ROOM 4096 // bytes: a mask's row for a thousand tokens

// ---- While planning

// Equal fingerprints only keep a tensor from being elastic, so a collision costs a plan.
void ulna_trace_tensor(const ulna_planner *planner, ulna_planned *planned) {
    if (!planner->traces) {
        return;
    }
    const ulna_tensor *tensor = &planned->tensor;
    ulna_trace *trace = &planner->traces[tensor->index];
    uint64_t fingerprint = ulna_checksum(
        (ulna_bytes){tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t)});
    if (tensor->data) {
        fingerprint ^= 3 * ulna_checksum((ulna_bytes){tensor->data, ulna_tensor_bytes(tensor)});
    }
    trace->is_elastic |= trace->is_seen && trace->fingerprint != fingerprint;
    trace->is_seen = true;
    trace->fingerprint = fingerprint;
    planned->is_elastic = trace->is_elastic;
}

size_t ulna_with_room(size_t size) {
    return ulna_max_size(ulna_size_mul(size, 2), LEAST_ROOM);
}

// ---- Choosing a plan

// By how much its one changed size has changed, and along which axis; false if there are more.
static bool find_change(const ulna_guard *guard, int32_t *axis, int64_t *change) {
    const ulna_shape *now = &guard->now->shape;
    const ulna_shape *then = &guard->then->shape;
    *axis = -1;
    *change = 0;
    for (int32_t i = 0; now->rank == then->rank && i < now->rank; i++) {
        if (now->dims[i] != then->dims[i]) {
            if (*change) {
                return false;
            }
            *axis = i;
            *change = now->dims[i] - then->dims[i];
        }
    }
    return now->rank == then->rank;
}

bool ulna_segment_continues(const ulna_segment *segment) {
    int64_t growth = 0; // of the states
    int64_t shared = 0; // of all else
    for (const ulna_guard *guard = segment->guards; guard; guard = guard->next) {
        const ulna_state *state = ulna_state_holding(guard->now);
        int32_t axis = 0;
        int64_t change = 0;
        if (!segment->is_valid || !find_change(guard, &axis, &change) ||
            (change && (state ? axis != state->axis : shared && change != shared))) {
            return false;
        }
        if (change && state) {
            growth = change;
        } else if (change) {
            shared = change;
        }
    }
    return growth && (!shared || shared == growth);
}

// ---- Stretching. Whatever fails here is left for planning anew, which reports any error.

static bool follow_guard(const ulna_guard *guard) {
    ulna_planned *then = ulna_planned_of(guard->then);
    if (!then->is_elastic) {
        return ulna_guard_holds(guard);
    }
    if (then->slot) {
        then->tensor.shape = guard->now->shape;
        return ulna_lie_alike(guard->now, guard->then);
    }
    if (!ulna_shape_equal(&guard->now->shape, &then->tensor.shape)) {
        return false;
    }
    memcpy(then->tensor.data, ulna_guarded_data(ulna_planned_of(guard->now)),
           ulna_tensor_bytes(guard->then));
    return true;
}

static bool has_room(const ulna_planned *output) {
    return ulna_shape_is_known(&output->tensor.shape) && output->slot->segment &&
           ulna_tensor_bytes(&output->tensor) <= output->slot->size;
}

static bool stretch_step(ulna_planner *planner, ulna_action *action) {
    const ulna_tensor *scratch = action->step.scratch;
    if (action->step.joined_inputs) {
        return false;
    }
    action->step = (ulna_step){&action->layer, action->step.prepared, .scratch = scratch};
    return ulna_plan_backend_step(planner, action) == ULNA_OK &&
           action->step.scratch_size <= (ulna_slot_of(scratch) ? ulna_slot_of(scratch)->size : 0);
}

// Once its shapes are known.
static bool redo(ulna_planner *planner, ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    const ulna_planned *first = ulna_planned_of(layer->outputs[0]);
    if (action->node->def->flags & ULNA_VIEW) {
        ulna_alias(layer->outputs[0], layer->inputs[0]);
        return true;
    }
    if (action->kind == ULNA_ACTION_UPDATE) {
        return ulna_updates_in_place(planner, action) &&
               first->in_state.has_gaps ==
                   ulna_may_have_gaps(first->in_state.state, &first->tensor.shape);
    }
    if (first->in_state.state && layer->op == ULNA_OP_BROADCAST) {
        const bool had_gaps = first->in_state.has_gaps;
        return ulna_pass_state_on(action) && had_gaps == first->in_state.has_gaps;
    }
    if (!first->slot) {
        return ulna_can_evaluate(action) && ulna_plan_evaluate(planner, layer) == ULNA_OK;
    }
    bool fits = ulna_is_empty(layer) == (action->kind == ULNA_ACTION_SHOW);
    for (size_t i = 0; i < layer->output_count; i++) {
        fits = fits && has_room(ulna_planned_of(layer->outputs[i]));
    }
    return fits && (action->kind != ULNA_ACTION_BACKEND || stretch_step(planner, action));
}

// One that is not elastic must come out as it was, and keeps its own data.
static bool restore_if_fixed(ulna_planned *output, const ulna_tensor *before) {
    if (output->is_elastic) {
        return true;
    }
    const void *data = output->slot ? NULL : output->tensor.data;
    output->tensor.data = before->data;
    return ulna_shape_equal(&output->tensor.shape, &before->shape) &&
           (!data || !memcmp(data, before->data, ulna_tensor_bytes(before)));
}

static bool stretch_action(ulna_planner *planner, ulna_action *action) {
    ulna_layer *layer = &action->layer;
    if (action->kind == ULNA_ACTION_DENSE_COPY) {
        ulna_planned_of(layer->outputs[0])->tensor.shape = layer->inputs[0]->shape;
        return has_room(ulna_planned_of(layer->outputs[0]));
    }
    if (!layer->output_count || action->sizes_outputs || layer->op == ULNA_OP_SWITCH ||
        layer->op == ULNA_OP_MERGE) {
        return action->kind == ULNA_ACTION_IF || action->kind == ULNA_ACTION_WHILE;
    }
    if (ulna_is_dead(layer->outputs[0])) {
        return true;
    }
    ulna_tensor *before = ULNA_NEW(planner->arena, ulna_tensor, layer->output_count);
    for (size_t i = 0; before && i < layer->output_count; i++) {
        before[i] = *layer->outputs[i];
    }
    bool fits = before && ulna_plan_shapes(planner, action->node, layer) == ULNA_OK &&
                redo(planner, action);
    for (size_t i = 0; fits && i < layer->output_count; i++) {
        fits = restore_if_fixed(ulna_planned_of(layer->outputs[i]), &before[i]);
    }
    return fits;
}

// As while planning, a tensor has `data` only if that does not wait for the run.
static void follow_earlier_segments(const ulna_segment *segment) {
    for (ulna_planned *planned = segment->tensors; planned; planned = planned->next) {
        if (planned->origin && planned->is_elastic) {
            planned->tensor.shape = planned->origin->tensor.shape;
            planned->tensor.data = planned->origin->tensor.data;
        }
        if (planned->slot) {
            planned->tensor.data = NULL;
        }
    }
}

bool ulna_stretch_segment(ulna_frame *frame, ulna_segment *segment) {
    ulna_error ignored;
    ulna_planner planner = {.frame = frame,
                            .segment = segment,
                            .model = frame->session->model,
                            .error = &ignored,
                            .arena = &segment->elastic_arena};
    bool fits = segment->is_valid;
    for (const ulna_guard *guard = segment->guards; fits && guard; guard = guard->next) {
        fits = follow_guard(guard);
    }
    if (fits) {
        follow_earlier_segments(segment);
        ulna_arena_reset(planner.arena);
    }
    for (size_t i = 0; fits && i < segment->elastic.count; i++) {
        fits = stretch_action(&planner, segment->elastic.items[i]);
    }
    segment->is_valid = fits;
    segment->is_stale = false;
    if (segment->next) {
        segment->next->is_stale = true;
    }
    return fits;
}
